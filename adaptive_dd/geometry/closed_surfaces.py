"""Turn the cells or the facets of a mesh into a closed surface, or say where it is not one."""

import numpy as np

from adaptive_dd.arrays import Array, components
from adaptive_dd.errors import InputError
from adaptive_dd.geometry.libigl import libigl
from adaptive_dd.geometry.triangles import area_vectors, areas_of

SAME_POINT = 1e-8
"""Vertices this near to each other, as a share of the mesh's size, are one."""

_FACES = {
    (2, 3): "01 12 20",
    (2, 4): "01 12 23 30",
    (3, 4): "012 013 023 123",
    (3, 5): "0123 014 124 234 304",
    (3, 6): "012 345 0143 1254 2035",
    (3, 8): "0123 4567 0154 1265 2376 3047",
}
"""The corners round each face of a cell, by its dimension and its count of corners."""
_OVERLAP = "bodies overlap, or touch without sharing their nodes, near {}; fuse or fragment them"


def place(point: Array) -> str:
    return f"({', '.join(f'{x:.6g}' for x in point)})"


def representatives(vertices: Array) -> Array:
    """Return, for each vertex, the index of the first at the same place."""
    from scipy.spatial import KDTree

    distinct, inverse = np.unique(vertices, axis=0, return_inverse=True)
    reach = SAME_POINT * np.ptp(vertices, axis=0).max()
    pairs = KDTree(distinct).query_pairs(reach, output_type="ndarray")
    clusters = components(len(distinct), pairs)[inverse.ravel()]
    return np.unique(clusters, return_index=True)[1][clusters]


def triangulated(faces: Array) -> Array:
    """Split quadrilaterals from their lowest corner, so that two neighbours split them alike."""
    if faces.shape[1] < 4:
        return faces
    turned = np.take_along_axis(faces, (faces.argmin(axis=1)[:, None] + np.arange(4)) % 4, axis=1)
    return np.vstack([turned[:, [0, 1, 2]], turned[:, [0, 2, 3]]])


def _copies(rows: Array) -> tuple[Array, Array]:
    """Return the first of each set of rows that have the same entries, and the size of the set."""
    ordered = np.sort(rows, axis=1)
    order = np.lexsort(ordered.T)
    starts = np.flatnonzero(np.r_[True, np.diff(ordered[order], axis=0).any(axis=1)])
    return order[starts], np.diff(np.r_[starts, len(rows)])


def _unpaired(rows: Array) -> Array:
    first, counts = _copies(rows)
    return rows[first[counts % 2 == 1]]


def boundary_of(vertices: Array, cells: list[Array]) -> Array:
    """Return the facets that only one of the cells has. Triangles face away from their cell."""
    dimension, facets = vertices.shape[1], []
    for corners in sorted({block.shape[1] for block in cells}):
        block = np.vstack([block for block in cells if block.shape[1] == corners])
        block = block[_copies(block)[0]]  # Gmsh's old format repeats a cell for each of its groups.
        middles = vertices[block].mean(axis=1)
        for face in _FACES[dimension, corners].split():
            found = triangulated(block[:, list(map(int, face))])
            if dimension == 3:
                away = vertices[found[:, 0]] - np.resize(middles, (len(found), 3))
                inward = np.einsum("nk,nk->n", area_vectors(vertices[found]), away) < 0
                found[inward] = found[inward, ::-1]
            facets.append(found)
    return _unpaired(np.vstack(facets))


def _edges(triangles: Array) -> Array:
    return np.stack([triangles, np.roll(triangles, -1, axis=1)], axis=2).reshape(-1, 2)


