"""A problem's shapes and cuts, as the mesher takes them."""

import numpy as np

from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.errors import InputError
from adaptive_dd.expressions.symbols import axes_in
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.hinges import Faceted
from adaptive_dd.geometry.meshed import Meshed, Outline, Polyhedron
from adaptive_dd.geometry.mesher import Ball, Body, Facets, Plates, Slab
from adaptive_dd.geometry.regions import Box, Curve, Cut, Ellipsoid, LevelSet, Plane, Polygon

SIZE = 100.0
"""The mesher's tolerances are absolute, and suit parts of about this size."""

_MOST_PLATES, _SEWN = 400, 1e-5


def axes_of(region: Cut) -> set[int]:
    """Return the axes along which a shape or a cut varies."""
    match region:
        case Plane():
            return set(np.flatnonzero(region.normal).tolist())
        case Box():
            is_bounded = (np.array(region.lower) > -np.inf) | (np.array(region.upper) < np.inf)
            return set(np.flatnonzero(is_bounded).tolist())
        case Ellipsoid():
            return set(np.flatnonzero(np.isfinite(region.radii)).tolist())
        case Curve():
            return {region.axis, region.along}
        case LevelSet():
            return set(axes_in(region.level))
    return set(region.axes)


def _is_flat(shape: Meshed) -> bool:
    own = Faceted(shape.vertices, shape.facets).normals[:, None]
    if shape.normals is None:
        return True
    cosines = (own * shape.normals).sum(axis=2) / np.linalg.norm(shape.normals, axis=2)
    return bool(cosines.min() > 1 - 1e-8)


def _loops(edges: Array) -> list[list[int]]:
    """Join directed edges (n, 2) into closed loops."""
    following, loops = dict(edges.tolist()), []
    if len(following) < len(edges):
        raise InputError("one of its faces touches itself")
    while following:
        loops.append([next(iter(following))])
        while (vertex := following.pop(loops[-1][-1])) != loops[-1][0]:
            loops[-1].append(vertex)
    return loops


