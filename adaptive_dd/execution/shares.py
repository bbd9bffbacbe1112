"""How a long run shares its time between the networks and their check."""

from adaptive_dd.budget import Meter, standard_work
from adaptive_dd.fits.fit import Fit
from adaptive_dd.problem.model import Problem
from adaptive_dd.tiles.rates import is_slow
from adaptive_dd.tiles.solving.window import marching_axis

NETWORKS_SHARE = {"deep": 0.75, "either": 0.5, "shallow": 0.3}
"""The part of a confirmation run that trains. The rest corrects, which costs tiles more."""

COSTLY_MARCH_SHARE = 0.18
"""The same for a costly march, before it is known how fast its residuals fall."""

OVERRUN, FURTHER_OVERRUN = 2.5, 1.2
"""How many times its part a march may take if it must, and a further pass. The check still fits."""

_SMOOTH_SHARE, _SLOW_SHARE = 0.45, 0.25
"""The part of what is then left that one more pass may take.

A smooth march is checked by one more degree, and a slow one by a march of several times its cost.
"""

_LONG_RUN = 30
"""A run is long if it has the work of this many trials."""

_LEAST_ROOM = 2.5


def is_costly_march(problem: Problem, whole: Meter) -> bool:
    """Tell whether this is a long march in three coordinates or more."""
    is_long = whole.share_of(_LONG_RUN * standard_work(problem).work) < 1
    return bool(is_long and problem.dimension > 2 and marching_axis(problem))


def further_pass(fit: Fit, whole: Meter) -> Meter | None:
    """Return the budget of one more pass of a costly march, if its check can spare a useful one."""
    part = whole.part(_SLOW_SHARE if is_slow(fit.checkpoint) else _SMOOTH_SHARE)
    return part if _LEAST_ROOM * part.share_of(fit.checkpoint.last_pass) < 1 else None
