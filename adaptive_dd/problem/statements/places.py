"""Read a WHERE, such as `x = 1 and y < 0.5` or `bore`, and find the surfaces that it selects."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise, product

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array, rms
from adaptive_dd.errors import InputError, quoted, suggestion
from adaptive_dd.expressions.coordinate_map import INFINITY
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.operations import scalar
from adaptive_dd.expressions.parser import Parser
from adaptive_dd.expressions.scope import CONSTANTS
from adaptive_dd.expressions.symbols import Positive, axes_in, coordinate, has_normal, jets_in
from adaptive_dd.geometry.domain import Domain, Surface
from adaptive_dd.geometry.patches import NUDGE, Stratum, flat
from adaptive_dd.problem.statements.equations import read_regions
from adaptive_dd.problem.statements.regions import Regions, shape_test
from adaptive_dd.problem.statements.unknowns import holds_unknown

NEAR = 1e-6
"""How near, in unit coordinates, a typed position must be to a face to mean that face."""

_TIE = 1e-12
_MOST_ALTERNATIVES = 64
_ENDS = ("and", "or", ",", "in", ")", "end")


class Traced(Surface):
    """A surface that remembers its strata, as tracing them is most of the cost of a sample."""

    @cached_property
    def _whole(self) -> list[Stratum]:
        return super().strata()

    def strata(self, label: Callable[[Array, Array], Array] | None = None) -> list[Stratum]:
        return super().strata(label) if label else list(self._whole)


def narrowed(
    surfaces: Sequence[Surface], test: Callable[[Array, Array], Array], least: float = 0
) -> list[Surface]:
    """Return what is left of the surfaces where `test` holds, if it measures more than `least`."""
    kept = (Traced(surface.patch, surface.where(test).keeps) for surface in surfaces)
    return [surface for surface in kept if any(s.measure > least for s in surface.strata())]


def sample_of(surfaces: Sequence[Surface], count: int, seed: int = 0) -> tuple[Array, Array]:
    """Return about `count` points, uniform by measure, and their normals: (n, d) each."""
    strata = [stratum for surface in surfaces for stratum in surface.strata()]
    total, rng = sum(stratum.measure for stratum in strata), np.random.default_rng(seed)
    parts = [
        s.sample(max(1, round(count * s.measure / total)) if s.patch.dimension else 1, rng)
        for s in strata
    ]
    return np.vstack([p for p, _ in parts]), np.vstack([n for _, n in parts])


def unit_position(axis: int, value: float, domain: Domain) -> float:
    position = (value - domain.center[axis]) / domain.half[axis]
    return float(np.sign(position) if abs(abs(position) - 1) < NEAR else position)


@lru_cache(maxsize=256)
def _with_ties(test: sp.Expr, domain: Domain) -> sp.Expr:
    """On a face at z = 1, rounding must decide neither `z < 1` nor `z <= 1`."""

    def past_rounding(level: sp.Expr) -> sp.Expr:
        sizes = np.abs(np.nan_to_num(evaluate(level, domain.to_user(domain.spread(6)))))
        return Positive(level - _TIE * float(np.median(sizes)))

    return test.replace(Positive, past_rounding)


@dataclass
class Place:
    """One alternative of a WHERE: all of its parts hold together.

    `fixed` holds positions in unit coordinates, `named` surfaces, and `inside` sets of regions.
    `zeros` and `tests` are functions of position, which vanish and do not vanish there.
    The places that it is `without` are left out of it.
    """

    regions: Regions
    fixed: dict[int, float] = field(default_factory=dict)
    named: list[str] = field(default_factory=list)
    inside: list[tuple[int, ...]] = field(default_factory=list)
    zeros: list[sp.Expr] = field(default_factory=list)
    tests: list[sp.Expr] = field(default_factory=list)
    without: list["Place"] = field(default_factory=list)

    @property
    def domain(self) -> Domain:
        return self.regions.domain

    @property
    def on_walls(self) -> bool:
        """Whether this selects from the spatial boundary, and not from a plane of its own."""
        in_space = any(axis in self.domain.space for axis in self.fixed)
        return not in_space and bool(self.named or self.zeros or not self.fixed)

    @property
    def is_surface(self) -> bool:
        return bool(
            self.fixed or self.named or self.zeros or any(p.is_surface for p in self.without)
        )

    @property
    def is_narrowed(self) -> bool:
        """Whether it is only a part of the surfaces that it names or fixes."""
        return bool(self.tests or self.inside or self.without)

    @property
    def indicator(self) -> sp.Expr:
        """A function of position that is 1 in this part of the domain, and else 0."""
        outside = (1 - place.indicator for place in self.without)
        return sp.Mul(*self.tests, *map(self.regions.test_of, self.inside), *outside)

    def fix(self, axis: int, value: float) -> None:
        self.hold(axis, unit_position(axis, value, self.domain))

    def hold(self, axis: int, position: float) -> None:
        if self.fixed.setdefault(axis, position) != position:
            name = self.domain.names[axis]
            raise InputError(f"{name} cannot have two values at once; join them by `or`")

    def holds(self, points: Array, normals: Array) -> Array:
        """Tell which points of a surface pass all but the fixed coordinates."""
        domain, kept = self.domain, np.ones(len(points), bool)
        for name in self.named:
            if name != "boundary":
                kept &= domain.on_surface(name, points, normals)
        for regions in self.inside:
            kept &= np.isin(self.regions.label(points - NUDGE * normals), regions)
        for test in self.tests:
            kept &= evaluate(_with_ties(test, domain), domain.to_user(points)) != 0
        for zero in self.zeros:
            size = rms(np.nan_to_num(evaluate(zero, domain.to_user(domain.spread(8)))))
            kept &= np.abs(evaluate(zero, domain.to_user(points))) <= NEAR * size
        for place in self.without:
            kept &= ~place.covers(points, normals)
        return kept

    def covers(self, points: Array, normals: Array) -> Array:
        """Tell which of these it selects: points of the boundary, or others with a zero normal."""
        kept = self.holds(points, normals)
        for axis, position in self.fixed.items():
            kept &= np.abs(points[:, axis] - position) < NEAR
        return kept & normals.any(axis=1) if self.on_walls else kept

    def surfaces(self, periodic: Collection[int], needs_normal: bool) -> list[Surface]:
        """Return the surfaces that this selects, of which there must be some."""
        # Several conditions often have one place, and tracing it on a mesh is slow.
        known, key = self.regions.surfaces_at, (repr(self), tuple(sorted(periodic)), needs_normal)
        if key not in known:
            known[key] = self._walls(periodic) if self.on_walls else self._plane(needs_normal)
        if known[key]:
            return known[key]
        ranges = zip(self.domain.names, self.domain.lower, self.domain.upper, strict=True)
        plain = (each for k, each in enumerate(ranges) if k not in self.domain.map.stretches)
        span = ", ".join(f"{name} in [{low:g}, {high:g}]" for name, low, high in plain)
        hint = "; a slanted or curved place must lie on the boundary" * bool(self.zeros)
        raise InputError(f"it selects no points of the domain{f' ({span})' * bool(span)}{hint}")

    def _selected(self, surfaces: list[Surface]) -> list[Surface]:
        # A curve that only crosses the boundary leaves slivers as wide as the tolerance.
        return narrowed(surfaces, self.holds, 100 * NEAR if self.zeros else 0)

    def _walls(self, periodic: Collection[int]) -> list[Surface]:
        closed = (
            sorted(periodic)
            if self.named in (["boundary"], ["box"]) or (self.without and not self.named)
            else []
        )
        walls = [
            s.where(lambda x, n: (x * n)[:, closed].max(axis=1, initial=0) < 1 - NUDGE)
            for s in self.domain.boundary
        ]
        return self._selected([Surface(s.patch.held(self.fixed), s.keeps) for s in walls])

    def _plane(self, needs_normal: bool) -> list[Surface]:
        domain = self.domain
        lower, upper = -np.ones(domain.dimension), np.ones(domain.dimension)
        for axis, position in self.fixed.items():
            lower[axis] = upper[axis] = position
        in_space = [axis for axis in self.fixed if axis in domain.space]
        if len(in_space) == 1:
            outward = np.eye(domain.dimension)[in_space[0]]
            faces = [Surface(flat(lower, upper, s * outward), domain.faces_out) for s in (-1, 1)]
            if found := self._selected(faces):
                return found
        if needs_normal:
            raise InputError(
                "there is no outward normal there; write the derivative along a coordinate"
                + ", or name an edge as `between A and B`" * bool(self.regions)
            )
        # Anywhere else, the "normal" only says from which side the domain is approached.
        for signs in product((0, -1, 1), repeat=len(self.fixed)):
            direction = np.zeros(domain.dimension)
            direction[list(self.fixed)] = signs
            sheet = Surface(
                flat(lower, upper, direction), lambda x, n: domain.contains(x - NUDGE * n)
            )
            if found := self._selected([sheet]):
                return found
        return []


def read_places(parser: Parser, regions: Regions, prefer_regions: bool = False) -> list[Place]:
    """Read a WHERE. A name of both a shape and a region means the shape, unless told otherwise."""
    places = _alternatives(parser, regions, prefer_regions)
    if parser.accept("in"):
        inside = read_regions(parser, regions)
        for place in places:
            place.inside.append(inside)
    return places


def _alternatives(parser: Parser, regions: Regions, prefer_regions: bool) -> list[Place]:
    """Read places joined by `or`, each of them parts joined by `and`."""
    places: list[Place] = []
    while not places or parser.accept("or"):
        joined = [Place(regions)]
        while parser.next.kind != "in":
            parts = _part(parser, regions, prefer_regions)
            joined = [_both(first, second) for first in joined for second in parts]
            if len(joined) > _MOST_ALTERNATIVES:
                raise InputError(f"a place is limited to {_MOST_ALTERNATIVES} alternatives")
            if not parser.accept("and", ","):
                break
        places += joined
    return places


def _both(first: Place, second: Place) -> Place:
    lists = ("named", "inside", "zeros", "tests", "without")
    both = Place(
        first.regions, dict(first.fixed), *(getattr(first, n) + getattr(second, n) for n in lists)
    )
    for axis, position in second.fixed.items():
        both.hold(axis, position)
    return both


def _part(parser: Parser, regions: Regions, prefer_regions: bool) -> list[Place]:
    """Read a name, a point, a relation, a place in brackets, or `not` one of these."""
    place, domain, word = Place(regions), regions.domain, parser.next.text
    surfaces = ["boundary", "box", *domain.surface_names]
    if parser.next.kind in ("not", "(") and _is_more_than_a_test(
        parser, {*surfaces, *regions.names}
    ):
        with parser.nested():
            if parser.accept("not"):
                return [Place(regions, without=_part(parser, regions, prefer_regions))]
            parser.expect("(")
            places = _alternatives(parser, regions, prefer_regions)
            parser.expect(")")
            return places
    if word and parser.tokens[parser.position + 1].kind in _ENDS and parser.accept("name"):
        if word in regions.names and (prefer_regions or word not in surfaces):
            place.inside.append((regions.index(word),))
        elif word in domain.parts and prefer_regions:
            place.tests.append(shape_test(word, domain.parts[word], domain))
        elif word in surfaces:
            place.named.append(word)
        else:
            hint = suggestion(word, [*surfaces, *regions.names])
            raise InputError(f"{quoted(word)} is no shape or region{hint}")
    elif point := _point(parser):
        axes = range(domain.dimension) if len(point) == domain.dimension else domain.space
        if len(point) != len(axes):
            raise InputError(f"a point has the coordinates ({', '.join(domain.names)})")
        for axis, value in (domain.map.fixed(dict(zip(axes, point, strict=True))) or {}).items():
            place.fix(axis, value)
        if not place.fixed:
            raise InputError("in a range that varies, a point needs all its coordinates")
    else:
        _relation(parser, place)
    return [place]


def _is_more_than_a_test(parser: Parser, names: Collection[str]) -> bool:
    """Tell whether the next part names a place or fixes a position, which no expression can."""
    depth, tokens = 0, parser.tokens[parser.position :]
    for token, following in pairwise(tokens):
        depth += (token.kind == "(") - (token.kind == ")")
        is_alone = token.kind == "name" and following.kind in _ENDS
        is_place = token.text in names or (
            token.text not in parser.scope.declared and token.text not in CONSTANTS
        )
        if token.kind == "=" or (is_alone and is_place):
            return True
        if depth <= 0 and (
            following.kind in _ENDS or (token.kind == ")" and tokens[0].kind == "(")
        ):
            break
    return False


def _point(parser: Parser) -> list[sp.Expr]:
    """Read a bracketed point, or read nothing."""
    start = parser.position
    if parser.next.kind == "(":
        values = list(map(scalar, parser.arguments()))
        if all(value.is_Number for value in values) and parser.next.kind in _ENDS:
            return values
    parser.position = start
    return []


def _relation(parser: Parser, place: Place) -> None:
    value = scalar(parser.comparison())
    is_equality = parser.accept("=")
    if is_equality:
        value -= scalar(parser.sum())
    box = place.domain.map
    for axis in box.stretches if is_equality else ():
        x = coordinate(axis)
        if (slope := value.diff(x)).is_Number and slope:
            given = {axis: -value.xreplace({x: sp.S.Zero}) / slope}
            if box.end_at(axis, given) is not None or not box.stretches[axis].varies:
                for pair in (fixed := box.fixed(given) or {}).items():
                    place.fix(*pair)
                if fixed:
                    return
    if jets_in(value) or has_normal(value) or holds_unknown(value):
        raise InputError("a place may depend only on the coordinates, or be the end of a range")
    if value.has(INFINITY):
        raise InputError("`inf` is a place only at the end of an endless range, such as [0, inf]")
    if jets_in(value := box.pulled(value)):
        raise InputError("along a range that is unknown, a place can only be one of its ends")
    axes = axes_in(value)
    if not is_equality:
        place.tests.append(value)
    elif len(axes) == 1 and (slope := value.diff(coordinate(axes[0]))).is_Number and slope:
        place.fix(axes[0], float(-value.subs(coordinate(axes[0]), 0) / slope))
    else:
        place.zeros.append(value)


def shared_positions(places: Sequence[Place]) -> dict[int, float]:
    """Return the coordinates that all alternatives fix alike."""
    first = places[0].fixed
    return {k: v for k, v in first.items() if all(place.fixed.get(k) == v for place in places)}
