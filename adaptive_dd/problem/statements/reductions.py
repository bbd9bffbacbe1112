"""Integrals, means, extremes and values at points, each with the place over which it is taken."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array, sobol
from adaptive_dd.errors import InputError
from adaptive_dd.expressions.complex_parts import IMAGINARY, parts
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.lookups import lookups_in
from adaptive_dd.expressions.parser import Parser
from adaptive_dd.expressions.symbols import (
    Delta,
    Jump,
    axes_in,
    coordinate,
    expanded,
    has_normal,
    normal,
    total_derivative,
)
from adaptive_dd.geometry.domain import Surface
from adaptive_dd.geometry.jumps import cuts_at_jumps, distinct_cuts, points_beside
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.geometry.positions import unit_points
from adaptive_dd.geometry.regions import Cut, unit_rows
from adaptive_dd.problem.reading.names import Names
from adaptive_dd.problem.statements.equations import Equations
from adaptive_dd.problem.statements.parsing import read_edge
from adaptive_dd.problem.statements.places import (
    Place,
    narrowed,
    read_places,
    sample_of,
    shared_positions,
    unit_position,
)

Kind = Literal["integral", "mean", "maximum", "minimum", "point"]
Where: TypeAlias = list[Place] | tuple[int, int]
"""Alternative places, or the two regions of an edge."""

Point: TypeAlias = dict[int, sp.Expr]
"""The user's coordinates by axis, of which the swept ones may be left out."""

_ROUNDINGS = (0, 10 * NUDGE, 1e-7, 1e-5)
"""How far, in unit coordinates, a point on the boundary may be moved to bring it inside."""


@dataclass(frozen=True, eq=False)
class Reduction:
    """One number taken from the solution, for which `symbol` stands in an output.

    `integrand` is a function of jets, position and the unit normal, in the user's units. Its place
    is the `point` (d,) in unit coordinates, if there is one; else the `surfaces`, on which the
    coordinates in `fixed` are constant; else the part of the domain, over all of time, where the
    `indicator` is not zero. `cuts` follow the edges of that part, and `places` are the surfaces as
    they were written.

    Where ranges are stretched, the integrand holds the stretch of the measure, and `plain` is the
    same without it. In a range that is unknown, a point is found anew from its `position`.
    """

    kind: Kind
    symbol: sp.Symbol
    integrand: sp.Expr
    indicator: sp.Expr = sp.S.One
    cuts: tuple[Cut, ...] = ()
    surfaces: tuple[Surface, ...] = ()
    fixed: Mapping[int, float] = field(default_factory=dict)
    point: Array | None = None
    position: Array | None = None
    places: tuple[Place, ...] = ()
    measure: sp.Expr = sp.S.One

    @property
    def plain(self) -> sp.Expr:
        return self.integrand / self.measure


def _number(value: sp.Expr) -> float:
    return float(value) if value.is_Number else np.nan


