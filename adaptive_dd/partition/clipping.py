"""Points in a tile and on its surfaces, where holes and curved cuts may clip it.

Results are in the tile's own coordinates, in which its box spans [-1, 1]^d. Tiles that look alike
therefore get the very same arrays, and share all that is computed from them.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache
from math import ceil, comb
from threading import Lock
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache, cached

from adaptive_dd.arrays import Array, bytes_in, sobol
from adaptive_dd.expressions.symbols import coordinate
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.patches import NUDGE, Patch
from adaptive_dd.geometry.regions import Cut, Ellipsoid, LevelSet, Plane
from adaptive_dd.partition.tiles import Tile

GEOMETRY: LRUCache = LRUCache(80e6, bytes_in)
"""Rules outlast a round of refinement, and finding the domain in a tile is slow."""

_LOCK = Lock()
_FIRST_CELLS = {1: 256, 2: 32}
"""Along each parameter of a curved patch, before the cells near a tile are divided further."""

_MAX_DIVISIONS, _MAX_CELLS = 80, 20_000
_MANY_PARAMETERS, _LOG2_SCATTERED, _FEWEST_SCATTERED = 4, 16, 1000
_MOST_MOMENTS, _POINTS_AT_ONCE = 8, 4096
_RIM_WEIGHT, _MOMENT_RIDGE = 0.1, 1e-8
_STRICTLY_INSIDE = 1 - 1e-7


class Rule(NamedTuple):
    """Points (n, d) in own coordinates, and weights (n,) that sum to 1 on a whole box or face.

    Where those give a mean only roughly, `means` (n,) may give it better. They can be negative.
    """

    points: Array
    weights: Array
    means: Array | None = None


@lru_cache(maxsize=128)
def box_rule(dimension: int, degree: int) -> Rule:
    """Return a rule that determines a polynomial of this total degree, with points to spare.

    That is Gauss's product rule in up to three dimensions. In more it would have too many points.
    """
    if dimension == 0:
        return Rule(np.zeros((1, 0)), np.ones(1))
    if dimension > 3:
        count = 3 * comb(degree + dimension, dimension)
        points = np.sin(np.pi / 2 * sobol(dimension, count.bit_length())[:count])
        return Rule(points, np.full(count, 1 / count))
    nodes, weights = np.polynomial.legendre.leggauss(degree + (2 if dimension < 3 else 1))
    points = np.stack(np.meshgrid(*[nodes] * dimension, indexing="ij"), -1)
    products = np.prod(np.meshgrid(*[weights / 2] * dimension, indexing="ij"), axis=0)
    return Rule(points.reshape(-1, dimension), products.ravel())


class _Cells(NamedTuple):
    """Boxes of a patch's parameters, their middles' places, and how far each parameter reaches."""

    middles: Array
    steps: Array
    points: Array
    normals: Array
    reaches: Array

    @classmethod
    def at(cls, patch: Patch, middles: Array, steps: Array) -> "_Cells":
        m = patch.dimension
        moves = np.vstack([np.zeros(m), np.eye(m), -np.eye(m)])[:, None] * steps
        points, normals = patch.locate((middles + moves).reshape(-1, m))
        points = points.reshape(2 * m + 1, len(middles), -1)
        reaches = np.abs(points[1:] - points[0]).reshape(2, m, len(middles), -1).max(axis=0)
        return cls(middles, steps, points[0], normals[: len(middles)], reaches.swapaxes(0, 1))

    def near(self, tile: Tile) -> "_Cells":
        distances = np.abs(self.points - tile.center) - 1.3 * self.reaches.sum(axis=1)
        rows = np.flatnonzero((distances <= tile.half).all(axis=1))
        return _Cells(*(part[rows] for part in self))


def _in_own(
    tile: Tile, points: Array, normals: Array, measure: float
) -> tuple[Array, Array, float]:
    """Return a surface's points in own coordinates, their normals, and its share of a face."""
    # The normals in own coordinates are longer by as much as the box stretches the surface.
    stretch = np.linalg.norm(normals * tile.half, axis=1).mean() / tile.half.prod()
    return (
        (points - tile.center) / tile.half,
        normals,
        measure * stretch / 2 ** (len(tile.lower) - 1),
    )


