"""Named parts of the domain, and expressions that differ from one to the next."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from functools import cached_property, reduce
from itertools import permutations
from typing import Any

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, quoted, suggestion
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.lookups import Supplied
from adaptive_dd.expressions.symbols import Positive, Where, coordinate, on_side
from adaptive_dd.geometry.domain import Domain, Surface, lies_on
from adaptive_dd.geometry.jumps import cuts_at_jumps, distinct_cuts, points_beside
from adaptive_dd.geometry.patches import DROPPED, NUDGE, trace
from adaptive_dd.geometry.positions import place_text
from adaptive_dd.geometry.regions import Box, Cut, Ellipsoid, LevelSet, Shape

NOWHERE = -1
_ABSENT = "absent "
_ON_EDGE = 1e-7
"""A point this near to a region, in unit coordinates, counts as on its edge."""


class Regions:
    """Parts that fill the domain without overlap; a problem without `[regions]` has none.

    Each has a test: a function of position, in the user's units, that is 1 inside and else 0.
    Where ranges are stretched, those are the tests as `typed`, and `tests` are those in the box.
    """

    def __init__(
        self, domain: Domain, tests: Mapping[str, sp.Expr], shapes: Sequence[Any] = ()
    ) -> None:
        """`shapes` are those in the tests that have no formula, from which to find the edges."""
        self.domain, self.names, self.typed = domain, tuple(tests), tuple(tests.values())
        self.tests = tuple(map(domain.map.pulled, self.typed))
        self.surfaces_at: dict[Hashable, list[Surface]] = {}
        numbered = sp.Add(*(2**k * test for k, test in enumerate(self.tests)))
        self.cuts = distinct_cuts([*cuts_at_jumps(numbered, domain), *shapes], domain)
        if tests:
            self._refuse_bad_cover()

    def __len__(self) -> int:
        return len(self.names)

    def index(self, name: str) -> int:
        if name not in self.names:
            hint = suggestion(name, self.names) or "; declare it under [regions]"
            raise InputError(f"{quoted(name)} is no region{hint}")
        return self.names.index(name)

    def _inside(self, points: Array) -> Array:
        where = self.domain.to_user(points)
        return np.array([evaluate(test, where) != 0 for test in self.tests])

    def label(self, points: Array) -> Array:
        """Return the region of each point in unit coordinates; on an edge it may be `NOWHERE`."""
        inside = self._inside(points)
        return np.where(inside.any(axis=0), inside.argmax(axis=0), NOWHERE)

    def touched(self, points: Array, tolerance: float = _ON_EDGE) -> Array:
        """Tell which regions each point is in or on the edge of, shape (n, regions)."""
        d = self.domain.dimension
        steps = np.vstack([np.zeros(d), np.eye(d), -np.eye(d), np.ones(d), -np.ones(d)])
        return np.any([self._inside(points + tolerance * step) for step in steps], axis=0).T

    @cached_property
    def survey(self) -> Array:
        """Points all through the domain, and on both sides of every edge."""
        return np.vstack([self.domain.spread(13), points_beside(self.cuts, self.domain)])

    def survey_of(self, regions: Collection[int]) -> Array:
        return self.survey[np.isin(self.label(self.survey), list(regions))]

    def _refuse_bad_cover(self) -> None:
        inside = self._inside(self.survey)
        for name in np.array(self.names)[~inside.any(axis=1)]:
            raise InputError(f"the region `{name}` holds no point of the domain")
        for point in np.flatnonzero(inside.sum(axis=0) != 1):
            place = place_of(self.survey[point], self.domain)
            names = np.array(self.names)[inside[:, point]]
            if len(names):
                raise InputError(
                    f"the regions `{names[0]}` and `{names[1]}` overlap at {place}; "
                    f"add `and not {names[1]}` to the one, or the like to the other"
                )
            rest = " and ".join(f"not {name}" for name in self.names)
            raise InputError(
                f'the regions leave a gap at {place}; mend a test, or add rest = "{rest}"'
            )

    @cached_property
    def edges(self) -> dict[tuple[int, int], tuple[Surface, ...]]:
        """The surfaces between each two regions that meet, with normals from first to second."""
        edges: dict[tuple[int, int], tuple[Surface, ...]] = {}
        for index, cut in enumerate(self.cuts):

            def label(points: Array, normals: Array, index: int = index) -> Array:
                sides = points - NUDGE * normals, points + NUDGE * normals
                first, second = map(self.label, sides)
                kept = (first != second) & (np.minimum(first, second) != NOWHERE)
                kept &= self.domain.contains(sides[0]) & self.domain.contains(sides[1])
                for earlier in self.cuts[:index]:
                    kept &= ~lies_on(earlier, points, normals)
                return np.where(kept, first * len(self) + second, DROPPED)

            for patch in cut.patches(self.domain.dimension):
                for stratum in trace(patch, label):
                    ends = divmod(stratum.label, len(self))
                    for (a, b), facing in zip(
                        permutations(ends), (patch, patch.reversed()), strict=True
                    ):
                        code = a * len(self) + b
                        surface = Surface(facing, lambda x, n, c=code, f=label: f(x, n) == c)  # type: ignore[misc]
                        edges[a, b] = (*edges.get((a, b), ()), surface)
        return edges

    def test_of(self, regions: Collection[int]) -> sp.Expr:
        """Return a function of position that is 1 in these regions, and else 0."""
        if len(regions) == len(self):
            return sp.S.One
        return sp.Add(*(self.tests[k] for k in sorted(regions)))

    def piecewise(self, name: str, values: Mapping[int, sp.Expr]) -> sp.Expr:
        """Return a parameter with a value in each region; where it has none, it may not be used."""
        *others, last = (values.get(k, sp.Symbol(_ABSENT + name)) for k in range(len(self)))
        pairs = reversed(list(zip(self.typed, others, strict=False)))
        return reduce(lambda rest, pair: Where(*pair, rest), pairs, last)

    def restricted(self, expression: sp.Expr, region: int, side: int = 0) -> sp.Expr:
        """Return `expression` as it is when the point of `side` lies in `region`."""
        return expression.xreplace(
            {on_side(test, side): sp.Integer(k == region) for k, test in enumerate(self.tests)}
        )

    def within(self, expression: sp.Expr, regions: Collection[int]) -> sp.Expr:
        """Return `expression` for use in these regions, in which it must have a value."""
        for region in regions:
            inside = self.restricted(expression, region)
            for symbol in absent_in(inside):
                raise InputError(
                    f"the parameter `{symbol.name.removeprefix(_ABSENT)}` has no value in the "
                    f"region `{self.names[region]}`"
                )
            if len(regions) == 1:
                return inside
        return expression.xreplace(dict.fromkeys(absent_in(expression), sp.S.Zero))


def absent_in(expression: sp.Expr) -> list[sp.Symbol]:
    """Return the stand-ins for parameters that have no value in some region."""
    return sorted((s for s in expression.free_symbols if s.name.startswith(_ABSENT)), key=str)


def place_of(point: Array, domain: Domain) -> str:
    """Return a point in unit coordinates as the user would write it."""
    return place_text(point, domain)


def shape_test(name: str, shape: Shape, domain: Domain) -> sp.Expr:
    """Return the test for a shape in unit coordinates: a formula if it has one."""
    x = [coordinate(axis) for axis in range(domain.dimension)]
    user: Shape | Cut = domain.region_to_user(shape)
    if isinstance(user, Box):
        levels = [low - at for at, low in zip(x, user.lower, strict=True) if low > -np.inf]
        levels += [at - high for at, high in zip(x, user.upper, strict=True) if high < np.inf]
        return sp.Mul(*(1 - Positive(level) for level in levels))
    if isinstance(user, Ellipsoid):
        axes = zip(x, user.center, user.radii, strict=True)
        return 1 - Positive(sp.Add(*(((at - c) / r) ** 2 for at, c, r in axes if r < np.inf)) - 1)
    if isinstance(user, LevelSet):
        return 1 - Positive(user.level)

    def contains(*arguments: Array, orders: tuple[int, ...]) -> Array:
        return shape.contains(domain.to_unit(np.column_stack(arguments))).astype(float)

    return Supplied(name, contains, smoothness=-1)(*x)
