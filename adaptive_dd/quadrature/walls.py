"""Quadrature on curved surfaces, in the parameters of their patches."""

import numpy as np

from adaptive_dd.arrays import Array, gauss, sobol
from adaptive_dd.geometry.domain import Domain, Surface
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.partition.tree import Partition
from adaptive_dd.quadrature.charts import Cells, Chart, Nodes
from adaptive_dd.quadrature.curves import PlaneCurve, axes_moved_by, plane_curve
from adaptive_dd.quadrature.searches import eased, straight_edges

_STEP = 1e-5
"""Central differences of this step, as a share of a cell, give a tangent to about 1e-10."""

_PAST_GRAZING = 3e-4
"""A circle that touches its box is within `NUDGE` of it over about 1e-5 of its parameter."""

_BLOCKS = 16
"""A cloud is summed in this many parts, so that their errors cannot cancel by chance."""


class Wall(Chart):
    """Any curved surface. Its parameters are those of its patch that are not idle."""

    is_curved = True

    def __init__(self, domain: Domain, surface: Surface, partition: Partition) -> None:
        self._domain, self._surface = domain, surface
        moved = axes_moved_by(surface.patch)
        self._used = [k for k, axes in enumerate(moved) if axes]
        self._moved = [axes for axes in moved if axes]
        self.lower, self.upper = np.zeros(len(self._used)), np.ones(len(self._used))
        self.cells = self._first_cells(partition)

    def _first_cells(self, partition: Partition) -> Cells:
        def label(parameters: Array) -> Array:
            points, normals, kept = self.locate(parameters)
            return np.where(kept, partition.label(points - NUDGE * normals), -1)

        cells = Cells.whole(len(self._used))
        for axis in range(len(self._used)):
            edges = straight_edges(label, self.lower, self.upper, axis)
            cells = cells.divided_at(axis, np.r_[edges, 0.5])
        return cells

    def _placed(self, parameters: Array) -> tuple[Array, Array]:
        s = np.full((len(parameters), self._surface.patch.dimension), 0.5)
        s[:, self._used] = parameters
        return self._surface.patch.locate(s)

    def locate(self, parameters: Array) -> tuple[Array, Array, Array]:
        points, normals = self._placed(parameters)
        return points, normals, self._surface.keeps(points, normals)

    def _kept(self, rows: Array, parameters: Array, weights: Array) -> Nodes:
        points, normals, kept = self.locate(parameters)
        return Nodes(rows, parameters, points, normals, weights).only(kept)

    def nodes(self, cells: Cells, order: int) -> Nodes:
        """The measure is Gram's determinant. The nodes are eased, for the poles of a sphere."""
        nodes, weights = gauss(order + order // 2, len(self._used))

        def at(step: Array) -> Array:
            return cells.spread(eased(nodes + step)[0], weights)[1]

        steps = _STEP * np.eye(len(self._used))
        tangents = np.stack([self._placed(at(s))[0] - self._placed(at(-s))[0] for s in steps], 1)
        tangents *= self._domain.half / (2 * _STEP)
        measures = np.sqrt(np.abs(np.linalg.det(tangents @ tangents.swapaxes(1, 2))))
        rows = np.repeat(np.arange(len(cells.kinds)), len(nodes))
        return self._kept(rows, at(0 * steps[0]), measures * np.tile(weights, len(cells.kinds)))


class Swept(Wall):
    """A plane curve, swept along any further axes. On each cell it is a graph over one axis."""

    def __init__(
        self, domain: Domain, surface: Surface, partition: Partition, curve: PlaneCurve
    ) -> None:
        self._curve = curve
        super().__init__(domain, surface, partition)
        self.cells = self.cells.divided_at(self._along, curve.breaks)
        ends = self._placed(np.array([self.lower, self.upper]))[0] * domain.half
        swept = [axes[0] for k, axes in enumerate(self._moved) if k != self._along]
        self._sweep = float(np.abs(ends[1] - ends[0])[swept].prod())

    @property
    def _along(self) -> int:
        return self._used.index(self._curve.parameter)

    def locate(self, parameters: Array) -> tuple[Array, Array, Array]:
        """Where the curve grazes the bounding box, the place is judged a little further on."""
        points, normals, kept = super().locate(parameters)
        grazes = ((points * np.round(normals)).max(axis=1) > 1 - 2 * NUDGE) & ~kept
        grazes &= np.abs(normals).max(axis=1) > 1 - 1e-5
        grazes &= np.abs(points).max(axis=1) <= 1 + NUDGE
        grazes &= (np.abs(normals) > 1e-12).sum(axis=1) > 1
        if grazes.any():
            step = _PAST_GRAZING * np.eye(len(self._used))[self._along]
            ahead = super().locate(np.minimum(parameters[grazes] + step, 1))
            behind = super().locate(np.maximum(parameters[grazes] - step, 0))
            face = np.round(normals[grazes])
            is_deeper = ((ahead[0] - behind[0]) * face).sum(axis=1) < 0
            kept[grazes] = np.where(is_deeper, ahead[2], behind[2])
        return points, normals, kept

    def nodes(self, cells: Cells, order: int) -> Nodes:
        curve, k, half = self._curve, self._along, self._domain.half
        low, high = cells.lower[:, k], cells.upper[:, k]
        first, last = curve.at(low)[0][:, curve.axes], curve.at(high)[0][:, curve.axes]
        longer, each = np.abs(last - first).argmax(axis=1), np.arange(len(low))
        start, run = first[each, longer], (last - first)[each, longer]
        over, under = np.array(curve.axes)[[longer, 1 - longer]]
        rows, parameters, weights = cells.spread(*gauss(order, len(self._used)))
        shares = (parameters[:, k] - low[rows]) / (high - low)[rows]
        targets = start[rows] + run[rows] * shares
        parameters[:, k] = curve.reaching(low[rows], high[rows], over[rows], targets)
        weights *= self._sweep * (np.abs(run) * half[over] / (high - low))[rows]
        nodes = self._kept(rows, parameters, weights)
        normals = self._domain.normals_to_user(nodes.normals)
        cosines = np.abs(normals[np.arange(len(normals)), under[nodes.cells]])
        # In a cell no wider than rounding, the normal may be that from beyond a corner.
        return nodes._replace(weights=nodes.weights / np.where(cosines > 1e-9, cosines, 1))


class Cloud(Wall):
    """Separate points that stand for equal shares of a surface in space: a mesh, or a level set."""

    scattered = True

    def _first_cells(self, partition: Partition) -> Cells:
        return Cells.whole(len(self._used)).divided_at(0, np.arange(1, _BLOCKS) / _BLOCKS)

    def nodes(self, cells: Cells, order: int) -> Nodes:
        """An even order takes every point, and an odd one every second."""
        patch, half, stride = self._surface.patch, self._domain.half, 1 + order % 2
        count = -(-patch.cloud // stride)
        parameters = (sobol(len(self._used), count.bit_length(), stride)[:count] + 1) / 2
        parameters[:, 0] = (np.arange(0, patch.cloud, stride) + 0.5) / patch.cloud
        rows, chosen = np.nonzero(
            (cells.lower[:, :1] <= parameters[:, 0]) & (parameters[:, 0] < cells.upper[:, :1])
        )
        nodes = self._kept(rows, parameters[chosen], np.zeros(len(rows)))
        spanned = sorted({*np.flatnonzero(nodes.normals.any(axis=0)), *np.concatenate(self._moved)})
        measure = patch.measure / 2 ** (patch.dimension - len(self._used)) * half[spanned].prod()
        stretch = np.linalg.norm(nodes.normals / half, axis=1)
        return nodes._replace(weights=measure / count * stretch)


def wall_chart(domain: Domain, surface: Surface, partition: Partition) -> Wall:
    if curve := plane_curve(surface.patch):
        return Swept(domain, surface, partition, curve)
    return (Cloud if surface.patch.cloud else Wall)(domain, surface, partition)
