"""The own coordinates of many tiles at once."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.symbols import Orders


@dataclass(frozen=True, eq=False)
class Frames:
    """own = turn @ (unit - center) / half, with shapes (tiles, d, d), (tiles, d) and (tiles, d).

    Boxes have no `turns`. A cell's own axes follow its shape, and `half` is their length.
    `owners` are a tile for each point, or one for all of them.
    """

    center: Array
    half: Array
    turns: Array | None = None

    @classmethod
    def between(cls, lower: Array, upper: Array, turns: Array | None = None) -> "Frames":
        return cls((upper + lower) / 2, (upper - lower) / 2, turns)

    @cached_property
    def _axes(self) -> Array:
        assert self.turns is not None
        return np.linalg.inv(self.turns)

    def to_own(self, points: Array, owners: Array | int) -> Array:
        return self.steps_to_own(points - self.center.take(owners, axis=0), owners)

    def steps_to_own(self, steps: Array, owners: Array | int) -> Array:
        if self.turns is not None:
            steps = np.einsum("...ij,...j->...i", self.turns.take(owners, axis=0), steps)
        return steps / self.half.take(owners, axis=0)

    def to_unit(self, own: Array, owners: Array | int) -> Array:
        steps = self.half.take(owners, axis=0) * own
        if self.turns is not None:
            steps = np.einsum("...ij,...j->...i", self._axes.take(owners, axis=0), steps)
        return self.center.take(owners, axis=0) + steps

    @cached_property
    def reach(self) -> Array:
        """How far a step along each unit axis must go to have length 1 in own coordinates."""
        if self.turns is None:
            return self.half
        return 1 / np.linalg.norm(self.turns / self.half[..., None], axis=1)

    @cached_property
    def directions(self) -> Array:
        """Those steps in own coordinates, as the columns of (tiles, d, d)."""
        count, d = self.half.shape
        if self.turns is None:
            return np.tile(np.eye(d), (count, 1, 1))
        return np.ascontiguousarray(self.turns / self.half[..., None] * self.reach[:, None])

    def stretch(self, orders: Sequence[Orders]) -> Array:
        """Return the factors (tiles, orders) from derivatives by those steps to unit axes."""
        return (self.reach[:, None] ** -np.array(orders)).prod(axis=2)
