"""Put the surfaces of one mesh on the curves that they stand for, so that they still fit together.

The whole, its parts and its named faces share facets, so all of them are curved as one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.hinges import Faceted, dots, facet_vectors
from adaptive_dd.geometry.meshed import Doubts
from adaptive_dd.geometry.smoothing import Smoothed, smoothed, through_nodes
from adaptive_dd.geometry.subdivision import Divided, divided, sags_of, unfolded

_MEAN_SAG = 2 / 3
"""The mean distance between an arc and its chord, over the greatest."""


class Surface(NamedTuple):
    """Facets (f, k), and the normals (f, k, k) at their corners."""

    facets: Array
    normals: Array


class Curved(NamedTuple):
    """`turn` is the largest angle between straight facets that was rounded.

    `undecided` (n, k) are the middles of facets that may be a coarse curve, and were left flat.
    """

    vertices: Array
    bodies: list[Surface]
    groups: list[Array]
    doubts: Doubts
    turn: float
    undecided: Array


def curved(
    vertices: Array,
    bodies: Sequence[Array],
    groups: Sequence[Array],
    paths: Sequence[Array],
    limit: float,
    box: tuple[Array, Array],
) -> Curved:
    """Curve closed `bodies`, whose facets face outward, and `groups` of facets on them.

    `paths` hold the nodes along the edges of curved elements. Without any, facets that turn by
    less than `limit` are taken for a curve. No facet within the `box` bulges out of it.
    """
    given = np.vstack([*bodies, *groups])
    stops = np.cumsum([len(facets) for facets in (*bodies, *groups)])
    _, first, numbers = np.unique(
        np.sort(given, axis=1), axis=0, return_index=True, return_inverse=True
    )
    on_a_body = first < stops[len(bodies) - 1]
    members = np.split(np.where(on_a_body, np.cumsum(on_a_body) - 1, -1)[numbers], stops[:-1])
    mesh = Faceted(vertices, given[first[on_a_body]])
    reading = through_nodes(mesh, _middles(mesh, paths)) if paths else smoothed(mesh, limit)
    straight = Divided(vertices, mesh.facets, reading.normals, np.arange(len(mesh.facets)))
    fine = divided(straight, reading.flat, *box)
    if vertices.shape[1] == 3:
        fine = unfolded(fine, np.where(reading.flat, _faces(mesh, members), -1)) or straight

    def surface(facets: Array, parents: Array) -> Surface:
        signs = np.zeros(len(mesh.facets))
        signs[parents] = np.sign(dots(facet_vectors(vertices[facets]), mesh.normals[parents]))
        own, is_reversed = signs[fine.parents] != 0, signs[fine.parents, None] < 0
        return Surface(
            np.where(is_reversed, fine.facets[:, ::-1], fine.facets)[own],
            np.where(is_reversed[..., None], -fine.normals[:, ::-1], fine.normals)[own],
        )

    return Curved(
        fine.vertices,
        [surface(*pair) for pair in zip(bodies, members, strict=False)],
        [
            np.vstack([fine.facets[np.isin(fine.parents, parents)], facets[parents < 0]])
            for facets, parents in zip(groups, members[len(bodies) :], strict=True)
        ],
        _doubts(mesh, reading, fine),
        reading.turn,
        mesh.corners[reading.undecided].mean(axis=1),
    )


def _faces(mesh: Faceted, members: Sequence[Array]) -> Array:
    """Number the facets, alike where they are in one plate and in the same bodies and groups."""
    faces = mesh.plates
    for parents in members:
        is_member = np.isin(np.arange(len(faces)), parents)
        faces = np.unique(2 * faces + is_member, return_inverse=True)[1]
    return faces


def _middles(mesh: Faceted, paths: Sequence[Array]) -> Array:
    """Return the middle (f, k, k) of the curved edge from each corner of a facet to the next."""
    from scipy.interpolate import BarycentricInterpolator

    vertices, ends = mesh.vertices, np.stack([mesh.facets, np.roll(mesh.facets, -1, axis=1)], 2)
    keys, edges = np.unique(np.sort(ends) @ [len(vertices), 1], return_inverse=True)
    bulges, is_given = np.zeros((len(keys), vertices.shape[1])), np.zeros(len(keys), bool)
    for path in paths:
        own = np.sort(path[:, [0, -1]]) @ [len(vertices), 1]
        path, rows = path[np.isin(own, keys)], np.searchsorted(keys, own[np.isin(own, keys)])
        count = path.shape[1]
        weights = BarycentricInterpolator(np.linspace(0, 1, count), np.eye(count))(0.5)
        bulges[rows] = weights @ vertices[path] - vertices[path[:, [0, -1]]].mean(axis=1)
        is_given[rows] = True
    chords = vertices[ends].mean(axis=2)
    # The rest are the diagonals of quadrilaterals, which pass through a blend of the four edges.
    twists = (np.roll(mesh.corners, 1, axis=1) - chords) / 4
    blends = twists + bulges[edges].sum(axis=1, keepdims=True) / 2
    np.add.at(bulges, edges[~is_given[edges]], blends[~is_given[edges]])
    return chords + bulges[edges]


def _doubts(mesh: Faceted, reading: Smoothed, fine: Divided) -> Doubts:
    """Add what the division has left to what the facets leave open."""
    corners, count = fine.vertices[fine.facets], len(mesh.facets)
    measures = np.linalg.norm(facet_vectors(corners), axis=1)
    left = np.bincount(fine.parents, measures * sags_of(fine), count) / mesh.measures
    depths = reading.doubts + _MEAN_SAG * left * ~reading.flat
    parents, rows = np.unique(fine.parents, return_index=True)
    kept = (depths * reading.curvatures)[parents] > 0
    parents, rows, sheets = parents[kept], rows[kept], reading.sheets[parents[kept]]
    totals = np.bincount(reading.sheets, mesh.measures)[sheets]
    radii = totals / np.bincount(reading.sheets, mesh.measures * reading.curvatures)[sheets]
    return Doubts(
        corners[rows].mean(axis=1),
        radii[:, None] * fine.normals[rows].mean(axis=1),
        depths[parents] / radii,
        mesh.measures[parents] / totals,
        sheets,
        float((4 * reading.doubts / np.ptp(mesh.corners, axis=1).max(axis=1)).max()),
    )
