"""The pieces in which cells meet each other, and the boundary.

Neighbours need not be divided alike. Within a simplex they meet as boxes do. Between two simplices
their sides are convex polygons in the triangle that those share, and meet where these overlap.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array, ranges
from adaptive_dd.geometry.collapsed import face_table
from adaptive_dd.partition.cells.shapes import Cells, Pieces, cross
from adaptive_dd.partition.tiles import TOUCHING, touching

_NOTHING = 1e-7
"""An overlap of less than this share of the smaller side is rounding."""

_RING = [0, 1, 3, 2]


class Sides(NamedTuple):
    """Cells' sides that lie in a side of their simplex, which faces the corner `opposite` (n,)."""

    pieces: Pieces
    opposite: Array


def outer_sides(cells: Cells) -> Sides:
    parts, faced = [], face_table(len(cells.axes))[cells.mesh.apexes[cells.roots]]
    for own, axis in enumerate(cells.axes):
        for end, (bound, at) in enumerate([(cells.lower, -1), (cells.upper, 1)]):
            rows = np.flatnonzero((bound[:, axis] == at) & (faced[:, own, end] >= 0))
            lower, upper = cells.lower[rows], cells.upper[rows]
            lower[:, axis] = at
            corners = cells.corners_of(rows, lower, upper, own)
            parts.append((rows, corners, lower, upper, faced[rows, own, end]))
    rows, corners, lower, upper, opposite = map(np.concatenate, zip(*parts, strict=True))
    return Sides(Pieces(rows[None], corners, lower, upper, np.ones(len(rows))), opposite)


def within_roots(cells: Cells) -> Iterator[tuple[int, Pieces]]:
    """Yield the common faces of cells in one simplex, with the axis that they lie across."""
    apart = 4.0 * cells.roots[:, None] * (np.arange(cells.lower.shape[1]) == cells.axes[0])
    for axis in range(cells.lower.shape[1]):
        if found := list(touching(cells.lower + apart, cells.upper + apart, axis)):
            owners, corners = (np.concatenate(part, axis=1) for part in zip(*found, strict=True))
            lower, upper = corners - apart[owners[0]]
            lower[:, axis] = upper[:, axis] = cells.upper[owners[0], axis]
            flat = cells.axes.index(axis) if axis in cells.axes else None
            if len(lower):
                corners = cells.corners_of(owners[0], lower, upper, flat)
                yield axis, Pieces(owners, corners, lower, upper, np.ones(len(lower)))


def between_roots(cells: Cells, sides: Sides) -> Pieces:
    """Return the common faces of cells in different simplices. Those of one pair come together."""
    mesh, pieces, roots = cells.mesh, sides.pieces, cells.roots[sides.pieces.owners[0]]
    numbers, k = mesh.face_numbers[roots, sides.opposite], len(cells.axes)
    # Both simplices list the corners of their common side in the order of the mesh's vertices.
    vertices = mesh.corners[roots]
    vertices[np.arange(len(roots)), sides.opposite] = len(mesh.vertices)
    listed = np.argsort(vertices, axis=1)[:, :k]
    flat = np.take_along_axis(pieces.corners, listed[:, None, 1:], axis=2)
    order = np.argsort(numbers, kind="stable")
    starts, stops = (np.searchsorted(numbers[order], numbers, side) for side in ("left", "right"))
    first, second = np.repeat(np.arange(len(numbers)), stops - starts), order[ranges(starts, stops)]
    low = np.hstack([flat.min(axis=1), pieces.lower[:, cells.others]])
    high = np.hstack([flat.max(axis=1), pieces.upper[:, cells.others]])
    is_near = np.minimum(high[first], high[second]) - np.maximum(low[first], low[second]) > TOUCHING
    kept = (roots[first] < roots[second]) & is_near.all(axis=1)
    first, second = first[kept], second[kept]
    pairs, common, shares = (_overlaps if k == 3 else _common_ranges)(flat[first], flat[second])
    first, second = first[pairs], second[pairs]
    corners = np.zeros((*common.shape[:2], k + 1))
    on_side = np.concatenate([1 - common.sum(axis=2, keepdims=True), common], axis=2)
    np.put_along_axis(corners, listed[first, None], on_side, axis=2)
    lower = np.maximum(pieces.lower[first], pieces.lower[second])
    upper = np.minimum(pieces.upper[first], pieces.upper[second])
    return Pieces(pieces.owners[0, np.array([first, second])], corners, lower, upper, shares)


def _common_ranges(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Return each pair of segments (n, 2, 1), their common part, and its share of the shorter."""
    low, high = np.maximum(first.min(1), second.min(1)), np.minimum(first.max(1), second.max(1))
    shares = (high - low) / np.minimum(np.ptp(first, axis=1), np.ptp(second, axis=1))
    return np.arange(len(first)), np.stack([low, high], axis=1), shares[:, 0]


def _areas(quadrilaterals: Array) -> Array:
    diagonals = quadrilaterals[:, [3, 2]] - quadrilaterals[:, [0, 1]]
    return np.abs(np.einsum("nk,nk->n", cross(diagonals[:, :1]), diagonals[:, 1])) / 2


def _overlaps(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Return quadrilaterals that make up the overlaps of pairs (n, 4, 2): their pair, their
    corners, and their share of the smaller of the two."""
    import shapely

    smaller = np.where((_areas(first) <= _areas(second))[:, None, None], first, second)
    common = shapely.intersection(*(shapely.polygons(each[:, _RING]) for each in (first, second)))
    shares = shapely.area(common) / _areas(smaller)
    whole = np.flatnonzero(shares > 1 - _NOTHING)
    partial = np.flatnonzero((shares > _NOTHING) & (shares <= 1 - _NOTHING))
    pairs, quadrilaterals = [whole], [smaller[whole]]
    if len(partial):
        hulls = shapely.simplify(shapely.convex_hull(common[partial]), 1e-14)
        points, index = shapely.get_coordinates(hulls, return_index=True)
        counts = np.bincount(index, minlength=len(partial)) - 1
        starts = np.cumsum(counts + 1) - counts - 1
        # Each polygon is a fan of quadrilaterals from its first corner. The last may be a triangle.
        own = np.repeat(np.arange(len(partial)), fans := np.maximum((counts - 1) // 2, 0))
        steps = 2 * ranges(0 * fans, fans)[:, None] * [0, 1, 1, 1] + _RING
        pairs.append(partial[own])
        quadrilaterals.append(points[starts[own, None] + np.minimum(steps, counts[own, None] - 1)])
    pair, corners = np.concatenate(pairs), np.concatenate(quadrilaterals)
    shares = _areas(corners) / _areas(smaller[pair])
    kept = shares > _NOTHING
    return pair[kept], corners[kept], shares[kept]


def neighbours_of(cells: Cells) -> Array:
    """Return the pairs (n, 2) of cells that share a face."""
    found = [between_roots(cells, outer_sides(cells)), *(each for _, each in within_roots(cells))]
    return np.vstack([pieces.owners.T for pieces in found])
