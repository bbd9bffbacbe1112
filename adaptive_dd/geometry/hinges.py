"""How the facets of a mesh meet: the hinges between them, and the plates that they make up.

A facet is a segment in a plane or a triangle in space, so a hinge is a vertex or an edge.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array, components
from adaptive_dd.geometry.triangles import area_vectors

_NO_TURN = 1e-4
"""Facets that turn by less, in radians, lie in one plane: the curve would be 1e-9 of its radius."""

_DIGITS, _ROUNDED_TURN = 1e-6, 1e-2
"""STL holds seven digits, so a sliver in an oblique face may seem to turn by up to this much."""


class Hinges(NamedTuple):
    """Each joins exactly two `facets` (2, h), whose `corners` (2, h, k - 1) lie on it.

    Corners are numbered through all facets. `turns` are angles, positive where the surface is
    convex. `sizes` are lengths, or 1 in a plane, and `heights` (2, h, k) lead to the facets' tips.
    """

    facets: Array
    corners: Array
    turns: Array
    sizes: Array
    heights: Array


def facet_vectors(corners: Array) -> Array:
    """Return each facet's normal, as long as its measure. That of a segment is to its right."""
    if corners.shape[1] == 3:
        return area_vectors(corners)
    return (corners[:, 1] - corners[:, 0])[:, ::-1] * [1, -1]


def dots(first: Array, second: Array) -> Array:
    return np.einsum("...k,...k->...", first, second)


@dataclass(frozen=True, eq=False)
class Faceted:
    """`facets` (f, k) between `vertices` (v, k). Two that alone share a hinge face the same way."""

    vertices: Array
    facets: Array

    @cached_property
    def corners(self) -> Array:
        return self.vertices[self.facets]

    @cached_property
    def measures(self) -> Array:
        return np.linalg.norm(facet_vectors(self.corners), axis=1)

    @cached_property
    def normals(self) -> Array:
        return facet_vectors(self.corners) / self.measures[:, None]

    @cached_property
    def size(self) -> float:
        return float(np.ptp(self.vertices, axis=0).max())

    @cached_property
    def hinges(self) -> Hinges:
        k, at = self.facets.shape[1], self.facets.ravel()
        tips = np.arange(at.size)
        opposite = tips[:, None] // k * k + (tips[:, None] + np.arange(1, k)) % k
        opposite = np.take_along_axis(opposite, at[opposite].argsort(axis=1), axis=1)
        keys = at[opposite] @ len(self.vertices) ** np.arange(k - 1)
        order = np.argsort(keys, kind="stable")
        _, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
        tips = order[starts[counts == 2] + np.arange(2)[:, None]]
        ends = self.vertices[at[opposite[tips[0]]]]
        along, heights = ends[:, -1] - ends[:, 0], self.vertices[at[tips]] - ends[:, 0]
        sizes = np.linalg.norm(along, axis=1) if k == 3 else np.ones(len(ends))
        heights -= (dots(heights, along) / sizes**2)[..., None] * along
        first, second = self.normals[tips // k]
        turns = 2 * np.arcsin(np.minimum(np.linalg.norm(first - second, axis=1) / 2, 1))
        return Hinges(
            tips // k, opposite[tips], -np.sign(dots(first, heights[1])) * turns, sizes, heights
        )

    @cached_property
    def coplanar(self) -> Array:
        """Tell which hinges do not turn."""
        turns, reach = np.abs(self.hinges.turns), np.linalg.norm(self.hinges.heights, axis=2).min(0)
        is_rounding = (turns < _ROUNDED_TURN) & (turns * reach < _DIGITS * self.size)
        return (turns < _NO_TURN) | (is_rounding & (self.facets.shape[1] == 3))

    @cached_property
    def plates(self) -> Array:
        """Number the facets, alike where they make up one straight side or flat face."""
        return components(len(self.facets), self.hinges.facets[:, self.coplanar].T)

    @cached_property
    def widths(self) -> Array:
        """The width (2, h) across each hinge of the plate on either side, from its inertia."""
        k, plates, total = (
            self.facets.shape[1],
            self.plates,
            np.bincount(self.plates, self.measures),
        )

        def means(values: Array) -> Array:
            sums = np.zeros((len(total), *values.shape[1:]))
            np.add.at(sums, plates, (values.T * self.measures).T)
            return (sums.T / total).T

        corners = self.corners - means(self.corners.mean(axis=1))[plates, None]
        points = np.concatenate([corners, corners.sum(axis=1, keepdims=True)], axis=1)
        moments = means(np.einsum("fji,fjk->fik", points, points) / (k * (k + 1)))
        heights = self.hinges.heights
        squares = np.einsum(
            "shi,shik,shk->sh", heights, moments[plates[self.hinges.facets]], heights
        )
        return np.sqrt(12 * np.maximum(squares / dots(heights, heights), 0)) + 1e-15 * self.size

    @cached_property
    def has_inner_vertex(self) -> Array:
        """Tell for each plate whether the mesher has put a vertex within it."""
        at, plates = self.facets.ravel(), np.repeat(self.plates, self.facets.shape[1])
        on_flat = np.bincount(self.hinges.corners[:, self.coplanar].ravel(), minlength=at.size)
        on_a_rim = np.bincount(at, on_flat < self.facets.shape[1] - 1) > 0
        return np.bincount(plates, ~on_a_rim[at]) > 0
