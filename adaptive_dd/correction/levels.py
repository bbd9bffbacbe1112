"""Ever closer solutions of the networks' problem, each on more tiles and with more features.

Every level solves the error equation F(u - c) = 0 by Newton's method, window after window. So an
early error grows in c just as it does in the solution, through ignition and chaos alike.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import sqrt

import numpy as np

from adaptive_dd.correction.corrected import Corrected
from adaptive_dd.correction.fit_loss import loss_and_hidden_error
from adaptive_dd.problem.schema import MAX_SUBDOMAINS
from adaptive_dd.tiles.marching import Goal, March, Marched, OutOfBudget, finest_tolerance
from adaptive_dd.tiles.mosaic import Mosaic
from adaptive_dd.tiles.roots import with_data_cuts
from adaptive_dd.tiles.training import as_fit, as_mosaic, features_of, solved_on, usual_degree
from adaptive_dd.tiles.window import WindowSolver
from adaptive_dd.xpinn.budget import Budget, Meter
from adaptive_dd.xpinn.fit import Fit
from adaptive_dd.xpinn.loss.residuals import Diverged
from adaptive_dd.xpinn.network.shallow import ShallowSubnets, default_bandwidth, width_of

TIGHTENING = 30.0
"""Each level aims at this many times smaller residuals than the last has left."""

_MOST_ADDED_DEGREES = 4
_COST_POWER = 2.3
"""A solve on given tiles costs about the width of their subnets to this power."""


@dataclass(frozen=True)
class Level:
    """A corrected solution, the mosaic behind it, and the worst score on its tiles."""

    solution: Corrected
    mosaic: Mosaic
    worst: float
    at_rounding: bool = False

    @property
    def tiles(self) -> Fit:
        assert self.solution.tiles is not None
        return self.solution.tiles


def cost_of_enriching(dimension: int, degree: int, added: int = 2) -> float:
    """Return how many times as much a solve costs with `added` more degrees."""
    return float((width_of(dimension, degree + added) / width_of(dimension, degree)) ** _COST_POWER)


def poorer_level(fit: Fit) -> Level | None:
    """Solve on the tiles of shallow networks with fewer features: a cheap outline of their error."""
    subnets, problem = fit.checkpoint.subnets, fit.problem
    assert isinstance(subnets, ShallowSubnets)
    features = features_of(problem, max(subnets.features.degree - 2, 1), _bandwidth(subnets, -2))
    guide = None if problem.linear else as_mosaic(fit)
    try:
        mosaic = solved_on(
            WindowSolver(problem, features, Meter(Budget()), guide=guide), fit.tiling
        )
        assert mosaic is not None
        gain = min(fit.checkpoint.leftover / (mosaic.leftover + 1e-300), 1.0)
        return Level(Corrected(fit, as_fit(problem, mosaic, fit.partition), gain=gain), mosaic, 0.0)
    except (Diverged, np.linalg.LinAlgError):
        return None


def _bandwidth(subnets: ShallowSubnets, added: int) -> float:
    """Return the bandwidth for more degrees: the networks' own choice, drawn toward the usual one."""
    degree = subnets.features.degree
    ratio = subnets.features.bandwidth / default_bandwidth(degree)
    return default_bandwidth(max(degree + added, 1)) * sqrt(ratio)


def richer_levels(fit: Fit, meter: Meter) -> Iterator[Level]:
    """Yield levels for as long as the budget allows, and rounding does."""
    problem, subnets, checkpoint = fit.problem, fit.checkpoint.subnets, fit.checkpoint
    roots, d, usual = with_data_cuts(fit.tiling), problem.dimension, usual_degree(problem)
    floor, guide, background, work = finest_tolerance(problem), None, None, 0.0
    if isinstance(subnets, ShallowSubnets):
        # Wide subnets on a few subdomains are better split than widened further.
        degree = min(subnets.features.degree, usual + 6)
        tolerance, guide, work = checkpoint.worst, as_mosaic(fit), 0.6 * checkpoint.last_pass
        least = subnets.features.degree <= usual + 6 and usual - degree > 3
        degree = usual - 2 if least and len(roots) < 100 else degree
    else:
        degree, background = usual - 2, fit
        tolerance = min(sqrt(loss_and_hidden_error(fit)[0]), 0.1) / 3
    highest = degree + _MOST_ADDED_DEGREES
    while meter.used < 1:
        added = min(2, highest - degree)
        share = meter.share_of(work) / (1 - meter.used)
        while added > 1 and share * cost_of_enriching(d, degree, added) > 1:
            added -= 1
        share *= cost_of_enriching(d, degree, added)
        if share > (1.1 if added else 0.25):
            return
        degree += added
        # With little to spare, the added features must do alone.
        tolerance = max(tolerance / TIGHTENING, floor) if share < 0.25 else np.inf
        if not added and tolerance == floor and share and guide and guide.leftover < floor:
            return
        is_ours = isinstance(subnets, ShallowSubnets) and degree - subnets.features.degree in (1, 2)
        bandwidth = _bandwidth(subnets, added) if is_ours else None  # type: ignore[arg-type]
        part = meter.part(1.0 if work else 0.4)
        solver = WindowSolver(
            problem, features_of(problem, degree, bandwidth), part, background, guide
        )
        goal = Goal(tolerance, most_tiles=2 * MAX_SUBDOMAINS)
        try:
            marched: Marched = March(solver, roots, goal, True, may_give_up=bool(work)).run()
            tiles = as_fit(problem, marched.mosaic)
        except (OutOfBudget, Diverged, MemoryError, np.linalg.LinAlgError):
            return
        guide, roots, work = marched.mosaic, list(marched.mosaic.tiles), 0.5 * part.work
        at_rounding = marched.at_rounding or marched.worst <= 3 * floor
        tolerance = min(marched.worst, 30 * guide.leftover)
        yield Level(Corrected(fit, tiles), guide, marched.worst, at_rounding)
