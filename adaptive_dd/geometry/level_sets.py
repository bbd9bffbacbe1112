"""The surface on which a function of position is zero, inside the cube [-1, 1]^d.

A function of one coordinate gives flat patches. One of two gives continuous curves: a contour on
a grid finds them, and every point is then moved onto the true curve. One of more gives a cloud.
Interval arithmetic then looks for pieces that were too small for the grid.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array, sobol
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.symbols import coordinate
from adaptive_dd.geometry.hidden_zeros import hidden_zeros
from adaptive_dd.geometry.patches import (
    CLOUD_SIZE,
    Cloud,
    Patch,
    cloud_of,
    evenly_chosen,
    extruded,
    flat,
    place_along,
    stations_along,
)

# The grid reaches past the cube, so that a curve that touches a face stays whole, and its ends are
# odd numbers, so that no node lies on a curve that someone would type.
_REACH = (-1.0107, 1.0113)
_GRID = 768
_SAG = 1e-7
"""An edge is halved until the curve is this near to its middle."""
_MAX_VERTICES = 100_000
_EXACT, _CLOSEST = 1e-14, 1e-9
_MOST_PIECES, _LARGEST_PIECE = 200, 32
"""A piece that the grid has missed is sought in a box of up to this many of its cells."""

_NODES, _FEW_NODES = 97, 17
"""The points on a line at which a crossing is looked for: in the whole cube, and in a tile."""

_PAST_A_FACE = 1e-12
"""Lines reach this far out of a tile, so that they cross a wall that lies in its face."""


class _Level:
    """A function of those coordinates on which it depends, at points (n, len(axes))."""

    def __init__(self, level: sp.Expr, axes: list[int]) -> None:
        self.level = level.xreplace({coordinate(a): coordinate(k) for k, a in enumerate(axes)})
        self._slopes = [self.level.diff(coordinate(k)) for k in range(len(axes))]

    def values(self, points: Array) -> Array:
        return evaluate(self.level, points)

    def inside(self, points: Array) -> Array:
        return self.values(points) <= 0

    def gradients(self, points: Array) -> Array:
        return np.column_stack([evaluate(slope, points) for slope in self._slopes])

    def normals(self, points: Array, otherwise: Array) -> Array:
        """Return unit normals. Where the gradient gives none, they follow `otherwise`."""
        gradients = self.gradients(points)
        size = np.linalg.norm(gradients, axis=1, keepdims=True)
        gradients = np.where(np.isfinite(size) & (size > 0), gradients, otherwise)
        return gradients / np.linalg.norm(gradients, axis=1, keepdims=True)

    def bisect(self, first: Array, second: Array) -> tuple[Array, Array]:
        """Return the zero between each two points, and the way from the inner to the outer."""
        swapped = ~self.inside(first)[:, None]
        inner, outer = np.where(swapped, second, first), np.where(swapped, first, second)
        outward = outer - inner
        for _ in range(50):
            middle = (inner + outer) / 2
            inside = self.inside(middle)[:, None]
            inner, outer = np.where(inside, middle, inner), np.where(inside, outer, middle)
        return inner, outward

    def shoot(self, starts: Array, outward: Array, reach: Array) -> Array:
        """Return the nearest zero on the line from each start, or NaN if there is none near."""
        distance = np.zeros(len(starts))
        with np.errstate(all="ignore"):
            for _ in range(4):
                points = starts + distance[:, None] * outward
                step = self.values(points) / np.einsum("nk,nk->n", self.gradients(points), outward)
                distance -= step
                if (np.abs(step) < _EXACT).all():
                    break
        points = starts + distance[:, None] * outward
        failed = np.flatnonzero(~((np.abs(step) < _EXACT) & (np.abs(distance) <= reach)))
        if len(failed):  # Newton's method cannot be trusted at a corner.
            points[failed] = self._scan(starts[failed], outward[failed] * reach[failed, None])
        return points

    def _scan(self, starts: Array, outward: Array) -> Array:
        inside = self.inside(starts)[:, None]
        steps = np.r_[np.linspace(0, 1, 9), 1.25 ** np.arange(1, 17)]
        nodes = starts[:, None] + np.where(inside, outward, -outward)[:, None] * steps[:, None]
        crossed = self.inside(nodes.reshape(-1, 2)).reshape(len(starts), -1) != inside
        rows, first = np.arange(len(starts)), crossed.argmax(axis=1)
        zeros = self.bisect(nodes[rows, first - 1], nodes[rows, first])[0]
        return np.where(crossed.any(axis=1)[:, None], zeros, np.nan)

    def crossings(self, nodes: Array) -> tuple[Array, Array]:
        """Return the zeros between neighbouring `nodes` (lines, k, axes), and their normals."""
        inside = self.inside(nodes.reshape(-1, nodes.shape[2])).reshape(nodes.shape[:2])
        line, cell = np.nonzero(inside[:, 1:] != inside[:, :-1])
        points, outward = self.bisect(nodes[line, cell], nodes[line, cell + 1])
        return points, self.normals(points, outward)


class ZeroSet(NamedTuple):
    """The patches of a surface, and a point of a part of it that was too thin to be traced."""

    patches: tuple[Patch, ...]
    untraced: Array | None = None


@lru_cache(maxsize=64)
def zero_set(level: sp.Expr, dimension: int) -> ZeroSet:
    """Return the surface `level = 0`, with normals toward the positive side."""
    axes = [axis for axis in range(dimension) if level.has(coordinate(axis))]
    own, untraced = _Level(level, axes), None
    if len(axes) == 1:
        low, high = np.array(_REACH)[:, None]
        centers, halves = hidden_zeros(own.level, low, high, _CLOSEST, lambda x: x[:, 0] > np.inf)
        nodes = np.unique(
            [
                *np.linspace(*_REACH, 16 * _GRID),
                *(centers[:, 0] + np.outer([-1, 1], halves)).ravel(),
            ]
        )
        found = own.crossings(nodes[None, :, None])
        patches = [flat(x, x, n) for x, n in zip(*found, strict=True) if abs(x) <= 1]
    else:
        patches, missed = _all_pieces(own, len(axes)) if axes else ([], None)
        if missed is not None:
            untraced = np.zeros(dimension)
            untraced[axes] = missed
    return ZeroSet(tuple(extruded(patch, axes, dimension) for patch in patches), untraced)


def _all_pieces(level: _Level, dimension: int) -> tuple[list[Patch], Array | None]:
    """Trace the surface in the cube, and then each piece that this missed in a box of its own.

    Also return a point of any part that is thin and yet no small piece.
    """
    trace, cube = _curves if dimension == 2 else _cloud, np.ones(dimension)
    patches = trace(level, *np.outer(_REACH if dimension == 2 else (-1, 1), cube))
    spacing = 2 / (_GRID if dimension == 2 else _NODES / 2 ** (dimension - 3))
    centers, halves = hidden_zeros(level.level, -cube, cube, spacing, _near(patches, spacing))
    rim = sobol(dimension, 9) / np.abs(sobol(dimension, 9)).max(axis=1, keepdims=True)
    while len(centers) and len(patches) < _MOST_PIECES:
        reaches = halves[0] * 2.0 ** np.arange(1, np.log2(_LARGEST_PIECE * spacing / halves[0]))
        inside = [level.inside(centers[0] + reach * rim) for reach in reaches]
        clear = [
            reach for reach, each in zip(reaches, inside, strict=True) if each.all() == each.any()
        ]
        found = trace(level, centers[0] - clear[0], centers[0] + clear[0]) if clear else []
        if not found:
            break
        patches, is_left = [*patches, *found], np.abs(centers - centers[0]).max(axis=1) > clear[0]
        centers, halves = centers[is_left], halves[is_left]
    return patches, centers[0] if len(centers) else None


def _near(patches: list[Patch], spacing: float) -> Callable[[Array], Array]:
    """Return the test for being within a few grid cells of these patches."""
    from scipy.spatial import KDTree

    counts = [patch.cloud or 2 + int(patch.measure / spacing) for patch in patches]
    points = [
        patch.locate(np.repeat((np.arange(count)[:, None] + 0.5) / count, patch.dimension, axis=1))[
            0
        ]
        for patch, count in zip(patches, counts, strict=True)
    ]
    tree = KDTree(np.vstack(points)) if points else None
    return lambda at: (
        tree.query(at, distance_upper_bound=3 * spacing)[0] < np.inf if tree else at[:, 0] > np.inf
    )


def _curves(level: _Level, lower: Array, upper: Array) -> list[Patch]:
    from contourpy import contour_generator

    count = _GRID if (upper - lower).max() > 1 else _GRID // 4
    lines = np.linspace(lower, upper, count)
    inside = level.inside(np.stack(np.meshgrid(*lines.T), axis=-1).reshape(-1, 2))
    contours = contour_generator(z=inside.reshape(count, count), line_type="Separate").lines(0.5)
    curves = []
    for middles in map(np.asarray, contours):
        # The contour of zeros and ones passes through the middles of the grid's edges.
        ends = (lines[rounded(middles).astype(int), [0, 1]] for rounded in (np.floor, np.ceil))
        vertices, outward = level.bisect(*ends)
        across = np.gradient(vertices, axis=0)[:, ::-1] * [1, -1]
        across *= np.sign(np.sum(across * outward))
        curves.append(_curve(level, *_refined(level, vertices, level.normals(vertices, across))))
    return curves


def _projected(
    level: _Level, vertices: Array, directions: Array, edge: Array, fraction: Array | float
) -> tuple[Array, Array, Array]:
    """Move points of the edges onto the curve: return the zeros, the starts and the directions.

    The direction turns from one vertex's normal to the next's, so that the zeros are continuous
    in `fraction` and sweep round any corner that an edge cuts off.
    """
    chords = vertices[edge + 1] - vertices[edge]
    starts, lengths = vertices[edge] + fraction * chords, np.linalg.norm(chords, axis=1)
    outward = directions[edge] * (1 - fraction) + directions[edge + 1] * fraction
    with np.errstate(all="ignore"):
        outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    return level.shoot(starts, outward, lengths), starts, outward


def _refined(level: _Level, vertices: Array, directions: Array) -> tuple[Array, Array]:
    """Halve edges until they follow the curve, so that their lengths measure it."""
    edge = np.arange(len(vertices) - 1)
    for _ in range(30):
        zeros, middles, outward = _projected(level, vertices, directions, edge, 0.5)
        sag = np.linalg.norm(zeros - middles, axis=1)
        lengths = np.linalg.norm(vertices[edge + 1] - vertices[edge], axis=1)
        bent = (sag > np.minimum(_SAG, 0.01 * lengths)) & (lengths > 1e-11)
        if not bent.any() or len(vertices) > _MAX_VERTICES:
            break
        edge, zeros = edge[bent], zeros[bent]
        vertices = np.insert(vertices, edge + 1, zeros, axis=0)
        directions = np.insert(directions, edge + 1, level.normals(zeros, outward[bent]), axis=0)
        edge = ((edge + np.arange(len(edge)))[:, None] + [0, 1]).ravel()
    kept = np.r_[True, np.linalg.norm(np.diff(vertices, axis=0), axis=1) > _EXACT]
    return vertices[kept], directions[kept]


def _curve(level: _Level, vertices: Array, directions: Array) -> Patch:
    lengths = np.linalg.norm(np.diff(vertices, axis=0), axis=1)
    stations = stations_along(lengths)

    def locate(s: Array) -> tuple[Array, Array]:
        edge, fraction = place_along(stations, s[:, 0])
        points, _, outward = _projected(level, vertices, directions, edge, fraction)
        missed = np.isnan(points).any(axis=1)  # Where two branches cross, a line may meet neither.
        points[missed], outward[missed] = vertices[edge[missed]], directions[edge[missed]]
        return points, level.normals(points, outward)

    return Patch(1, locate, float(lengths.sum()))


def _cloud(level: _Level, lower: Array, upper: Array) -> list[Patch]:
    """Find the surface where it crosses lines along each axis: first coarsely, then in its box."""
    points, _, measures = _pierced(level, lower, upper, 13)
    if not len(points):
        return []
    margin = 0.025 * (upper - lower) + 0.05 * np.ptp(points, axis=0)
    lower = np.maximum(points.min(axis=0) - margin, lower)
    upper = np.minimum(points.max(axis=0) + margin, upper)
    if len(points) < CLOUD_SIZE:
        points, _, measures = _pierced(level, lower, upper, 11)
    # A crossing stands for at most one line's cross-section.
    widest = np.prod(upper - lower) / (upper - lower).min()
    log2_lines = np.ceil(np.log2(0.7 * CLOUD_SIZE * widest / max(measures.sum(), 1e-9 * widest)))
    points, normals, measures = _pierced(level, lower, upper, int(np.clip(log2_lines, 10, 16)))
    if not len(points):
        return []
    cloud = _evened(points, normals, measures, len(points))
    return [cloud_of(cloud, partial(_within, level, cloud))]


def _within(level: _Level, whole: Cloud, lower: Array, upper: Array, count: int) -> Cloud | None:
    """Return the whole cloud's points in a box or, if they are too few, those of new lines."""
    each = whole.measure / len(whole.points)
    reach = 3 * each ** (1 / (len(lower) - 1))
    beyond = np.maximum(lower - whole.points, whole.points - upper).max(axis=1)
    held, near = beyond <= _PAST_A_FACE, whole.points[beyond < reach]
    points, normals, measures = whole.points[held], whole.normals[held], np.full(held.sum(), each)
    if len(near) and len(points) < count:
        box = (
            np.maximum(lower, near.min(axis=0) - reach),
            np.minimum(upper, near.max(axis=0) + reach),
        )
        found = _pierced(level, *box, count.bit_length(), _FEW_NODES, _PAST_A_FACE)
        if len(found[0]) > len(points):
            points, normals, measures = found
    return _evened(points, normals, measures, count) if len(points) else None


