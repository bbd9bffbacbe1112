"""The first cells of a problem: a coarse mesh that follows its walls, materials and conditions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from cachetools import LRUCache, cached

from adaptive_dd.arrays import rms
from adaptive_dd.errors import InputError
from adaptive_dd.expressions.symbols import jets_in, switches
from adaptive_dd.geometry import mesher
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.jumps import cuts_along
from adaptive_dd.geometry.meshed import Meshed
from adaptive_dd.geometry.mesher import Ball, Facets, Job, Step
from adaptive_dd.geometry.regions import Box, Cut, Plane
from adaptive_dd.geometry.simplices import Simplices, lattice
from adaptive_dd.partition.cells.apexes import Labels, with_apexes
from adaptive_dd.partition.cells.bodies import Bodies, axes_of
from adaptive_dd.partition.cells.places import (
    is_a_point,
    is_on_walls,
    materials_of,
    probes,
    walls_of,
)
from adaptive_dd.partition.cells.shapes import volumes_of
from adaptive_dd.partition.tiles import Root, Tile
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.schema import MAX_SUBDOMAINS

_ORDERS = {2: 12, 3: 9}
"""A polynomial of such an order follows a quarter circle to 1e-13 of its radius, or to 1e-10."""

_ORDER_ON_FACETS = 4
_FINENESS = (0.7, 0.85, 1.0, 1.1, 1.25, 1.4, 1.6, 2.0, 2.6)
_SECONDS, _FIRST_LAYERS = 15, 3
_MOST_CUTS, _FEWEST = 24, 24


def _is_square(region: Cut) -> bool:
    return isinstance(region, Box) or len(axes_of(region)) < 2


def _mesh_axes(problem: Problem) -> tuple[int, ...]:
    domain = problem.domain
    regions = [*domain.shapes.values(), *problem.pinned]
    if all(map(_is_square, regions)):
        raise InputError("boxes follow all of its walls")
    is_tied = problem.periodic or any(c.shift is not None for c in problem.conditions)
    if is_tied or not problem.laws.presence.all() or problem.search.axes or problem.dimension > 4:
        raise InputError(
            "cells are not made with periodic or tied conditions, with fields that exist only in "
            "some regions, with `search.axes`, or in more than four coordinates"
        )
    if problem.links or problem.hidden or domain.map.stretches:
        raise InputError(
            "cells are not made with terms that are not local, or with stretched ranges"
        )
    axes = {
        axis
        for region in regions
        if not isinstance(region, Plane) or not _is_square(region)
        for axis in axes_of(region)
    }
    if not axes <= set(domain.space) or len(axes) > 3:
        raise InputError("its shapes or cuts vary along time, or along more than three axes")
    return tuple(sorted(axes))


def _crossing(mesh: Simplices, cuts: Sequence[Cut], dimension: int) -> list[Cut]:
    """Return the cuts that pass through a simplex."""
    k, points = len(mesh.axes), np.zeros((len(mesh), len(lattice(len(mesh.axes), 3)), dimension))
    inner = 0.9 * lattice(k, 3) + 0.1 / (k + 1)
    points[..., list(mesh.axes)] = mesh.place(np.arange(len(mesh)), inner)[0]
    sides = (cut.contains(points.reshape(-1, dimension)).reshape(len(mesh), -1) for cut in cuts)
    return [cut for cut, side in zip(cuts, sides, strict=True) if np.ptp(1 * side, axis=1).any()]


def _borders(problem: Problem, mesh: Simplices) -> list[Cut]:
    """Return the cuts at which a condition ends, or its data jump, within a face of the mesh."""
    domain, found = problem.domain, []
    walls = walls_of(domain, mesh)
    for condition in problem.conditions:
        for place in (place for place in condition.places if is_on_walls(place, mesh)):
            tests = [*place.tests, *(test for other in place.without for test in other.tests)]
            shares = walls.shares(place)
            levels = [level for test in tests for level in switches(test, kinks=False)]
            if not walls.hold(place, condition.sample(400)):
                found += cuts_along(levels, domain)
            points = probes(mesh, walls.faces, domain.dimension)[0][shares > 0]
            for cut in (
                cuts_along(switches(condition.residual, kinks=False), domain) if len(points) else ()
            ):
                sides = cut.contains(points.reshape(-1, domain.dimension)).reshape(len(points), -1)
                found += [cut] * bool(np.ptp(1 * sides, axis=1).any())
    return found


def _meshed(domain: Domain, axes: tuple[int, ...], cuts: Sequence[Cut]) -> Simplices:
    bodies, k, d = Bodies(domain, axes), len(axes), domain.dimension
    extents = [np.take(solid.bounds(d), axes, axis=1) for solid in domain.solids.values()]
    is_clipped = not extents or (np.abs(extents) > 1 + 1e-6).any()
    cube = Box((-1.0,) * d, (1.0,) * d)
    solids, holes = (
        list(map(bodies.of, shapes.values())) for shapes in (domain.solids, domain.holes)
    )
    limits = [bodies.of(cube)] if is_clipped else []
    parts = [*(solids or limits), *limits * bool(solids), *holes, *map(bodies.of, cuts)]
    on_facets = any(isinstance(part, Facets) for part in parts)
    if on_facets and len(parts) > 1:
        raise InputError("a mesh file with curved faces cannot be cut or joined; give it as STEP")
    is_curved = any(isinstance(part, Ball | Step) for part in parts)
    order = _ORDER_ON_FACETS if on_facets else _ORDERS[k] if is_curved else 1
    nodes, tests = lattice(k, order), lattice(k, 5)
    job = Job(
        solids or limits,
        np.vstack([nodes, tests])[:, 1:],
        order + 2 * is_curved,
        _FINENESS,
        MAX_SUBDOMAINS // 4,
        limits * bool(solids),
        holes,
        parts[len(parts) - len(cuts) :],
        bodies.reach,
        must_unfold=True,
        fewest=_FEWEST * is_curved,
    )
    shift, scale = bodies.shift[list(axes)], bodies.scale[list(axes)]
    found = mesher.meshed(job, _SECONDS)
    vertices, points = (found.vertices[:, :k] - shift) / scale, (found.points - shift) / scale
    mesh = Simplices.through(axes, vertices, found.corners, order, points[:, : len(nodes)])
    placed = mesh.place(np.arange(len(mesh)), tests)[0]
    misses = np.linalg.norm(placed - points[:, len(nodes) :], axis=2).max(axis=1)
    return replace(mesh, doubt=float((misses / np.ptp(placed, axis=1).max(axis=1)).max()))


def _checked(problem: Problem, mesh: Simplices) -> Simplices:
    """Refuse a mesh that is not of this domain, and note its distance from a file's facets."""
    domain, k = problem.domain, len(mesh.axes)
    walls = walls_of(domain, mesh)
    slopes = mesh.place(np.arange(len(mesh)), 0.5 * np.eye(k + 1) + 0.5 / (k + 1))[1]
    share = np.abs(volumes_of(slopes)).mean(axis=1).sum() / (2 if k == 2 else 6) / 2**k
    is_same = abs(share - domain.share) < 0.03 * share + 0.02 * share**0.5
    if not (is_same and np.isfinite(walls.distances).all()):
        raise InputError("the mesher's surface is not the domain's")
    if _crossing(mesh, problem.pinned, domain.dimension):
        raise InputError("the mesher did not follow its materials")
    for condition in problem.conditions:
        for place in (place for place in condition.places if not is_a_point(place, mesh)):
            if place.fixed.keys() & set(mesh.axes) and not is_on_walls(place, mesh):
                raise InputError(f"the condition `{condition.text}` holds on a line")
            if is_on_walls(place, mesh) and not walls.hold(place, condition.sample(400)):
                raise InputError(f"the condition `{condition.text}` does not hold on whole faces")
    if any(isinstance(shape, Meshed) and shape.exact for shape in domain.shapes.values()):
        return mesh
    sizes = np.ptp(mesh.vertices[mesh.corners[walls.faces.roots]], axis=1).max(axis=1)
    shares = walls.distances / sizes[:, None]
    return replace(mesh, doubt=max(mesh.doubt, rms(shares[shares > 1e-8])))


