"""The part of the user's coordinates that a picture shows, where ranges are endless or vary."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adaptive_dd.arrays import Array, sobol
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.positions import FieldsAt, positions_of, unit_points

_TAIL_SHOWN = 0.6
"""The share of an endless range's tail that is drawn, which is one and a half of its length."""


@dataclass(frozen=True, eq=False)
class Viewport:
    """A box in the user's coordinates. Its own points span [-1, 1]^d, like the domain's."""

    domain: Domain
    fields_at: FieldsAt = None

    def trimmed(self, unit: Array) -> Array:
        """Return points in unit coordinates, drawn in from infinity to the picture's edge."""
        domain, ends = self.domain, np.outer([-1.0, 1.0], np.ones(self.domain.dimension))
        for axis, sign in domain.map.far_ends:
            left_out = (1 - _TAIL_SHOWN) * domain.map.stretches[axis].length / domain.half[axis]
            ends[int(sign > 0), axis] = sign * (1 - left_out)
        return np.clip(unit, *ends)

    @cached_property
    def corners(self) -> Array:
        """The lower and the upper corner, (2, d)."""
        domain = self.domain
        if not domain.map:
            return np.array([domain.lower, domain.upper])
        rim = self.trimmed(np.clip(1.3 * sobol(domain.dimension, 10), -1, 1))
        positions = positions_of(rim, domain, self.fields_at)
        return np.array([np.nanmin(positions, axis=0), np.nanmax(positions, axis=0)])

    def to_user(self, own: Array) -> Array:
        return self.corners[0] * ((1 - own) / 2) + self.corners[1] * ((1 + own) / 2)

    def to_unit(self, own: Array) -> Array:
        if not self.domain.map:
            return own
        return np.nan_to_num(unit_points(self.to_user(own), self.domain, self.fields_at), nan=2.0)

    def from_unit(self, unit: Array) -> Array:
        """Return points (n, d), or one point, in own coordinates."""
        if not self.domain.map:
            return unit
        positions = positions_of(self.trimmed(np.atleast_2d(unit)), self.domain, self.fields_at)
        own = (2 * positions - self.corners.sum(axis=0)) / np.ptp(self.corners, axis=0)
        return own.reshape(unit.shape)
