"""First tiles whose cuts follow the jumps and kinks that a first-order problem carries along."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np

from adaptive_dd.geometry.regions import Plane
from adaptive_dd.hyperbolic.characteristics import fronts
from adaptive_dd.hyperbolic.slabs import Slab
from adaptive_dd.hyperbolic.tracking import tracked_fronts
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.structures import cut_axes
from adaptive_dd.tiles.adaptivity.roots import MOST_ROOTS, pinned_tiling

_MOST_FRONTS = 12
_TOWARD_AN_APEX = 3.0 ** np.arange(-10, 0)


def _graded(slab: Slab) -> Iterator[tuple[float, float, list[Plane]]]:
    """Yield ranges of time that shrink toward the apex of a fan, and planes that bracket it.

    A fan looks the same at every scale, and a subnet cannot resolve a sliver of its own box.
    """
    inner = slab.start + (slab.stop - slab.start) * _TOWARD_AN_APEX
    for start, stop in pairwise([slab.start, *inner.tolist() * bool(len(slab.fans)), slab.stop]):
        edges, places = slab.edges(np.linspace(start, stop, 5)), list[float]()
        for k in slab.fans:
            low, high = edges[k].min(), edges[k + 1].max()
            places += [1.1 * low - 0.1 * high, 1.1 * high - 0.1 * low] * bool(high - low < 0.5)
        yield start, stop, [Plane.across(1 - slab.time, x, 2) for x in places if abs(x) < 1]


@lru_cache(maxsize=4)
def along_fronts(problem: Problem) -> Tiling | None:
    """Return the tiles between a linear problem's characteristics, or between tracked shocks."""
    most = problem.search.max_subdomains
    if len(cut_axes(problem)) < problem.dimension:
        return None
    if problem.linear:
        cuts = [front.cut for group in fronts(problem)[:1] for front in group]
        is_few = 0 < len(cuts) < min(most or _MOST_FRONTS, _MOST_FRONTS)
        return pinned_tiling(problem).divided_by(cuts) if is_few else None
    tracked, tiles = tracked_fronts(problem), list[Tile]()
    for slab in tracked.slabs if tracked else ():
        for start, stop, brackets in _graded(slab):
            whole = Tile.whole(problem.dimension).spanning(slab.time, start, stop)
            cuts = [*problem.pinned, *brackets, *slab.cuts]
            tiles += Tiling.of(problem, [whole]).divided_by(cuts).tiles
    return Tiling.of(problem, tiles) if 0 < len(tiles) <= (most or MOST_ROOTS) else None
