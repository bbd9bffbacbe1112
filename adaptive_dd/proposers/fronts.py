"""First tiles whose cuts follow the jumps and kinks that a first-order problem carries along."""

from functools import lru_cache

from adaptive_dd.hyperbolic.characteristics import fronts
from adaptive_dd.hyperbolic.tracking import tracked_fronts
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.problem.model import Problem
from adaptive_dd.proposers.structures import cut_axes
from adaptive_dd.tiles.adaptivity.roots import MOST_ROOTS, pinned_tiling

_MOST_FRONTS = 12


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
        whole = Tile.whole(problem.dimension).spanning(slab.time, slab.start, slab.stop)
        tiles += Tiling.of(problem, [whole]).divided_by([*problem.pinned, *slab.cuts]).tiles
    return Tiling.of(problem, tiles) if 0 < len(tiles) <= (most or MOST_ROOTS) else None
