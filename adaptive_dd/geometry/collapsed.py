"""A simplex as a box with collapsed sides (Duffy's coordinates).

The first parameter is the distance from the *apex*, which is the first corner or the edge between
the first two. Halving the box toward the apex therefore grades a simplex toward a singular corner,
or gives long and thin prisms along a singular edge. The map is multilinear, so every smaller box
has flat sides and a product rule.
"""

from functools import cache

import numpy as np

from adaptive_dd.arrays import Array

_CORNER_OF = {
    (2, 1): [0, 0, 1, 2],
    (3, 1): [0, 0, 0, 0, 1, 1, 2, 3],
    (3, 2): [0, 0, 1, 1, 2, 3, 2, 3],
}
"""By the dimension and the apex's count of corners: where each corner of the box goes."""


def blend(shares: Array) -> Array:
    """Return the weights (..., 2^m) of a box's corners at `shares` (..., m) of its sides."""
    weights = np.ones((*shares.shape[:-1], 1))
    for share in np.moveaxis(shares, -1, 0):
        ends = np.stack([1 - share, share], axis=-1)
        weights = (weights[..., None] * ends[..., None, :]).reshape(
            *share.shape, 2 * weights.shape[-1]
        )
    return weights


def blend_slopes(shares: Array) -> Array:
    """Return the derivatives (..., m, 2^m) of those weights."""
    along = np.eye(shares.shape[-1], dtype=bool)
    return blend(np.where(along, 1, shares[..., None, :])) - blend(
        np.where(along, 0, shares[..., None, :])
    )


@cache
def box_corners(dimension: int) -> Array:
    """Return the corners (2^m, m) of [0, 1]^m, in the order of `blend`."""
    return np.indices([2] * dimension).reshape(dimension, -1).T


@cache
def corner_table(dimension: int) -> Array:
    """Return the barycentric coordinates (apex, 2^k, k + 1) of the box's corners."""
    return np.eye(dimension + 1)[
        [_CORNER_OF[dimension, min(k, dimension - 1) or 1] for k in range(3)]
    ]


@cache
def face_table(dimension: int) -> Array:
    """Return the corner (apex, axis, end) that each side of the box faces; -1 if collapsed."""
    found, corners = np.full((3, dimension, 2), -1), box_corners(dimension)
    for apex, axis, end in np.ndindex(found.shape):
        unused = ~corner_table(dimension)[apex][corners[:, axis] == end].any(axis=0)
        found[apex, axis, end] = unused.argmax() if unused.sum() == 1 else -1
    return found


def to_barycentric(parameters: Array, apexes: Array) -> Array:
    """From parameters (n, q, k) in [-1, 1] to barycentric coordinates (n, q, k + 1)."""
    return blend((parameters + 1) / 2) @ corner_table(parameters.shape[-1])[apexes]


def to_parameters(barycentric: Array, apexes: Array) -> Array:
    """Return the parameters (n, k) of points (n, k + 1), which are first moved into the simplex."""
    b = np.maximum(barycentric, 1e-300).T
    b /= b.sum(axis=0)
    far, turn = b[-2] + b[-1], b[-1] / (b[-2] + b[-1])
    if len(b) == 3:
        return 2 * np.column_stack([far, turn]) - 1
    from_corner, from_edge = (
        [b[1] + far, far / (b[1] + far), turn],
        [far, b[1] / (b[0] + b[1]), turn],
    )
    return 2 * np.where(apexes == 1, from_corner, from_edge).T - 1
