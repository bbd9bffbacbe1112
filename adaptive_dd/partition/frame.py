"""A subdomain's own coordinates, in which it spans [-1, 1]^d."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.geometry.domain import Domain

_SLANT_MUST_SAVE = 0.7
"""Slanted axes are used only if they shrink the enclosing cell to this share or less."""


@dataclass(frozen=True, eq=False)
class Frame:
    """own = matrix @ unit + shift."""

    matrix: Array
    shift: Array

    @classmethod
    def around(cls, points: Array, slants: Sequence[Array] = ()) -> "Frame":
        """Return a tight frame around `points`; each of `slants` may replace one axis."""
        best = cls._along(np.eye(points.shape[1]), points)
        limit = _SLANT_MUST_SAVE * best.volume
        for chosen in [*combinations(slants, 1), *combinations(slants, 2)]:
            directions = np.eye(points.shape[1])
            for slant in chosen:
                directions[np.argmax(np.abs(slant))] = slant
            if abs(np.linalg.det(directions)) > 0.1:
                frame = cls._along(directions, points)
                if frame.volume < limit:
                    best, limit = frame, frame.volume
        return best

    @classmethod
    def _along(cls, directions: Array, points: Array) -> "Frame":
        spans = directions @ points.T
        low, high = spans.min(axis=1), spans.max(axis=1)
        half = np.maximum((high - low) / 2, 1e-12)
        return cls(directions / half[:, None], -(high + low) / 2 / half)

    @classmethod
    def from_json(cls, given: Mapping[str, Any], domain: Domain) -> "Frame":
        d = domain.dimension
        matrix = np.array(given["frame"], float).reshape(d, d) * domain.half
        frame = cls(matrix, -matrix @ domain.to_unit(np.array(given["center"], float)))
        if not frame.is_regular:
            raise ValueError("a frame cannot be inverted")
        return frame

    def to_json(self, domain: Domain) -> dict[str, Any]:
        """Return the frame in the user's units: own = frame @ (point - center)."""
        center = domain.to_user(self.to_unit(np.zeros(domain.dimension)))
        return {"center": center.tolist(), "frame": (self.matrix / domain.half).tolist()}

    @property
    def is_regular(self) -> bool:
        return bool(np.isfinite(self.affine).all() and np.linalg.cond(self.matrix) < 1e12)

    @cached_property
    def inverse(self) -> Array:
        return np.linalg.inv(self.matrix)

    @cached_property
    def volume(self) -> float:
        """The frame's cell as a share of the unit cube."""
        return 1 / abs(float(np.linalg.det(self.matrix)))

    @cached_property
    def affine(self) -> Array:
        """The matrix with the shift as one more column, shape (d, d + 1)."""
        return np.ascontiguousarray(np.column_stack([self.matrix, self.shift]))

    def to_own(self, points: Array) -> Array:
        return points @ self.matrix.T + self.shift

    def to_unit(self, points: Array) -> Array:
        return (points - self.shift) @ self.inverse.T

    def chain_rule(self, derivatives: Sequence[Orders]) -> tuple[list[Orders], Array]:
        """Return own derivatives, and T such that unit derivative i = sum_j T[i, j] * own j."""
        expansions = []
        for orders in derivatives:
            terms: dict[Orders, float] = {(0,) * len(orders): 1.0}
            for axis in np.repeat(np.arange(len(orders)), orders):
                raised: dict[Orders, float] = defaultdict(float)
                for own, weight in terms.items():
                    for k in np.flatnonzero(self.matrix[:, axis]):
                        raised[(*own[:k], own[k] + 1, *own[k + 1 :])] += (
                            weight * self.matrix[k, axis]
                        )
                terms = raised
            expansions.append(terms)
        owns = sorted({own for terms in expansions for own in terms})
        return owns, np.array([[terms.get(own, 0.0) for own in owns] for terms in expansions])
