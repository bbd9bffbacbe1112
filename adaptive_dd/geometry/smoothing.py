"""The normals of the curved surface that a mesh's facets stand for.

A facet's own normal is wrong by half the angle to its neighbour, and a condition on the flux would
make a singularity of every edge. So normals are blended across an edge that is gentle, provided
that the curved surface which this implies stays close to the facets.
"""

import numpy as np
from scipy.sparse import coo_array

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.patches import unit_rows

GENTLE = np.radians(25)
MAX_SAG = 2e-3
"""How far the curved surface may be from a facet, as a share of the mesh's size."""
_MAX_VALENCE = 64
"""More triangles than this at one vertex are a fan on a flat face, or the tip of a cone."""


def corner_normals(vertices: Array, facets: Array, normals: Array) -> Array:
    """Return a normal (f, k, k) at each corner of `facets` (f, k), whose own are `normals` (f, k).

    Each is a mean over the facets at its vertex that join its own gently.
    """
    k, at = facets.shape[1], facets.ravel()
    corners = np.flatnonzero(np.bincount(at)[at] <= _MAX_VALENCE)
    incidence = coo_array((np.ones(len(corners)), (corners, at[corners])), (at.size, len(vertices)))
    own, other = (incidence @ incidence.T).nonzero()
    gentle = np.einsum("nk,nk->n", normals[own // k], normals[other // k]) > np.cos(GENTLE)
    own, other = own[gentle], other[gentle]
    turn = normals[other // k] - normals[own // k]
    # An arc that turns by a small angle over a chord leaves it by the angle times an eighth of it.
    sags = [
        np.ptp(np.einsum("njk,nk->nj", vertices[facets[c // k]], turn), 1) / 8 for c in (own, other)
    ]
    close = np.maximum(*sags) <= MAX_SAG * np.ptp(vertices, axis=0).max()
    own, turn, weight = own[close], turn[close], _weights(vertices[facets]).ravel()[other[close]]
    totals = np.maximum(np.bincount(own, weight, at.size), 1e-300)
    means = np.column_stack([np.bincount(own, weight * part, at.size) / totals for part in turn.T])
    return unit_rows(normals[:, None] + means.reshape(-1, k, k))


def _weights(corners: Array) -> Array:
    """Return weights (f, k) that make the mean exact on a circle or a sphere (Max, 1999)."""
    edges = np.roll(corners, -1, axis=1) - corners
    squares = np.sum(edges**2, axis=2)
    if corners.shape[1] == 2:
        return squares**-0.5
    doubled_areas = np.linalg.norm(np.cross(edges[:, 0], edges[:, 1]), axis=1, keepdims=True)
    return doubled_areas / (squares * np.roll(squares, 1, axis=1))
