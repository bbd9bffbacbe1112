"""The charts that cover the place of a reduction, on the tiles of a solution."""

from functools import lru_cache

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.symbols import folds, has_normal
from adaptive_dd.fits.fit import Fit
from adaptive_dd.geometry.domain import Domain, Surface
from adaptive_dd.geometry.jumps import cuts_along, cuts_at_jumps
from adaptive_dd.geometry.meshed import Polyhedron
from adaptive_dd.geometry.patches import NUDGE, Patch, flat
from adaptive_dd.geometry.regions import ROUNDING, Cut, Plane
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.problem.statements.outputs import Reduction
from adaptive_dd.problem.statements.places import sample_of
from adaptive_dd.quadrature.charts import Chart
from adaptive_dd.quadrature.curves import axes_moved_by
from adaptive_dd.quadrature.flats import Flat
from adaptive_dd.quadrature.on_cells import charts_on_cells
from adaptive_dd.quadrature.walls import wall_chart

_MOST_FACES = 8


@lru_cache(maxsize=256)
def _patches(cut: Cut, dimension: int) -> list[Patch]:
    """The same patches each time, so that their curves are traced once."""
    patches = cut.patches(dimension)
    return patches + _level_faces(cut, dimension) if isinstance(cut, Polyhedron) else patches


def _level_faces(solid: Polyhedron, dimension: int) -> list[Patch]:
    """Return the planes of a mesh's largest faces that are square to an axis.

    Parts have many of them, and lines that run beside one find its place only very slowly.
    """
    corners, planes = solid.vertices[solid.facets], []
    areas = np.linalg.norm(np.cross(*(corners[:, 1:] - corners[:, :1]).swapaxes(0, 1)), axis=1)
    for k, axis in enumerate(solid.axes):
        level = np.ptp(corners[..., k], axis=1) < NUDGE
        positions, which = np.unique(corners[level, 0, k].round(12), return_inverse=True)
        largest = np.argsort(-np.bincount(which, areas[level]))[:_MOST_FACES]
        planes += [Plane.across(axis, position, dimension) for position in positions[largest]]
    return [patch for plane in planes for patch in plane.patches(dimension)]


def _flattened(surface: Surface) -> Surface:
    """Return a surface that is a single point, such as the end of a rod, as a flat one."""
    patch = surface.patch
    if patch.box or (patch.dimension and any(axes_moved_by(patch))):
        return surface
    (point,), (normal,) = patch.locate(np.full((1, patch.dimension), 0.5))
    return Surface(flat(point, point, normal), surface.keeps)


def _is_only_grazed(surface: Surface, domain: Domain) -> bool:
    """Tell whether this is the sliver of the bounding box that a round wall seems to lie on."""
    if not surface.patch.box or not surface.patch.dimension or not domain.shapes:
        return False
    points, normals = sample_of([surface], 32)
    return bool(domain.contains(points - 4 * ROUNDING * normals).mean() < 0.3)


def charts_of(reduction: Reduction, domain: Domain, fit: Fit) -> list[Chart]:
    """Return charts whose cells follow the tiles of `fit`. A value at a point needs none."""
    d, tiles, cells = domain.dimension, fit.tiling.tiles, fit.tiling.cells
    if cells and (found := charts_on_cells(reduction, domain, cells)):
        return found
    tiles = [Tile.whole(d)] if cells else tiles
    jumps = [] if has_normal(reduction.integrand) else cuts_at_jumps(reduction.integrand, domain)
    # Rules of any order miss a kink between their last node and the cell's edge.
    jumps += cuts_along(folds(reduction.integrand), domain)
    sides = (cut for tile in tiles for cut, _ in tile.sides)
    cuts = dict.fromkeys([*domain.shapes.values(), *reduction.cuts, *jumps, *sides])
    edges = [patch for cut in cuts for patch in _patches(cut, d)]

    def is_inside(points: Array, _: Array) -> Array:
        chosen = evaluate(reduction.indicator, domain.to_user(points)) != 0
        return domain.contains(points) & chosen

    volume = Surface(flat(-np.ones(d), np.ones(d), np.zeros(d)), is_inside)
    surfaces = [surface for surface in reduction.surfaces if not _is_only_grazed(surface, domain)]
    return [
        Flat(domain, surface.patch.box, surface.keeps, tiles, edges)
        if surface.patch.box
        else wall_chart(domain, surface, fit.partition)
        for surface in map(_flattened, surfaces or reduction.surfaces or [volume])
    ]
