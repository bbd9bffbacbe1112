"""Train shallow subnets within a budget: wider ones on a given partition, or on more tiles."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import log

import numpy as np

from adaptive_dd.budget import Meter
from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.fits.fit import Fit
from adaptive_dd.loss.residuals import Diverged
from adaptive_dd.loss.tally import Tally
from adaptive_dd.networks.shallow import Features, ShallowSubnets, features_for, width_of
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.partition.tiling import Tiling, tiling_of
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.tiles.adaptivity.marching import Goal, March
from adaptive_dd.tiles.adaptivity.refinement import finest_tolerance
from adaptive_dd.tiles.journal import NO_JOURNAL, Journal, Pass
from adaptive_dd.tiles.rates import foreseen_rate, seen_rate, usual_rate
from adaptive_dd.tiles.solving.solution import TileSolution
from adaptive_dd.tiles.solving.stages import solve_as_given
from adaptive_dd.tiles.solving.window import WindowSolver, has_meshed_solid, marching_axis

FIRST_TOLERANCE = 2e-2
MAX_WIDTH = 2000
MAX_DEGREE = 60

_DEGREES = {1: 14, 2: 12, 3: 7, 4: 6, 5: 5, 6: 5}
Observer = Callable[[str], None]


def usual_degree(problem: Problem) -> int:
    """Return the degree that suits tiles of this problem. Systems and volumes afford less.

    Each derivative takes one from the order of convergence, so high derivatives need more. A solid
    from CAD is singular along its inner edges, where many narrow subnets gain more than a few wide.
    """
    fewer = round(
        log(len(problem.fields), 2) * (problem.dimension > 1) * (2 if problem.dimension == 2 else 1)
    )
    fewer += 2 * has_meshed_solid(problem)
    more = 3 * max(problem.order() - 2, 0) * (problem.dimension == 2)
    return max(_DEGREES[problem.dimension] - fewer + more, problem.order() + 2)


def features_of(problem: Problem, degree: int, bandwidth: float | None = None) -> Features:
    return features_for(problem.dimension, width_of(problem.dimension, degree), bandwidth)


def as_fit(
    problem: Problem, on_tiles: TileSolution, partition: Partition | None = None, **progress: float
) -> Fit:
    """Return a solution on tiles as a fit, on its tiles unless a partition is given."""
    if not np.isfinite(on_tiles.subnets.weights).all() or not on_tiles.mean_residual < 1e12:
        raise Diverged("training diverged: the residuals on some tile are not finite")
    counts = np.maximum(on_tiles.counts, [2, 0]).astype(int)
    rows = zip(counts.tolist(), (counts * on_tiles.residuals).tolist(), strict=True)
    checkpoint = Checkpoint(
        on_tiles.subnets,
        problem.scales,
        seed=0,
        history=((0, {"all_terms": on_tiles.mean_residual**2}),),
        tallies=tuple(Tally(*count, *sums) for count, sums in rows),
        mean_residual=on_tiles.mean_residual,
        converged=on_tiles.converged,
        **progress,  # type: ignore[arg-type]
    )
    return Fit(problem, partition or Tiling.of(problem, on_tiles.tiles).partition, checkpoint)


def on_tiles_of(fit: Fit) -> TileSolution:
    """Return a shallow fit with one subnet for each tile, to guide Newton's method."""
    subnets, tiling = fit.checkpoint.subnets, fit.tiling
    assert isinstance(subnets, ShallowSubnets)
    parts = (array[tiling.subdomains] for array in (subnets.lower, subnets.upper, subnets.weights))
    unknown = np.zeros((len(tiling.tiles), 2))
    return TileSolution(tiling.tiles, ShallowSubnets(subnets.features, *parts), unknown, unknown)


