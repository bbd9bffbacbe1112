"""Shapes that are bounded by a mesh: of segments in a plane, or of triangles in space."""

import atexit
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from hashlib import blake2b
from itertools import pairwise, product
from typing import Any, NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import LRUCache

from adaptive_dd.arrays import Array, components, rows_by_label
from adaptive_dd.geometry.hinges import Faceted, dots, facet_vectors
from adaptive_dd.geometry.libigl import libigl
from adaptive_dd.geometry.mesher import Step
from adaptive_dd.geometry.patches import (
    CLOUD_SIZE,
    NUDGE,
    Patch,
    cloud_of,
    extruded,
    polyline,
    unit_rows,
)
from adaptive_dd.geometry.triangles import Triangles, areas_of

_ROUNDING = 1e-12
_GRID, _FLAT_FACE, _SMOOTH_TURN = 32, 0.004, 0.35
_LEAST_CLOUD = 1024
"""Each named group gets at least so many points, however small it is."""

# libigl prints a page of complaints about each of its trees that is still alive at exit.
_TREES: "WeakKeyDictionary[Facets, tuple[Any, Array, Array]]" = WeakKeyDictionary()
atexit.register(_TREES.clear)


@dataclass(frozen=True, eq=False)
class Spanned:
    """A figure between `vertices` (v, k) on k `axes`, which extends unchanged along the others."""

    axes: tuple[int, ...]
    vertices: Array

    def mapped(self, shift: Array, scale: Array) -> Self:
        axes = list(self.axes)
        return replace(self, vertices=shift[axes] + scale[axes] * self.vertices)

    def bounds(self, dimension: int) -> tuple[Array, Array]:
        lower, upper = np.full(dimension, -np.inf), np.full(dimension, np.inf)
        lower[list(self.axes)], upper[list(self.axes)] = self.vertices.min(0), self.vertices.max(0)
        return lower, upper


@dataclass(frozen=True, eq=False)
class Facets(Spanned):
    """Segments on two axes, or triangles on three: `facets` (f, k) number their vertices."""

    facets: Array

    def _tree(self) -> tuple[Any, Array, Array]:
        if self not in _TREES:
            tree, mesh = (
                libigl().AABB(),
                (_in_space(self.vertices), np.array(self.facets, np.int64)),
            )
            tree.init(*mesh)
            _TREES[self] = (tree, *mesh)
        return _TREES[self]

    def _nearest(self, own: Array) -> tuple[Array, Array, Array]:
        """Return the distance, the facet and the point nearest to each of `own` points (n, k)."""
        if not len(own):
            return np.zeros(0), np.zeros(0, int), np.zeros((0, 3))
        tree, *mesh = self._tree()
        squares, facets, nearest = tree.squared_distance(*mesh, _in_space(own))
        return np.sqrt(squares), facets, nearest

    def distances(self, points: Array) -> Array:
        return self._nearest(points[:, self.axes])[0]

    def is_within(self, points: Array, reach: float) -> Array:
        """Tell which points are this near to a facet. From far away, the tree is slow to say."""
        own = points[:, self.axes]
        is_small = reach < np.ptp(self.vertices, axis=0).min() / _GRID
        near = self._beside[tuple(self._cells(own).T)] if is_small else np.ones(len(own), bool)
        near[near] = self._nearest(own[near])[0] <= reach
        return near

    @cached_property
    def _beside(self) -> Array:
        from scipy.ndimage import maximum_filter

        return maximum_filter(self._occupied, 3)

    def _cells(self, own: Array) -> Array:
        """Return the cell of a grid over the facets that holds each point, or is nearest to it."""
        lower, extent = self.vertices.min(axis=0), np.ptp(self.vertices, axis=0) + NUDGE
        return np.clip((own - lower) / extent * _GRID, 0, _GRID - 1).astype(int)

    @cached_property
    def _occupied(self) -> Array:
        """Tell which cells any facet's box reaches."""
        corners, k = self.vertices[self.facets], len(self.axes)
        ends = np.array(
            [self._cells(corners.min(1) - NUDGE), self._cells(corners.max(1) + NUDGE) + 1]
        )
        counts = np.zeros((_GRID + 1,) * k, np.int32)
        for choice in product((0, 1), repeat=k):
            np.add.at(counts, tuple(ends[choice, :, range(k)]), (-1) ** sum(choice))
        return reduce(np.cumsum, range(k), counts) > 0

    def touches(self, points: Array) -> Array:
        """The tree is asked last: from the middle of a round hole, every facet is the nearest."""
        lower, upper = self.bounds(points.shape[1])
        near = np.all((points >= lower - NUDGE) & (points <= upper + NUDGE), axis=1)
        near[near] = self._occupied[tuple(self._cells(points[near][:, self.axes]).T)]
        near[near] = self.distances(points[near]) <= NUDGE
        return near


def _in_space(points: Array) -> Array:
    return np.ascontiguousarray(np.pad(points, [(0, 0), (0, 3 - points.shape[1])]), float)


