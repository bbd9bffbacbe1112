"""The domain: a box, within the union of the plain shapes, less the holes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from adaptive_dd.arrays import Array, sobol
from adaptive_dd.errors import InputError
from adaptive_dd.expressions.coordinate_map import CoordinateMap
from adaptive_dd.geometry.meshed import Meshed
from adaptive_dd.geometry.patches import DROPPED, NUDGE, Patch, Stratum, trace
from adaptive_dd.geometry.regions import Box, Cut, Shape, numbers, unit_rows

MIN_SHARE = 1e-3
"""The least part of its bounding box that a domain may fill, as points are found by rejection."""

_Region = TypeVar("_Region", bound=Shape | Cut)


@dataclass(frozen=True)
class Surface:
    """The points of a patch for which `keeps(points, normals)` holds."""

    patch: Patch
    keeps: Callable[[Array, Array], Array]

    def strata(self, label: Callable[[Array, Array], Array] | None = None) -> list[Stratum]:
        """Return the surface, split by a further label if one is given."""

        def kept_label(points: Array, normals: Array) -> Array:
            return np.where(
                self.keeps(points, normals), label(points, normals) if label else 0, DROPPED
            )

        return trace(self.patch, kept_label)

    def where(self, test: Callable[[Array, Array], Array]) -> "Surface":
        return Surface(self.patch, lambda x, n: self.keeps(x, n) & test(x, n))


_SLIVER, _NEARLY_ALONG, _SAG_MARGIN = 0.005, 1e-4, 4.0


def lies_on(region: Shape | Cut, points: Array, normals: Array) -> Array:
    """Tell which points are on the region's surface, by stepping to either side."""
    return region.contains(points - NUDGE * normals) != region.contains(points + NUDGE * normals)


