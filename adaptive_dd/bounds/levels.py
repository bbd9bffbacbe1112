"""Ever closer solutions of the networks' problem, each on more tiles and with more features.

Every level solves the error equation F(u - c) = 0 by Newton's method, window after window. So an
early error grows in c just as it does in the solution, through ignition and chaos alike.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from math import sqrt
from typing import NamedTuple

import numpy as np

from adaptive_dd.allowance import Allowance, OutOfBudget
from adaptive_dd.arrays import Array
from adaptive_dd.bounds.fit_loss import loss_and_hidden_error
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.loss.residuals import Diverged
from adaptive_dd.networks.shallow import Features
from adaptive_dd.partition.cells.shapes import is_solid
from adaptive_dd.partition.clipping import in_domain
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.planning import checks
from adaptive_dd.planning.budget import Budget, Meter, standard_work
from adaptive_dd.planning.journal import NO_JOURNAL, Journal
from adaptive_dd.planning.pacing import FILL, Forecast, Pacer
from adaptive_dd.planning.passes import LEAST_ROOM, cost_of_enriching, is_slow, usual_rate
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.schema import MAX_SUBDOMAINS
from adaptive_dd.tiles.adaptivity.goal import Goal
from adaptive_dd.tiles.adaptivity.marching import adapt
from adaptive_dd.tiles.adaptivity.peaks import passes_a_peak
from adaptive_dd.tiles.adaptivity.refinement import finest_tolerance, graded, is_at_singular_apex
from adaptive_dd.tiles.adaptivity.roots import pinned_tiling, with_data_cuts
from adaptive_dd.tiles.fits import as_fit, features_of, on_tiles_of, usual_bandwidth, usual_degree
from adaptive_dd.tiles.solvers import solver_for
from adaptive_dd.tiles.solving.fixed import Discretisation
from adaptive_dd.tiles.solving.solution import TileSolution
from adaptive_dd.tiles.solving.window import Guide

_UNSOLVED = (OutOfBudget, Diverged, MemoryError, np.linalg.LinAlgError)
_MOST_TILES = 2 * MAX_SUBDOMAINS
_MOST_ADDED_DEGREES, _FEW = 6, 64


@dataclass(frozen=True)
class Level:
    """A corrected solution, the solution on tiles behind it, and the worst score on its tiles."""

    solution: Corrected
    on_tiles: TileSolution
    worst: float
    at_rounding: bool = False
    kept_work: float = 0.0

    @property
    def tiles(self) -> Fit:
        assert self.solution.tiles is not None
        return self.solution.tiles

    @cached_property
    def responses(self) -> Fit | None:
        """What noise does to the solution: the fields of one probe after another."""
        if self.on_tiles.responses is None:
            return None
        subnets = replace(self.on_tiles.subnets, weights=self.on_tiles.responses)
        return replace(self.tiles, checkpoint=replace(self.tiles.checkpoint, subnets=subnets))


def poorer_level(fit: Fit, memory: float, with_stability: bool = False) -> Level | None:
    """Solve on the tiles of shallow networks with fewer features, to outline their error."""
    own, problem = fit.subnets.features, fit.problem
    if own is None:
        return None
    features = features_of(problem, max(own.degree - 2, 1), _bandwidth(problem, own, -2))
    guide = None if problem.linear and not problem.spectrum else on_tiles_of(fit)
    solver = solver_for(problem, features, Allowance(memory), guide=guide)
    try:
        if with_stability:
            goal = Goal(np.inf, axes=(), most_tiles=_MOST_TILES, checks=True)
            on_tiles = adapt(solver, fit.tiling.tiles, goal).on_tiles
        else:
            on_tiles = Discretisation(solver, fit.tiling).solution()
        tiles = as_fit(problem, on_tiles, None if with_stability else fit.partition)
    except _UNSOLVED:
        return None
    gain = min(fit.checkpoint.mean_residual / (on_tiles.mean_residual + 1e-300), 1.0)
    return Level(Corrected(fit, tiles, gain=gain), on_tiles, 0.0)


def _bandwidth(problem: Problem, features: Features, added: int) -> float:
    """Return the bandwidth for more degrees: that of these features, drawn toward the usual one."""
    ratio = features.bandwidth / usual_bandwidth(problem, features.degree)
    return usual_bandwidth(problem, max(features.degree + added, 1)) * sqrt(ratio)


class _Networks:
    """Deep networks as the guide from which Newton's method starts."""

    def __init__(self, fit: Fit) -> None:
        self._fit = fit

    def values_near(self, tile: Tile, points: Array) -> Array:
        return self._fit.scaled(points)


