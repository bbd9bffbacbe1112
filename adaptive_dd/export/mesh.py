"""A mesh for ParaView. Each tile is meshed by itself, so a jump across a cut stays sharp."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import combinations, permutations
from math import factorial, prod
from pathlib import Path

import meshio
import numpy as np
from scipy.spatial import Delaunay, QhullError

from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.geometry.positions import positions_of
from adaptive_dd.inverse.functions import function_names, function_of
from adaptive_dd.partition.cells.shapes import Cells
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.plots.fields import error_magnitudes
from adaptive_dd.plots.viewport import Viewport

_STEPS = {1: 2000, 2: 160, 3: 32}
"""Cells along an axis of the whole domain, by the mesh's dimension."""

_LEAST_STEPS = {1: 16, 2: 8, 3: 4}
"""Cells along an axis of a tile, however small, for as long as all tiles stay in `_MOST_CELLS`."""

_MOST_CELLS, _BISECTIONS, _CHUNK = 400_000, 16, 100_000
_WITHIN, _COLLAPSED = 1 - 1e-7, 1e-5
_CELL = {1: "line", 2: "triangle", 3: "tetra"}


def _oriented(nodes: Array, cells: Array, least: float = 1e-14) -> Array:
    """Return the simplices that are not flat, with their corners in positive order."""
    volumes = np.linalg.det(nodes[cells[:, 1:]] - nodes[cells[:, :1]])
    cells[volumes < 0, :2] = cells[volumes < 0, 1::-1]
    return cells[np.abs(volumes) > least]


@lru_cache(maxsize=256)
def _lattice(steps: tuple[int, ...]) -> tuple[Array, Array]:
    """Return a grid on [-1, 1]^k and its simplices: one for each path across each of its boxes."""
    shape, k = [count + 1 for count in steps], len(steps)
    nodes = 2 * np.indices(shape).reshape(k, -1).T / steps - 1
    firsts = np.ravel_multi_index(tuple(np.indices(steps).reshape(k, -1)), shape)
    strides = [prod(shape[axis + 1 :]) for axis in range(k)]
    paths = np.array([np.cumsum([0, *order]) for order in permutations(strides)])
    return nodes, _oriented(nodes, (np.reshape(firsts, (-1, 1, 1)) + paths).reshape(-1, k + 1))


def _clipped(nodes: Array, cells: Array, holds: Callable[[Array], Array]) -> tuple[Array, Array]:
    """Mesh the part of a lattice that `holds`, with new nodes where its edges leave that part."""
    held, pairs = holds(nodes), list(combinations(range(cells.shape[1]), 2))
    if held.all():
        return nodes, cells
    edges = np.sort(cells[:, pairs].reshape(-1, 2))
    edges = np.unique(edges[held[edges[:, 0]] != held[edges[:, 1]]], axis=0)
    inner, outer = nodes[np.where(held[edges[:, :1]], edges, edges[:, ::-1]).T]
    for _ in range(_BISECTIONS):
        middle = (inner + outer) / 2
        kept = holds(middle)[:, None]
        inner, outer = np.where(kept, middle, inner), np.where(kept, outer, middle)
    nodes = np.unique(np.vstack([nodes[held], inner]), axis=0)
    if nodes.shape[1] == 1:
        cells = np.c_[: len(nodes) - 1, 1 : len(nodes)]
    else:
        try:
            cells = _oriented(nodes, Delaunay(nodes).simplices)
        except (QhullError, ValueError):  # Too little of the tile is left for one cell.
            return nodes, cells[:0]
    corners = nodes[cells]
    centres = corners.mean(axis=1)
    kept = holds(centres)
    for i, j in pairs:
        kept &= holds((corners[:, i] + corners[:, j] + 2 * centres) / 4)
    return nodes, cells[kept]


def _tile_mesh(
    domain: Domain, tile: Tile, axes: list[int], through: Array, least: int
) -> tuple[Array, Array]:
    """Return nodes in unit coordinates, just inside the tile, and cells."""
    half = tile.half[axes]

    def placed(own: Array) -> Array:
        points = np.tile(through, (len(own), 1))
        points[:, axes] = tile.center[axes] + own * (half - np.minimum(NUDGE, half / 100))
        return points

    def holds(own: Array) -> Array:
        return domain.contains(points := placed(own)) & tile.on_its_sides(points)

    steps = np.maximum(np.ceil(half * _STEPS[len(axes)]).astype(int), least)
    nodes, cells = _lattice(tuple(steps.tolist()))
    if tile.sides or domain.shapes:
        nodes, cells = _clipped(nodes, cells, holds)
    return placed(nodes), cells


