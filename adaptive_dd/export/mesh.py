"""A mesh for ParaView. Each subdomain is meshed by itself, so a jump across a cut stays sharp."""

from itertools import combinations
from pathlib import Path

import meshio
import numpy as np
from scipy.spatial import Delaunay, QhullError

from adaptive_dd.arrays import Array
from adaptive_dd.correction.corrected import Corrected
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.partition.layout import Layout
from adaptive_dd.plots.fields import error_magnitudes

_NODES = {1: 2001, 2: 161, 3: 25}
_CELL = {1: "line", 2: "triangle", 3: "tetra"}


def _nodes(layout: Layout, axes: list[int]) -> Array:
    """Return a grid in the domain, and points just inside its boundary and beside its cuts."""
    domain, rng, count = layout.domain, np.random.default_rng(0), _NODES[len(axes)]
    mesh = np.meshgrid(*[np.linspace(-1, 1, count)] * len(axes))
    grid = np.ones((mesh[0].size, domain.dimension))
    grid[:, axes] = np.column_stack([each.ravel() for each in mesh])
    parts = [grid]
    strata = [s for surface in domain.boundary for s in surface.strata()] if domain.shapes else []
    for stratum in [*strata, *(piece.stratum for piece in layout.interfaces)]:
        if len(axes) == domain.dimension:
            wanted = stratum.measure * (count / 1.5) ** (domain.dimension - 1)
            points, normals = stratum.sample(max(1, round(wanted)), rng)
            ends = stratum.patch.locate(np.vstack([stratum.starts, stratum.starts + stratum.steps]))
            points, normals = np.vstack([points, ends[0]]), np.vstack([normals, ends[1]])
            parts += [np.clip(points + step * normals, -1, 1) for step in (-10 * NUDGE, 10 * NUDGE)]
    nodes = np.unique(np.vstack(parts), axis=0)
    return nodes[domain.contains(nodes)]


def _cells(layout: Layout, subdomain: int, nodes: Array, axes: list[int]) -> Array:
    flat = nodes[:, axes]
    if len(axes) == 1:
        order = np.argsort(flat[:, 0])
        cells = np.column_stack([order[:-1], order[1:]])
    else:
        try:
            cells = Delaunay(flat).simplices
        except (QhullError, ValueError):  # This subdomain does not reach the slice.
            return np.zeros((0, len(axes) + 1), int)
    corners = nodes[cells]
    volumes = np.linalg.det(flat[cells[:, 1:]] - flat[cells[:, :1]])
    cells[volumes < 0, :2] = cells[volumes < 0, 1::-1]
    centres = corners.mean(axis=1)
    kept = (np.abs(volumes) > 1e-14) & layout.owns(subdomain, centres)
    for i, j in combinations(range(len(axes) + 1), 2):
        kept &= layout.owns(subdomain, (corners[:, i] + corners[:, j] + 2 * centres) / 4)
    return cells[kept]


def write_vtu(folder: Path, sharp: Corrected, _: object) -> None:
    """Write `solution.vtu`. With four coordinates it shows the end of time, or of the last axis."""
    fit, domain = sharp.fit, sharp.fit.problem.domain
    axes = list(domain.space[:3] if domain.dimension == 4 else range(domain.dimension))
    nodes = _nodes(fit.layout, axes)
    labels = fit.partition.label(nodes)
    owned = [np.flatnonzero(labels == k) for k in range(fit.partition.count)]
    cells = np.vstack(
        [rows[_cells(fit.layout, k, nodes[rows], axes)] for k, rows in enumerate(owned)]
    )
    used, cells = np.unique(cells, return_inverse=True)
    nodes, cells = nodes[used], cells.reshape(-1, len(axes) + 1)
    data = {
        "subdomain": labels[used].astype(np.int32),
        "residual": fit.residuals(nodes),
        "estimated_error": error_magnitudes(sharp, nodes),
    }
    for name, values in zip(fit.problem.fields, sharp.values(nodes).T, strict=True):
        data[f"{name}_field" if name in data else name] = values
    points = np.pad(domain.to_user(nodes)[:, axes], ((0, 0), (0, 3 - len(axes))))
    meshio.write(folder / "solution.vtu", meshio.Mesh(points, [(_CELL[len(axes)], cells)], data))
