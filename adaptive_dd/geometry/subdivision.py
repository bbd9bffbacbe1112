"""Divide facets until they lie on the curved surface that their corners' normals describe.

An edge is halved at the middle of the arc that has the normals at its ends. That point is exact on
a circle, a cylinder and a sphere. Straight edges are left whole, so a bore stays a ring of strips.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.geometry.hinges import dots, facet_vectors
from adaptive_dd.geometry.patches import unit_rows

SAG = {2: 1e-7, 3: 3e-4}
"""The share of its radius that may be left between a curve and its facets, by dimension."""

MOST_ADDED = {2: 30_000, 3: 30_000}
"""The facets that may be added, by dimension. Every test of a point's side pays for them."""

_ROUNDS = 14
_LEAST_SAG = 1e-12
_PARALLEL = 0.02
"""Two sides of an edge count as one surface if the lesser eigenvalue has under this share."""


class Divided(NamedTuple):
    """Facets (f, k) with `normals` (f, k, k), each a part of the facet numbered in `parents`."""

    vertices: Array
    facets: Array
    normals: Array
    parents: Array


def _arcs(mesh: Divided) -> tuple[Array, Array, Array, Array]:
    """For each edge of each facet, return its ends, and its arc's sag, normal and turn."""
    pairs = np.array(list(combinations(range(mesh.facets.shape[1]), 2))).T
    ends, (first, second) = mesh.facets[:, pairs], mesh.normals[:, pairs].swapaxes(0, 1)
    chords = mesh.vertices[ends[:, 1]] - mesh.vertices[ends[:, 0]]
    cosines = np.linalg.norm(first + second, axis=2) / 2
    sags = dots(second - first, chords) / (4 + 4 * cosines)
    # A cubic's slope at its middle is minus half of the mean of those at its ends.
    along, mean = unit_rows(chords), unit_rows(first + second)
    skews = dots(mean, along)
    turns = np.linalg.norm(second - first, axis=2) + 2 * np.abs(skews)
    normals = unit_rows(mean - 1.5 * skews[..., None] * along)
    return np.sort(ends, axis=1).swapaxes(1, 2), sags, normals, turns


def sags_of(mesh: Divided) -> Array:
    """Return how far each facet still lies from the curved surface."""
    return np.abs(_arcs(mesh)[1]).max(axis=1)


def divided(mesh: Divided, flat: Array, lower: Array, upper: Array) -> Divided:
    """Halve edges, the most curved first, within a box that a part of the mesh may only touch.

    `flat` tells which parents keep to their planes.
    """
    k, size = mesh.facets.shape[1], np.ptp(mesh.vertices, axis=0).max()
    most = len(mesh.facets) + MOST_ADDED[k]
    for _ in range(_ROUNDS):
        ends, sags, normals, turns = _arcs(mesh)
        turns *= ~flat[mesh.parents, None] & (np.abs(sags) > _LEAST_SAG * size)
        keys, edges = np.unique(ends @ [len(mesh.vertices), 1], return_inverse=True)
        worst = np.zeros(len(keys))
        np.maximum.at(worst, edges, turns)
        chosen = np.flatnonzero(worst**2 / 8 > max(SAG[k], worst.max() ** 2 / 25))
        if not len(chosen) or len(mesh.facets) + (k - 1) * len(chosen) > most:
            break
        numbers = np.full(len(keys), -1)
        numbers[chosen] = np.arange(len(chosen))
        marks = numbers[edges]
        sides, is_flat = marks >= 0, np.broadcast_to(flat[mesh.parents, None], marks.shape)
        pairs = mesh.vertices[np.array(np.divmod(keys[chosen], len(mesh.vertices)))]
        middles = pairs.mean(axis=0) + _bulges(
            marks[sides], sags[sides], normals[sides], is_flat[sides]
        )
        middles = np.clip(middles, np.minimum(lower, pairs.min(0)), np.maximum(upper, pairs.max(0)))
        marks = np.where(sides, marks + len(mesh.vertices), -1)
        mesh = _split(mesh._replace(vertices=np.vstack([mesh.vertices, middles])), marks, normals)
    return mesh


