"""Make a shape of a STEP, STL or Gmsh file, and names of its physical groups."""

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
    place,
    representatives,
    triangulated,
)
from adaptive_dd.geometry.curving import Curved, curved
from adaptive_dd.geometry.meshed import Facets, Meshed, Outline, Polyhedron
from adaptive_dd.geometry.regions import Box
from adaptive_dd.geometry.smoothing import COARSE, GENTLE
from adaptive_dd.readers.elements import Cells, Mesh

MAX_FACETS = 2_000_000
MAX_GROUPS = 200
_ON_THE_BOX = 1e-6
"""A vertex this near to a face of the box, as a share of the mesh's size, is put on that face."""

_NOTED_TURN = np.radians(20)
"""Nobody draws a polygon of more sides than this turn gives, so rounding one needs no remark."""


@dataclass(frozen=True)
class MeshedShape:
    """A `shape` with its groups of facets, its groups of cells as `parts`, and `notes` on both."""

    shape: Meshed
    parts: dict[str, Meshed]
    notes: list[str]


def meshed_shape(
    name: str, mesh: Mesh, scope: Scope, box: Box, taken: Collection[str], smooth: bool | None
) -> MeshedShape:
    """Build the shape `name`. Its groups get names that are not `taken`.

    `smooth` says that all its gentle edges are curves, or that none is. With None we judge.
    """
    extent = np.ptp(mesh.vertices, axis=0)
    dimension = 2 if extent[2] <= SAME_POINT * extent.max() else 3
    axes = _axes(dimension, scope)
    vertices = _snapped(mesh.vertices[:, :dimension], axes, box)
    merged = representatives(vertices)
    blocks = [replace(block, nodes=merged[block.nodes]) for block in mesh.cells]
    cells, facets = ([b for b in blocks if b.kind.dimension == dimension - k] for k in (0, 1))
    if not cells and not facets:
        raise InputError("it holds only curves, in space; mesh its surface or its volume")

    def enclosed(surface: Array, oriented: bool = True) -> Array:
        if len(surface) > MAX_FACETS:
            raise InputError(f"its surface is past the limit of {MAX_FACETS:,} facets")
        return closed(vertices, surface, oriented)

    if cells:
        bodies = {name: enclosed(boundary_of(vertices, [block.corners for block in cells]))}
    else:
        bodies = {name: enclosed(np.vstack([triangulated(b.corners) for b in facets]), False)}
    cell_groups, facet_groups = _groups(cells), _groups(facets)
    if len(cell_groups) + len(facet_groups) > MAX_GROUPS:
        raise InputError(f"it is past the limit of {MAX_GROUPS} physical groups")
    notes, groups, used = list[str](), {}, {*taken, *KEYWORDS, "boundary", "box"}
    for given, members in cell_groups.items():
        if given != name or len(cell_groups) > 1:
            with located(f"physical group {quoted(given)}"):
                bodies[_free_name(given, name, used, notes)] = enclosed(
                    boundary_of(vertices, members)
                )
    for given, members in facet_groups.items():
        groups[_free_name(given, name, used, notes)] = np.vstack(list(map(triangulated, members)))
    normals, doubts = {}, None
    if smooth is not False:
        paths = [b.edges for b in cells or facets if b.order > 1]
        limits = np.take(box.lower, axes), np.take(box.upper, axes)
        surfaces = list(bodies.values()), list(groups.values())
        found = curved(vertices, *surfaces, paths, COARSE if smooth else GENTLE, limits)
        vertices, doubts = found.vertices, found.doubts
        for own, surface in zip(list(bodies), found.bodies, strict=True):
            bodies[own], normals[own] = surface
        groups = dict(zip(groups, found.groups, strict=True))
        notes += [] if smooth else _notes_on_curves(found)
    kind = Outline if dimension == 2 else Polyhedron
    parts: dict[str, Meshed] = {
        own: kind(axes, *_compact(vertices, body), own, normals=normals.get(own), exact=mesh.exact)
        for own, body in bodies.items()
    }
    named = {own: Facets(axes, *_compact(vertices, group)) for own, group in groups.items()}
    return MeshedShape(replace(parts.pop(name), groups=named, doubts=doubts), parts, notes)


def _notes_on_curves(found: Curved) -> list[str]:
    notes = []
    if found.turn > _NOTED_TURN:
        notes.append(
            f"facets that turn by up to {np.degrees(found.turn):.0f} degrees were taken as a "
            "curve; if their edges are real, set `smooth = false` beside `file`"
        )
    if len(found.undecided):
        notes.append(
            f"its facets near {place(found.undecided[0])} may be a coarse curve. They were taken "
            "as flat, and the error estimates cover both readings. Export it more finely, or set "
            "`smooth = true` (a curve) or `smooth = false` (real edges) beside `file`"
        )
    return notes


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