def _evened(points: Array, normals: Array, measures: Array, most: int) -> Cloud:
    """Thin out points with unequal `measures`, until they stand for equal ones."""
    chosen = evenly_chosen(points, measures, min(most, int(measures.sum() / measures.max())))
    return Cloud(points[chosen], normals[chosen], float(measures.sum()))


def _pierced(
    level: _Level,
    lower: Array,
    upper: Array,
    log2_lines: int,
    along: int = _NODES,
    past: float = 0.0,
) -> tuple[Array, Array, Array]:
    """Return the crossings of lines through a box, their normals and the area each stands for.

    Lines along an axis meet a surface in proportion to its normal's part along that axis.
    """
    sides = upper - lower
    seeds = lower + sides * (sobol(len(sides), log2_lines) + 1) / 2
    found = []
    for axis in range(len(sides)):
        for block in np.array_split(seeds, max(1, len(seeds) // 1024)):
            nodes = np.repeat(block[:, None], along, axis=1)
            ends = max(lower[axis] - past, -1), min(upper[axis] + past, 1)
            nodes[..., axis] = np.linspace(*ends, along)
            found.append(level.crossings(nodes))
    points, normals = (np.vstack(part) for part in zip(*found, strict=True))
    return points, normals, 1 / (np.abs(normals) @ (len(seeds) * sides / sides.prod()))
