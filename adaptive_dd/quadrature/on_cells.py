"""Quadrature on cells, and on their sides: exact to the mesh's curved surfaces."""

from collections.abc import Callable, Mapping

import numpy as np

from adaptive_dd.arrays import Array, gauss
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.geometry.collapsed import blend, blend_slopes, corner_table, face_table
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.partition.cells import shapes
from adaptive_dd.partition.cells.places import is_a_point, is_on_walls, sheets_of, varying, walls_of
from adaptive_dd.partition.tiles import TOUCHING
from adaptive_dd.problem.statements.outputs import Reduction
from adaptive_dd.problem.statements.places import Place, sample_of
from adaptive_dd.quadrature.charts import Cells, Chart, Nodes

_APART = 2.0


class OnCells(Chart):
    """Some `rows` of a tiling's cells, each `held` at a side (n,) of its box, or at none (-1).

    Sides are numbered 2 * axis + end. The parameters are shares of the other sides, and then the
    axes that are neither the mesh's nor `fixed`. The first is moved on by `_APART` from cell to
    cell.
    """

    is_curved = True

    def __init__(
        self,
        domain: Domain,
        cells: shapes.Cells,
        rows: Array,
        held: Array,
        fixed: Mapping[int, float],
        normal: Array,
        keeps: Callable[[Array, Array], Array],
    ) -> None:
        for axis in fixed.keys() & set(cells.others):
            at, low, high = fixed[axis], cells.lower[rows, axis], cells.upper[rows, axis]
            kept = ((low + TOUCHING < at) | (low == -1)) & (at <= high + TOUCHING)
            rows, held = rows[kept], held[kept]
        self._domain, self._cells, self._rows, self._held = domain, cells, rows, held
        self._fixed, self._normal, self._keeps = fixed, normal, keeps
        self._free = [axis for axis in cells.others if axis not in fixed]
        self._spanned = len(cells.axes) - int(held[0] >= 0)
        lower = np.zeros((len(rows), self._spanned + len(self._free)))
        lower[:, 0] = _APART * np.arange(len(rows))
        self.cells, self.lower, self.upper = (
            Cells(lower, lower + 1, 0 * rows),
            lower[0],
            lower[-1] + 1,
        )

    def _placed(self, parameters: Array) -> tuple[Array, Array, Array]:
        """Return points, normals, and the user's measure per unit of the parameters."""
        cells, k, half = self._cells, len(self._cells.axes), self._domain.half
        slots = np.clip(
            (parameters[:, 0] + (_APART - 1) / 2) // _APART, 0, len(self._rows) - 1
        ).astype(int)
        own = parameters - np.outer(_APART * slots, np.eye(parameters.shape[1])[0])
        # Where a box is collapsed it has no tangents, so points keep just off its sides.
        own, rows, (axis, end) = (
            np.clip(own, 1e-11, 1 - 1e-11),
            self._rows[slots],
            np.divmod(self._held[slots], 2),
        )
        is_free = np.arange(k) != axis[:, None]
        shares = np.repeat(end[:, None], k, axis=1).astype(float)
        shares[is_free] = own[:, : self._spanned].ravel()
        lower, widths = cells.lower[rows], (cells.upper - cells.lower)[rows]
        within = (lower[:, cells.axes] + widths[:, cells.axes] * shares + 1) / 2
        corners = corner_table(k)[cells.mesh.apexes[cells.roots[rows]]]
        found, slopes = cells.mesh.place(cells.roots[rows], blend(within)[:, None] @ corners)
        tangents = blend_slopes(within) @ corners[..., 1:] @ slopes[:, 0].swapaxes(1, 2)
        tangents *= widths[:, cells.axes, None] / 2
        points, normals = np.empty(lower.shape), np.tile(self._normal, (len(rows), 1))
        points[:, cells.axes], points[:, list(self._fixed)] = (
            found[:, 0],
            list(self._fixed.values()),
        )
        points[:, self._free] = (
            lower[:, self._free] + widths[:, self._free] * own[:, self._spanned :]
        )
        measures = (widths * half)[:, self._free].prod(axis=1) * half[cells.axes].prod()
        if self._spanned == k:
            return points, normals, measures * np.abs(shapes.volumes_of(tangents))
        across = shapes.cross(tangents[is_free].reshape(len(rows), k - 1, k))
        across *= np.sign((2 * end - 1) * np.einsum("nk,nk->n", across, tangents[~is_free]))[
            :, None
        ]
        normals[:, cells.axes] = across / (np.linalg.norm(across, axis=1, keepdims=True) + 1e-300)
        return points, normals, measures * np.linalg.norm(across / half[cells.axes], axis=1)

    def locate(self, parameters: Array) -> tuple[Array, Array, Array]:
        points, normals, _ = self._placed(parameters)
        return points, normals, self._keeps(points, normals)

    def nodes(self, cells: Cells, order: int) -> Nodes:
        rows, parameters, weights = cells.spread(*gauss(order, len(self.lower)))
        points, normals, measures = self._placed(parameters)
        return Nodes(rows, parameters, points, normals, weights * measures).only(
            self._keeps(points, normals)
        )


def _on_walls(place: Place, cells: shapes.Cells) -> list[Chart]:
    domain, mesh = place.domain, cells.mesh
    faced = face_table(len(cells.axes))[mesh.apexes[cells.roots]].reshape(len(cells), -1)
    ends = np.stack([cells.lower[:, cells.axes] == -1, cells.upper[:, cells.axes] == 1], axis=2)
    selected = walls_of(domain, mesh).selected(place)[cells.roots[:, None], faced]
    rows, held = np.nonzero(selected & (faced >= 0) & ends.reshape(faced.shape))

    def keeps(points: Array, _: Array) -> Array:
        tests = (evaluate(test, domain.to_user(points)) != 0 for test in varying(place, mesh))
        return np.all([np.ones(len(points), bool), *tests], axis=0)

    fixed = {axis: at for axis, at in place.fixed.items() if axis in cells.others}
    return (
        [OnCells(domain, cells, rows, held, fixed, np.zeros(domain.dimension), keeps)]
        if len(rows)
        else []
    )


def charts_on_cells(reduction: Reduction, domain: Domain, cells: shapes.Cells) -> list[Chart]:
    """Return the charts of a reduction's place, or none unless cells or their sides make it up."""
    rows, mesh, found = np.arange(len(cells)), cells.mesh, list[Chart]()
    whole = np.full(len(cells), -1)
    if not reduction.surfaces:

        def is_inside(points: Array, _: Array) -> Array:
            return evaluate(reduction.indicator, domain.to_user(points)) != 0

        return [OnCells(domain, cells, rows, whole, {}, np.zeros(domain.dimension), is_inside)]
    for place in reduction.places:
        is_across = bool(place.fixed.keys() & set(mesh.axes))
        if is_a_point(place, mesh) or (is_across and not is_on_walls(place, mesh)):
            return []
        if is_on_walls(place, mesh):
            if not walls_of(domain, mesh).hold(place, sample_of(reduction.surfaces, 400)):
                return []
            found += _on_walls(place, cells)
        for fixed, normal in sheets_of(place, mesh):
            chart = OnCells(domain, cells, rows, whole, fixed, normal, place.holds)
            found += [chart] * bool(len(chart.nodes(chart.cells, 2).weights))
    return found