class Curved:
    """A patch that is not square to the axes, ready to be sampled within any box."""

    def __init__(self, patch: Patch) -> None:
        self.patch, m = patch, patch.dimension
        count = 2 if patch.cloud else _FIRST_CELLS.get(m, 8 if m == 3 else 4)
        middles = (np.indices([count] * m).reshape(m, -1).T + 0.5) / count
        self._first = _Cells.at(patch, middles, np.full(middles.shape, 0.5 / count))

    def spans(self, axis: int | None) -> bool:
        """Tell whether the patch runs along an axis, rather than being held still on it."""
        points = self._first.points
        return axis is not None and points[0, axis] != points[-1, axis]

    def within(self, tile: Tile, degree: int) -> tuple[Rule, Array] | None:
        """Return a rule on the part in the tile's box, and the normals there, if there is any."""
        m = len(tile.lower) - 1
        wanted = len(box_rule(m, degree).weights) * 2
        if self.patch.cloud:
            found = self._of_cloud(tile, wanted)
        else:
            found = self._of_scattered(tile, wanted) or self._by_division(tile, wanted)
        if found is None:
            return None
        own, normals, share = found
        # Beyond three parameters, a box's rule already has points to spare, and each is dear.
        rows = np.random.default_rng(0).permutation(len(own))[
            : 3 * wanted if m < 4 else wanted // 2
        ]
        return Rule(own[rows], np.full(len(rows), share / len(rows))), normals[rows]

    def _of_cloud(self, tile: Tile, wanted: int) -> tuple[Array, Array, float] | None:
        assert self.patch.resampled is not None
        found = self.patch.resampled(np.array(tile.lower), np.array(tile.upper), 2 * wanted)
        if found is None:
            return None
        return _in_own(tile, *found)

    @cached_property
    def _scattered(self) -> tuple[Array, Array]:
        return self.patch.locate((sobol(self.patch.dimension, _LOG2_SCATTERED) + 1) / 2)

    def _of_scattered(self, tile: Tile, wanted: int) -> tuple[Array, Array, float] | None:
        """Dividing the cells of many parameters is slow, and a large box holds enough points."""
        if self.patch.dimension < max(_MANY_PARAMETERS, len(tile.lower) - 1):
            return None
        points, normals = self._scattered
        held = (np.abs(points - tile.center) <= tile.half).all(axis=1)
        is_enough = 2 * held.sum() >= min(wanted, _FEWEST_SCATTERED)
        measure = self.patch.measure * held.mean()
        return _in_own(tile, points[held], normals[held], measure) if is_enough else None

    def _by_division(self, tile: Tile, wanted: int) -> tuple[Array, Array, float] | None:
        """Halve the cells of parameters near the box, until they are small beside it."""
        cells, m = self._first.near(tile), self.patch.dimension
        finest = goal = 1 / ceil(wanted ** (1 / m))
        for _ in range(_MAX_DIVISIONS):
            if not len(cells.points):
                return None
            sizes = np.linalg.norm(cells.reaches / tile.half, axis=2)
            coarse = sizes.max(axis=1) > 1.3 * goal
            if not coarse.any() or len(sizes) > _MAX_CELLS:
                inside = (np.abs(cells.points - tile.center) <= tile.half * (1 + NUDGE)).all(axis=1)
                is_missed = goal < finest / 10 and not inside.any()
                if 2 * inside.sum() >= wanted or is_missed or len(sizes) > _MAX_CELLS:
                    own = (cells.points[inside] - tile.center) / tile.half
                    share = float(sizes[inside].prod(axis=1).sum())
                    return (own, cells.normals[inside], share) if len(own) else None
                goal /= 2
                continue
            shift = np.eye(m)[sizes[coarse].argmax(axis=1)] * cells.steps[coarse] / 2
            middles, steps = cells.middles[coarse], cells.steps[coarse] - shift
            cells = _Cells.at(
                self.patch,
                np.vstack([cells.middles[~coarse], middles - shift, middles + shift]),
                np.vstack([cells.steps[~coarse], steps, steps]),
            ).near(tile)
        return None


@lru_cache(maxsize=256)
def curved_parts(cut: Cut, dimension: int) -> list[Curved]:
    return [Curved(patch) for patch in cut.patches(dimension) if patch.dimension]


@lru_cache(maxsize=16)
def _walls(domain: Domain) -> list[Curved]:
    """Return the boundary's patches, but for those on the faces of its bounding box."""
    return [
        Curved(patch)
        for patch in (surface.patch for surface in domain.boundary)
        if patch.dimension and (patch.box is None or abs(patch.box[0] @ patch.box[2]) < 1 - NUDGE)
    ]


def _is_still(cut: Cut, time: int) -> bool:
    if isinstance(cut, Plane | Ellipsoid):
        return cut.normal[time] == 0 if isinstance(cut, Plane) else cut.radii[time] == np.inf
    return isinstance(cut, LevelSet) and not cut.level.has(coordinate(time))


def timeless(domain: Domain, tile: Tile, may: Callable[[int], bool] = lambda axis: True) -> Tile:
    """Stretch a tile over all of time and of a sweep, if its shape does not change along them.

    Windows then look alike."""
    for axis in sorted(set(range(domain.dimension)) - set(domain.space)):
        if may(axis) and all(_is_still(cut, axis) for cut, _ in tile.sides):
            tile = tile.spanning(axis, -1.0, 1.0)
    return tile


