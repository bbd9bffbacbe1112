"""Ever closer solutions of the networks' problem, each on more tiles and with more features.

Every level solves the error equation F(u - c) = 0 by Newton's method, window after window. So an
early error grows in c just as it does in the solution, through ignition and chaos alike.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from math import sqrt

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.bounds.fit_loss import loss_and_hidden_error
from adaptive_dd.budget import Budget, Meter, OutOfBudget, standard_work
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.loss.residuals import Diverged
from adaptive_dd.networks.shallow import ShallowSubnets, default_bandwidth, width_of
from adaptive_dd.partition.clipping import in_domain
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.problem.schema import MAX_SUBDOMAINS
from adaptive_dd.tiles.adaptivity.marching import Goal, March
from adaptive_dd.tiles.adaptivity.refinement import finest_tolerance
from adaptive_dd.tiles.adaptivity.roots import pinned_tiling, with_data_cuts
from adaptive_dd.tiles.journal import NO_JOURNAL, Journal
from adaptive_dd.tiles.pacing import FILL, Pacer
from adaptive_dd.tiles.rates import is_slow, usual_rate
from adaptive_dd.tiles.solving.solution import TileSolution
from adaptive_dd.tiles.solving.window import Guide, WindowSolver, marching_axis
from adaptive_dd.tiles.training import (
    as_fit,
    features_of,
    on_tiles_of,
    solved_on,
    usual_degree,
)

_MOST_TILES = 2 * MAX_SUBDOMAINS

TIGHTENING = 15.0
"""Each level aims at this many times smaller residuals than the last has left."""

_MOST_ADDED_DEGREES, _FEW, _AMPLE, _FIRST_SHARE = 6, 64, 3.0, 0.3
_LEAST_WORK, _LAST_LEVEL, _ROOM_TO_REFINE = 4e9, 0.08, 0.65
_LEAST_ROOM, _LOOKING_BACK = 1.9, 0.08

_COST_POWER = 2.3
"""A solve on given tiles costs about the width of their subnets to this power."""


@dataclass(frozen=True)
class Level:
    """A corrected solution, the solution on tiles behind it, and the worst score on its tiles."""

    solution: Corrected
    on_tiles: TileSolution
    worst: float
    at_rounding: bool = False

    @property
    def tiles(self) -> Fit:
        assert self.solution.tiles is not None
        return self.solution.tiles


def cost_of_enriching(dimension: int, degree: int, added: int = 2) -> float:
    """Return how many times as much a solve costs with `added` more degrees."""
    return float((width_of(dimension, degree + added) / width_of(dimension, degree)) ** _COST_POWER)


def poorer_level(fit: Fit, with_stability: bool = False) -> Level | None:
    """Solve on the tiles of shallow networks with fewer features, to outline their error."""
    subnets, problem = fit.checkpoint.subnets, fit.problem
    assert isinstance(subnets, ShallowSubnets)
    features = features_of(problem, max(subnets.features.degree - 2, 1), _bandwidth(subnets, -2))
    guide = None if problem.linear else on_tiles_of(fit)
    solver = WindowSolver(problem, features, Meter(Budget()), guide=guide)
    try:
        if with_stability:
            goal = Goal(np.inf, axes=(), most_tiles=_MOST_TILES)
            on_tiles = March(solver, fit.tiling.tiles, goal, with_stability).run().on_tiles
        else:
            on_tiles = solved_on(solver, fit.tiling)  # type: ignore[assignment]
        tiles = as_fit(problem, on_tiles, None if with_stability else fit.partition)
    except (Diverged, np.linalg.LinAlgError):
        return None
    gain = min(fit.checkpoint.mean_residual / (on_tiles.mean_residual + 1e-300), 1.0)
    return Level(Corrected(fit, tiles, gain=gain), on_tiles, 0.0)


def _bandwidth(subnets: ShallowSubnets, added: int) -> float:
    """Return the bandwidth for more degrees: the networks' own, drawn toward the usual one."""
    degree = subnets.features.degree
    ratio = subnets.features.bandwidth / default_bandwidth(degree)
    return default_bandwidth(max(degree + added, 1)) * sqrt(ratio)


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
    if meter.share_of(_AMPLE * standard_work(problem).work) < 1:
        return False
    solver = WindowSolver(problem, features_of(problem, degree), meter, guide=_Networks(fit))
    try:
        alone = solved_on(solver, Tiling.of(problem, roots))
    except (MemoryError, np.linalg.LinAlgError):
        return True
    return alone is None or not alone.mean_residual < 3 * sqrt(loss_and_hidden_error(fit)[0])


def _first_tiles(fit: Fit) -> list[Tile]:
    """Return the networks' tiles, cut where the data break.

    A solution that is exact on a few tiles asks for no more, but a free mode may need them.
    """
    tiles, d = with_data_cuts(fit.tiling), fit.problem.dimension
    if (
        fit.is_shallow
        and fit.checkpoint.mean_residual < 1e-14
        and d < 3
        and not fit.problem.evolution
    ):
        while len(tiles) < 16:
            halves = (half for tile in tiles for half in tile.halves(int(tile.half.argmax())))
            tiles = [half for half in halves if in_domain(fit.problem.domain, half)]
    return tiles


def _degrees_to_add(dimension: int, degree: int, most: int, share: float, marches: bool) -> int:
    """Return how far to enrich tiles on which a solve takes this `share` of the time that is left.

    In three coordinates or more, a march gains more from smaller tiles than from a second degree.
    """
    one_more = share * cost_of_enriching(dimension, degree, 1)
    if marches and dimension > 2 and _LAST_LEVEL < one_more < _ROOM_TO_REFINE:
        return min(most, 1)
    return most if share * cost_of_enriching(dimension, degree, most) <= 1 else min(most, 1)


