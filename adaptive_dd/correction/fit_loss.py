"""A loss that compares partitions: shared uniform points, fixed weights, jumps included."""

import numpy as np

from adaptive_dd.correction.shocks import hidden_error
from adaptive_dd.xpinn.fit import Fit
from adaptive_dd.xpinn.loss.points import Counts, inside, on_surfaces
from adaptive_dd.xpinn.loss.residuals import Residuals
from adaptive_dd.xpinn.loss.terms import derived_loss

_LOG2_POINTS = 13
_PER_FACE = 512


def fit_loss(fit: Fit) -> float:
    """Return the derived loss on fresh points. Raises `Diverged` if it is not a number."""
    problem, layout = fit.problem, fit.layout
    loss, points = derived_loss(problem), problem.domain.spread(_LOG2_POINTS, seed=2)
    counts = Counts(len(points) * layout.shares, _PER_FACE, _PER_FACE)
    placed = [
        (loss.equations, inside(points, fit.partition.label(points), 1 / len(points))),
        *on_surfaces(layout, loss, counts, np.random.default_rng(2)),
    ]
    residuals = Residuals(problem, placed)
    values = residuals.values(residuals.jets(fit.checkpoint.subnets))
    residuals.require_finite(values)
    return float(values @ values) + hidden_error(fit, residuals).squared