class Doubts(NamedTuple):
    """How far the true surface may be from a mesh's, at `points` (n, k) on its curved faces.

    `reaches` (n, k) are normals as long as the face's radius, and `shares` are of that radius.
    Points of one face have the same number in `sheets`, and stand for `weights` of its measure.
    `slope` is the largest angle by which a normal may be off.
    """

    points: Array
    reaches: Array
    shares: Array
    weights: Array
    sheets: Array
    slope: float


@dataclass(frozen=True, eq=False)
class Meshed(Facets, ABC):
    """What closed facets enclose. `groups` are named pieces of surface, such as an inlet.

    The facets face outward. Where they follow a curve, `normals` (f, k, k) at their corners are the
    curve's, and may be interpolated. Facets that only stand in for a STEP file have that as
    `exact`.
    """

    name: str
    groups: Mapping[str, Facets] = field(default_factory=dict)
    normals: Array | None = None
    doubts: Doubts | None = None
    exact: Step | None = None

    def mapped(self, shift: Array, scale: Array) -> Self:
        groups = {name: group.mapped(shift, scale) for name, group in self.groups.items()}
        offset, factor, doubts = shift[list(self.axes)], scale[list(self.axes)], self.doubts
        normals = None if self.normals is None else self.normals / factor
        if doubts:
            doubts = doubts._replace(
                points=offset + factor * doubts.points, reaches=factor * doubts.reaches
            )
        return replace(super().mapped(shift, scale), groups=groups, normals=normals, doubts=doubts)

    @property
    def _corner_normals(self) -> Array:
        if self.normals is not None:
            return self.normals
        own = unit_rows(facet_vectors(self.vertices[self.facets]))
        return np.repeat(own[:, None], len(self.axes), axis=1)

    def grazes(self, points: Array, normals: Array) -> Array:
        """Tell at which points of another surface this one touches it, without lying in it."""
        near = self.touches(points)
        facets = self.facets[self._nearest(points[near][:, self.axes])[1]]
        own = unit_rows(facet_vectors(self.vertices[facets]))
        near[near] = np.abs(dots(own, normals[near][:, self.axes])) < 1 - _ROUNDING
        return near

    def patches(self, dimension: int) -> list[Patch]:
        return [extruded(patch, list(self.axes), dimension) for patch in self._own_patches]

    def memberships(self, middles: Array) -> Array:
        """Return a number for each facet's middle, equal for those that are in the same groups."""
        points = np.zeros((len(middles), max(self.axes) + 1))
        points[:, self.axes] = middles
        numbers = np.zeros(len(points), int)
        for group in self.groups.values():
            numbers = np.unique(2 * numbers + group.touches(points), return_inverse=True)[1]
        return numbers

    @abstractmethod
    def contains(self, points: Array) -> Array: ...

    @cached_property
    @abstractmethod
    def _own_patches(self) -> list[Patch]: ...


class Outline(Meshed):
    """The part of a plane within closed loops of segments. A loop within a loop is a hole."""

    @cached_property
    def area(self) -> Any:
        import shapely

        segments = shapely.multilinestrings(shapely.linestrings(self.vertices[self.facets]))
        area = shapely.orient_polygons(shapely.build_area(segments))
        shapely.prepare(area)
        return area

    def contains(self, points: Array) -> Array:
        import shapely

        return shapely.intersects_xy(self.area, *points[:, self.axes].T)

    @cached_property
    def _own_patches(self) -> list[Patch]:
        import shapely

        paths, at_corners = [], self._corner_normals
        for ring in map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(self.area))):
            middles = (ring[1:] + ring[:-1]) / 2
            normals, groups = at_corners[self._nearest(middles)[1]], self.memberships(middles)
            ends = np.r_[0, np.flatnonzero(np.diff(groups)) + 1, len(groups)]
            paths += [polyline(ring[a : b + 1], normals=normals[a:b]) for a, b in pairwise(ends)]
        return paths


