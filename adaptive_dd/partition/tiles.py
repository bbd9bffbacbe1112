"""A partition as a flat list of tiles, and the tree that such a list makes.

A tile is an axis-aligned box, less what lies on the wrong side of some slanted or curved cuts. Or
it is a *cell*, which is a box in the parameters of one simplex of a mesh. Every leaf of a partition
is one tile or a few, and tiles are what refinement splits and merges.
"""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array, ranges, rows_by_label
from adaptive_dd.geometry.regions import Box, Cut, Ellipsoid, Numbers, Plane, numbers
from adaptive_dd.geometry.simplices import Simplices
from adaptive_dd.partition.tree import Forest, Grid, Node, Partition, Tree

TOUCHING = 1e-12
"""Faces this near to each other, in unit coordinates, are the same face."""

_PAIRS_AT_ONCE = 1_000_000


class Root(NamedTuple):
    """The simplex that a cell is part of."""

    mesh: Simplices
    number: int


class Tile(NamedTuple):
    """A box in unit coordinates. Each of `sides` is a cut, and whether the tile is inside it.

    A cell has a `root`, whose parameters take the place of the mesh's axes.
    """

    lower: Numbers
    upper: Numbers
    sides: tuple[tuple[Cut, bool], ...] = ()
    root: Root | None = None

    @classmethod
    def whole(cls, dimension: int) -> "Tile":
        return cls((-1.0,) * dimension, (1.0,) * dimension)

    @property
    def center(self) -> Array:
        return np.add(self.upper, self.lower) / 2

    @property
    def half(self) -> Array:
        return np.subtract(self.upper, self.lower) / 2

    @property
    def is_flat(self) -> bool:
        return any(b - a <= TOUCHING for a, b in zip(self.lower, self.upper, strict=True))

    def spanning(self, axis: int, low: float, high: float) -> "Tile":
        """Return the tile with this range along one axis."""
        lower, upper = list(self.lower), list(self.upper)
        lower[axis], upper[axis] = low, high
        return Tile(tuple(lower), tuple(upper), self.sides, self.root)

    def halves(self, axis: int) -> tuple["Tile", "Tile"]:
        low, high = self.lower[axis], self.upper[axis]
        middle = (low + high) / 2
        return self.spanning(axis, low, middle), self.spanning(axis, middle, high)

    def within(self, other: "Tile") -> "Tile":
        """Return the common part, which is flat if there is none."""
        lower, upper = map(max, self.lower, other.lower), map(min, self.upper, other.upper)
        sides = tuple(dict.fromkeys(self.sides + other.sides))
        return Tile(tuple(lower), tuple(upper), sides, self.root or other.root)

    def on_its_sides(self, points: Array) -> Array:
        """Tell which points are on the tile's side of each of its cuts."""
        kept = np.ones(len(points), bool)
        for cut, inside in self.sides:
            kept &= cut.contains(points) == inside
        return kept


def boxes_of(tiles: Sequence[Tile]) -> tuple[Array, Array]:
    """Return the tiles' lower and upper corners, each (tiles, d)."""
    return np.array([tile.lower for tile in tiles]), np.array([tile.upper for tile in tiles])


def tiles_of(partition: Partition, dimension: int) -> list[tuple[Tile, int]]:
    """Return the tiles of all leaves, each with its subdomain. Some may miss the domain."""
    found, pending = [], [(partition.root, Tile.whole(dimension))]
    while pending:
        tree, tile = pending.pop()
        if isinstance(tree, int):
            found.append((tile, tree))
        elif isinstance(tree, Forest):
            roots = (tile._replace(root=Root(tree.mesh, k)) for k in range(len(tree.mesh)))
            pending += list(zip(tree.branches, roots, strict=True))[::-1]
        else:
            parts = _grid_parts(tree, tile) if isinstance(tree, Grid) else _cut_parts(tree, tile)
            pending += [part for part in parts if not part[1].is_flat][::-1]
    return found


def _grid_parts(grid: Grid, tile: Tile) -> Iterator[tuple[Tree, Tile]]:
    return zip(grid.branches, _cells(grid.edges, tile), strict=True)


