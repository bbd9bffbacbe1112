"""Read `[outputs]`: named numbers, made of integrals, means, extremes and values at points."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array, sobol
from adaptive_dd.errors import InputError, located, quoted
from adaptive_dd.expressions.complex_parts import IMAGINARY, parts
from adaptive_dd.expressions.form import compiled, evaluate
from adaptive_dd.expressions.lookups import lookups_in
from adaptive_dd.expressions.operations import Value, scalar
from adaptive_dd.expressions.parser import Parser
from adaptive_dd.expressions.scope import Parsed, Scope
from adaptive_dd.expressions.symbols import Delta, Jet, Jump, expanded, has_normal, varies
from adaptive_dd.expressions.tokens import Token
from adaptive_dd.geometry.domain import Surface
from adaptive_dd.geometry.jumps import cuts_at_jumps, distinct_cuts, points_beside
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.geometry.regions import Cut, unit_rows
from adaptive_dd.problem.reading.names import Names, refuse_bad_name
from adaptive_dd.problem.statements.equations import Equations
from adaptive_dd.problem.statements.parsing import read_edge
from adaptive_dd.problem.statements.places import (
    Place,
    narrowed,
    read_places,
    sample_of,
    shared_positions,
)

Kind = Literal["integral", "mean", "maximum", "minimum", "point"]
_ROUNDINGS = (0, 10 * NUDGE, 1e-7, 1e-5)
"""How far, in unit coordinates, a point on the boundary may be moved to bring it inside."""


@dataclass(frozen=True, eq=False)
class Reduction:
    """One number taken from the solution, for which `symbol` stands in an output.

    `integrand` is a function of jets, position and the unit normal, in the user's units. Its place
    is the `point` (d,) in unit coordinates, if there is one; else the `surfaces`, on which the
    coordinates in `fixed` are constant; else the part of the domain, over all of time, where the
    `indicator` is not zero. `cuts` follow the edges of that part.
    """

    kind: Kind
    symbol: sp.Symbol
    integrand: sp.Expr
    indicator: sp.Expr = sp.S.One
    cuts: tuple[Cut, ...] = ()
    surfaces: tuple[Surface, ...] = ()
    fixed: Mapping[int, float] = field(default_factory=dict)
    point: Array | None = None


@dataclass(frozen=True, eq=False)
class Output:
    """A named number: `expression`, of the symbols of its `reductions`."""

    name: str
    text: str
    expression: sp.Expr
    reductions: tuple[Reduction, ...]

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


def read_outputs(
    given: Mapping[str, str], names: Names, equations: Equations, periodic: Collection[int]
) -> tuple[Output, ...]:
    """Read the outputs, each of which may use those above it. A complex one becomes two."""
    places, meanings = _Places(names, equations, periodic), dict(names.scope.parameters)
    scope, outputs = replace(names.scope, parameters=meanings), []
    for name, text in given.items():
        with located(f"output {quoted(name)}"):
            refuse_bad_name(name)
            if name in (*scope.fields, *scope.complex_fields, *scope.unknowns, "file"):
                raise InputError("that name is taken; choose another")
            parser = _OutputParser(text, scope, places)
            value = scalar(parser.expression())
            parser.expect("end")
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
            used = tuple(r for r in places.reductions if r.symbol in piece.free_symbols)
            outputs.append(Output(title, text, piece, used))
    return tuple(outputs)


class _OutputParser(Parser):
    """Reads an output. Inside a reduction, `maximum` is again the larger of two values."""

    def __init__(self, text: str, scope: Scope, places: "_Places") -> None:
        super().__init__(text, scope)
        self._places, self._reducing = places, False

    def _called(self, name: str, before: int) -> Value:
        kind = {"average": "mean"}.get(name, name)
        if self._reducing or kind not in get_args(Kind) or kind == "point":
            return super()._called(name, before)
        self._reducing = True
        self.expect("(")
        with self.nested():
            integrand = scalar(self.expression())
            where: list[Place] | tuple[int, int] = [Place(self._places.names.regions)]
            if self.accept(","):
                where = self._where()
        self.expect(")")
        self._reducing = False
        return self._places.reduced(kind, integrand, where)  # type: ignore[arg-type]

    def _where(self) -> list[Place] | tuple[int, int]:
        if self.accept("between"):
            return read_edge(self, self._places.names)
        surface = self.accept("at")
        return read_places(self, self._places.names.regions, prefer_regions=not surface)

    def _at(self, value: sp.Expr, name: Token, arguments: list[sp.Expr]) -> sp.Expr:
        coordinates = self.scope.coordinates
        is_point = len(arguments) == len(coordinates) and all(a.is_Number for a in arguments)
        if is_point and varies(value) and name.text not in coordinates:
            return self._places.reduced("point", value, np.array(arguments, float))
        value = super()._at(value, name, arguments)
        if self.places:
            raise InputError(
                f"a value at a point takes a number for each of ({', '.join(coordinates)}); "
                f"for a line, write the place apart, as in mean({name.text}, {coordinates[0]} = 0)"
            )
        return value


@dataclass
class _Places:
    """Finds the place of each reduction, and collects them."""

    names: Names
    equations: Equations
    periodic: Collection[int]
    reductions: list[Reduction] = field(default_factory=list)

    def reduced(
        self, kind: Kind, integrand: sp.Expr, where: "list[Place] | tuple[int, int] | Array"
    ) -> sp.Expr:
        """Return the symbol of a new reduction or, if it is complex, a sum of two."""
        if integrand.has(Delta, Jump) or any(integrand.has(r.symbol) for r in self.reductions):
            raise InputError("a reduction cannot hold `delta`, `jump` or another reduction")
        real, imaginary = parts(expanded(integrand))
        if imaginary != 0:
            if kind in ("maximum", "minimum"):
                raise InputError(f"a complex value has no {kind}; take abs(...) of it")
            return self.reduced(kind, real, where) + IMAGINARY * self.reduced(
                kind, imaginary, where
            )
        reduction = Reduction(kind, sp.Symbol(f"o_{len(self.reductions)}"), real)
        if isinstance(where, tuple):
            placed = self._on(reduction, self.names.regions.edges[where], {})
        elif not isinstance(where, list):
            placed = self._at_point(reduction, where)
        elif all(place.is_surface for place in where):
            surfaces = [s for p in where for s in p.surfaces(self.periodic, has_normal(real))]
            placed = self._on(reduction, surfaces, shared_positions(where))
        elif any(place.is_surface for place in where):
            raise InputError("its place mixes a part of the domain with a surface")
        else:
            placed = self._inside(reduction, where)
        if has_normal(real) and not placed.surfaces:
            raise InputError("a normal needs a surface, as in integral(u_n, boundary)")
        self.reductions.append(placed)
        return placed.symbol

    def _in_regions(self, reduction: Reduction, points: Array) -> Reduction:
        """Refuse an empty place, and write the integrand for the regions that it touches."""
        regions = self.names.regions
        if not len(points):
            raise InputError(
                "its place holds no point of the domain"
                + " at which its fields exist" * bool(regions)
            )
        touched = set(regions.label(points).tolist()) - {-1} if regions else ()
        return replace(reduction, integrand=regions.within(reduction.integrand, touched))

    def _has_fields(self, reduction: Reduction) -> Callable[[Array], Array]:
        regions, home = self.names.regions, self.equations.home(reduction.integrand)
        if len(home) == len(regions):
            return lambda points: np.ones(len(points), bool)
        return lambda points: np.isin(regions.label(points), home)

    def _on(
        self, reduction: Reduction, surfaces: Sequence[Surface], fixed: Mapping[int, float]
    ) -> Reduction:
        has_fields = self._has_fields(reduction)
        kept = tuple(narrowed(surfaces, lambda x, n: has_fields(x - NUDGE * n)))
        points, normals = sample_of(kept, 512) if kept else np.zeros((2, 0, 1))
        placed = replace(reduction, surfaces=kept, fixed=fixed)
        return self._in_regions(placed, points - NUDGE * normals)

    def _inside(self, reduction: Reduction, places: Sequence[Place]) -> Reduction:
        regions, domain = self.names.regions, self.names.domain
        indicator = 1 - sp.Mul(*(1 - place.indicator for place in places))
        indicator *= regions.test_of(self.equations.home(reduction.integrand))
        parts = [
            domain.parts[n.supplied.name]
            for n in lookups_in(indicator)
            if n.supplied.name in domain.parts
        ]
        cuts = distinct_cuts([*regions.cuts, *parts, *cuts_at_jumps(indicator, domain)], domain)
        points = np.vstack([domain.spread(13), points_beside(cuts, domain)])
        placed = replace(reduction, indicator=indicator, cuts=tuple(cuts))
        return self._in_regions(placed, points[evaluate(indicator, domain.to_user(points)) != 0])

    def _at_point(self, reduction: Reduction, position: Array) -> Reduction:
        domain, has_fields = self.names.domain, self._has_fields(reduction)
        point = domain.to_unit(position)
        point = np.where(np.abs(point) < 1 + _ROUNDINGS[-1], np.clip(point, -1, 1), point)
        steps = unit_rows(sobol(domain.dimension, 7))
        near = np.vstack([point + size * steps for size in _ROUNDINGS])
        near = near[domain.contains(near) & has_fields(near)][:1]
        if not len(near):
            raise InputError(
                f"the point ({', '.join(f'{x:g}' for x in position)}) is outside the domain"
                + ", or where a field does not exist" * bool(self.names.regions)
            )
        return self._in_regions(replace(reduction, point=near[0]), near)