def _bulges(edges: Array, sags: Array, normals: Array, flat: Array) -> Array:
    """Return the least step from each edge's middle that reaches the surfaces on all its sides."""
    count, k = edges.max() + 1, normals.shape[1]
    outer, (every, held) = normals[:, :, None] * normals[:, None], np.zeros((2, count, k, k))
    wanted = np.zeros((count, k))
    np.add.at(every, edges, outer)
    np.add.at(held, edges[flat], outer[flat])
    np.add.at(wanted, edges, sags[:, None] * normals)
    steps = np.linalg.pinv(every, rcond=_PARALLEL, hermitian=True) @ wanted[..., None]
    rows = np.unique(edges[flat])
    steps[rows] -= np.linalg.pinv(held[rows], rcond=1e-9, hermitian=True) @ held[rows] @ steps[rows]
    return steps[..., 0]


def _split(mesh: Divided, marks: Array, middle_normals: Array) -> Divided:
    """Split each facet at the vertices that `marks` (f, edges) name, its longest edge first."""
    pairs = np.array(list(combinations(range(mesh.facets.shape[1]), 2)))
    facets, normals, parents = mesh[1:]
    while (marks >= 0).any():
        lengths = np.linalg.norm(np.diff(mesh.vertices[facets[:, pairs]], axis=2), axis=(2, 3))
        edge, rows = (lengths * (marks >= 0)).argmax(axis=1), np.flatnonzero((marks >= 0).any(1))
        middles, at_middles = marks[rows, edge[rows]], middle_normals[rows, edge[rows]]
        copies = np.r_[np.arange(len(facets)), rows]
        facets, normals, parents = facets[copies], normals[copies], parents[copies]
        marks, middle_normals = marks[copies], middle_normals[copies]
        for halves, moved in zip(
            (rows, len(edge) + np.arange(len(rows))), pairs[edge[rows]].T, strict=True
        ):
            facets[halves, moved], normals[halves, moved] = middles, at_middles
            marks[halves] = np.where((pairs == moved[:, None, None]).any(axis=2), -1, marks[halves])
    return Divided(mesh.vertices, facets, normals, parents)


def unfolded(mesh: Divided, faces: Array) -> Divided | None:
    """Triangulate anew the flat faces in which an arc has bulged across a sliver.

    `faces` numbers the parents, alike within one face, and is negative for curved ones.
    Return None if the outline of a face has come to cross itself.
    """
    import shapely

    own = faces[mesh.parents]
    is_folded = dots(facet_vectors(mesh.vertices[mesh.facets]), mesh.normals[:, 0]) <= 0
    redone = np.isin(own, own[is_folded & (own >= 0)])
    parts = [[each[~redone] for each in mesh[1:]]]
    for _, rows in rows_by_label(own[redone]):
        rows = np.flatnonzero(redone)[rows]
        normal, facets = mesh.normals[rows[0], 0], mesh.facets[rows]
        plane = np.delete(mesh.vertices, np.abs(normal).argmax(), axis=1)
        edges = np.sort([facets.ravel(), np.roll(facets, 1, axis=1).ravel()], axis=0).T
        edges, counts = np.unique(edges, axis=0, return_counts=True)
        outline = shapely.multilinestrings(shapely.linestrings(plane[rim := edges[counts == 1]]))
        if not outline.is_simple:
            return None
        triangles = shapely.constrained_delaunay_triangles(shapely.build_area(outline))
        numbers = {tuple(plane[vertex]): vertex for vertex in np.unique(rim)}
        points = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3].reshape(-1, 2)
        facets = np.reshape([numbers[tuple(point)] for point in points], (-1, 3))
        is_reversed = facet_vectors(mesh.vertices[facets]) @ normal < 0
        facets[is_reversed] = facets[is_reversed, ::-1]
        first = np.full(len(facets), rows[0])
        parts.append([facets, mesh.normals[first], mesh.parents[first]])
    return Divided(mesh.vertices, *map(np.concatenate, zip(*parts, strict=True)))
