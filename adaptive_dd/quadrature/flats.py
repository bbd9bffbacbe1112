"""Quadrature on a volume, or on a flat surface, that holes and curved cuts may clip.

A clipped cell is integrated along lines, between the places at which they cross a surface. Where
all surfaces are plane curves those places are exact, and the cell is divided wherever a curve
enters it, turns back or has a corner, so that the lines' integrals vary smoothly.
"""

from collections.abc import Callable, Sequence

import numpy as np

from adaptive_dd.arrays import Array, gauss, rows_by_label, sobol
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.patches import NUDGE, Patch
from adaptive_dd.partition.tiles import Tile, boxes_of
from adaptive_dd.quadrature.charts import Cells, Chart, Nodes
from adaptive_dd.quadrature.curves import PlaneCurve, plane_curve
from adaptive_dd.quadrature.searches import between, changes, eased, pieces, straight_edges

WHOLE, CURVED, PROBED = range(3)
"""A cell is not clipped, or clipped by plane curves, or by something found only by probing."""

_HALVINGS, _LOG2_SURFACE_POINTS, _COST_OF_PROBING = 18, 14, 4


class Flat(Chart):
    """The points of an axis-aligned box for which `keeps(points, normals)` holds.

    `box` is two corners and a normal, as a flat patch has them, and the parameters are the
    coordinates along which it extends. `edges` are the surfaces at which `keeps` may change.
    """

    def __init__(
        self,
        domain: Domain,
        box: tuple[Array, Array, Array],
        keeps: Callable[[Array, Array], Array],
        tiles: Sequence[Tile],
        edges: Sequence[Patch],
    ) -> None:
        self._corner, far, self._normal = box
        self._keeps, self._axes = keeps, np.flatnonzero(far > self._corner).tolist()
        self._stretch = float(domain.half[self._axes].prod())
        self.lower, self.upper = self._corner[self._axes], far[self._axes]
        self._sides: list[Tile] = []
        self._curves: list[PlaneCurve] = []
        cells = self._cells_of(tiles)
        for k, axis in enumerate(self._axes):
            planes = [edge.box[0][axis] for edge in edges if edge.box and edge.box[2][axis]]
            if len(self._axes) < domain.dimension or domain.dimension == 1:
                planes += list(
                    straight_edges(lambda s: self.locate(s)[2], self.lower, self.upper, k)
                )
            cells = cells.divided_at(k, np.array(planes))
        self.cells = self._classified(cells, [edge for edge in edges if edge.box is None])
        self.cost = _COST_OF_PROBING if (self.cells.kinds % 3 == PROBED).any() else 1

    def _cells_of(self, tiles: Sequence[Tile]) -> Cells:
        """Return the tiles' parts of the box. A third of a kind is an index into `_sides`."""
        lower, upper = boxes_of(tiles)
        at = np.clip(self._corner - NUDGE * self._normal, NUDGE - 1, 1)
        meets = np.delete((lower < at) & (at <= upper), self._axes, axis=1).all(axis=1)
        lower = np.maximum(lower[:, self._axes], self.lower)
        upper = np.minimum(upper[:, self._axes], self.upper)
        numbers: dict[object, int] = {}
        kinds = np.array([numbers.setdefault(tile.sides, len(numbers)) for tile in tiles])
        self._sides = [tiles[k] for k in np.unique(kinds, return_index=True)[1]]
        return Cells(lower, upper, 3 * kinds).only(
            np.flatnonzero(meets & (upper > lower).all(axis=1))
        )

    def _classified(self, cells: Cells, edges: Sequence[Patch]) -> Cells:
        """Add to each cell's kind how it is clipped, and divide those that curves clip."""
        curves = [plane_curve(edge) for edge in edges]
        planes = {tuple(curve.axes) if curve else () for curve in curves}
        is_exact = len(planes) == 1 and len(set(*planes) & set(self._axes)) == 2
        near = np.zeros(len(cells.kinds), bool)
        # Along a line, the cells already end where the place does.
        for edge, curve in zip(edges, curves, strict=True) if len(self._axes) > 1 else ():
            near |= self._is_near(cells, edge, curve)
        rows, probes, _ = cells.spread(*gauss(5 if len(self._axes) < 4 else 2, len(self._axes)))
        held = np.bincount(rows, self._holds(probes, cells.kinds[rows])) / np.bincount(rows)
        clipping = np.where(near, CURVED if is_exact else PROBED, PROBED * (held < 1))
        cells = cells._replace(kinds=cells.kinds + clipping).only(near | (held > 0))
        self._curves = [curve for curve in curves if curve and is_exact]
        for curve in self._curves:
            cells = self._divided_by(cells, curve)
        return cells

    def _is_near(self, cells: Cells, edge: Patch, curve: PlaneCurve | None) -> Array:
        from scipy.spatial import KDTree

        if curve:
            points, own = curve.places, [k for k, a in enumerate(self._axes) if a in curve.axes]
            spacing = np.abs(np.diff(points, axis=0)).max()
        else:
            points = edge.locate((sobol(edge.dimension, _LOG2_SURFACE_POINTS) + 1) / 2)[0]
            own = list(range(len(self._axes)))
            spacing = 3 * (edge.measure / len(points)) ** (1 / (points.shape[1] - 1))
            gaps = np.delete(np.abs(points - self._corner), self._axes, axis=1)
            points = points[(gaps <= spacing).all(axis=1)]
        if not own or not len(points):
            return np.zeros(len(cells.kinds), bool)
        lower, upper = cells.lower[:, own], cells.upper[:, own]
        distances = KDTree(points[:, self._axes][:, own]).query((lower + upper) / 2, p=np.inf)[0]
        return distances <= (upper - lower).max(axis=1) / 2 + spacing

    def _divided_by(self, cells: Cells, curve: PlaneCurve) -> Cells:
        """Divide cells across the lines, where the curve has a break or passes the lines' ends."""
        (across, along), (i, j) = curve.axes, map(self._axes.index, curve.axes)
        clipped = np.flatnonzero(cells.kinds % 3 == CURVED)
        lower, upper = cells.lower[clipped], cells.upper[clipped]
        lines, passes = curve.crossings(along, np.r_[lower[:, j], upper[:, j]])
        breaks = curve.at(curve.breaks)[0]
        rows, which = between(lower[:, j] - NUDGE, upper[:, j] + NUDGE, breaks[:, along])
        owners = np.r_[np.tile(clipped, 2)[lines], clipped[rows]]
        return cells.divided(i, owners, np.r_[passes[:, across], breaks[which, across]])

    def _placed(self, parameters: Array) -> tuple[Array, Array]:
        points = np.tile(self._corner, (len(parameters), 1))
        points[:, self._axes] = parameters
        return points, np.broadcast_to(self._normal, points.shape)

    def locate(self, parameters: Array) -> tuple[Array, Array, Array]:
        points, normals = self._placed(parameters)
        return points, normals, self._keeps(points, normals)

    def _holds(self, parameters: Array, kinds: Array) -> Array:
        """Tell which points are in the place, and on their own tile's side of its cuts."""
        points, normals, held = self.locate(parameters)
        for number, rows in rows_by_label(kinds // 3) if len(self._sides) > 1 else ():
            held[rows] &= self._sides[number].on_its_sides(points[rows] - NUDGE * normals[rows])
        return held

    def nodes(self, cells: Cells, order: int) -> Nodes:
        parts = [(np.zeros(0, int), self.lower[:0].reshape(0, len(self._axes)), np.zeros(0))]
        for clipping, chosen in rows_by_label(cells.kinds % 3):
            own = cells.only(chosen)
            if clipping == WHOLE:
                rows, parameters, weights = own.spread(*gauss(order, len(self._axes)))
            else:
                rows, parameters, weights = self._along_lines(own, order, clipping)
            parts.append((chosen[rows], parameters, weights))
        rows, parameters, weights = map(np.concatenate, zip(*parts, strict=True))
        return Nodes(rows, parameters, *self._placed(parameters), self._stretch * weights)

    def _along_lines(self, cells: Cells, order: int, clipping: int) -> tuple[Array, Array, Array]:
        m = len(self._axes)
        i, j = map(self._axes.index, self._curves[0].axes) if clipping == CURVED else (0, m - 1)
        nodes, weights = gauss(order + order // 2 * (m == 2), m - 1)
        nodes = np.insert(nodes, j, 0.0, axis=1)
        if clipping == CURVED:  # Where a curve turns back, the lines' lengths go as a square root.
            nodes[:, i], slopes = eased(nodes[:, i])
            weights = weights * slopes
        rows, starts, weights = cells.spread(nodes, weights)
        length, kinds = (cells.upper - cells.lower)[rows, j], cells.kinds[rows]

        def at(line: Array, share: Array) -> Array:
            parameters = starts[line]
            parameters[:, j] += length[line] * share
            return parameters

        def holds(line: Array, share: Array) -> Array:
            return self._holds(at(line, share), kinds[line])

        if clipping == CURVED:
            found = [curve.crossings(self._axes[i], starts[:, i]) for curve in self._curves]
            line, points = map(np.concatenate, zip(*found, strict=True))
            shares = (points[:, self._axes[j]] - starts[line, j]) / length[line]
        else:
            line, shares = changes(holds, len(starts), 2 * order + 1, _HALVINGS)
        line, low, high = pieces(line, shares, np.zeros(len(starts)), np.ones(len(starts)))
        spans = Cells(low[:, None], high[:, None], line).only(holds(line, (low + high) / 2))
        span, shares, inner = spans.spread(*gauss(order))
        line = spans.kinds[span]
        return rows[line], at(line, shares[:, 0]), weights[line] * inner
