"""The windows that blend overlapping subnets into one smooth function, as in an FBPINN.

A subnet's bump is prod_j (1 - s_j^2)^power, where s spans [-1, 1] on its cell and on the overlap
around it. Its window is its bump over the sum of all bumps (Moseley, Markham and Nissen-Meyer,
"Finite Basis Physics-Informed Neural Networks").
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import comb, prod
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.partition.frame import Frame


@dataclass(frozen=True, eq=False)
class Windows:
    """Each of `supports` maps a subnet's cell, with its overlap, onto [-1, 1]^d."""

    supports: tuple[Frame, ...]
    power: int

    @classmethod
    def around(cls, cells: Sequence[Frame], overlap: float, order: int) -> "Windows":
        """Widen each cell by the share `overlap`, for equations of this `order`."""
        wider = (Frame(cell.matrix / (1 + overlap), cell.shift / (1 + overlap)) for cell in cells)
        return cls(tuple(wider), order + 1)

    @classmethod
    def from_json(cls, given: Mapping[str, Any], domain: Domain) -> "Windows":
        return cls(
            tuple(Frame.from_json(each, domain) for each in given["supports"]), given["power"]
        )

    def to_json(self, domain: Domain) -> dict[str, Any]:
        return {"power": self.power, "supports": [each.to_json(domain) for each in self.supports]}

    def covering(self, points: Array) -> Array:
        """Tell which subnets reach each of `points` (n, d), shape (subnets, n)."""
        return np.array([(np.abs(each.to_own(points)) < 1).all(axis=1) for each in self.supports])

    def jets(self, points: Array, orders: Sequence[Orders]) -> Array:
        """Return derivatives of the windows, shape (subnets, len(orders), n).

        `orders` start with the value, rise, and are closed under lowering.
        """
        bumps = np.array([self._bump(support, points, orders) for support in self.supports])
        total, windows = bumps.sum(axis=0), np.zeros_like(bumps)
        total[0] = np.where(total[0] > 0, total[0], 1)
        for upper, pairs in enumerate(_leibniz(orders)):
            known = sum(n * windows[:, a] * total[b] for n, a, b in pairs if a != upper)
            windows[:, upper] = (bumps[:, upper] - known) / total[0]
        return windows

    def _bump(self, support: Frame, points: Array, orders: Sequence[Orders]) -> Array:
        shape, bump = Polynomial([1, 0, -1]) ** self.power, np.zeros((len(orders), len(points)))
        bump[0] = 1
        for row, own in zip(support.matrix, support.to_own(points).T, strict=True):
            factor = np.array([shape.deriv(sum(n))(own) * np.prod(row**n) for n in orders])
            factor[0] = (1 - own**2) ** self.power  # Near an edge, the expanded form cancels.
            bump = multiplied(bump, np.where(np.abs(own) < 1, factor, 0), orders)
        return bump


def _leibniz(orders: Sequence[Orders]) -> list[list[tuple[int, int, int]]]:
    """Return, for each derivative of a product, its terms: a binomial and the factors' rows."""
    rows = {each: row for row, each in enumerate(orders)}
    return [
        [
            (prod(map(comb, upper, lower)), rows[lower], rows[tuple(np.subtract(upper, lower))])
            for lower in product(*(range(n + 1) for n in upper))
        ]
        for upper in orders
    ]


def multiplied(first: Array, second: Array, orders: Sequence[Orders]) -> Array:
    """Return the jets of a product, from jets that are (..., len(orders), n)."""
    rows = (
        sum(n * first[..., a, :] * second[..., b, :] for n, a, b in pairs)
        for pairs in _leibniz(orders)
    )
    return np.stack(list(rows), axis=-2)
