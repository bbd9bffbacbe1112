"""What the names in a problem mean."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import sympy as sp

from adaptive_dd.errors import InputError, quoted, suggestion
from adaptive_dd.expressions import operations
from adaptive_dd.expressions.complex_parts import IMAGINARY
from adaptive_dd.expressions.coordinate_map import INFINITY, CoordinateMap
from adaptive_dd.expressions.nonlocal_terms import NonlocalTerms
from adaptive_dd.expressions.symbols import (
    Jet,
    coordinate,
    differentiate,
    expanded,
    jets_in,
    normal,
    varies,
)

MAX_ORDER = 4
CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}


@dataclass(frozen=True)
class Parsed:
    """A value, with the size and nesting that it would have with all parameters written out."""

    value: operations.Value
    size: int = 1
    depth: int = 0


@dataclass(frozen=True)
class Scope:
    """The declared names. They win over every built-in constant, function and notation.

    `fields` are real. `parameters` holds all else that has a value: tables, regions, unknowns, and
    each of the `complex_fields`, as a sum of two real fields. `unknowns` names those that are
    fitted to observations. The others, and the `terms` that are not local, follow the user's own
    fields as hidden ones. The coordinates in `sweep` are parameters, and no part of space.
    """

    coordinates: tuple[str, ...]
    fields: tuple[str, ...] = ()
    time: int | None = None
    parameters: Mapping[str, Parsed] = field(default_factory=dict)
    complex_fields: tuple[str, ...] = ()
    unknowns: tuple[str, ...] = ()
    sweep: tuple[int, ...] = ()
    map: CoordinateMap = field(default_factory=CoordinateMap)
    terms: NonlocalTerms | None = None

    @property
    def shown(self) -> tuple[str, ...]:
        """The fields that are not hidden."""
        return tuple(name for k, name in enumerate(self.fields) if k not in self.map.arguments)

    @property
    def declared(self) -> set[str]:
        return {*self.coordinates, *self.fields, *self.parameters}

    @property
    def space(self) -> tuple[int, ...]:
        return tuple(k for k in range(len(self.coordinates)) if k not in (self.time, *self.sweep))

    def lookup(self, name: str) -> Parsed:
        """Return the meaning of a declared name, a constant, or a derivative such as `u_xt`."""
        if name in self.parameters:
            return self.parameters[name]
        if name in self.coordinates:
            return Parsed(coordinate(self.coordinates.index(name)))
        if name in self.fields:
            return Parsed(Jet(self.fields.index(name), (0,) * len(self.coordinates)).symbol)
        if name in CONSTANTS:
            return Parsed(sp.Float(CONSTANTS[name]))
        if name.lower() in ("inf", "infinity", "oo"):
            return Parsed(INFINITY)
        if name in ("i", "j") and self.complex_fields:
            return Parsed(IMAGINARY)
        for split in reversed([match.start() for match in re.finditer("_", name)]):
            if name[:split] in self.declared and (axes := self.subscripts(name[split + 1 :])):
                base = self.lookup(name[:split])
                if varies(operations.scalar(base.value)):
                    return Parsed(self.derivative(base.value, axes), base.size * 3 ** len(axes))
        for axis in self.space:
            if name == f"n_{self.coordinates[axis]}":
                return Parsed(normal(axis))
        raise InputError(self._unknown(name))

    def derivative(self, value: operations.Value, axes: Sequence[int | None]) -> sp.Expr:
        """Differentiate along each of `axes` in turn; None is the outward normal."""
        result = operations.scalar(value)
        refuse_high_order(len(axes))
        for axis in axes:
            if axis is None:
                result = sp.Add(*(normal(k) * differentiate(result, k) for k in self.space))
            else:
                result = differentiate(result, axis)
        refuse_high_order(max((jet.order for jet in jets_in(expanded(result))), default=0))
        return result

    def subscripts(self, text: str) -> list[int | None]:
        """Return the axes that a subscript such as `xt` names, or none if it is no subscript."""
        letters: dict[str, int | None] = {"n": None} if self.space else {}
        letters |= {name: axis for axis, name in enumerate(self.coordinates)}
        pattern = "|".join(map(re.escape, sorted(letters, key=len, reverse=True)))
        found = re.findall(pattern, text)
        return [letters[name] for name in found] if "".join(found) == text.replace("_", "") else []

    def _unknown(self, name: str) -> str:
        if name in ("i", "j", "I", "J"):
            return f"{quoted(name)} is not declared. If it is imaginary: {operations.COMPLEX}"
        if name.lower() in ("integral", "integrate", "int", "mean"):
            return (
                "write integral(e) or mean(e) over space, or integral(e, s, a, b) over a variable"
            )
        is_function = name in operations.FUNCTIONS or name in operations.VECTOR_CALCULUS
        if is_function and name not in ("delta", "δ", "angle", "re"):  # Likelier as parameters.
            return f"the function `{name}` needs brackets, as in {name}(x)"
        # A name that only resembles a field, as `mu` does `u`, is a parameter and no slip for it.
        variables = {*self.fields, *self.coordinates}
        stems = [each for each in variables if each.lower() == name.lower().split("_")[0]]
        slopes = [f"{u}_{x * n}" for u in stems for x in self.coordinates for n in (1, 2)]
        built_in = {*CONSTANTS, *operations.FUNCTIONS, *operations.VECTOR_CALCULUS} - {name}
        hint = suggestion(name, self.parameters) or suggestion(
            name, [*stems, *slopes, *sorted(built_in)]
        )
        return f"{quoted(name)} is not declared" + (
            hint or "; give it a value under [parameters], or infer it under [unknowns]"
        )


def refuse_high_order(order: int) -> None:
    if order > MAX_ORDER:
        raise InputError(
            f"a derivative of order {order} is unsupported (the limit is {MAX_ORDER}); "
            "declare a second field, such as v = u_xx, and write a system"
        )