def solved_on(
    solver: WindowSolver, tiling: Tiling, patient: bool = True, kept: Pass | None = None
) -> TileSolution | None:
    """Return one subnet for each subdomain. Unless `patient`, give up when the budget ends."""
    numbers, parts = [], []
    for subdomains, on_tiles in solve_as_given(
        solver, tiling.tiles, tiling.subdomains, kept or Pass()
    ):
        if not patient and solver.meter.used > 1.2:
            return None
        numbers.append(subdomains)
        parts.append(on_tiles)
    joined, rows = (
        TileSolution.joined(parts),
        np.unique(np.concatenate(numbers), return_index=True)[1],
    )
    subnets = joined.subnets
    lower, upper = subnets.lower[rows], subnets.upper[rows]
    return replace(
        joined,
        tiles=[
            Tile(tuple(a), tuple(b)) for a, b in zip(lower.tolist(), upper.tolist(), strict=True)
        ],
        subnets=ShallowSubnets(subnets.features, lower, upper, subnets.weights[rows]),
        residuals=joined.residuals[rows],
        counts=joined.counts[rows],
    )


def widened(
    problem: Problem,
    partition: Partition,
    meter: Meter,
    start: Fit | None = None,
    observe: Observer = lambda line: None,
    journal: Journal = NO_JOURNAL,
) -> Fit:
    """Solve on a given partition with more and more features, while they pay and time lasts."""
    tiling, settings, d = tiling_of(problem, partition), problem.network, problem.dimension
    best = start
    degree = problem.order() + (4 if partition.count > 64 or d > 2 else 8)
    if start and isinstance(start.checkpoint.subnets, ShallowSubnets):
        degree = start.checkpoint.subnets.features.degree + 2
    if aim := journal.unfinished("training"):
        degree = aim.degree
    while True:
        features = features_for(d, settings.width or width_of(d, degree), settings.bandwidth)
        observe(f"solving {partition.count:,} subdomain(s) with {features.width} features each")
        part, kept = meter.part(1.0), journal.next_pass("training", features, 0.0, tiling.tiles)
        guide = (
            on_tiles_of(best) if best and not problem.linear and best.checkpoint.converged else None
        )
        try:
            on_tiles = solved_on(
                WindowSolver(problem, features, part, guide=guide), tiling, best is None, kept
            )
        except MemoryError:
            if best is None:
                raise
            on_tiles = None
        last, work = (
            best.checkpoint.mean_residual if best else np.inf,
            part.work + kept.earlier_work,
        )
        if on_tiles and (best is None or on_tiles.mean_residual < last):
            best = as_fit(
                problem,
                on_tiles,
                partition,
                work=meter.work,
                worst=on_tiles.mean_residual,
                last_pass=work,
                last_solve=work,
            )
        assert best is not None
        if (
            best.checkpoint.mean_residual == np.inf
        ):  # It was only a guide, and the budget has ended.
            return widened(problem, partition, meter, None, observe, journal)
        journal.keep(best)
        at_rounding = last < 1e-9 and best.checkpoint.mean_residual > last / 3
        if (
            on_tiles is None
            or settings.width
            or at_rounding
            or best.checkpoint.mean_residual < 1e-13
        ):
            return best
        # The cost grows a little faster than the square of the width.
        most = min(
            MAX_WIDTH, features.width * (max(_room(meter, part, kept), 0) * 0.7) ** (1 / 2.4)
        )
        higher = range(degree + 1, min(round(1.5 * degree), MAX_DEGREE) + 1)
        if not (affordable := [each for each in higher if width_of(d, each) <= most]):
            return best
        degree = affordable[-1]


def _room(meter: Meter, part: Meter, kept: Pass) -> float:
    """Return how many more passes would fit into the budget, like the `part` that has ended."""
    spent = max(part.work / meter.budget.work, part.seconds / meter.budget.seconds)
    return (1 - meter.used) / max(spent + meter.share_of(kept.earlier_work), 1e-9)