@dataclass
class Reductions:
    """Finds the place of each reduction, and collects them.

    The swept parameters are `held` at these values, or else at those that a place gives. The axes
    of those that a place has left open are noted as `free`. In an equation, integrals are taken
    `at_one_moment`.
    """

    names: Names
    equations: Equations
    periodic: Collection[int]
    held: Mapping[int, float] = field(default_factory=dict)
    at_one_moment: bool = False
    found: list[Reduction] = field(default_factory=list)
    free: dict[sp.Expr, set[int]] = field(default_factory=dict)

    def read(self, text: str) -> Where:
        parser = Parser(text, self.names.scope)
        where = self.where(parser) if text else [Place(self.names.regions)]
        parser.expect("end")
        return where

    def where(self, parser: Parser) -> Where:
        if parser.accept("between"):
            return read_edge(parser, self.names)
        surface = parser.accept("at")
        return read_places(parser, self.names.regions, prefer_regions=not surface)

    def reduced(self, kind: Kind, integrand: sp.Expr, where: Where | Point) -> sp.Expr:
        """Return a new reduction's symbol, or an expression of several."""
        if integrand.has(Delta, Jump) or any(integrand.has(r.symbol) for r in self.found):
            raise InputError("a reduction cannot hold `delta`, `jump` or another reduction")
        real, imaginary = parts(expanded(integrand))
        if imaginary != 0:
            if kind in ("maximum", "minimum"):
                raise InputError(f"a complex value has no {kind}; take abs(...) of it")
            first, second = (self.reduced(kind, each, where) for each in (real, imaginary))
            return first + IMAGINARY * second
        symbol = sp.Symbol(f"o_{len(self.found)}")
        if isinstance(where, dict):
            placed = self._at_point(Reduction(kind, symbol, real), where)
        else:
            measure = self._measure(where) if kind in ("integral", "mean") else sp.S.One
            if kind == "mean" and (measure != 1 or self.at_one_moment):
                return self._mean(real, where)
            stretched = expanded(self.names.in_box(real)) * measure
            placed = self._placed(Reduction(kind, symbol, stretched, measure=measure), where)
        if has_normal(real) and not (placed.surfaces and sample_of(placed.surfaces, 4)[1].any()):
            raise InputError("a normal needs a surface, as in integral(u_n, boundary)")
        self.found.append(placed)
        return symbol

    def _mean(self, integrand: sp.Expr, where: Where) -> sp.Expr:
        box = self.names.domain.map
        is_whole = isinstance(where, list) and not any(p.is_narrowed or p.named for p in where)
        if is_whole and any(k not in shared_positions(where) for k, _ in box.far_ends):  # type: ignore[arg-type]
            raise InputError("there is no mean over an endless range; take the integral")
        total = self.reduced("integral", integrand, where)
        symbol, whole = sp.Symbol(f"o_{len(self.found)}"), self.found[-1]
        self.found.append(replace(whole, symbol=symbol, integrand=whole.measure))
        return total / symbol

    def _measure(self, where: Where) -> sp.Expr:
        """Return the user's measure of a place over its measure in the box."""
        domain, box = self.names.domain, self.names.domain.map
        if not box:
            return sp.S.One
        fixed = shared_positions(where) if isinstance(where, list) else {}
        across = [axis for axis in domain.space if axis in fixed]
        axes = domain.space if self.at_one_moment else range(domain.dimension)
        free = sp.Mul(*(box.slope(axis) for axis in axes if axis not in fixed))
        is_volume = isinstance(where, list) and not any(
            p.named or p.zeros or set(p.fixed) & set(domain.space) for p in where
        )
        if is_volume or len(across) > 1:
            return free
        if len(domain.space) == 1:
            return sp.Mul(*(box.slope(k) for k in axes if k not in (*fixed, *domain.space)))
        # Nanson's formula.
        normals = [int(k in across) if across else normal(k) for k in range(domain.dimension)]
        stretch = sp.Mul(*map(box.slope, across))
        return free * sp.sqrt(sp.Add(*((stretch * n) ** 2 for n in box.gradient(normals).values())))

    def _swept(self, symbol: sp.Expr, given: Collection[int]) -> dict[int, float]:
        """Return the swept parameters that are to be held, beside or in place of those `given`."""
        domain = self.names.domain
        self.free[symbol] = set() if self.at_one_moment else set(domain.sweep) - set(given)
        return {axis: float(domain.center[axis]) for axis in self.free[symbol]} | dict(self.held)

    def _placed(self, reduction: Reduction, where: Where) -> Reduction:
        domain, places = self.names.domain, where if isinstance(where, list) else []
        tested = {k for p in places for k in axes_in(sp.Tuple(*p.tests, *p.zeros))}
        if self.at_one_moment and tested - set(domain.space):
            raise InputError("its place must stay where it is; write integral(e, s, a, b)")
        swept = self._swept(reduction.symbol, tested.union(*(p.fixed for p in places)))
        held = {k: unit_position(k, x, domain) for k, x in swept.items() if k not in tested}
        if isinstance(where, tuple):
            edge = self.names.regions.edges[where]
            return self._on(reduction, [Surface(s.patch.held(held), s.keeps) for s in edge], held)
        places = [replace(place, fixed=place.fixed | held) for place in places]
        if all(place.is_surface for place in places):
            needs_normal = has_normal(reduction.plain)
            surfaces = [s for p in places for s in p.surfaces(self.periodic, needs_normal)]
            return self._on(
                replace(reduction, places=tuple(places)), surfaces, shared_positions(places)
            )
        if any(place.is_surface for place in places):
            raise InputError("its place mixes a part of the domain with a surface")
        return self._inside(reduction, places)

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

    def _at_point(self, reduction: Reduction, given: Point) -> Reduction:
        domain, box, integrand = self.names.domain, self.names.domain.map, reduction.integrand
        swept = self._swept(reduction.symbol, given)
        given = {**given, **{axis: sp.Float(x) for axis, x in swept.items()}}
        position = np.array([_number(given[axis]) for axis in range(domain.dimension)])
        if box.is_unknown and not all(
            box.end_at(axis, given) is not None for axis in box.stretches
        ):
            if np.isnan(position).any():
                raise InputError("a point is given by numbers, or by the ends of the ranges")
            # This adds nothing on the solution, but shows on another one whose range differs.
            steps = {k: float(position[k]) - coordinate(k) for k in box.stretches}
            integrand += sp.Add(*(total_derivative(integrand, k) * dx for k, dx in steps.items()))
            point, moves = unit_points(position[None], domain)[0], list(box.stretches)
            point[moves], reduction = 0.0, replace(reduction, position=position)
        elif fixed := box.fixed(given):
            point = domain.to_unit(np.array([fixed[axis] for axis in range(domain.dimension)]))
        else:
            raise InputError("a point is given by numbers, or by the ends of the ranges")
        reduction = replace(reduction, integrand=expanded(self.names.in_box(integrand)))
        has_fields = self._has_fields(reduction)
        point = np.where(np.abs(point) < 1 + _ROUNDINGS[-1], np.clip(point, -1, 1), point)
        around = unit_rows(sobol(domain.dimension, 7))
        near = np.vstack([point + size * around for size in _ROUNDINGS])
        near = near[domain.contains(near) & has_fields(near)][:1]
        if domain.sag and domain.is_near(point[None])[0]:
            near = point[None]
        if not len(near):
            raise InputError(
                f"the point ({', '.join(f'{x:g}' for x in position)}) is outside the domain"
                + ", or where a field does not exist" * bool(self.names.regions)
            )
        return self._in_regions(replace(reduction, point=near[0]), near)
