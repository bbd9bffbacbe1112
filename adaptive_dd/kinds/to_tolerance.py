"""Go straight to a solution that is trusted to a tolerance, and stop there."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from adaptive_dd.bounds.sharp import SharpBound, sharp_bound
from adaptive_dd.fits.fit import Fit
from adaptive_dd.fits.last_pass import LastPass
from adaptive_dd.kinds.kind import Job, Kind
from adaptive_dd.kinds.refining import refined
from adaptive_dd.outputs.sensitivity import functionals_of
from adaptive_dd.partition.cells.meshing import suits_cells
from adaptive_dd.planning import plan
from adaptive_dd.planning.budget import Meter, in_work, trial_budget
from adaptive_dd.proposers.fronts import along_fronts
from adaptive_dd.proposers.tile_settings import TileSettings, cell_roots
from adaptive_dd.tiles.adaptivity.refinement import is_at_singular_apex


def _first_tiles(job: Job, tolerance: float, meter: Meter) -> Fit:
    """Refine the usual first tiles in one pass, so far that one richer solve should do the rest."""
    problem = job.problem
    on_cells = suits_cells(problem)
    settings = TileSettings.on_cells(problem) if on_cells else TileSettings.of(problem, {})
    roots = cell_roots(problem) if on_cells else settings.roots(along_fronts(problem))
    # No check's higher degree will gain at a singular apex, and grading is cheapest now.
    is_singular = any(map(is_at_singular_apex, roots.tiles))
    aim = tolerance * (1 / plan.FIRST_AIM if is_singular else plan.FIRST_AIM)
    goal = settings.goal(min(aim, plan.LOOSEST_AIM))
    goal = replace(goal, outputs=partial(functionals_of, problem) if problem.outputs else None)
    return refined(
        replace(job, partition=roots.partition), settings.features, goal, meter, at_once=True
    )


def _scaled(fit: Fit, tolerance: float) -> float:
    """Return the error of the scaled fields that is this share of the solution."""
    values = np.nan_to_num(fit.values(fit.problem.domain.spread(8)))
    size = np.sqrt(np.square(values).sum(axis=1).mean()) / fit.problem.scales.sizes.max()
    return float(tolerance * max(size, plan.FAINTEST_SOLUTION))


def approaches(kind: Kind, job: Job, is_free: bool, meter: Meter) -> Iterator[SharpBound]:
    """Yield ever closer solutions for `job.tolerance`, for as long as there is time.

    If the partition `is_free`, each round goes on from the last one's finest tiles. A given one
    trains twice as long in each round.
    """
    assert job.tolerance is not None
    tolerance, budget, closest = job.tolerance, trial_budget(job.problem), None
    while True:
        if closest:
            fit = closest
        elif is_free:
            job.observe(f"refining tiles toward an error of {tolerance:.1g}")
            fit = _first_tiles(job, tolerance, meter.part(plan.SHALLOW.networks))
        else:
            seconds = plan.DEEP.networks * meter.left.seconds
            fit = kind.as_given(
                job, Meter(replace(budget, seconds=seconds, memory=meter.memory), meter)
            )
        job.observe("estimating the error, and correcting it")
        check = meter.left if fit.is_shallow else in_work(job.problem, budget) * plan.NEAR_CHECK
        seconds = max(meter.left.seconds, plan.CHECK_SECONDS / 2)
        check = replace(check, seconds=seconds, memory=meter.memory)
        yield (sharp := sharp_bound(fit, check, enough=_scaled(fit, tolerance), run=meter))
        if not meter.affords():
            return
        if is_free and (level := sharp.last):
            closest = replace(
                level.tiles,
                last_pass=LastPass(level.worst, level.worst, level.kept_work, level.kept_work),
            )
        job, tolerance, budget = (
            replace(job, begun=None if is_free else fit),
            tolerance / plan.NEXT_AIM,
            budget * 2,
        )