def refined(
    problem: Problem,
    roots: Sequence[Tile],
    features: Features,
    goal: Goal,
    meter: Meter,
    parent: Fit | None = None,
    journal: Journal = NO_JOURNAL,
    overrun: float = 1.0,
) -> Fit:
    """Refine tiles as far toward `goal` as the budget allows, going on from a `parent` if given.

    A march that proves harder than its parent suggested may take `overrun` times the budget.
    """
    goal = replace(goal, tolerance=max(goal.tolerance, finest_tolerance(problem)))
    if marching_axis(problem) is None:
        if parent and meter.share_of(parent.checkpoint.last_pass) > 0.6:
            return parent
        guide = on_tiles_of(parent) if parent else None
        solver = WindowSolver(problem, features, meter, guide=guide)
        best = March(solver, guide.tiles if guide else roots, goal).run()
        return as_fit(
            problem,
            best.on_tiles,
            work=meter.work,
            worst=best.worst,
            tolerance=max(best.worst, goal.tolerance),
            last_pass=meter.work / 2,
            last_solve=best.kept_work,
        )
    return _marched(problem, roots, features, goal, meter, parent, journal, overrun)


def _marched(
    problem: Problem,
    roots: Sequence[Tile],
    features: Features,
    goal: Goal,
    meter: Meter,
    parent: Fit | None,
    journal: Journal,
    overrun: float,
) -> Fit:
    """March again and again, each time to a tighter tolerance, and return the best pass."""
    parent = parent if parent and parent.checkpoint.last_pass else None
    passes = [parent.checkpoint] if parent else []
    tolerance, rate = FIRST_TOLERANCE, foreseen_rate(*passes) if passes else usual_rate(features)
    if aim := journal.unfinished("training"):
        tolerance = aim.tolerance
    elif parent:
        room = 1 / meter.share_of(parent.checkpoint.last_pass)
        if room < 1.5 or parent.checkpoint.tolerance <= goal.tolerance:
            return parent
        tolerance = _tighter(min(parent.checkpoint.tolerance, parent.checkpoint.worst), room, rate)
    best, last = parent, None
    while True:
        # A pass that must lower its aim is wasted, so the first may overrun.
        part, tolerance = meter.part(1.0 if last else overrun), max(tolerance, goal.tolerance)
        solver = WindowSolver(problem, features, part)
        kept = journal.next_pass("training", features, tolerance, roots)
        marched = March(solver, roots, replace(goal, tolerance=tolerance), kept=kept).run()
        on_tiles, work = marched.on_tiles, part.work + kept.earlier_work
        if last and (
            len(on_tiles.tiles) > goal.most_tiles or not on_tiles.mean_residual < last.mean_residual
        ):
            break
        if last and work > 1.5 * last.last_pass:
            seen = log(last.tolerance / tolerance) / log(work / last.last_pass)
            rate = float(np.clip(seen, rate / 2, rate * 1.3))
        tolerance = max(tolerance, on_tiles.mean_residual) if marched.cut_short else tolerance
        room = min(_room(meter, part, kept), 1.3 * goal.most_tiles / len(on_tiles.tiles))
        progress = {"worst": marched.worst, "tolerance": tolerance, "last_pass": work}
        progress |= {"work": meter.work, "last_solve": marched.kept_work}
        if problem.dimension > 2:  # On a line, passes are cheap enough to find their aim by trying.
            progress["rate"] = seen_rate(passes, len(on_tiles.tiles), on_tiles.mean_residual)
        try:
            fit = as_fit(problem, on_tiles, None, **progress)
        except Diverged:
            if best is None:
                raise
            break
        passes.append(last := fit.checkpoint)
        best = best if best and best.checkpoint.mean_residual < on_tiles.mean_residual else fit
        journal.keep(best)
        if room < 1.8 or tolerance <= goal.tolerance or marched.cut_short or marched.at_rounding:
            break
        tolerance = _tighter(min(tolerance, marched.worst), room, rate)
    assert best is not None
    return best


def _tighter(tolerance: float, room: float, rate: float) -> float:
    """Return the next pass's tolerance, given `room` for so many passes like the last.

    The tolerance falls as the work to the power `rate`. With much room, the next pass takes a small
    part of it, and tells how far the one after can go.
    """
    growth = 0.7 * room if room < 12 else min(room / 6, 5.0)
    return float(tolerance * growth**-rate)
