"""The charts that cover the place of a reduction, on the tiles of a solution."""

from functools import lru_cache

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.symbols import has_normal
from adaptive_dd.geometry.domain import Domain, Surface
from adaptive_dd.geometry.jumps import cuts_at_jumps
from adaptive_dd.geometry.patches import Patch, flat
from adaptive_dd.geometry.regions import Cut
from adaptive_dd.outputs.charts import Chart
from adaptive_dd.outputs.curves import axes_moved_by
from adaptive_dd.outputs.flats import Flat
from adaptive_dd.outputs.walls import wall_chart
from adaptive_dd.problem.outputs import Reduction
from adaptive_dd.xpinn.fit import Fit


@lru_cache(maxsize=256)
def _patches(cut: Cut, dimension: int) -> list[Patch]:
    """The same patches each time, so that their curves are traced once."""
    return cut.patches(dimension)


def _flattened(surface: Surface) -> Surface:
    """Return a surface that is a single point, such as the end of a rod, as a flat one."""
    patch = surface.patch
    if patch.box or (patch.dimension and any(axes_moved_by(patch))):
        return surface
    (point,), (normal,) = patch.locate(np.full((1, patch.dimension), 0.5))
    return Surface(flat(point, point, normal), surface.keeps)


def charts_of(reduction: Reduction, domain: Domain, fit: Fit) -> list[Chart]:
    """Return charts whose cells follow the tiles of `fit`. A value at a point needs none."""
    d, tiles = domain.dimension, fit.tiling.tiles
    jumps = [] if has_normal(reduction.integrand) else cuts_at_jumps(reduction.integrand, domain)
    sides = (cut for tile in tiles for cut, _ in tile.sides)
    cuts = dict.fromkeys([*domain.shapes.values(), *reduction.cuts, *jumps, *sides])
    edges = [patch for cut in cuts for patch in _patches(cut, d)]

    def is_inside(points: Array, _: Array) -> Array:
        chosen = evaluate(reduction.indicator, domain.to_user(points)) != 0
        return domain.contains(points) & chosen

    volume = Surface(flat(-np.ones(d), np.ones(d), np.zeros(d)), is_inside)
    return [
        Flat(domain, surface.patch.box, surface.keeps, tiles, edges)
        if surface.patch.box
        else wall_chart(domain, surface, fit.partition)
        for surface in map(_flattened, reduction.surfaces or [volume])
    ]
