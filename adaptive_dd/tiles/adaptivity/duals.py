"""Which tiles' residuals matter to an output: the dual-weighted residual.

An output that changes by g . c with the coefficients c changes by z . r with the residuals r, where
z = J (J^T J)^-1 g. The factors of J^T J are at hand, so z costs one more substitution.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.expressions.symbols import Jet
from adaptive_dd.problem.scaling.scales import WAVENUMBER
from adaptive_dd.tiles.discretisation.system import System
from adaptive_dd.tiles.solving.newton import Newton
from adaptive_dd.tiles.solving.solution import TileSolution
from adaptive_dd.tiles.solving.window import Window

_UNCANCELLED = 0.1
"""About this share of the bound |z| |r| is real, as least squares leave r orthogonal to z.

With more, the outputs draw tiles away from singular corners, whose errors reach them too.
"""

_WORK_PER_ENTRY = 400


class Functional(NamedTuple):
    """The sum of `weights` (jets, n) times these jets of the scaled fields.

    The `points` (n, d) are in unit coordinates, and `owners` (n,) are the tiles that hold them.
    """

    points: Array
    owners: Array
    jets: Sequence[Jet]
    weights: Array


Sensitivity: TypeAlias = Callable[[TileSolution], Iterable[Functional]]
"""From a solution to the linear parts of the outputs there."""


def _gradient(system: System, functional: Functional) -> Array:
    """Return the functional's derivative by the coefficients, shape (tiles, fields, width)."""
    points, owners, jets, weights = functional
    system.tables.meter.add(_WORK_PER_ENTRY * weights.size * system.width)
    orders, frames = [jet.orders for jet in jets], system.frames
    stretch = frames.stretch(orders)
    gradient = np.zeros((system.free, len(system.problem.fields), system.width))
    for k, rows in rows_by_label(owners):
        own = frames.to_own(points[rows], k)
        table = system.tables.features.derivatives(own, orders, frames.directions[k])
        stretched = weights[:, rows] * stretch[k][:, None]
        by_jet = np.einsum("jn,njw->jw", stretched, table) @ system.bases[k].to_weights.T
        np.add.at(gradient[k], [jet.field for jet in jets], by_jet)
    return gradient


def _norms_by_tile(system: System, vector: Array) -> Array:
    """A row between two tiles counts for both."""
    groups = system.squares_by_row(vector)
    sums = (np.bincount(side, each, system.free) for rows, each in groups for side in rows.owners)
    return np.sqrt(sum(sums))


def scores_for(functional: Functional, newton: Newton, window: Window) -> Array:
    """Return each tile's part in the functional's error, on the scale of the window's own scores.

    That scale is the size of a smooth error in the fields that would move the functional as far.
    `newton` must have solved this window last.
    """
    system, orders = window.system, np.array([jet.order for jet in functional.jets])
    dual = system.times(newton.substituted(system, _gradient(system, functional)))
    bounds = _norms_by_tile(system, dual) * _norms_by_tile(system, window.solved.residuals)
    response = WAVENUMBER**orders @ np.abs(functional.weights).sum(axis=1)
    return np.nan_to_num(_UNCANCELLED * bounds / (response + 1e-300))