def _rings_of_solid(shape: Polyhedron) -> list[list[Array]]:
    """Return the outline and the holes of each flat face, in its best plane."""
    mesh = Faceted(shape.vertices, shape.facets)
    faces = np.unique(
        [mesh.plates, shape.memberships(mesh.corners.mean(axis=1))], axis=1, return_inverse=True
    )[1]
    if faces.max() >= _MOST_PLATES:
        raise InputError(f"it has more than {_MOST_PLATES} flat faces")
    meeting = np.unique(np.c_[shape.facets.ravel(), np.repeat(faces, 3)], axis=0)[:, 0]
    found, is_corner = [], np.bincount(meeting) > 2
    for _, rows in rows_by_label(faces):
        edges = shape.facets[rows][:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
        keys = edges @ [[len(shape.vertices), 1], [1, len(shape.vertices)]]
        normal = mesh.measures[rows] @ mesh.normals[rows]
        normal /= np.linalg.norm(normal)
        level = shape.vertices[edges[:, 0]].mean(axis=0) @ normal
        rings = [
            _corners(shape.vertices[loop], is_corner[loop])
            for loop in _loops(edges[~np.isin(keys[:, 0], keys[:, 1])])
        ]
        rings = [ring - np.outer(ring @ normal - level, normal) for ring in rings]
        found.append(sorted(rings, key=lambda ring: -np.linalg.norm(np.ptp(ring, axis=0))))
    return found


def _corners(ring: Array, is_kept: Array) -> Array:
    """Drop the vertices that only divide a straight side."""
    sides = np.roll(ring, -1, axis=0) - ring
    sides /= np.linalg.norm(sides, axis=1, keepdims=True)
    return ring[is_kept | (np.linalg.norm(sides - np.roll(sides, 1, axis=0), axis=1) > 1e-4)]


def _rings_of_outline(shape: Outline) -> list[list[Array]]:
    import shapely

    found = []
    for part in shapely.get_parts(shape.area):
        rings = [shapely.get_coordinates(ring)[:-1] for ring in shapely.get_rings(part)]
        for k, ring in enumerate(rings):
            groups = shape.memberships((ring + np.roll(ring, -1, axis=0)) / 2)
            rings[k] = _corners(ring, groups != np.roll(groups, 1))
        found.append(rings)
    return found


class Bodies:
    """Turns regions in unit coordinates into bodies on some `axes`, in the mesher's coordinates.

    Those are `shift + scale * unit`. They are a STEP file's own, if there is one.
    """

    def __init__(self, domain: Domain, axes: tuple[int, ...]) -> None:
        self._axes, shapes = list(axes), domain.shapes.values()
        steps = [shape.exact for shape in shapes if isinstance(shape, Meshed) and shape.exact]
        self._factor = 1 / steps[0].factor if steps else SIZE / domain.half[self._axes].max()
        self.shift, self.scale = (
            bool(steps) * self._factor * domain.center,
            self._factor * domain.half,
        )
        self.reach = 4 * float(np.linalg.norm((np.abs(self.shift) + self.scale)[self._axes]))

    def of(self, region: Cut) -> Body:
        """Raises `InputError` if the mesher has no such body."""
        own, axes = region.mapped(self.shift, self.scale), self._axes
        match own:
            case Plane():
                normal, middle = np.take(own.normal, axes), self.shift[axes]
                point = middle + normal * (own.offset - normal @ middle) / (normal @ normal)
                return Slab(point, normal / np.linalg.norm(normal))
            case Box():
                room = 2 * self.scale
                low = np.maximum(own.lower, self.shift - room)[axes]
                high = np.minimum(own.upper, self.shift + room)[axes]
                ring = np.array([low[:2], [high[0], low[1]], high[:2], [low[0], high[1]]])
                return self._drawn_out([[ring]], axes[:2], (low[-1], high[-1]))
            case Ellipsoid() if len(axes_of(own)) == 1:
                return self.of(Box(*map(tuple, region.bounds(len(self.scale)))))  # type: ignore[union-attr]
            case Ellipsoid():
                radii = np.take(own.radii, axes)
                if len(axes) == 2 or np.ptp(radii[radii < np.inf]) < 1e-9 * radii.min():
                    return Ball(
                        np.where(radii < np.inf, np.take(own.center, axes), 0), radii, self.reach
                    )
            case Polygon() if len(own.vertices) <= _MOST_PLATES:
                return self._drawn_out([[own.vertices]], list(own.axes))
            case Polyhedron(exact=step) if step:
                return step._replace(factor=step.factor * self._factor)
            case Polyhedron():
                if not _is_flat(own):
                    return Facets(own.vertices[:, np.argsort(own.axes)], own.facets)
                rings = [
                    [ring[:, np.argsort(own.axes)] for ring in face]
                    for face in _rings_of_solid(own)
                ]
                return Plates(rings, _SEWN * float(self.scale[axes].max()))
            case Outline() if _is_flat(own):
                return self._drawn_out(_rings_of_outline(own), list(own.axes))
        raise InputError("the mesher cannot follow one of its curved shapes or cuts")

    def _drawn_out(
        self, faces: list[list[Array]], plane: list[int], ends: tuple[float, float] | None = None
    ) -> Plates:
        """Return faces on the two axes of a `plane` or, in a solid, the prism on them."""
        if sum(len(ring) for rings in faces for ring in rings) > _MOST_PLATES:
            raise InputError(f"it has more than {_MOST_PLATES} sides")
        axes = plane + [axis for axis in self._axes if axis not in plane]
        order = np.argsort(axes)
        if len(axes) == 2:
            return Plates([[ring[:, order] for ring in rings] for rings in faces])
        ends = ends or tuple(self.shift[axes[2]] + np.array([-2, 2]) * self.scale[axes[2]])

        def at(ring: Array, end: float) -> Array:
            return np.c_[ring, np.full(len(ring), end)][:, order]

        found = [[at(ring, end) for ring in rings] for rings in faces for end in ends]
        for low, high in ((at(r, ends[0]), at(r, ends[1])) for rings in faces for r in rings):
            sides = np.stack(
                [low, np.roll(low, -1, axis=0), np.roll(high, -1, axis=0), high], axis=1
            )
            found += [[side] for side in sides]
        return Plates(found, 1e-7)
