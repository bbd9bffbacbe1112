"""What the next pass over the tiles aims at, from what the earlier ones reached and cost."""

from collections.abc import Sequence
from math import log

from adaptive_dd.fits.fit import Fit
from adaptive_dd.networks.shallow import Features, width_of
from adaptive_dd.planning.budget import Meter, standard_work
from adaptive_dd.problem.model import Problem

FIRST_TOLERANCE = 2e-2

COARSE = 1e-4
"""Above this, residuals that fall slowly need smaller tiles before they need more features."""

_SLOWEST, _SMOOTH, _FASTEST = 0.9, 1.25, 1.5
"""Multiples of the usual rate. A smooth solution shows about the last."""

_LEAST_GROWTH, _TELLING_GROWTH = 1.3, 2.0

LEAST_ROOM = 1.65
"""Another pass is worth making if it can have this many times the work of the last."""

_FILL = 0.7
"""A pass is aimed at this share of what is left, since its cost is foreseen only roughly."""

_COST_POWER = 2.3
"""A solve on given tiles costs about the width of their subnets to this power."""

OVERRUN = 2.5
"""The first pass of a long run may take this many times its share, as one that lowers its aim is
wasted. The check still fits."""

_LONG_RUN, PROBE = 30, 0.18
"""In three coordinates, a march with the work of so many trials first gets this share, to show its
rate. A further pass then leaves what its check will cost."""

_CHECK_COSTS = {False: 1.2, True: 3.0}
"""Against that pass: a smooth march is checked by one more degree, a slow one by a finer march."""


def usual_rate(features: Features) -> float:
    """Return the power of the work by which residuals fall, on a problem that is fairly smooth."""
    return 0.75 * features.degree / int(features.frequencies.shape[1])


def seen_rate(earlier: Sequence[Fit], later: Fit) -> float:
    """Return the power of the count of tiles by which residuals fell from `earlier` passes.

    The work would mislead, since that of a coarse pass is nearly all overhead. Return 0 if no pass
    tells anything.
    """
    count, residual = len(later.checkpoint.subnets), later.checkpoint.mean_residual
    telling = [each for each in earlier if count >= _TELLING_GROWTH * len(each.checkpoint.subnets)]
    for base in (each.checkpoint for each in telling[-1:] or earlier[:1]):
        growth = count / len(base.subnets)
        if growth >= _LEAST_GROWTH and base.mean_residual > residual > 0:
            return log(base.mean_residual / residual, growth)
    return earlier[-1].last_pass.rate if earlier else 0.0


def foreseen_rate(features: Features, seen: float) -> float:
    """Return the rate at which to aim the next pass. A slow one rises as the tiles get smaller."""
    usual = usual_rate(features)
    return min(max(seen or usual, _SLOWEST * usual), _FASTEST * usual)


def is_slow(fit: Fit) -> bool:
    """Tell whether a march is held back by thin fronts or rough coefficients."""
    features, rate = fit.subnets.features, fit.last_pass.rate
    is_coarse = fit.checkpoint.mean_residual > COARSE
    return bool(features and is_coarse and 0 < rate < _SMOOTH * usual_rate(features))


def next_tolerance(last: Fit, meter: Meter, rate: float, most_tiles: int) -> float | None:
    """Return the tolerance of the next march, if there is room for one.

    It falls as the work to the power `rate`. With much room, the next pass takes a small part of
    it, and tells how far the one after can go.
    """
    room = min(meter.room_for(last.last_pass.work), 1.3 * most_tiles / last.partition.count)
    growth = _FILL * room if room < 12 else min(room / 6, 5.0)
    reached = min(last.last_pass.tolerance, last.last_pass.worst)
    return float(reached * growth**-rate) if room >= LEAST_ROOM else None


def cost_of_enriching(dimension: int, degree: int, added: int) -> float:
    """Return how many times as much a solve costs with `added` more degrees."""
    return float((width_of(dimension, degree + added) / width_of(dimension, degree)) ** _COST_POWER)


def affordable_degree(dimension: int, degree: int, highest: int, room: float) -> int:
    """Return the highest degree whose solve fits, given `room` for so many at this `degree`."""
    steps = range(1, highest - degree + 1)
    return degree + sum(cost_of_enriching(dimension, degree, k) <= _FILL * room for k in steps)


def is_costly_march(problem: Problem, run: Meter) -> bool:
    is_long = run.share_of(_LONG_RUN * standard_work(problem)) < 1
    return bool(is_long and problem.dimension > 2 and problem.marching)


def further_pass(fit: Fit, run: Meter) -> Meter:
    """Return the budget that a costly march's check can spare for one more pass."""
    return run.part(1 / (1 + _CHECK_COSTS[is_slow(fit)]))