def _labels(problem: Problem, mesh: Simplices) -> Labels:
    walls = walls_of(problem.domain, mesh)
    numbers, has_slopes = np.zeros(mesh.corners.shape, int), np.zeros(mesh.corners.shape, bool)
    for condition in problem.conditions:
        for place in (place for place in condition.places if is_on_walls(place, mesh)):
            numbers = np.unique(2 * numbers + walls.selected(place), return_inverse=True)[1]
            has_slopes |= walls.selected(place) & any(j.order for j in jets_in(condition.residual))
    materials = np.unique(materials_of(problem, mesh), axis=0, return_inverse=True)[1]
    return Labels(
        numbers,
        (numbers > 0) & ~has_slopes,
        materials,
        len(problem.spectrum.pencil.fields if problem.spectrum else problem.fields) > 1,
    )


def _mesh_of(problem: Problem) -> Simplices:
    axes, domain = _mesh_axes(problem), problem.domain
    if not mesher.is_installed():
        raise InputError("the extra `cad` is not installed")

    def own(cuts: Sequence[Cut]) -> list[Cut]:
        """The bodies of a STEP file are apart already."""
        apart = (cut for cut in cuts if not (isinstance(cut, Meshed) and cut.exact))
        return list(dict.fromkeys(cut for cut in apart if axes_of(cut) <= set(axes)))

    needed = own(problem.pinned)
    mesh = _meshed(domain, axes, needed)
    levels = [level for equation in problem.equations for level in switches(equation, kinks=False)]
    wanted = _crossing(mesh, own(cuts_along(levels, domain)), domain.dimension)
    if wanted := own([*wanted, *_borders(problem, mesh)]):
        if len(wanted) > _MOST_CUTS:
            raise InputError(f"its data jump at more than {_MOST_CUTS} surfaces")
        mesh = _meshed(domain, axes, [*needed, *wanted])
    mesh = _checked(problem, mesh)
    # Angles and lengths are the user's.
    in_space = with_apexes(
        mesh.mapped(0 * domain.half, domain.half / domain.half[axes[0]]), _labels(problem, mesh)
    )
    return in_space.mapped(0 * domain.half, domain.half[axes[0]] / domain.half)