def _adding_pays(fit: Fit, roots: list[Tile], degree: int, meter: Meter) -> bool:
    """Tell whether tiles that add to deep networks do much better than tiles that replace them.

    Added tiles must cancel every wiggle of the networks, but get their steep layers for nothing.
    That pays only while the budget is too small to resolve those layers afresh.
    """
    problem = fit.problem
    if meter.share_of(checks.AMPLE_TRIALS * standard_work(problem)) < 1:
        return False
    solver = solver_for(problem, features_of(problem, degree), meter, guide=_Networks(fit))
    try:
        alone = Discretisation(solver, Tiling.of(problem, roots)).solution()
    except _UNSOLVED:
        return True
    return not alone.mean_residual < 3 * sqrt(loss_and_hidden_error(fit)[0])


class _Start(NamedTuple):
    """What the first level improves on. `work` is that of a solve on the `roots`, if known."""

    roots: list[Tile]
    degree: int
    tolerance: float
    work: float
    guide: Guide | None


def _start(fit: Fit, meter: Meter) -> _Start:
    """Return the networks' tiles, cut where the data break. Without a guide, tiles add to them."""
    problem, features, last = fit.problem, fit.subnets.features, fit.last_pass
    roots, usual, residual = (
        with_data_cuts(fit.tiling),
        usual_degree(problem, fit.partition.mesh),
        fit.checkpoint.mean_residual,
    )
    if features is None:
        tolerance = min(sqrt(loss_and_hidden_error(fit)[0]), 0.1)
        if _adding_pays(fit, roots, usual, meter):
            return _Start(roots, usual - 2, tolerance / 3, 0.0, None)
        return _Start(roots, usual - 2, tolerance / 30, 0.0, _Networks(fit))
    # A solution that is exact on a few tiles asks for no more, but a free mode may need them.
    while residual < 1e-14 and problem.dimension < 3 and not problem.evolution and len(roots) < 16:
        halves = (half for tile in roots for half in tile.halves(int(tile.half.argmax())))
        roots = [half for half in halves if in_domain(problem.domain, half)]
    tolerance = min(last.worst, 3 * residual) if last.tolerance else min(residual, 0.01)
    if passes_a_peak(problem, fit.values(problem.domain.spread(8))):
        tolerance = last.worst if last.tolerance else 0.01  # A mean residual hardly shows a peak.
    if (
        not last.tolerance and len(roots) <= _FEW and not roots[0].root
    ):  # Wide subnets are better split than widened.
        return _Start(roots, usual - 2, tolerance, 0.0, on_tiles_of(fit))
    return _Start(roots, features.degree, tolerance, last.kept_work, on_tiles_of(fit))


def _marched_again(fit: Fit, meter: Meter, journal: Journal) -> Iterator[Level]:
    """Yield a finer march with the networks' features, if one gets to the end and is better."""
    problem, last, guide = fit.problem, fit.last_pass, on_tiles_of(fit)
    features, meter = guide.subnets.features, meter.part(1 - checks.LOOKING_BACK)
    room, aim = meter.room_for(last.work), journal.unfinished("correction")
    if not problem.marching or (not aim and room < LEAST_ROOM / FILL):
        return
    growth = FILL * min(room, _MOST_TILES / len(guide.tiles))
    reached, rate = min(last.tolerance, last.worst), usual_rate(features)
    tolerance = aim.tolerance if aim else reached * growth**-rate
    roots = with_data_cuts(pinned_tiling(problem))
    goal = Goal(reached, most_tiles=_MOST_TILES, checks=True)
    pacer = Pacer(meter, True, forecast=Forecast(guide.tiles, problem.marching[0], tolerance, rate))
    kept = journal.next_pass("correction", features, tolerance, roots)
    with suppress(*_UNSOLVED):
        found = adapt(solver_for(problem, features, meter, guide=guide), roots, goal, pacer, kept)
        if found.on_tiles.mean_residual < fit.checkpoint.mean_residual:
            yield Level(
                Corrected(fit, as_fit(problem, found.on_tiles)), found.on_tiles, found.worst
            )


