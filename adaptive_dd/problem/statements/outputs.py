"""Read `[outputs]`: named numbers, made of integrals, means, extremes and values at points."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import get_args

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located, quoted
from adaptive_dd.expressions.complex_parts import parts
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.operations import Value, scalar
from adaptive_dd.expressions.parser import Parser
from adaptive_dd.expressions.scope import Parsed, Scope
from adaptive_dd.expressions.symbols import Jet, coordinate, jets_in, varies
from adaptive_dd.expressions.tokens import Token
from adaptive_dd.problem.reading.names import Names, refuse_bad_name
from adaptive_dd.problem.statements.equations import Equations
from adaptive_dd.problem.statements.places import Place
from adaptive_dd.problem.statements.reductions import Kind, Point, Reductions, Where
from adaptive_dd.problem.statements.reductions import Reduction as Reduction


@dataclass(frozen=True, eq=False)
class Output:
    """A named number: `expression`, of the symbols of its `reductions`.

    If it leaves swept parameters open, it is a function `of` those axes, and stands here for its
    value at their middles.
    """

    name: str
    text: str
    expression: sp.Expr
    reductions: tuple[Reduction, ...]
    of: tuple[int, ...] = ()

    def combined(self, values: Sequence[float]) -> tuple[float, Array]:
        """Return the output for these values of its reductions, and its slope along each."""
        jets = [Jet(k, ()) for k in range(len(self.reductions))]
        symbols = {r.symbol: jet.symbol for r, jet in zip(self.reductions, jets, strict=True)}
        form = compiled(self.expression.xreplace(symbols))
        used = [jet.field for jet in form.jets]
        placed, state = form.at([np.zeros((1, 0))]), np.array(values, float)[used, None]
        slopes = np.zeros(len(jets))
        slopes[used] = placed.slopes(state)[:, 0]
        return float(placed.values(state)[0]), slopes

    def mapped(self, change: Callable[[sp.Expr], sp.Expr]) -> "Output":
        reductions = tuple(replace(r, integrand=change(r.integrand)) for r in self.reductions)
        return replace(self, expression=change(self.expression), reductions=reductions)


OutputsAt = Callable[[Mapping[int, float]], tuple[Output, ...]]
"""From values of some swept parameters, by axis, to the outputs there."""


def outputs_reader(
    given: Mapping[str, str], names: Names, equations: Equations, periodic: Collection[int]
) -> OutputsAt:
    return partial(_read_outputs, given, names, equations, periodic)


def _read_outputs(
    given: Mapping[str, str],
    names: Names,
    equations: Equations,
    periodic: Collection[int],
    held: Mapping[int, float],
) -> tuple[Output, ...]:
    """Read the outputs, each of which may use those above it. A complex one becomes two.

    The unknowns that conditions determine come first, so that they get their error bars alike.
    """
    places, meanings = Reductions(names, equations, periodic, held), dict(names.scope.parameters)
    scope, outputs = replace(names.scope, parameters=meanings), list[Output]()
    box, swept = scope.map, set(scope.sweep)
    constants = [scope.fields[k] for k in box.guesses if set(box.arguments[k]) <= swept]
    for name, text in [*zip(constants, constants, strict=True), *given.items()]:
        with located(f"output {quoted(name)}"):
            refuse_bad_name(name)
            taken = (*scope.fields, *scope.complex_fields, *scope.unknowns, "file")
            if name in taken and len(outputs) >= len(constants):
                raise InputError("that name is taken; choose another")
            parser = _OutputParser(text, scope, places)
            value = scalar(parser.expression())
            parser.expect("end")
            value = _at_any_point(value, places)
            if varies(value):
                raise InputError(
                    "it must be one number: take integral(...), mean(...), maximum(...) or "
                    f"minimum(...), or a value at a point ({', '.join(scope.coordinates)})"
                )
        if name not in scope.declared:
            meanings[name] = Parsed(value, parser.size, parser.deepest)
        real, imaginary = parts(value)
        pieces = {name: real} if imaginary == 0 else {f"{name}_re": real, f"{name}_im": imaginary}
        for title, piece in pieces.items():
            used = tuple(r for r in places.found if r.symbol in piece.free_symbols)
            of = sorted({axis for r in used for axis in places.free.get(r.symbol, ())})
            outputs.append(Output(title, text, piece, used, tuple(of)))
    return tuple(outputs)


def _anywhere(places: Reductions) -> Point:
    """Return some point of the domain, without its swept parameters."""
    domain = places.names.domain
    point = dict(enumerate(map(sp.Float, domain.to_user(domain.spread(4)[0]))))
    for axis, stretch in domain.map.stretches.items():
        near = [end for end, is_far in zip(stretch.ends, stretch.tails, strict=True) if not is_far]
        point[axis] = near[0] if stretch.varies else point[axis]
    return {axis: x for axis, x in point.items() if axis not in domain.sweep}


def _at_any_point(value: sp.Expr, places: Reductions) -> sp.Expr:
    """Take what is the same all over the domain at one point: unknowns, and swept parameters."""
    box, swept = places.names.domain.map, set(places.names.domain.sweep)
    symbols = [jet.symbol for jet in jets_in(value) if box.axes_of(jet.symbol) <= swept]
    symbols += [x for x in map(coordinate, sorted(swept)) if value.has(x)]
    return value.xreplace({s: places.reduced("point", s, _anywhere(places)) for s in symbols})


class _OutputParser(Parser):
    """Reads an output. Inside a reduction, `maximum` is again the larger of two values."""

    def __init__(self, text: str, scope: Scope, places: Reductions) -> None:
        super().__init__(text, scope)
        self._places, self._reducing = places, False

    def _called(self, name: str, before: int) -> Value:
        kind = {"average": "mean"}.get(name, name)
        if self._reducing or kind not in get_args(Kind) or kind == "point" or self.has_variable():
            return super()._called(name, before)
        self._reducing = True
        self.expect("(")
        with self.nested():
            integrand = scalar(self.expression())
            where: Where = [Place(self._places.names.regions)]
            if self.accept(","):
                where = self._places.where(self)
        self.expect(")")
        self._reducing = False
        return self._places.reduced(kind, integrand, where)  # type: ignore[arg-type]

    def _at(self, value: sp.Expr, name: Token, arguments: list[sp.Expr]) -> sp.Expr:
        coordinates, box = self.scope.coordinates, self.scope.map
        if self.in_integral or name.text in coordinates or not varies(value):
            return super()._at(value, name, arguments)
        if jets_in(value) or len(arguments) == len(coordinates):
            arguments = self.completed(value, name, arguments)
            point = {k: x for k, x in enumerate(arguments) if x != coordinate(k)}
            open_axes = set(range(len(coordinates))) - set(point) - set(self.scope.sweep)
            if point and not open_axes & box.axes_of(value):
                return self._places.reduced("point", value, _anywhere(self._places) | point)
            if point and jets_in(value):
                raise InputError(
                    f"a value at a point takes a number for each of ({', '.join(coordinates)}); "
                    f"for a line, write the place apart, as in mean({name.text}, "
                    f"{coordinates[0]} = 0)"
                )
        return super()._at(value, name, arguments)