@cached(LRUCache(8), key=lambda problem: problem.domain)
def _mesh_or_reason(problem: Problem) -> Simplices | str:
    try:
        return _mesh_of(problem)
    except InputError as error:
        return str(error)


def why_no_cells(problem: Problem) -> str | None:
    found = _mesh_or_reason(problem)
    return found if isinstance(found, str) else None


def suits_cells(problem: Problem) -> bool:
    """Tell whether cells are the better first choice: where boxes could not follow the walls.

    In a plane, though, boxes gain much from the tables that they share. Cells beat them there only
    in a steady problem with a singular corner.
    """
    if len(problem.domain.space) < 3 <= problem.dimension:
        return False
    if not (cells := first_cells(problem)) or not cells[0].root:
        return False
    mesh = cells[0].root.mesh
    is_square = np.abs(walls_of(problem.domain, mesh).normals).max(axis=2).min() > 1 - 1e-9
    is_square &= not len(mesh.curved)
    return not is_square and (len(problem.domain.space) > 2 or bool(mesh.singular.any()))


def first_cells(problem: Problem) -> list[Tile]:
    """Return cells that are graded a little toward the singular apexes, if any can be made."""
    if isinstance(mesh := _mesh_or_reason(problem), str):
        return []
    cells = []
    for number in range(len(mesh)):
        cell = Tile.whole(problem.dimension)._replace(root=Root(mesh, number))
        for _ in range(_FIRST_LAYERS * mesh.singular[number]):
            cell, outer = cell.halves(mesh.axes[0])
            cells.append(outer)
        cells.append(cell)
    return cells if len(cells) <= (problem.search.max_subdomains or MAX_SUBDOMAINS) else []
