"""Hold a conservation law's solution against finite volumes, where its residual cannot vouch."""

from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.bounds.fit_loss import loss_and_hidden_error
from adaptive_dd.fits.fit import Fit
from adaptive_dd.hyperbolic.finite_volumes import entropy_solution
from adaptive_dd.tiles.solving.shocks import UNSOLVED

_LOG2_POINTS, _MARGIN = 14, 2.0

_SMOOTH = 1e-2
"""A shock within a tile leaves a greater residual, so with less any shock stands on a face."""


class Departure(NamedTuple):
    """The scaled fields' estimated `errors`, and whether the two solutions really differ.

    Only if it `has_cuts` that could follow a shock may a solution be better than the volumes.
    """

    errors: Array
    is_clear: bool
    has_cuts: bool


def departure(fit: Fit, estimate: float) -> Departure | None:
    """Return how far the networks are from the entropy solution.

    That is not asked if their loss is small, unless a correction ran away with their `estimate`.
    """
    if not fit.problem.may_have_shocks:
        return None
    if (is_solved := loss_and_hidden_error(fit)[0] < UNSOLVED**2) and estimate < 1:
        return None
    if (entropy := entropy_solution(fit.problem)) is None:
        return None
    points = fit.problem.domain.spread(_LOG2_POINTS)
    gaps, own = np.abs(fit.scaled(points) - entropy.scaled(points)), entropy.errors(points)
    is_clear = gaps.mean() > _MARGIN * own.mean() + UNSOLVED
    has_cuts = not fit.is_shallow or any(tile.sides for tile in fit.tiling.tiles)
    has_cuts |= loss_and_hidden_error(fit)[0] < _SMOOTH**2
    return Departure(
        np.sqrt((gaps**2 + own**2 * (not is_solved)).mean(axis=0)), bool(is_clear), has_cuts
    )