def richer_levels(
    fit: Fit, meter: Meter, journal: Journal = NO_JOURNAL, enough: float = 0.0
) -> Iterator[Level]:
    """Yield levels for as long as the budget and rounding allow. None aims far below `enough`."""
    if is_slow(fit) and not any(tile.sides for tile in fit.tiling.tiles):
        yield from _marched_again(fit, meter, journal)
        return
    roots, degree, tolerance, work, guide = _start(fit, meter)
    problem, own, adds = fit.problem, fit.subnets.features, guide is None
    d, floor, marches = problem.dimension, finest_tolerance(problem), bool(problem.marching)
    # Whether tiles add to deep networks depends on the clock, and may differ next time.
    highest, journal = degree + _MOST_ADDED_DEGREES, journal if own else NO_JOURNAL
    if work < checks.LEAST_WORK / 4 and not meter.affords(checks.LEAST_WORK):
        meter = Meter(Budget(checks.LEAST_WORK, memory=meter.memory))
    worst = fit.last_pass.worst
    while meter.affords():
        share, aim = 1 / meter.room_for(work), journal.unfinished("correction")
        most = 1 if is_solid(roots) and checks.LEAST_TIGHTENING * tolerance < enough else 2
        added = checks.degrees_to_add(d, degree, min(most, highest - degree), share, marches)
        added = aim.degree - degree if aim else added
        share *= cost_of_enriching(d, degree, added)
        if not (aim or (checks.fits_level(share, added > 0) and (added or tolerance > 3 * floor))):
            return
        aimed = aim.tolerance if aim else max(tolerance / checks.tightening(share, marches), floor)
        aimed = aimed if aim else max(aimed, min(enough, tolerance) / checks.LEAST_TIGHTENING)
        if added and is_solid(roots) and not marches and worst:
            low_enough = enough * (1 / 3 if any(map(is_at_singular_apex, roots)) else 3)
            aimed = max(worst / checks.SMOOTH_GAIN**added, floor, min(low_enough, worst))
        bandwidth = _bandwidth(problem, own, added) if own and degree == own.degree else None
        features = features_of(problem, degree + added, bandwidth)
        part = meter.part(1.0 if work else checks.FIRST_LEVEL)
        solver = solver_for(problem, features, part, fit if adds else None, guide)
        goal = Goal(aimed, most_tiles=_MOST_TILES, checks=True)
        if not (is_solid(roots) or aim):  # In a plane, layers cost less than a solve to ask.
            roots = graded(roots, checks.LAYERS)
        kept = journal.next_pass("correction", features, aimed, roots)
        try:
            found = adapt(solver, roots, goal, Pacer(part, bool(work), share), kept)
            tiles = as_fit(problem, found.on_tiles)
        except _UNSOLVED:
            if "memory" not in meter.limits_met or added < 2:
                return
            highest = degree + 1  # One more degree may still fit.
            continue
        guide = on_tiles = found.on_tiles
        worst = found.worst
        roots, work, degree = list(on_tiles.tiles), found.kept_work, degree + added
        tolerance = min(found.worst, np.inf if on_tiles.magnified else 3 * on_tiles.mean_residual)
        at_rounding = found.at_rounding or found.worst <= 3 * floor
        yield Level(Corrected(fit, tiles, adds=adds), on_tiles, found.worst, at_rounding, work)