class Domain:
    """Where the equations hold. Methods take unit coordinates, in which it spans [-1, 1]^d."""

    def __init__(
        self,
        names: tuple[str, ...],
        box: Box,
        time: int | None = None,
        solids: Mapping[str, Shape] | None = None,
        holes: Mapping[str, Shape] | None = None,
        parts: Mapping[str, Meshed] | None = None,
        notes: Iterable[str] = (),
        sweep: tuple[int, ...] = (),
        map: CoordinateMap | None = None,
    ) -> None:
        """Take the box and the shapes in the user's units.

        `parts` are a mesh's named groups of cells, and `notes` say how the files were read. The
        axes in `sweep` are parameters. With a `map`, the user's units are those of its box.
        """
        self.notes = tuple(notes)
        self.names, self.time, self.dimension = names, time, len(names)
        self.sweep, self.map = sweep, CoordinateMap(names) if map is None else map
        self.space = tuple(axis for axis in range(self.dimension) if axis not in (time, *sweep))
        self.lower, self.upper = box.bounds(self.dimension)
        if solids:
            lowers, uppers = zip(*(s.bounds(self.dimension) for s in solids.values()), strict=True)
            self.lower = np.maximum(self.lower, np.min(lowers, axis=0))
            self.upper = np.minimum(self.upper, np.max(uppers, axis=0))
        if (self.lower >= self.upper).any():
            raise InputError("the shapes lie outside the [domain] box")
        self.center, self.half = (self.upper + self.lower) / 2, (self.upper - self.lower) / 2
        self.box = self.region_to_unit(box)
        self.solids = {name: self.region_to_unit(s) for name, s in (solids or {}).items()}
        self.holes = {name: self.region_to_unit(s) for name, s in (holes or {}).items()}
        self.shapes = self.solids | self.holes
        self.parts = {name: self.region_to_unit(part) for name, part in (parts or {}).items()}
        self._groups = {
            name: facets
            for shape in self.shapes.values()
            if isinstance(shape, Meshed)
            for name, facets in shape.groups.items()
        }
        self.surface_names = (*self.shapes, *self.parts, *self._groups)
        self._cube = Box(numbers(-np.ones(self.dimension)), numbers(np.ones(self.dimension)))
        if self.share < MIN_SHARE:
            raise InputError(f"the shapes leave less than {MIN_SHARE:.1%} of their bounding box")

    def to_user(self, points: Array) -> Array:
        # Written from both ends, so that -1 and 1 give the user's own bounds to the last bit.
        return self.lower * ((1 - points) / 2) + self.upper * ((1 + points) / 2)

    def to_unit(self, points: Array) -> Array:
        return ((points - self.lower) - (self.upper - points)) / (self.upper - self.lower)

    def region_to_unit(self, region: _Region) -> _Region:
        return region.mapped(-self.center / self.half, 1 / self.half)  # type: ignore[return-value]

    def region_to_user(self, region: _Region) -> _Region:
        return region.mapped(self.center, self.half)  # type: ignore[return-value]

    def normals_to_user(self, normals: Array) -> Array:
        """Return unit normals in the user's units; zero stays zero."""
        stretched = normals / self.half
        length = np.linalg.norm(stretched, axis=1, keepdims=True)
        return stretched / np.where(length > 0, length, 1)

    def contains(self, points: Array) -> Array:
        inside = self._cube.contains(points)
        if self.solids:
            inside &= np.any([solid.contains(points) for solid in self.solids.values()], axis=0)
        for hole in self.holes.values():
            inside &= ~hole.contains(points)
        return inside

    @cached_property
    def sag(self) -> float:
        """How far the true surface of a STEP file may be from the facets that stand in for it."""
        doubts = (s.doubts for s in self.shapes.values() if isinstance(s, Meshed) and s.exact)
        depths = (d.shares * np.linalg.norm(d.reaches, axis=1) for d in doubts if d)
        return _SAG_MARGIN * max((float(each.max(initial=0)) for each in depths), default=0.0)

    def is_near(self, points: Array, tolerance: float = 1e-6) -> Array:
        """Tell which points are in the domain, or within `tolerance` of it."""
        near = self.contains(points)
        # Only a point near the box can be near the domain, and it is first moved into the box.
        rest = np.flatnonzero(~near)
        rest = rest[(np.abs(points[rest]) <= 1 + tolerance + self.sag).all(axis=1)]
        for shape in self.shapes.values() if self.sag else ():
            if isinstance(shape, Meshed) and shape.exact:
                near[rest] |= shape.is_within(points[rest], self.sag)
        rest = rest[~near[rest] & (np.abs(points[rest]) <= 1 + tolerance).all(axis=1)]
        if any(isinstance(shape, Meshed) for shape in self.shapes.values()):
            rest = rest[self._within_reach_of_meshes(points[rest], 2 * tolerance)]
        for step in unit_rows(sobol(self.dimension, 7)):
            if not len(rest):
                break
            near[rest] = self.contains(np.clip(points[rest] + tolerance * step, -1, 1))
            rest = rest[~near[rest]]
        return near

    def _within_reach_of_meshes(self, points: Array, reach: float) -> Array:
        """Rule out the points that are well outside a mesh, since a search from each is slow."""
        meshes = {name: s for name, s in self.shapes.items() if isinstance(s, Meshed)}
        possible = np.full(len(points), not self.solids or bool(self.solids.keys() - meshes))
        for solid in (meshes[name] for name in meshes.keys() & self.solids):
            possible |= solid.contains(points) | solid.is_within(points, reach)
        for hole in (meshes[name] for name in meshes.keys() & self.holes):
            possible &= ~hole.contains(points) | hole.is_within(points, reach)
        return possible

    def on_surface(self, name: str, points: Array, normals: Array) -> Array:
        """Tell which points lie on "box", or on one of the `surface_names`."""
        if name in self._groups:
            return self._groups[name].touches(points)
        return lies_on({"box": self.box, **self.shapes, **self.parts}[name], points, normals)

    @cached_property
    def share(self) -> float:
        """The part of [-1, 1]^d that the domain fills."""
        return float(self.contains(sobol(self.dimension, 15)).mean())

    def spread(self, log2_count: int, seed: int = 0) -> Array:
        """Return about 2^log2_count Sobol points in the domain, shape (n, d)."""
        extra = min(round(-np.log2(self.share)), 21 - log2_count)
        points = sobol(self.dimension, log2_count + extra, seed)
        return points[self.contains(points)] if self.shapes else points

    def faces_out(self, points: Array, normals: Array) -> Array:
        """Tell which points are on the boundary, with their normal pointing outward."""
        return self.contains(points - NUDGE * normals) & ~self.contains(points + NUDGE * normals)

    def _slivers(self, meshes: list[Meshed]) -> Array:
        """Return the normals of the box's edges that a plane mesh only just reaches.

        The mesh's own wall stands there, or else so short a piece would be counted twice.
        """
        found = [np.zeros(self.dimension)]
        for patch in self.box.patches(self.dimension) if meshes and len(self.space) == 2 else ():
            along = np.linspace(0, 1, 2001)[1:-1, None].repeat(patch.dimension, axis=1)
            points, normals = patch.locate(along)[:2]
            if self.faces_out(points, normals).mean() < _SLIVER:
                found.append(normals[0])
        return np.array(found)

    @cached_property
    def boundary(self) -> list[Surface]:
        """The spatial boundary, with outward normals. Where surfaces coincide, one is kept."""
        surfaces = []
        regions: list[Shape] = [self.box, *self.shapes.values()]
        # A finely divided curve that touches the box would leave a sliver of it, too thin to trace.
        meshes = [solid for solid in self.solids.values() if isinstance(solid, Meshed)]
        slivers = self._slivers(meshes)
        for index, region in enumerate(regions):

            def keeps(points: Array, normals: Array, index: int = index) -> Array:
                kept = self.faces_out(points, normals)
                kept &= ~np.delete(normals, self.space, axis=1).any(axis=1)
                is_sliver = (normals @ slivers.T > 1 - _NEARLY_ALONG).any(axis=1)
                for earlier in regions[:index]:
                    is_ceded = is_sliver & (earlier is self.box)
                    kept &= is_ceded | ~lies_on(earlier, points, normals)
                kept &= ~(is_sliver & (index == 0))
                for mesh in meshes if index == 0 else ():
                    kept[kept] = ~mesh.grazes(points[kept], normals[kept])
                return kept

            is_hole = index > len(self.solids)
            for patch in region.patches(self.dimension):
                surfaces.append(Surface(patch.reversed() if is_hole else patch, keeps))
        return [surface for surface in surfaces if surface.strata()]