def _cells(all_edges: Sequence[Numbers], tile: Tile) -> Iterator[Tile]:
    spans = [
        [(max(a, low), min(b, high)) for a, b in zip((low, *edges), (*edges, high), strict=True)]
        for edges, low, high in zip(all_edges, tile.lower, tile.upper, strict=True)
    ]
    for box in product(*spans):
        lower, upper = zip(*box, strict=True)
        yield Tile(lower, upper, tile.sides, tile.root)


def _cut_parts(node: Node, tile: Tile) -> Iterator[tuple[Tree, Tile]]:
    box = _as_box(node.cut)
    if box is None:
        inner = tile._replace(sides=(*tile.sides, (node.cut, True)))
        if isinstance(node.cut, Ellipsoid):
            lower, upper = node.cut.bounds(len(tile.lower))
            room = 0.05 * np.array(node.cut.radii)
            inner = inner.within(Tile(numbers(lower - room), numbers(upper + room)))
        yield node.inside, inner
        yield node.outside, tile._replace(sides=(*tile.sides, (node.cut, False)))
        return
    outside = []
    for axis, (low, high) in enumerate(zip(box.lower, box.upper, strict=True)):
        start, stop = tile.lower[axis], tile.upper[axis]
        outside.append(tile.spanning(axis, start, min(low, stop)))
        outside.append(tile.spanning(axis, max(high, start), stop))
        tile = tile.spanning(axis, max(low, start), min(high, stop))
    yield node.inside, tile
    yield from ((node.outside, part) for part in outside)


def _as_box(cut: Cut) -> Box | None:
    """Return the cut as a box, if all its faces are square to the axes."""
    if isinstance(cut, Ellipsoid) and np.isfinite(cut.radii).sum() == 1:
        return Box(*map(numbers, cut.bounds(len(cut.radii))))
    if isinstance(cut, Plane) and np.count_nonzero(cut.normal) == 1:
        (axis,) = np.flatnonzero(cut.normal)
        bounds = np.outer([-np.inf, np.inf], np.ones(len(cut.normal)))
        bounds[int(cut.normal[axis] > 0), axis] = cut.offset / cut.normal[axis]
        return Box(*map(numbers, bounds))
    return cut if isinstance(cut, Box) else None


def parts_of(tile: Tile, cut: Cut) -> list[Tile]:
    """Return the tiles into which a cut divides one. Some may miss the domain.

    A cell is divided only across the axes that its mesh lacks. The mesh follows the other cuts.
    """
    if tile.root:
        box, axes = _as_box(cut), list(tile.root.mesh.axes)
        if box is None or np.isfinite([box.lower, box.upper])[:, axes].any():
            return [tile]
    return [part for _, part in _cut_parts(Node(cut, 0, 1), tile) if not part.is_flat]


