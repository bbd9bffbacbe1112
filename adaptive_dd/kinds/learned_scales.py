"""Sizes of the fields, learned from a first cheap solve. Its work is counted, so it repeats."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, RunError
from adaptive_dd.expressions.form import compiled
from adaptive_dd.hyperbolic.tracking import tracked_fronts
from adaptive_dd.partition.cells.meshing import first_cells, suits_cells
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.planning.budget import FLOPS_PER_SECOND, Budget, Meter
from adaptive_dd.planning.memory import LEAST_ROOM
from adaptive_dd.planning.pacing import Pacer
from adaptive_dd.planning.plan import SCALES_SECONDS
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.scaling.growth import with_seeds_kept
from adaptive_dd.tiles.adaptivity.goal import Goal
from adaptive_dd.tiles.adaptivity.marching import adapt
from adaptive_dd.tiles.adaptivity.roots import pinned_tiling, with_data_cuts
from adaptive_dd.tiles.fits import as_fit, features_of, usual_degree
from adaptive_dd.tiles.solvers import solver_for

OFF_BY = 2.5
"""A size that the data suggest stays, unless the solve finds it wrong by more than this factor."""

FAINTEST = 1e-3
"""No field shrinks by more than this against the others: one that is zero has no size to find."""

_TOLERANCE, _ROUNDS = 3e-3, 3


def _sized_for_modes(problem: Problem, values: Array) -> Problem:
    """Size each field by the modes' `values` (fields, n). All the modes keep one size, and zero."""
    assert problem.spectrum is not None
    pencil, count = problem.spectrum.pencil, problem.spectrum.count
    ratios = np.sqrt(np.square(values).reshape(count, len(pencil.fields), -1).mean(axis=(0, 2)))
    ratios = np.maximum(ratios, FAINTEST * ratios.max())
    if not (wrong := (np.abs(np.log(ratios)) > np.log(OFF_BY)) & ~pencil.scales.given).any():
        return problem
    sizes = problem.scales.sizes * np.tile(np.where(wrong, ratios, 1), count)
    return replace(problem, scales=replace(problem.scales, sizes=sizes))


def _coupled(problem: Problem) -> Array:
    """Tell which pairs of fields (fields, fields) share the highest derivatives of an equation."""
    found = np.eye(len(problem.fields), dtype=bool)
    for jets in (compiled(equation).jets for equation in problem.equations):
        leading = [jet.field for jet in jets if jet.order == max(each.order for each in jets) > 1]
        mixed = any(np.count_nonzero(jet.orders) > 1 for jet in jets)
        found[np.ix_(leading, leading)] |= mixed
    return found


@lru_cache(maxsize=16)
def with_learned_scales(problem: Problem) -> Problem:
    """Return the problem with each field scaled to the range that a rough solution gives it."""
    return with_seeds_kept(_learned(problem))


def _learned(problem: Problem) -> Problem:
    if problem.scales.given.all() or tracked_fronts(problem):
        return problem
    # In a plane, boxes serve as well, and need no mesher.
    on_cells = len(problem.domain.space) > 2 and suits_cells(problem)
    tiling = Tiling.of(problem, first_cells(problem)) if on_cells else pinned_tiling(problem)
    roots, usual = (
        with_data_cuts(tiling, most=40),
        usual_degree(problem, tiling.cells.mesh if tiling.cells else None),
    )
    features = features_of(problem, max(usual * 2 // 3, problem.order() + 2))
    first, is_flat = problem.scales.sizes, np.zeros(len(problem.fields), bool)
    for _ in range(_ROUNDS):
        meter = Meter(Budget(SCALES_SECONDS * FLOPS_PER_SECOND, memory=LEAST_ROOM * (1 + on_cells)))
        solver = solver_for(problem, features, meter)
        try:
            fit = as_fit(problem, adapt(solver, roots, Goal(_TOLERANCE), Pacer(meter)).on_tiles)
        except (RunError, InputError, MemoryError, np.linalg.LinAlgError):
            break
        points, owners, _ = fit.tiling.sample(4096)
        values = fit.jets_of(points, fit.tiling.subdomains[owners], [(0,) * problem.dimension])[
            :, 0
        ]
        if problem.spectrum:
            if (resized := _sized_for_modes(problem, values)) is problem:
                return problem
            problem = resized
            continue
        low, high = np.quantile(values, [0.002, 0.998], axis=1)
        ratios, scales = (high - low) / 2, problem.scales
        for k in problem.hidden:  # It is constant, or nearly so, and its own value sizes it.
            size = abs(scales.offsets[k] / scales.sizes[k] + (high[k] + low[k]) / 2)
            ratios[k] = max(ratios[k], size, 1 / OFF_BY**2 if size < FAINTEST else 0)
        # A solve that is no better than the range that it finds says nothing about that range.
        is_clear = ratios.max() > max(8 * fit.checkpoint.mean_residual, 1e-12)
        is_flat = ratios < max(8 * fit.checkpoint.mean_residual, 1e-9)
        ratios = np.maximum(
            ratios, max(FAINTEST * ratios.max(), 8 * fit.checkpoint.mean_residual, 1e-12)
        )
        if (
            on_cells
        ):  # The components of a displacement weigh alike, however little one of them moves.
            sizes = _coupled(problem) * ratios * scales.sizes
            ratios = sizes.max(axis=1) / scales.sizes
        wrong = (np.abs(np.log(ratios)) > np.log(OFF_BY)) & ~scales.given
        if not (is_clear and fit.checkpoint.converged and wrong.any()):
            break
        offsets = scales.offsets + scales.sizes * np.where(wrong, (high + low) / 2, 0)
        sizes = scales.sizes * np.where(wrong, ratios, 1)
        problem = replace(problem, scales=replace(scales, offsets=offsets, sizes=sizes))
        if on_cells and problem.linear:  # Another solve would be dear, and find the same.
            break
    # A field that stayed flat however closely it was looked at is a constant, and keeps its size.
    if not (is_flat & (problem.scales.sizes < first)).any():
        return problem
    sizes = np.where(is_flat, np.maximum(first, problem.scales.sizes), problem.scales.sizes)
    return replace(problem, scales=replace(problem.scales, sizes=sizes))
