"""Solve on a given partition with more and more features, while they pay and the budget lasts."""

from dataclasses import replace
from functools import partial

import numpy as np

from adaptive_dd.allowance import OutOfBudget, TooLarge
from adaptive_dd.fits.fit import Fit
from adaptive_dd.fits.last_pass import LastPass
from adaptive_dd.kinds.kind import Job
from adaptive_dd.networks.shallow import degree_of, features_for, width_of
from adaptive_dd.partition.tiling import Tiling, tiling_of
from adaptive_dd.planning.budget import Meter
from adaptive_dd.planning.pacing import TOO_LATE
from adaptive_dd.planning.passes import affordable_degree
from adaptive_dd.problem.schema import MAX_FEATURES
from adaptive_dd.tiles.fits import as_fit, on_tiles_of, usual_bandwidth
from adaptive_dd.tiles.solvers import solver_for
from adaptive_dd.tiles.solving.fixed import Discretisation
from adaptive_dd.tiles.solving.passes import Pass
from adaptive_dd.tiles.solving.solution import TileSolution
from adaptive_dd.tiles.solving.window import WindowSolver

MAX_DEGREE = 60


def widened(job: Job, meter: Meter) -> Fit:
    problem, d, network = job.problem, job.problem.dimension, job.problem.network
    guide = job.begun
    best = guide if guide and guide.checkpoint.mean_residual < np.inf else None
    highest = min(degree_of(d, MAX_FEATURES + 1) - 1, MAX_DEGREE)
    degree = problem.order() + (8 if job.partition.count <= 64 and d < 3 else 4 if d < 5 else 2)
    if aim := job.journal.unfinished("training"):
        degree = aim.degree
    elif best and (degree := _next_degree(best, meter, highest)) == _degree_of(best):
        return best
    elif guide and not best:
        degree = _degree_of(guide)
    failures = 0
    while True:
        width = network.width or width_of(d, degree)
        features = features_for(
            d, width, network.bandwidth or usual_bandwidth(problem, degree_of(d, width))
        )
        job.observe(
            f"solving {job.partition.count:,} subdomain(s) with {features.width} features each"
        )
        part, tiling = meter.part(1.0), tiling_of(problem, job.partition)
        part.abandon_at = TOO_LATE if best else np.inf
        is_guide = guide and (problem.spectrum or not problem.linear) and guide.checkpoint.converged
        solver = solver_for(
            problem, features, part, guide=on_tiles_of(guide) if guide and is_guide else None
        )
        kept = job.journal.next_pass("training", features, 0.0, tiling.tiles)
        try:
            on_tiles = kept.in_legs(solver, partial(_solved, tiling))
        except (TooLarge, OutOfBudget):
            if best:
                return best
            if network.width or degree <= problem.order():
                raise
            highest = degree = degree - 1
            continue
        last, work = (
            best.checkpoint.mean_residual if best else np.inf,
            part.work + kept.earlier_work,
        )
        if best is None or on_tiles.mean_residual < last:
            cost = LastPass(worst=on_tiles.mean_residual, work=work, kept_work=work)
            guide = best = replace(as_fit(problem, on_tiles, job.partition), last_pass=cost)
        job.journal.keep(best)
        residual = best.checkpoint.mean_residual
        at_rounding = residual < 1e-13 or (last < 1e-9 and residual > last / 3)
        wider = affordable_degree(
            d, degree, min(round(1.5 * degree), highest), meter.room_for(work)
        )
        # More features are no cure where Newton's method keeps failing, and the check needs time.
        failures = 0 if on_tiles.converged or residual < last / 2 else failures + 1
        if at_rounding or network.width or wider == degree or failures == 2:
            return best
        degree = wider


def _solved(tiling: Tiling, solver: WindowSolver, kept: Pass) -> TileSolution:
    return Discretisation(solver, tiling).solution(kept)


def _degree_of(fit: Fit) -> int:
    return on_tiles_of(fit).subnets.features.degree


def _next_degree(fit: Fit, meter: Meter, highest: int) -> int:
    """Return the degree with which to go on from a fit, which is its own if no higher one fits."""
    degree, room = _degree_of(fit), meter.room_for(fit.last_pass.work)
    is_fixed = bool(fit.problem.network.width)
    return (
        degree
        if is_fixed
        else affordable_degree(fit.problem.dimension, degree, min(degree + 2, highest), room)
    )
