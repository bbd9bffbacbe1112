"""Make a shape of an STL or Gmsh file, and names of its physical groups."""

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located, quoted
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.expressions.tokens import KEYWORDS, NAME
from adaptive_dd.geometry.closed_surfaces import (
    SAME_POINT,
    boundary_of,
    closed,
    representatives,
    triangulated,
)
from adaptive_dd.geometry.meshed import Facets, Meshed, Outline, Polyhedron
from adaptive_dd.geometry.regions import Box
from adaptive_dd.readers.elements import Cells, Mesh

MAX_FACETS = 2_000_000
MAX_GROUPS = 200
_ON_THE_BOX = 1e-6
"""A vertex this near to a face of the box, as a share of the mesh's size, is put on that face."""


@dataclass(frozen=True)
class MeshedShape:
    """A `shape` with its groups of facets, its groups of cells as `parts`, and `notes` on both."""

    shape: Meshed
    parts: dict[str, Meshed]
    notes: list[str]


def meshed_shape(
    name: str, mesh: Mesh, scope: Scope, box: Box, taken: Collection[str], smooth: bool
) -> MeshedShape:
    """Build the shape `name`. Its groups get names that are not `taken`."""
    extent = np.ptp(mesh.vertices, axis=0)
    dimension = 2 if extent[2] <= SAME_POINT * extent.max() else 3
    axes = _axes(dimension, scope)
    vertices = _snapped(mesh.vertices[:, :dimension], axes, box)
    merged = representatives(vertices)
    blocks = [replace(block, nodes=merged[block.nodes]) for block in mesh.cells]
    cells, facets = ([b for b in blocks if b.kind.dimension == dimension - k] for k in (0, 1))
    if not cells and not facets:
        raise InputError("it holds only curves, in space; mesh its surface or its volume")

    def enclosed(own_name: str, surface: Array, oriented: bool) -> Meshed:
        if len(surface) > MAX_FACETS:
            raise InputError(f"its surface is past the limit of {MAX_FACETS:,} facets")
        kind = Outline if dimension == 2 else Polyhedron
        return kind(
            axes, *_compact(vertices, closed(vertices, surface, oriented)), own_name, smooth=smooth
        )

    if cells:
        shape = enclosed(name, boundary_of(vertices, [block.corners for block in cells]), True)
    else:
        shape = enclosed(name, np.vstack([triangulated(block.corners) for block in facets]), False)
    notes: list[str] = []
    if any(block.order > 1 for block in blocks):
        notes.append("its elements of higher order were taken as straight between their corners")
    cell_groups, facet_groups = _groups(cells), _groups(facets)
    if len(cell_groups) + len(facet_groups) > MAX_GROUPS:
        raise InputError(f"it is past the limit of {MAX_GROUPS} physical groups")
    parts, groups, used = {}, {}, {*taken, *KEYWORDS, "boundary", "box"}
    for given, members in cell_groups.items():
        if given != name or len(cell_groups) > 1:
            own_name = _free_name(given, name, used, notes)
            with located(f"physical group {quoted(given)}"):
                parts[own_name] = enclosed(own_name, boundary_of(vertices, members), True)
    for given, members in facet_groups.items():
        surface = np.vstack([triangulated(member) for member in members])
        groups[_free_name(given, name, used, notes)] = Facets(axes, *_compact(vertices, surface))
    return MeshedShape(replace(shape, groups=groups), parts, notes)


def _axes(dimension: int, scope: Scope) -> tuple[int, ...]:
    """Return the coordinates for the file's x, y and z: those of that name, or else the first."""
    by_name = {scope.coordinates[axis]: axis for axis in scope.space}
    if len(by_name) < dimension:
        raise InputError(
            f"it is a shape in {dimension} dimensions, and [domain] has {len(by_name)} "
            "spatial coordinate(s)"
        )
    names = "xyz"[:dimension]
    return (
        tuple(map(by_name.__getitem__, names))
        if set(names) <= by_name.keys()
        else scope.space[:dimension]
    )


def _snapped(vertices: Array, axes: tuple[int, ...], box: Box) -> Array:
    """Keep rounding in the file from opening a sliver between the mesh and the box."""
    reach = _ON_THE_BOX * np.ptp(vertices, axis=0).max()
    for face in (np.take(box.lower, axes), np.take(box.upper, axes)):
        vertices = np.where(np.abs(vertices - face) <= reach, face, vertices)
    return vertices


def _compact(vertices: Array, facets: Array) -> tuple[Array, Array]:
    used, renumbered = np.unique(facets, return_inverse=True)
    return vertices[used], renumbered.reshape(facets.shape)


def _groups(blocks: list[Cells]) -> dict[str, list[Array]]:
    groups = defaultdict(list)
    for block in blocks:
        for name, members in block.groups.items():
            groups[name].append(block.corners[members])
    return groups


def _free_name(given: str, shape: str, used: set[str], notes: list[str]) -> str:
    """Return a group's name as a problem can use it, and add it to those `used`."""
    name = plain = re.sub(r"\W+", "_", given.strip())
    if name in used or name.startswith("_") or not re.fullmatch(NAME, name):
        name = f"{shape}_{name.lstrip('_')}"
    while name in used:
        name += "_"
    if name != plain and not given.startswith("_"):
        notes.append(f"its physical group {quoted(given)} is called `{name}`")
    used.add(name)
    return name
