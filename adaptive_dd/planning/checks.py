"""How the levels that check a solution share their budget: more features, or smaller tiles."""

from adaptive_dd.planning.passes import cost_of_enriching

TIGHTENING, LEAST_TIGHTENING = 15.0, 3.0
"""Each level aims at so many times smaller residuals than the last has left: the second, once those
are small enough."""

SMOOTH_GAIN = 1.6
"""In a solid, a cell is split only if each added degree has gained less than this on the worst
one."""

LAYERS = 3
"""Each level adds so many cells at a singular corner, where a higher degree gains little."""

FIRST_LEVEL = 0.3
"""A level whose cost is unknown gets this share, so that another can check it."""

LEAST_WORK = 4e9
"""However late it is, an estimate is worth this much."""

AMPLE_TRIALS = 3.0
"""With the work of so many trials, tiles resolve a deep network's layers afresh."""

LOOKING_BACK = 0.08
"""A finer march leaves this share, for a poorer solve in case that it does not get to its end."""

_LAST_LEVEL, _ROOM_TO_REFINE = 0.08, 0.65
"""A level that takes more than the first share of what is left is the last. With more than the
second, it cannot refine as well."""


def degrees_to_add(dimension: int, degree: int, most: int, share: float, marches: bool) -> int:
    """Return how far to enrich tiles on which a solve takes this `share` of the time that is left.

    In three coordinates or more, a march gains more from smaller tiles than from a second degree.
    """
    one_more = share * cost_of_enriching(dimension, degree, 1)
    if marches and dimension > 2 and _LAST_LEVEL < one_more < _ROOM_TO_REFINE:
        return min(most, 1)
    return most if share * cost_of_enriching(dimension, degree, most) <= 1 else min(most, 1)


def fits_level(share: float, is_enriched: bool) -> bool:
    """Tell whether a level whose solve takes this `share` is begun. Without more features, it can
    gain only by refining."""
    return share <= (1.1 if is_enriched else FIRST_LEVEL)


def tightening(share: float, marches: bool) -> float:
    """Return how much lower a level aims, if a pass without refinement takes this `share`.

    A march cannot stop halfway. With little to spare it must get through on the added features
    alone, and where no further level will fit it uses all the room that there is.
    """
    if not marches or share < _LAST_LEVEL:
        return TIGHTENING
    return 1e-100 if share > _ROOM_TO_REFINE else 4 / share**2
