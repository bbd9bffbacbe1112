"""Fit a spline space to a subnet: finer where its residual wiggles and its solution is steep."""

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.correction.splines import SplineSpace
from adaptive_dd.xpinn.fit import Fit
from adaptive_dd.xpinn.loss.points import inside
from adaptive_dd.xpinn.loss.residuals import Residuals
from adaptive_dd.xpinn.loss.terms import derived_loss

_PILOT_POINTS = 4096
_STEP = 4e-3
"""The step, in own coordinates, over which the residual is differenced."""

_MAX_CELLS = {0: 64, 1: 400, 2: 256, 3: 96, 4: 40}
"""By the equations' order m: the normal equations' condition number grows as cells^(2m).

They are cells across the whole domain, which a chain of subdomains shares down to `_MIN_SHARE`.
"""

_MIN_SHARE = {0: 48, 1: 48, 2: 48, 3: 24, 4: 6}

_EVEN, _BY_RESIDUAL, _BY_SLOPE = 0.45, 0.3, 0.25
"""How an axis's cells are shared out."""


def graded_space(
    fit: Fit, subdomain: int, unknowns: float, rng: np.random.Generator
) -> SplineSpace:
    """Return a space of about `unknowns` splines for each field of one subdomain."""
    problem, frame, d = fit.problem, fit.layout.frames[subdomain], fit.problem.dimension
    order = problem.order()
    degree = max(order + 1, 4 if d <= 2 else 3 if d == 3 else 2)
    points = fit.layout.scatter(subdomain, max(512, _PILOT_POINTS // fit.partition.count), rng)
    own = frame.to_own(points)
    steps = frame.to_unit(own - _STEP * np.eye(d)[:, None] * np.sign(own))
    sites = inside(np.vstack([points, *steps]), subdomain, 1.0)
    residuals = Residuals(problem, [(derived_loss(problem).equations, sites)])
    values = residuals.values(residuals.jets(fit.checkpoint.subnets)).reshape(-1, d + 1, len(own))
    wiggles = np.sqrt(np.nan_to_num(np.abs(values[:, 1:] - values[:, :1]).max(axis=0), posinf=0))
    slopes = np.square(frame.inverse.T @ fit.gradients(points)).sum(axis=0)
    needs = np.square(wiggles.mean(axis=1)) + 1e-300
    needs = np.clip(needs / np.exp(np.log(needs).mean()), 1 / 3, 3)
    splines = needs * (unknowns / needs.prod()) ** (1 / d)
    most = _MAX_CELLS[order]
    most = min(most, max(round(most / fit.partition.count ** (1 / d)), _MIN_SHARE[order]))
    cells = np.clip(np.round(splines - degree), 2, most).astype(int)
    breaks = tuple(_breaks(own[:, k], wiggles[k], slopes[k], cells[k]) for k in range(d))
    return SplineSpace(frame, breaks, degree)


def _breaks(x: Array, wiggles: Array, slopes: Array, cells: int) -> Array:
    order = np.argsort(x)
    share = _EVEN * (x[order] + 1) / 2
    for weight, density in ((_BY_RESIDUAL, wiggles), (_BY_SLOPE, slopes)):
        total = np.cumsum(density[order] + 1e-300)
        share = share + weight * total / total[-1]
    edges = np.interp(np.linspace(0, 1, cells + 1), np.r_[0, share, 1], np.r_[-1, x[order], 1])
    # One steep pilot point must not pile many edges on itself.
    widths = np.maximum(np.diff(edges), 0.04 / cells)
    return np.r_[0, np.cumsum(widths)] * (2 / widths.sum()) - 1