def closed(vertices: Array, facets: Array, oriented: bool = False) -> Array:
    """Return segments or triangles that enclose a shape, facing outward.

    Unless they are `oriented` already, a shell within a shell is taken for a cavity.
    """
    facets = facets[np.diff(np.sort(facets, axis=1), axis=1).all(axis=1)]
    if not len(facets):
        raise InputError("it encloses nothing")
    candidates = _unpaired(facets), facets[_copies(facets)[0]]
    # A facet that comes twice is a wall between two bodies, or else was merely written twice.
    for facets in (candidate for candidate in candidates if len(candidate)):
        loose = _unpaired(_edges(facets) if facets.shape[1] == 3 else facets.reshape(-1, 1))
        if not len(loose):
            break
    else:
        where = " to ".join(map(place, vertices[loose[0]]))
        what = "edges" if facets.shape[1] == 3 else "points"
        raise InputError(
            f"the surface is not closed: {len(loose):,} {what} border a gap or an inner wall, "
            f"the first at {where}; mend it in your CAD program"
        )
    if facets.shape[1] == 2:
        _refuse_crossings(vertices, facets)
        return _with_the_area_on_the_left(vertices, facets)
    size = np.ptp(vertices, axis=0).max()
    facets = _outward(vertices, facets, oriented)
    return facets[areas_of(vertices[facets]) > 1e-17 * size**2]


def _refuse_crossings(vertices: Array, segments: Array) -> None:
    import shapely

    lines = shapely.linestrings(vertices[segments])
    first, second = shapely.STRtree(lines).query(lines, predicate="intersects")
    apart = ~(segments[first, :, None] == segments[second, None]).any(axis=(1, 2))
    for a, b in zip(first[apart], second[apart], strict=True):
        point = shapely.get_coordinates(shapely.intersection(lines[a], lines[b]))[0]
        raise InputError(_OVERLAP.format(place(point)))


def _with_the_area_on_the_left(vertices: Array, segments: Array) -> Array:
    import shapely

    ends = vertices[segments]
    area = shapely.build_area(shapely.multilinestrings(shapely.linestrings(ends)))
    on_the_right = ends.mean(axis=1) + 1e-5 * (ends[:, 1] - ends[:, 0])[:, ::-1] * [1, -1]
    is_reversed = shapely.intersects_xy(area, *on_the_right.T)
    return np.where(is_reversed[:, None], segments[:, ::-1], segments)


def _outward(vertices: Array, triangles: Array, oriented: bool) -> Array:
    igl = libigl()
    unit = (vertices - vertices.min(axis=0)) / np.ptp(vertices, axis=0).max()
    triangles = np.array(triangles, np.int64)
    shells = np.zeros(len(triangles), int)
    if not oriented:
        edges = _edges(triangles) @ [[len(unit), 1], [1, len(unit)]]
        if not np.array_equal(*np.sort(edges, axis=0).T):  # Neighbours disagree on the outside.
            triangles = np.array(igl.bfs_orient(triangles)[0])
        joined = components(len(unit), _edges(triangles))[triangles[:, 0]]
        shells = np.unique(joined, return_inverse=True)[1]
        moments = np.einsum("nk,nk->n", area_vectors(unit[triangles]), unit[triangles[:, 0]])
        volumes = np.bincount(shells, moments) / 3
        if not (np.abs(volumes) > 1e-15).all():
            flat = triangles[np.argmax(np.abs(volumes[shells]) <= 1e-15), 0]
            raise InputError(f"the surface at {place(vertices[flat])} encloses no volume")
        triangles[volumes[shells] < 0] = triangles[volumes[shells] < 0, ::-1]
    # The winding number just outside a shell counts the shells round it, and must not vary.
    vectors = area_vectors(unit[triangles])
    areas = np.linalg.norm(vectors, axis=1)
    by_size = np.argsort(-areas)
    largest = by_size[np.unique(shells[by_size], return_index=True)[1]]
    spread = np.searchsorted(np.cumsum(areas), (np.arange(4096) + 0.5) / 4096 * areas.sum())
    probed = np.r_[largest, np.unique(spread)]
    probes = unit[triangles[probed]].mean(axis=1) + 1e-5 * vectors[probed] / areas[probed, None]
    depths = np.rint(igl.fast_winding_number(unit, triangles, probes))
    expected = np.zeros(len(largest)) if oriented else depths[: len(largest)]
    for odd in np.flatnonzero(depths != expected[shells[probed]]):
        worst = probed[odd if depths[odd] > expected[shells[probed[odd]]] else shells[probed[odd]]]
        raise InputError(_OVERLAP.format(place(vertices[triangles[worst]].mean(axis=0))))
    cavity = expected[shells] % 2 == 1
    triangles[cavity] = triangles[cavity, ::-1]
    return triangles
