"""Which sides of a mesh a place selects, such as that of a condition or of an output.

Places are tested on the domain's own surfaces, from which a mesh may differ by a little. So points
of the mesh's walls are first moved onto those.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, lru_cache

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.symbols import axes_in
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.geometry.simplices import Faces, Simplices, lattice
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.places import Place

_GAPS = NUDGE * 4.0 ** np.arange(13)
_INSET, _HALVINGS, _ON_THE_BOX = 0.85, 26, 1e-11


def gaps(is_crossed: Callable[[Array, Array], Array], count: int) -> Array:
    """Return for each of some points the least step that crosses a surface, or infinity."""
    found = np.full(count, np.inf)
    for gap in _GAPS:
        if len(rows := np.flatnonzero(np.isinf(found))):
            found[rows[is_crossed(rows, np.array(gap))]] = gap
    return found


def probes(mesh: Simplices, faces: Faces, dimension: int) -> tuple[Array, Array]:
    """Return points and normals (faces, q, d), spread over some sides and clear of their edges."""
    k = len(mesh.axes)
    shares = _INSET * lattice(k - 1, 3) + (1 - _INSET) / k
    whole = np.zeros((2, len(faces.roots), len(shares), dimension))
    whole[..., list(mesh.axes)] = mesh.on_faces(faces, shares)
    return whole[0], whole[1]


class Walls:
    """The `faces` of a mesh that are on the boundary."""

    def __init__(self, domain: Domain, mesh: Simplices) -> None:
        self._domain, self._mesh = domain, mesh
        self.faces = Faces(*np.nonzero(mesh.is_wall))
        self._selections: dict[int, tuple[Place, Array]] = {}

    @cached_property
    def _moved(self) -> tuple[Array, Array, Array]:
        found = probes(self._mesh, self.faces, self._domain.dimension)
        (points, normals), contains = (
            (each.reshape(-1, each.shape[2]) for each in found),
            self._domain.contains,
        )
        points = np.where(np.abs(np.abs(points) - 1) < _ON_THE_BOX, np.sign(points), points)

        def is_crossed(rows: Array, gap: Array) -> Array:
            step = gap * normals[rows]
            return contains(points[rows] - step) & ~contains(points[rows] + step)

        reach, moves = gaps(is_crossed, len(points)), np.zeros(len(points))
        rows = np.flatnonzero((reach > NUDGE) & (reach < np.inf))
        for halving in range(1, _HALVINGS + 1) if len(rows) else ():
            is_inside = contains(points[rows] + moves[rows, None] * normals[rows])
            moves[rows] += np.where(is_inside, 1, -1) * reach[rows] / 2**halving
        points += moves[:, None] * normals
        distances = np.where(np.isinf(reach), np.inf, np.abs(moves))
        return points.reshape(found[0].shape), found[1], distances.reshape(found[0].shape[:2])

    @property
    def distances(self) -> Array:
        """How far some points (faces, q) of each face are from the domain's boundary."""
        return self._moved[2]

    @property
    def normals(self) -> Array:
        return self._moved[1]

    def shares(self, place: Place) -> Array:
        """Return the share of each face that a place selects, but for its `varying` tests."""
        if id(place) not in self._selections:
            points, normals, _ = self._moved
            own = [test for test in place.tests if test not in varying(place, self._mesh)]
            flat = points.reshape(-1, points.shape[2]).copy()
            for axis in place.fixed.keys() - set(self._mesh.axes):
                flat[:, axis] = place.fixed[axis]
            kept = replace(place, tests=own).covers(flat, normals.reshape(flat.shape))
            self._selections[id(place)] = place, kept.reshape(points.shape[:2]).mean(axis=1)
        return self._selections[id(place)][1]

    def selected(self, place: Place) -> Array:
        """Tell which sides (simplices, k + 1) a place selects."""
        found = np.zeros(self._mesh.corners.shape, bool)
        found[self.faces] = self.shares(place) > 0.5
        return found

    def hold(self, place: Place, sample: tuple[Array, Array]) -> bool:
        """Tell whether a place consists of whole faces, given points and normals that cover it."""
        shares, mesh, (points, normals) = self.shares(place), self._mesh, sample
        is_own = place.covers(points, normals) & (
            normals[:, mesh.axes].any(axis=1) | (not place.on_walls)
        )
        if ((shares > 0) & (shares < 1)).any():
            return False
        roots, barycentric = mesh.find(points[is_own][:, mesh.axes])
        # A sliver's coordinates change fast, so distances are measured in space.
        on_sides = np.maximum(barycentric, 1e-9)[:, None] * (1 - np.eye(len(mesh.axes) + 1))
        feet = mesh.place(roots, on_sides / on_sides.sum(axis=2, keepdims=True))[0]
        away = np.linalg.norm(feet - points[is_own][:, None, mesh.axes], axis=2)
        away /= np.ptp(mesh.vertices[mesh.corners[roots]], axis=1).max(axis=1, keepdims=True)
        nearest = np.where(self.selected(place)[roots], away, 1).min(axis=1)
        # A point near an edge may be found in a simplex that has only that edge on the wall.
        return bool((nearest > 0.02).sum() <= 0.02 * len(nearest))


@lru_cache(maxsize=8)
def walls_of(domain: Domain, mesh: Simplices) -> Walls:
    return Walls(domain, mesh)


def materials_at(problem: Problem, points: Array) -> Array:
    """Return the region of each point (n, d), and its side of each pinned cut: (n, 1 + cuts)."""
    region = problem.regions.label(points) if problem.regions else np.zeros(len(points), int)
    return np.column_stack([region, *(cut.contains(points) for cut in problem.pinned)])


def materials_of(problem: Problem, mesh: Simplices) -> Array:
    """Return the same for the middle of each simplex."""
    k, middles = len(mesh.axes), np.zeros((len(mesh), problem.dimension))
    middles[:, mesh.axes] = mesh.place(np.arange(len(mesh)), np.full((1, k + 1), 1 / (k + 1)))[0][
        :, 0
    ]
    return materials_at(problem, middles)


def varying(place: Place, mesh: Simplices) -> list[sp.Expr]:
    """Return a place's tests that depend on an axis which the mesh lacks, such as `t < 1`."""
    return [test for test in place.tests if not set(axes_in(test)) <= set(mesh.axes)]


def is_on_walls(place: Place, mesh: Simplices) -> bool:
    """Tell whether a place selects among the mesh's walls."""
    return place.on_walls or len(place.fixed.keys() & set(mesh.axes)) == 1


def is_a_point(place: Place, mesh: Simplices) -> bool:
    return set(mesh.axes) <= place.fixed.keys()


def sheets_of(place: Place, mesh: Simplices) -> Iterator[tuple[dict[int, float], Array]]:
    """Yield the positions and the normal of a place's sheets that pass through all of the mesh.

    These are a moment in time, or the ends of a part that is drawn out from a plane mesh.
    """
    domain = place.domain
    ends = [axis for axis in domain.space if axis not in mesh.axes]
    if place.on_walls:
        for axis, sign in ((axis, sign) for axis in ends for sign in (-1.0, 1.0)):
            yield {**place.fixed, axis: sign}, sign * np.eye(domain.dimension)[axis]
    elif not place.fixed.keys() & set(mesh.axes):
        normal, fixed = np.zeros(domain.dimension), place.fixed.keys() & set(ends)
        for axis in fixed if len(fixed) == 1 else ():
            normal[axis] = place.fixed[axis] * (abs(place.fixed[axis]) == 1)
        yield place.fixed, normal
