"""Sizes of the fields, learned from a first cheap solve. Its work is counted, so it repeats."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from adaptive_dd.budget import FLOPS_PER_SECOND, Budget, Meter
from adaptive_dd.errors import InputError, RunError
from adaptive_dd.problem.model import Problem
from adaptive_dd.tiles.adaptivity.marching import Goal, March
from adaptive_dd.tiles.adaptivity.roots import pinned_tiling, with_data_cuts
from adaptive_dd.tiles.solving.window import WindowSolver
from adaptive_dd.tiles.training import as_fit, features_of, usual_degree

OFF_BY = 2.5
"""A size that the data suggest stays, unless the solve finds it wrong by more than this factor."""

FAINTEST = 1e-3
"""No field shrinks by more than this against the others: one that is zero has no size to find."""

_TOLERANCE, _SECONDS, _ROUNDS = 3e-3, 0.4, 3


@lru_cache(maxsize=16)
def with_learned_scales(problem: Problem) -> Problem:
    """Return the problem with each field scaled to the range that a rough solution gives it."""
    if problem.scales.given.all():
        return problem
    roots = with_data_cuts(pinned_tiling(problem), most=40)
    features = features_of(problem, max(usual_degree(problem) * 2 // 3, problem.order() + 2))
    for _ in range(_ROUNDS):
        solver = WindowSolver(problem, features, Meter(Budget(work=_SECONDS * FLOPS_PER_SECOND)))
        try:
            fit = as_fit(problem, March(solver, roots, Goal(_TOLERANCE)).run().on_tiles)
        except (RunError, InputError, MemoryError, np.linalg.LinAlgError):
            break
        points, owners, _ = fit.tiling.sample(4096)
        values = fit.jets_of(points, fit.tiling.subdomains[owners], [(0,) * problem.dimension])[
            :, 0
        ]
        low, high = np.quantile(values, [0.002, 0.998], axis=1)
        ratios, scales = (high - low) / 2, problem.scales
        # A solve that is no better than the range that it finds says nothing about that range.
        is_clear = ratios.max() > max(8 * fit.checkpoint.mean_residual, 1e-12)
        ratios = np.maximum(
            ratios, max(FAINTEST * ratios.max(), 8 * fit.checkpoint.mean_residual, 1e-12)
        )
        wrong = (np.abs(np.log(ratios)) > np.log(OFF_BY)) & ~scales.given
        if not (is_clear and fit.checkpoint.converged and wrong.any()):
            break
        offsets = scales.offsets + scales.sizes * np.where(wrong, (high + low) / 2, 0)
        sizes = scales.sizes * np.where(wrong, ratios, 1)
        problem = replace(problem, scales=replace(scales, offsets=offsets, sizes=sizes))
    return problem