def _tightening(share: float) -> float:
    """Return how much lower a march aims, if a pass without refinement takes this `share`.

    A march cannot stop halfway. With little to spare it must get through on the added features
    alone, and where no further level will fit it uses all the room that there is.
    """
    if share > _ROOM_TO_REFINE:
        return 1e-100
    return TIGHTENING if share < _LAST_LEVEL else 4 / share**2


def _marched_again(fit: Fit, meter: Meter, journal: Journal) -> Iterator[Level]:
    """Yield a finer march with the networks' features, if one gets to the end and is better."""
    problem, checkpoint, features = fit.problem, fit.checkpoint, on_tiles_of(fit).subnets.features
    meter = meter.part(1 - _LOOKING_BACK)
    room, aim = 1 / meter.share_of(checkpoint.last_pass), journal.unfinished("correction")
    if not aim and room < _LEAST_ROOM:
        return
    growth = FILL * min(room, _MOST_TILES / len(fit.tiling.tiles))
    reached, rate = min(checkpoint.tolerance, checkpoint.worst), usual_rate(features)
    tolerance = aim.tolerance if aim else reached * growth**-rate
    roots, goal = with_data_cuts(pinned_tiling(problem)), Goal(reached, most_tiles=_MOST_TILES)
    marching = marching_axis(problem)
    pacer = marching and Pacer(fit.tiling.tiles, marching[0], tolerance, rate)
    solver = WindowSolver(problem, features, meter, guide=on_tiles_of(fit))
    kept = journal.next_pass("correction", features, tolerance, roots)
    with suppress(OutOfBudget, Diverged, MemoryError, np.linalg.LinAlgError):
        marched = March(solver, roots, goal, True, may_give_up=True, kept=kept, pacer=pacer).run()
        if (on_tiles := marched.on_tiles).mean_residual < checkpoint.mean_residual:
            yield Level(Corrected(fit, as_fit(problem, on_tiles)), on_tiles, marched.worst)


def richer_levels(fit: Fit, meter: Meter, journal: Journal = NO_JOURNAL) -> Iterator[Level]:
    """Yield levels for as long as the budget allows, and rounding does."""
    if is_slow(fit.checkpoint) and not any(tile.sides for tile in fit.tiling.tiles):
        yield from _marched_again(fit, meter, journal)
        return
    problem, subnets, checkpoint = fit.problem, fit.checkpoint.subnets, fit.checkpoint
    roots, d, usual = _first_tiles(fit), problem.dimension, usual_degree(problem)
    floor, work, adds = finest_tolerance(problem), 0.0, False
    guide: Guide | None
    if isinstance(subnets, ShallowSubnets) and checkpoint.tolerance:  # Its tiles were refined.
        degree, guide, work = subnets.features.degree, on_tiles_of(fit), checkpoint.last_solve
        tolerance = min(checkpoint.worst, 3 * checkpoint.mean_residual)
    elif isinstance(subnets, ShallowSubnets):
        # Wide subnets on a few subdomains are better split than widened further.
        is_wide = len(roots) <= _FEW
        degree = usual - 2 if is_wide else subnets.features.degree
        guide, tolerance = on_tiles_of(fit), min(checkpoint.mean_residual, 0.01)
        work = 0.0 if is_wide else checkpoint.last_solve
    else:
        degree, adds = usual - 2, _adding_pays(fit, roots, usual, meter)
        guide = None if adds else _Networks(fit)
        journal = (
            NO_JOURNAL  # Whether the tiles add depends on the clock, and may differ next time.
        )
        tolerance = min(sqrt(loss_and_hidden_error(fit)[0]), 0.1) / (3 if adds else 30)
    highest, is_steady = degree + _MOST_ADDED_DEGREES, marching_axis(problem) is None
    if not work and meter.share_of(_LEAST_WORK) > 1 - meter.used:
        # However late it is, an estimate is worth a moment.
        meter = Meter(Budget(work=_LEAST_WORK))
    while meter.used < 1:
        share, most = meter.share_of(work) / (1 - meter.used), min(2, highest - degree)
        aim = journal.unfinished("correction")
        added = (
            aim.degree - degree if aim else _degrees_to_add(d, degree, most, share, not is_steady)
        )
        share *= cost_of_enriching(d, degree, added)
        if not aim and (share > (1.1 if added else 0.3) or (not added and tolerance <= 3 * floor)):
            return
        degree += added
        tolerance = max(tolerance / (TIGHTENING if is_steady else _tightening(share)), floor)
        tolerance = aim.tolerance if aim else tolerance
        is_next = isinstance(subnets, ShallowSubnets) and degree - added == subnets.features.degree
        features = features_of(problem, degree, _bandwidth(subnets, added) if is_next else None)  # type: ignore[arg-type]
        part = meter.part(1.0 if work else _FIRST_SHARE)
        solver = WindowSolver(problem, features, part, fit if adds else None, guide)
        goal = Goal(tolerance, most_tiles=_MOST_TILES)
        kept = journal.next_pass("correction", features, tolerance, roots)
        try:
            marched = March(solver, roots, goal, True, bool(work), share, kept).run()
            tiles = as_fit(problem, marched.on_tiles)
        except (OutOfBudget, Diverged, MemoryError, np.linalg.LinAlgError):
            return
        guide = on_tiles = marched.on_tiles
        roots, work = list(on_tiles.tiles), marched.kept_work
        tolerance = min(marched.worst, 3 * on_tiles.mean_residual)
        at_rounding = marched.at_rounding or marched.worst <= 3 * floor
        yield Level(Corrected(fit, tiles, adds=adds), on_tiles, marched.worst, at_rounding)