@cached(GEOMETRY, lock=_LOCK)
def curved_rule(surface: Curved, tile: Tile, degree: int) -> tuple[Rule, Array] | None:
    return surface.within(tile, degree)


def interior_rule(domain: Domain, tile: Tile, degree: int) -> Rule | None:
    """Return a rule on the tile's part of the domain: the box's own, if nothing clips it."""
    is_plain = not tile.sides and not domain.shapes
    rule = is_plain or _clipped_rule(domain, timeless(domain, tile), degree)
    return box_rule(domain.dimension, degree) if rule is True else rule or None


@cached(GEOMETRY, lock=_LOCK)
def _clipped_rule(domain: Domain, tile: Tile, degree: int) -> Rule | bool:
    """Return the rule of a tile that is clipped, and else whether the tile is in the domain."""
    d, center, half = domain.dimension, tile.center, tile.half
    whole = box_rule(d, degree)

    def holds(own: Array) -> Array:
        points = center + half * own
        return domain.contains(points) & tile.on_its_sides(points)

    rims = [np.zeros((0, d))]
    cuts = (part for cut, _ in tile.sides for part in curved_parts(cut, d))
    for surface in (*_walls(domain), *cuts):
        if found := curved_rule(surface, tile._replace(sides=()), degree):
            own, step = found[0].points, NUDGE * found[1] / half
            rims += [own - step, own + step]
    rim = np.vstack(rims)
    rim = rim[(np.abs(rim) < _STRICTLY_INSIDE).all(axis=1)]
    held, on_rim = holds(whole.points), holds(rim)
    if held.all() and on_rim.all():
        return True
    if not held.any() and not on_rim.any():
        return False
    rim, wanted = rim[on_rim], 3 * comb(degree + d, d)
    cube = sobol(d, (16 * wanted).bit_length())
    dense = cube[holds(cube)]
    crowded = np.sin(np.pi / 2 * cube)
    inner = crowded[holds(crowded)][:wanted]
    # The weights undo the crowding, so that a weighted sum is a mean. The rim only holds the fit.
    weights = np.sqrt(1 - inner**2).prod(axis=1)
    if len(inner) < wanted and len(rim):  # A sliver: look around its rim, nearer and nearer.
        rng = np.random.default_rng(0)
        starts = rim[rng.integers(len(rim), size=len(cube))]
        near = starts + np.ptp(rim, axis=0).max() * 10 ** rng.uniform(-3, 0, (len(cube), 1)) * cube
        near = near[(np.abs(near) < 1).all(axis=1)]
        inner = np.vstack([inner, near[holds(near)]])[:wanted]
    points = np.vstack([inner, rim[:: ceil(3 * len(rim) / wanted) or 1]])
    added = _RIM_WEIGHT * weights.mean() if len(weights) else 1.0
    weights = np.r_[weights, np.full(len(points) - len(weights), added)]
    weights /= weights.sum()
    # In a plane the points are enough as they are. In a solid, a rough mean lets heat leak.
    is_fitted = d > 2 and len(dense) > 2 * len(points)
    means = _fitted(points, weights, dense, min(degree - 2, _MOST_MOMENTS)) if is_fitted else None
    return Rule(points, max(len(dense), 1) / len(cube) * weights, means)


def _fitted(points: Array, weights: Array, dense: Array, degree: int) -> Array:
    """Return the nearest weights that give each polynomial of a degree its mean on `dense` points.

    This is moment fitting (Mueller, Kummer and Oberlack, 2013).
    """
    low, high, d = points.min(axis=0), points.max(axis=0), points.shape[1]
    powers = np.indices([max(degree, 0) + 1] * d).reshape(d, -1)
    powers = powers[:, powers.sum(axis=0) <= max(degree, 0)]

    def polynomials(at: Array) -> Array:
        table = np.polynomial.legendre.legvander((2 * at - low - high) / (high - low), powers.max())
        return np.prod([table.T[own, axis] for axis, own in enumerate(powers)], axis=0)

    table = polynomials(points)
    gram = (table * weights) @ table.T
    gram += _MOMENT_RIDGE * np.eye(len(gram))
    parts = np.array_split(dense, 1 + len(dense) // _POINTS_AT_ONCE)
    lacking = sum(polynomials(part).sum(axis=1) for part in parts) / len(dense) - table @ weights
    return weights * (1 + np.linalg.solve(gram, lacking) @ table)


def in_domain(domain: Domain, tile: Tile) -> bool:
    """Tell whether any of the domain is in the tile."""
    return not tile.is_flat and bool(tile.root or interior_rule(domain, tile, 4))