def touching(
    lower: Array, upper: Array, axis: int, period: float = 0.0
) -> Iterator[tuple[Array, Array]]:
    """Yield the boxes that share a face across `axis`, or that would if moved by a `period`.

    Each item holds pairs (2, n), the lower box first, and the corners (2, n, d) of their faces.
    """
    count, across = len(lower), np.arange(lower.shape[1]) == axis
    places = np.append(upper[:, axis] - period, lower[:, axis])
    order, planes = np.argsort(places), np.zeros(2 * count, int)
    planes[order[1:]] = np.cumsum(np.diff(places[order]) > TOUCHING)
    below, above = (np.argsort(part, kind="stable") for part in (planes[:count], planes[count:]))
    low, high = (
        planes[count + above].searchsorted(planes[below], end) for end in ("left", "right")
    )
    at_once = max(_PAIRS_AT_ONCE // int((high - low).max(initial=1)), 1)
    for rows in (slice(start, start + at_once) for start in range(0, count, at_once)):
        i, j = np.repeat(below[rows], (high - low)[rows]), above[ranges(low[rows], high[rows])]
        starts = np.maximum(lower.take(i, axis=0), lower.take(j, axis=0))
        stops = np.minimum(upper.take(i, axis=0), upper.take(j, axis=0))
        kept = ((stops - starts > TOUCHING) | across).all(axis=1)
        yield np.array([i[kept], j[kept]]), np.array([starts[kept], stops[kept]])


def facing(tiles: Sequence[Tile]) -> Iterator[tuple[Cut, int, int]]:
    """Yield each curved cut with the tiles, inside and outside it, whose boxes overlap."""
    (lower, upper), sides = boxes_of(tiles), dict[Cut, tuple[list[int], list[int]]]()
    for k, tile in enumerate(tiles):
        for cut, inside in tile.sides:
            sides.setdefault(cut, ([], []))[not inside].append(k)
    for cut, (inner, outer) in sides.items():
        for k in inner:
            common = np.minimum(upper[k], upper[outer]) - np.maximum(lower[k], lower[outer])
            yield from ((cut, k, outer[j]) for j in np.flatnonzero((common > TOUCHING).all(axis=1)))


def common_edges(lower: Array, upper: Array) -> Array:
    """Return the positions between these ranges (n,) that none of them straddles."""
    order = np.argsort(lower)
    reached = np.maximum.accumulate(upper[order])[:-1]
    return reached[lower[order][1:] >= reached - TOUCHING]


def partition_of(
    tiles: Sequence[Tile], first_axis: int | None = None, subdomains: Sequence[int] | None = None
) -> Partition:
    """Return the tree whose leaves are these tiles, numbered in order or as `subdomains` says.

    Its root divides `first_axis` if it can, so that windows in time are at the top. A tile beside
    a hole takes over the room there as further leaves, so that `tiles_of` gives it back as it is.
    """
    lower, upper = boxes_of(tiles)
    axes = sorted(range(lower.shape[1]), key=lambda axis: axis != first_axis)

    def tree_of(rows: Array, cell: Tile) -> Tree:
        if len(rows) == 1:
            number = int(rows[0] if subdomains is None else subdomains[rows[0]])
            return _padded(number, tiles[rows[0]], cell)
        edges = tuple(
            numbers(common_edges(lower[rows, k], upper[rows, k])) for k in range(len(axes))
        )
        if not any(edges):
            return divided_by_a_side(rows, cell)
        grid = Grid(edges, ())
        groups = rows_by_label(grid.branch_of((lower[rows] + upper[rows]) / 2))
        if len(groups) < np.prod(grid.shape):  # A tile of the full grid would lie in a hole.
            axis = next(k for k in axes if edges[k])
            grid = Grid(tuple(each if k == axis else () for k, each in enumerate(edges)), ())
            groups = rows_by_label(grid.branch_of((lower[rows] + upper[rows]) / 2))
        cells = zip(groups, _cells(grid.edges, cell), strict=True)
        return Grid(grid.edges, tuple(tree_of(rows[own], part) for (_, own), part in cells))

    def divided_by_a_side(rows: Array, cell: Tile) -> Tree:
        sides = [dict(tiles[row].sides) for row in rows]
        for cut in sides[0]:
            if {each.get(cut) for each in sides} == {True, False}:
                inside = np.array([each[cut] for each in sides])
                inner, outer = parts_of(cell, cut)
                return Node(cut, tree_of(rows[inside], inner), tree_of(rows[~inside], outer))
        raise ValueError("the tiles overlap")

    whole = Tile.whole(len(axes))
    if root := tiles[0].root:
        groups = rows_by_label(np.array([tile.root.number for tile in tiles if tile.root]))
        if len(groups) < len(root.mesh):
            raise ValueError("the cells do not fill their mesh")
        return Partition(Forest(root.mesh, tuple(tree_of(rows, whole) for _, rows in groups)))
    return Partition(tree_of(np.arange(len(tiles)), whole))


def _padded(number: int, tile: Tile, cell: Tile) -> Tree:
    """Return the leaves that give a whole cell to a subdomain, of which one is its `tile`."""
    edges = tuple(
        tuple(x for x in (a, b) if low + TOUCHING < x < high - TOUCHING)
        for a, b, low, high in zip(tile.lower, tile.upper, cell.lower, cell.upper, strict=True)
    )
    return Grid(edges, (number,) * prod(len(each) + 1 for each in edges)) if any(edges) else number
