"""Refine tiles as far toward a goal as the budget allows, in one pass or in several."""

from dataclasses import replace
from math import log

import numpy as np

from adaptive_dd.allowance import TooLarge
from adaptive_dd.fits.fit import Fit
from adaptive_dd.fits.last_pass import LastPass
from adaptive_dd.kinds.kind import Job
from adaptive_dd.loss.residuals import Diverged
from adaptive_dd.networks.shallow import Features
from adaptive_dd.partition.tiling import tiling_of
from adaptive_dd.planning import passes
from adaptive_dd.planning.budget import Meter
from adaptive_dd.planning.pacing import Pacer
from adaptive_dd.tiles.adaptivity.goal import Goal
from adaptive_dd.tiles.adaptivity.marching import adapt
from adaptive_dd.tiles.adaptivity.refinement import finest_tolerance
from adaptive_dd.tiles.fits import as_fit, features_of, on_tiles_of
from adaptive_dd.tiles.solvers import solver_for


def refined(
    job: Job,
    features: Features,
    goal: Goal,
    meter: Meter,
    overrun: float = 1.0,
    at_once: bool = False,
) -> Fit:
    """Go on from what is begun, with its features. If the first tiles do not fit, take fewer.

    A march that proves harder than its parent suggested may take `overrun` times the budget. It
    aims at the goal `at_once`, or else feels its way there in several passes.
    """
    problem, features = job.problem, (job.begun and job.begun.subnets.features) or features
    goal = replace(goal, tolerance=max(goal.tolerance, finest_tolerance(problem)))
    while True:
        try:
            if problem.marching:
                return _marched(
                    job,
                    features,
                    goal,
                    meter,
                    overrun,
                    goal.tolerance if at_once else passes.FIRST_TOLERANCE,
                )
            return _steady(job, features, goal, meter)
        except TooLarge:
            if job.begun and job.begun.last_pass.work:
                return job.begun
            if problem.network.width or features.degree <= problem.order():
                raise
            features = features_of(problem, features.degree - 1)


def _steady(job: Job, features: Features, goal: Goal, meter: Meter) -> Fit:
    problem, parent = job.problem, job.begun
    if parent and meter.room_for(parent.last_pass.work) < passes.LEAST_ROOM:
        return parent
    guide = on_tiles_of(parent) if parent else None
    roots = guide.tiles if guide else tiling_of(problem, job.partition).tiles
    found = adapt(solver_for(problem, features, meter, guide=guide), roots, goal)
    # The last levels of a refinement take about half of its work.
    cost = LastPass(max(found.worst, goal.tolerance), found.worst, meter.work / 2, found.kept_work)
    return replace(as_fit(problem, found.on_tiles), last_pass=cost)


def _marched(
    job: Job, features: Features, goal: Goal, meter: Meter, overrun: float, first: float
) -> Fit:
    """March again and again, each time to a tighter tolerance, and return the best pass."""
    problem, journal, roots = job.problem, job.journal, tiling_of(job.problem, job.partition).tiles
    best = job.begun if job.begun and job.begun.last_pass.work else None
    earlier, last = [best] if best else [], None
    rate = passes.foreseen_rate(features, best.last_pass.rate if best else 0.0)

    def after(fit: Fit) -> float | None:
        is_met = fit.last_pass.tolerance <= goal.tolerance
        return None if is_met else passes.next_tolerance(fit, meter, rate, goal.most_tiles)

    aim = journal.unfinished("training")
    tolerance = aim.tolerance if aim else after(best) if best else first
    while tolerance is not None:
        part, tolerance = meter.part(1.0 if last else overrun), max(tolerance, goal.tolerance)
        solver, aimed = solver_for(problem, features, part), replace(goal, tolerance=tolerance)
        kept = journal.next_pass("training", features, tolerance, roots)
        try:
            found = adapt(solver, roots, aimed, Pacer(part), kept)
            fit, work = as_fit(problem, found.on_tiles), part.work + kept.earlier_work
        except (Diverged, TooLarge):
            if best is None:
                raise
            break
        residual = fit.checkpoint.mean_residual
        if last and not residual < last.checkpoint.mean_residual:
            break
        if last and work > 1.5 * last.last_pass.work:
            seen = log(last.last_pass.tolerance / tolerance) / log(work / last.last_pass.work)
            rate = float(np.clip(seen, rate / 2, rate * 1.3))
        # On a line, passes are cheap enough to find their aim by trying.
        shown = passes.seen_rate(earlier, fit) if problem.dimension > 2 else 0.0
        reached = max(tolerance, residual) if found.cut_short else tolerance
        last = replace(fit, last_pass=LastPass(reached, found.worst, work, found.kept_work, shown))
        earlier.append(last)
        best = best if best and best.checkpoint.mean_residual < residual else last
        journal.keep(best)
        tolerance = None if found.cut_short or found.at_rounding else after(last)
    assert best is not None
    return best
