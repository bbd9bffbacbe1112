"""Exponentials that solve the equations with their coefficients frozen at a point.

They show what a disturbance could do where the solution itself gives the tiles no cause to follow
it: grow in time from a state of rest, or form a thin layer at a wall.
"""

from math import comb

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.tiles.discretisation.rows import Rows
from adaptive_dd.tiles.solving.window import Window

_QUIET, _MOST_POINTS, _WAVENUMBERS = 1e-3, 16, np.array([0.0, 2.0, 6.0])
_IN_A_FRONT = 10.0
"""Where a field is this steep, the coefficients change too fast to be frozen."""

_SHIFT = -0.7 + 0.4j
"""Any number that is no root. The roots' distances from it are found as reciprocals, so that the
infinite ones of a constraint come out as zeros."""


def _steepest(rows: Rows, points: Array, axis: int, sense: int, wavenumbers: Array) -> Array:
    """Return the largest rate at which an exponential rises along an own axis, at each point."""
    fields, orders = len(rows.terms), np.array(rows.orders)
    if rows.partials.shape[3] != fields * len(orders):  # Hidden fields have other equations.
        return np.zeros(len(points))
    powers, top = orders[:, axis], orders[:, axis].max()
    if not top:
        return np.zeros(len(points))
    slopes = np.nan_to_num(
        rows.partials[0, points].reshape(len(points), fields, fields, len(orders))
    )
    slopes = slopes / (np.abs(slopes).max(axis=(2, 3), keepdims=True) + 1e-300)
    waves = (1j * wavenumbers[:, None]) ** (orders.sum(axis=1) - powers) * sense**powers
    shifted = [[comb(p, k) * _SHIFT ** (p - k) for p in powers.tolist()] for k in range(top + 1)]
    first, *others = np.einsum("nefo,wo,ko->knwef", slopes, waves, np.array(shifted))
    companion = np.zeros((*first.shape[:2], top * fields, top * fields), complex)
    companion[..., :fields, :] = -np.linalg.pinv(first) @ np.concatenate(others, axis=-1)
    reciprocals = np.linalg.eigvals(companion + np.eye(top * fields, k=-fields))
    # A root that is infinite several times over comes out at about that root of the rounding.
    is_finite = np.abs(reciprocals) > (1e-7 if fields == 1 else 1e-3)
    roots = _SHIFT + 1 / np.where(is_finite, reciprocals, -1)
    return (roots.real - 1e-6 * np.abs(roots)).max(axis=(1, 2), initial=0)


def quiet_growth(window: Window) -> float:
    """Return by how many powers of e a wave could grow in a window, where the solution is at rest.

    A solution that moves makes the windows follow its growth by itself.
    """
    system, rows = window.system, window.system.rows[0]
    axis, origin = system.problem.marching or (0, 0.0)
    is_timed = np.array(rows.orders)[:, axis] > 0
    jets = np.abs(rows.own_jets(window.solved.coefficients)[0])
    is_slope = (np.sum(rows.orders, axis=1) == 1) & ~is_timed
    slopes = (jets * rows.stretch[0][:, None])[..., is_slope].max(axis=(1, 2), initial=0)
    is_still = jets[..., is_timed].max(axis=2, initial=0).min(axis=1) < _QUIET
    quiet = np.flatnonzero(is_still & (slopes < _IN_A_FRONT))
    sense = 1 if system.center[0, axis] > origin else -1
    rates = _steepest(rows, quiet[:: 1 + len(quiet) // _MOST_POINTS], axis, sense, _WAVENUMBERS)
    return 2 * float(rates.max(initial=0))


def layers_too_thin(window: Window) -> Array:
    """Tell which tiles are too wide for a layer at a face of the box: shape (tiles, d).

    A flow toward two walls allows any level between two layers, at almost no residual. Tiles that
    resolve only one of them hide that.
    """
    system, rows = window.system, window.system.rows[0]
    found, most = np.zeros(system.half.shape, bool), system.tables.features.degree**2 / 4
    if system.has_cells:  # Their axes are not the box's.
        return found
    for axis in set(range(system.problem.dimension)) - set(system.problem.periodic):
        for sense in (s for s in (-1, 1) if (axis, s) not in system.problem.domain.map.far_ends):
            tiles = np.flatnonzero(sense * system.center[:, axis] + system.half[:, axis] > 1 - 1e-9)
            nearest = [
                rows.starts[k] + np.argmax(sense * rows.runs[k].own[0][:, axis]) for k in tiles
            ]
            toward, away = (
                _steepest(rows, np.array(nearest, int), axis, s, np.zeros(1))
                for s in (sense, -sense)
            )
            found[tiles, axis] |= (toward > most) & (away < toward / 2)
    return found
