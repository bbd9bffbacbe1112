"""How much of some residuals is of high degree on its tile.

What a basis is too poor to remove is rough. What is smooth could be removed on any one tile, so it
stays only because the tiles together cannot: it belongs to the problem.
"""

from collections.abc import Sequence

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.networks.shallow import width_of
from adaptive_dd.tiles.adaptivity.refinement import is_at_singular_apex
from adaptive_dd.tiles.discretisation.system import System
from adaptive_dd.tiles.solving.window import Window

_WITH_ITS_ROUGH_PART = 9.0
"""A tile's own fault leaves it squared residuals of up to this many times their rough part."""

_SPREAD = 0.03


def rough_and_whole(system: System, residuals: Array) -> tuple[Array, Array]:
    """Return the squares of the equations' residuals on each tile: their rough part, and all."""
    rows, d = system.rows[0], system.problem.dimension
    smooth = width_of(d, system.tables.features.degree // 3)
    parts = np.split(residuals[: rows.weights.size].reshape(rows.weights.shape), rows.starts[1:-1])
    bases: dict[int, Array] = {}
    rough = []
    for part, basis in zip(parts, system.bases, strict=False):
        if basis.key not in bases:
            points, weights, _ = basis.rule
            values = system.tables.features.derivatives(points, [(0,) * d])[:, 0]
            values = np.sqrt(weights)[:, None] * values @ basis.to_weights[:smooth].T
            bases[basis.key] = np.linalg.qr(values).Q
        rough.append(np.square(part - bases[basis.key] @ (bases[basis.key].T @ part)).sum())
    return np.array(rough), np.array([np.square(part).sum() for part in parts])


def energy_weights(half: Array, space: Sequence[int]) -> Array:
    """Return what turns tiles' mean squared residuals into the energy of the error they cause.

    A corner in a plane, or an edge in a solid, counts as much on a small tile as on a large one.
    """
    return half.prod(axis=1) / np.sort(half[:, list(space)], axis=1)[:, 1] ** 2


def _blamed_on_apexes(window: Window, total: Array) -> Array:
    """Cells weigh the smooth part of a residual so much that what is spread over them is rough.

    But their singular apexes are known, and spread a certain share of their own residual.
    """
    system, is_apex = window.system, np.array(list(map(is_at_singular_apex, window.tiles)))
    spread = (
        _SPREAD
        * is_apex
        * np.sqrt(total * energy_weights(system.half, system.problem.domain.space).clip(0, 1))
    )
    is_explained = ~is_apex & (window.scores < 2 * spread.max())
    return np.maximum(window.scores * np.where(is_explained, 0.2, 1), spread)


def blamed(window: Window) -> Array:
    """Return a steady window's scores, with their smooth part moved to the tiles that cause it.

    Least squares spread the residual of a singular corner smoothly over all the tiles around it,
    where splitting gains nothing.
    """
    system, total = window.system, window.on_tiles.residuals.sum(axis=1) + 1e-300
    if system.has_cells:
        return _blamed_on_apexes(window, total)
    rough, whole = rough_and_whole(system, window.solved.residuals)
    own = np.clip((_WITH_ITS_ROUGH_PART * rough + total - whole) / total, 0, 1)
    causes = own * total * energy_weights(system.half, system.problem.domain.space)
    spread = (window.scores * np.sqrt(1 - own)).max()
    return np.maximum(window.scores * np.sqrt(own), spread * causes / (causes.max() + 1e-300))