def _cell_mesh(cells: Cells, axes: list[int], others: Array) -> tuple[Array, Array]:
    """Return a lattice in each cell, whose outer nodes are on the true surface."""
    rows, k = np.flatnonzero((cells.upper[:, others] == 1).all(axis=1)), len(axes)
    most = int(np.clip((_MOST_CELLS / len(rows) / factorial(k)) ** (1 / k), 1, 3 * _LEAST_STEPS[k]))
    widths = np.ptp(cells.extents, axis=0)[rows][:, axes].max(axis=1)
    steps = np.ceil(widths / 2 * _STEPS[k]).clip(min(most, _LEAST_STEPS[k]), most).astype(int)
    all_nodes, simplices = list[Array](), []
    for count, own in rows_by_label(steps):
        nodes, lattice = _lattice((count,) * k)
        shares = np.ones((len(own) * len(nodes), cells.lower.shape[1]))
        shares[:, axes] = np.tile((1 + _WITHIN * nodes) / 2, (len(own), 1))
        points = cells.at(np.repeat(rows[own], len(nodes)), shares)[0]
        corners = (lattice + len(nodes) * np.arange(len(own))[:, None, None]).reshape(-1, k + 1)
        sizes = np.abs(np.linalg.det(np.diff(points[:, axes][corners], axis=1))).reshape(
            len(own), -1
        )
        corners = corners[(sizes > _COLLAPSED * sizes.max(axis=1, keepdims=True)).ravel()]
        simplices.append(_oriented(points[:, axes], corners, 0.0) + sum(map(len, all_nodes)))
        all_nodes.append(points)
    used, renumbered = np.unique(np.vstack(simplices), return_inverse=True)
    return np.vstack(all_nodes)[used], renumbered.reshape(-1, k + 1)


def _slices(domain: Domain) -> Iterator[Array]:
    """Yield a point on each slice to try: at the ends of the further axes, then inside them."""
    yield np.ones(domain.dimension)
    for point in (np.zeros(domain.dimension), *domain.spread(4)):
        yield np.where(np.arange(domain.dimension) == domain.time, 1.0, point)


def _mesh(solution: Corrected, axes: list[int]) -> tuple[Array, Array]:
    domain, k = solution.problem.domain, len(axes)
    others = np.delete(np.arange(domain.dimension), axes)
    if on_cells := solution.fit.tiling.cells:
        return _cell_mesh(on_cells, axes, others)
    for through in _slices(domain):
        tiles = [
            tile
            for tile in solution.fit.tiling.tiles
            if all(tile.lower[axis] < through[axis] <= tile.upper[axis] for axis in others)
        ]
        least = int(np.clip((_MOST_CELLS / max(len(tiles), 1)) ** (1 / k), 1, _LEAST_STEPS[k]))
        parts = [_tile_mesh(domain, tile, axes, through, least) for tile in tiles]
        if any(len(cells) for _, cells in parts):
            break
    starts = np.cumsum([0, *(len(nodes) for nodes, _ in parts)])
    cells = np.vstack([cells + start for (_, cells), start in zip(parts, starts, strict=False)])
    used, cells = np.unique(cells, return_inverse=True)
    return np.vstack([nodes for nodes, _ in parts])[used], cells.reshape(-1, k + 1)


def write_vtu(folder: Path, solution: Corrected, _: object) -> None:
    """Write `solution.vtu`. With more than three coordinates it shows a slice in space."""
    fit, domain = solution.fit, solution.problem.domain
    axes = list(domain.space[:3] if domain.dimension > 3 else range(domain.dimension))
    nodes, cells = _mesh(solution, axes)
    nodes = Viewport(domain).trimmed(nodes)
    chunks = np.array_split(nodes, 1 + len(nodes) // _CHUNK)
    data = {
        "subdomain": fit.partition.label(nodes).astype(np.int32),
        "residual": np.concatenate([fit.residuals(chunk) for chunk in chunks]),
        "estimated_error": error_magnitudes(solution, nodes),
    }
    problem, fields = fit.problem, solution.values(nodes)
    named = dict(zip(problem.shown, fields.T, strict=False))
    for name in function_names(problem):
        named[name] = function_of(problem, name, nodes, fields)
    for name, values in named.items():
        data[f"{name}_field" if name in data else name] = values
    if solution.delivered:
        for name, values in zip(problem.shown, fit.values(nodes).T, strict=False):
            data.setdefault(f"{name}_networks", values)
    points = np.pad(
        positions_of(nodes, domain, solution.values)[:, axes], ((0, 0), (0, 3 - len(axes)))
    )
    meshio.write(folder / "solution.vtu", meshio.Mesh(points, [(_CELL[len(axes)], cells)], data))
