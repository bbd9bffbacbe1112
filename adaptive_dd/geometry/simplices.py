"""A mesh of triangles or tetrahedra whose sides may be curved."""

import hashlib
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.collapsed import to_parameters

_STRAIGHT = 1e-12


@cache
def powers_of(dimension: int, order: int) -> Array:
    """Return the exponents (terms, k) of all monomials up to a total degree."""
    powers = np.indices([order + 1] * dimension).reshape(dimension, -1).T
    return np.ascontiguousarray(powers[powers.sum(axis=1) <= order])


def lattice(dimension: int, order: int) -> Array:
    """Return evenly spaced barycentric coordinates (terms, k + 1), which fix such a polynomial."""
    shares = powers_of(dimension, order) / order
    return np.column_stack([1 - shares.sum(axis=1), shares])


class Faces(NamedTuple):
    """Sides of simplices, each given by its simplex and the corner that it faces."""

    roots: Array
    opposite: Array


@dataclass(frozen=True, eq=False)
class Simplices:
    """Simplices with `corners` (n, k + 1) among the `vertices` (v, k), on k `axes`.

    Those numbered in `curved` are moved by polynomials of this `order` in their last k barycentric
    coordinates, with the coefficients `bulges` (curved, terms, k). `doubt` is how far their sides
    may be from the true surface, as a share of their size. Each simplex has an apex of one or two
    corners (`collapsed.py`), at which the solution may be known to be `singular`.
    """

    axes: tuple[int, ...]
    vertices: Array
    corners: Array
    order: int
    curved: Array
    bulges: Array
    apexes: Array
    singular: Array
    doubt: float = 0.0

    @classmethod
    def through(
        cls, axes: tuple[int, ...], vertices: Array, corners: Array, order: int, nodes: Array
    ) -> "Simplices":
        """Return the simplices that take the points of their `lattice` to `nodes` (n, terms, k)."""
        places = lattice(len(axes), order)
        moves = nodes - places @ vertices[corners]
        curved = np.flatnonzero(np.abs(moves).max(axis=(1, 2)) > _STRAIGHT)
        monomials = (places[:, None, 1:] ** powers_of(len(axes), order)).prod(axis=2)
        stacked = moves[curved].swapaxes(0, 1).reshape(len(places), -1)
        bulges = np.linalg.solve(monomials, stacked).reshape(len(places), len(curved), len(axes))
        plain = np.ones(len(corners), int)
        bulges = np.ascontiguousarray(bulges.swapaxes(0, 1))
        return cls(axes, vertices, corners, order, curved, bulges, plain, plain == 0)

    @cached_property
    def _digest(self) -> bytes:
        parts = self.vertices, self.corners, self.curved, self.bulges, self.apexes, self.singular
        return hashlib.sha256(b"".join(part.tobytes() for part in parts)).digest()

    def __hash__(self) -> int:
        return hash(self._digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Simplices) and self._digest == other._digest

    def __len__(self) -> int:
        return len(self.corners)

    def mapped(self, shift: Array, scale: Array) -> "Simplices":
        offset, factor = shift[list(self.axes)], scale[list(self.axes)]
        return replace(self, vertices=offset + factor * self.vertices, bulges=factor * self.bulges)

    @cached_property
    def _maps(self) -> tuple[Array, Array, Array, Array]:
        """Each simplex's corners and place among the curved ones, and their polynomials."""
        slots = np.full(len(self), -1)
        slots[self.curved] = np.arange(len(self.curved))
        powers = powers_of(len(self.axes), self.order)
        return self.vertices[self.corners], slots, np.ascontiguousarray(self.bulges), powers

    def place(self, roots: Array, barycentric: Array) -> tuple[Array, Array]:
        """Return the points (n, q, k) of coordinates (n, q, k + 1) in the simplices `roots` (n,).

        With them come their derivatives (n, q, k, k) by the last k of those coordinates.
        """
        from adaptive_dd.geometry.simplex_maps import place  # Importing it compiles it.

        k, shape = len(self.axes), (len(roots), barycentric.shape[-2])
        own = np.array(np.broadcast_to(barycentric[..., 1:], (*shape, k)), order="C")
        points, slopes = np.empty((*shape, k)), np.empty((*shape, k, k))
        place(*self._maps, np.array(roots, np.int64), own, points, slopes)
        return points, slopes

    @cached_property
    def boxes(self) -> tuple[Array, Array]:
        """The corners (n, k) of a box around each simplex."""
        points = self.place(np.arange(len(self)), lattice(len(self.axes), 4))[0]
        low, high = points.min(axis=1), points.max(axis=1)
        room = 0.03 * (high - low).max(axis=1, keepdims=True)
        return low - room, high + room

    @cached_property
    def _grid(self) -> tuple[Array, Array, Array, Array]:
        """A grid's corner and spacing, and the simplices that reach each of its boxes."""
        (low, high), k = self.boxes, len(self.axes)
        count = int((8 * len(self)) ** (1 / k)) + 1
        origin, step = low.min(axis=0), (high.max(axis=0) - low.min(axis=0)) / count
        first, last = (
            np.minimum((end - origin) // step, count - 1).astype(int) for end in (low, high)
        )
        numbers = np.arange(count**k).reshape([count] * k)
        reached = [
            numbers[tuple(map(slice, a, b + 1))].ravel() for a, b in zip(first, last, strict=True)
        ]
        boxes, members = (
            np.concatenate(reached),
            np.repeat(range(len(self)), list(map(len, reached))),
        )
        starts = np.r_[0, np.cumsum(np.bincount(boxes, minlength=count**k))]
        return origin, step, starts, members[np.argsort(boxes, kind="stable")]

    def find(self, points: Array) -> tuple[Array, Array]:
        """Return the simplex that holds each point (n, k), and its barycentric coordinates there.

        A point outside all of them gets one that is near, in which a coordinate is negative.
        """
        from adaptive_dd.geometry.simplex_maps import find

        roots, own = np.zeros(len(points), np.int64), np.zeros((len(points), len(self.axes)))
        points = np.array(np.nan_to_num(points), float, order="C")
        find(*self._maps, self._inverses, self._bulging, *self._grid, points, roots, own)
        return roots, np.column_stack([1 - own.sum(axis=1), own])

    @cached_property
    def _inverses(self) -> Array:
        corners = self._maps[0]
        return np.ascontiguousarray(np.linalg.inv((corners[:, 1:] - corners[:, :1]).swapaxes(1, 2)))

    @cached_property
    def _bulging(self) -> Array:
        """How far below zero the straight simplex's coordinates go on a curved one, with room."""
        points = self.place(np.arange(len(self)), lattice(len(self.axes), 8))[0]
        own = (points - self._maps[0][:, :1]) @ self._inverses.swapaxes(1, 2)
        return 0.02 + 1.2 * np.maximum(-own.min(axis=(1, 2)), own.sum(axis=2).max(axis=1) - 1)

    def located(self, points: Array) -> tuple[Array, Array]:
        """Return each point's simplex, and the points (n, d) with its parameters on the `axes`."""
        roots, barycentric = self.find(points[:, self.axes])
        inside = points.copy()
        inside[:, self.axes] = to_parameters(barycentric, self.apexes[roots])
        return roots, inside

    @cached_property
    def face_numbers(self) -> Array:
        """Number the sides (n, k + 1) that face each corner, alike where simplices share one."""
        k = len(self.axes)
        sides = np.stack([np.delete(self.corners, j, axis=1) for j in range(k + 1)], axis=1)
        found = np.unique(np.sort(sides).reshape(-1, k), axis=0, return_inverse=True)[1]
        return found.reshape(-1, k + 1)

    @cached_property
    def is_wall(self) -> Array:
        """Tell which sides (n, k + 1) are on the boundary."""
        return np.bincount(self.face_numbers.ravel())[self.face_numbers] == 1

    def on_faces(self, faces: Faces, shares: Array) -> tuple[Array, Array]:
        """Return points and outward normals (n, q, k), at `shares` (q, k) of sides' corners."""
        k = len(self.axes)
        own = np.array([np.insert(shares, j, 0, axis=1) for j in range(k + 1)])[faces.opposite]
        points, slopes = self.place(faces.roots, own)
        outward = np.vstack([np.ones(k), -np.eye(k)])[faces.opposite]
        normals = np.einsum("nqji,nj->nqi", np.linalg.inv(slopes), outward)
        return points, normals / np.linalg.norm(normals, axis=2, keepdims=True)