class Polyhedron(Meshed):
    """The part of space within triangles whose corners run anticlockwise, seen from outside."""

    def contains(self, points: Array) -> Array:
        """Every place is traced on the same cloud of points, so the last few answers are kept."""
        if not _LEAST_CLOUD <= len(points) < 1e6:
            return self._contains(points[:, self.axes])
        key = blake2b(np.ascontiguousarray(points[:, self.axes]).data).digest()
        if (found := self._answers.get(key)) is None:
            found = self._answers[key] = self._contains(points[:, self.axes])
        return found.copy()

    @cached_property
    def _answers(self) -> LRUCache:
        return LRUCache(4e6, len)

    def _contains(self, own: Array) -> Array:
        lower, size, voxels = self._voxels
        index = np.clip(np.nan_to_num((own - lower) / size), 0, len(voxels) - 1).astype(int)
        sides = voxels[tuple(index.T)]
        inside, doubtful = sides > 0, sides == 0
        inside[doubtful] = self._behind_the_surface(own[doubtful])
        return inside

    @cached_property
    def _voxels(self) -> tuple[Array, Array, Array]:
        """A grid's corner and spacing, and each cell's side: 1 inside, -1 outside, 0 in doubt.

        It answers for most points at once, and leaves only those near the surface to the tree.
        """
        count = 64 if len(self.facets) > 20_000 else 32 if len(self.facets) > 2000 else 16
        size = np.ptp(self.vertices, axis=0) / (count - 3)
        lower = self.vertices.min(axis=0) - 1.5 * size
        sides = np.zeros((1, 1, 1), np.int8)
        while len(sides) < count:
            sides = np.kron(sides, np.ones((2, 2, 2), np.int8))
            cells, spacing = np.argwhere(sides == 0), size * (count // len(sides))
            middles = lower + (cells + 0.5) * spacing
            clear = self._nearest(middles)[0] > 0.501 * np.linalg.norm(spacing)
            sides[tuple(cells[clear].T)] = np.where(self._behind_the_surface(middles[clear]), 1, -1)
        sides[[0, -1]] = sides[:, [0, -1]] = sides[:, :, [0, -1]] = -1
        return lower, size, sides

    @cached_property
    def _pseudonormals(self) -> tuple[Array, Array, Array, Array]:
        """The normals of the faces, vertices and edges, and the edges (3, f) facing each corner."""
        igl, mesh = libigl(), self._tree()[1:]
        at_vertices = igl.per_vertex_normals(*mesh, igl.PER_VERTEX_NORMALS_WEIGHTING_TYPE_ANGLE)
        at_edges, _, edges = igl.per_edge_normals(
            *mesh, igl.PER_EDGE_NORMALS_WEIGHTING_TYPE_UNIFORM
        )
        return igl.per_face_normals(*mesh), at_vertices, at_edges, edges.reshape(3, -1)

    def _behind_the_surface(self, own: Array) -> Array:
        """The normal at the nearest point tells the side exactly (Baerentzen and Aanaes, 2005).

        libigl's `signed_distance` would build its tree anew at each call.
        """
        distances, facets, nearest = self._nearest(own)
        at_faces, at_vertices, at_edges, edges = self._pseudonormals
        heights = dots(own - nearest, at_faces[facets])
        # If the point is not straight above its facet, the nearest point is on an edge or a corner.
        rows = np.flatnonzero(np.abs(heights) < 0.999 * distances)
        corners = self.vertices[self.facets[facets[rows]]] - nearest[rows, None]
        areas = np.linalg.norm(np.cross(np.roll(corners, -1, 1), np.roll(corners, -2, 1)), axis=2)
        normals = np.where(
            areas.max(axis=1, keepdims=True) > (1 - 1e-9) * areas.sum(axis=1, keepdims=True),
            at_vertices[self.facets[facets[rows], areas.argmax(axis=1)]],
            at_edges[edges[areas.argmin(axis=1), facets[rows]]],
        )
        heights[rows] = dots(own[rows] - nearest[rows], normals)
        return (heights < 0) | (distances <= _ROUNDING)

    @cached_property
    def _own_patches(self) -> list[Patch]:
        corners, at_corners = self.vertices[self.facets], self._corner_normals
        groups = self.memberships(corners.mean(axis=1))
        parts = [Triangles(corners[own], at_corners[own]) for _, own in rows_by_label(groups)]
        density = CLOUD_SIZE / sum(part.area for part in parts)
        return [
            cloud_of(part.sample(max(_LEAST_CLOUD, round(density * part.area))), part.within)
            for part in parts
        ]

    @cached_property
    def faces(self) -> Array:
        """Number the facets, alike where they make up one flat or smooth face of a group."""
        mesh = Faceted(self.vertices, self.facets)
        areas, hinges = np.bincount(mesh.plates, mesh.measures), mesh.hinges
        is_flat = (areas > _FLAT_FACE * areas.sum())[mesh.plates]
        groups = self.memberships(mesh.corners.mean(axis=1))
        first, second = hinges.facets
        joins = mesh.coplanar | (
            (np.abs(hinges.turns) < _SMOOTH_TURN) & ~is_flat[first] & ~is_flat[second]
        )
        return components(
            len(self.facets), hinges.facets[:, joins & (groups[first] == groups[second])].T
        )

    def face_of(self, points: Array) -> Array:
        return self.faces[self._nearest(points[:, self.axes])[1]]

    def square_faces(self, least_share: float) -> list[tuple[int, float]]:
        """Return the axis and the position of each plane of facets that is square to an axis.

        Those with less than `least_share` of the area are left out, and the largest come first.
        """
        corners = self.vertices[self.facets]
        areas, found = areas_of(corners), []
        for own, axis in enumerate(self.axes):
            flat = np.ptp(corners[..., own], axis=1) < _ROUNDING
            places, plane = np.unique(corners[flat, 0, own], return_inverse=True)
            shares = np.bincount(plane, areas[flat]) / areas.sum()
            found += [(s, axis, x) for s, x in zip(shares, places.tolist(), strict=True)]
        return [(axis, x) for share, axis, x in sorted(found, reverse=True) if share >= least_share]
