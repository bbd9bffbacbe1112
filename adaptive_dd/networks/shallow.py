"""Shallow subnets: one hidden layer of fixed sines, and a last layer that is solved for.

All of them share their hidden layer, each in the own coordinates of its box. With a low bandwidth,
C(p + d, d) such sines span nearly the same functions as the polynomials of degree p, and so
converge as fast. A higher bandwidth suits waves.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import comb, exp, lgamma, log
from typing import overload

import numpy as np
from scipy.linalg import qr

from adaptive_dd.arrays import Array, sobol
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.networks.norms import LayerNorms
from adaptive_dd.networks.scattered import Scattered
from adaptive_dd.networks.subnet import Subnet
from adaptive_dd.partition.frame import Frame
from adaptive_dd.partition.tile_frames import Frames

LAST_TERM = 3e-11
"""The default bandwidth leaves this much of a sine in its terms of the highest degree.

With more, the sines cannot make a smooth function accurately; with less, they differ from each
other by little more than rounding.
"""

_CANDIDATES_PER_FEATURE, _MOST_PIVOTED = 4, 400
WORK_PER_SINE = 400


def width_of(dimension: int, degree: int) -> int:
    return comb(degree + dimension, dimension)


def degree_of(dimension: int, width: int) -> int:
    """Return the least degree that has as many polynomials as `width`."""
    return next(degree for degree in range(1, width + 2) if width_of(dimension, degree) >= width)


def default_bandwidth(degree: int, last_term: float = LAST_TERM) -> float:
    """Solve (bandwidth / 2)^degree / degree! = last_term, the size of a sine's Chebyshev terms."""
    return 2 * exp((log(last_term) + lgamma(degree + 1)) / degree)


@dataclass(frozen=True, eq=False)
class Features:
    """The hidden layer sin(frequencies @ x + phases), with shapes (width, d) and (width,)."""

    frequencies: Array
    phases: Array

    @property
    def width(self) -> int:
        return len(self.phases)

    @cached_property
    def degree(self) -> int:
        return degree_of(self.frequencies.shape[1], self.width)

    @property
    def bandwidth(self) -> float:
        return float(np.linalg.norm(self.frequencies, axis=1).max())

    @cached_property
    def _layer(self) -> Array:
        """Each axis's frequencies and then the phases, as rows that the kernels can read whole."""
        from adaptive_dd.networks.kernels.lanes import LANES

        layer = np.vstack([self.frequencies.T, self.phases])
        return np.ascontiguousarray(np.pad(layer, ((0, 0), (0, -self.width % LANES))))

    def at(self, frames: Frames, own: Array, owners: Array, orders: Sequence[Orders]) -> Scattered:
        return Scattered(self._layer, self.width, frames, own, owners, orders)

    def derivatives(
        self,
        points: Array,
        orders: Sequence[Orders],
        directions: Array | None = None,
        slopes: Array | None = None,
        out: Array | None = None,
    ) -> Array:
        """Return derivatives at `points` in own coordinates, shape (n, len(orders), width).

        They are along the own axes, or else along the columns of `directions` (d, d). With `slopes`
        (n, m, len(orders)), m such sums of them take their place.
        """
        from adaptive_dd.networks.kernels.sines import tabulate  # Importing it compiles it.

        rows = len(orders) if slopes is None else slopes.shape[1]
        out = np.empty((len(points), rows, self.width)) if out is None else out
        along = np.eye(points.shape[1]) if directions is None else directions
        sums = np.empty((0, 0, 0)) if slopes is None else slopes
        given = (np.array(each, float, order="C") for each in (points, along, sums))
        tabulate(self._layer, np.array(orders, np.int64), *given, out)
        return out


@lru_cache(maxsize=64)
def features_for(dimension: int, width: int, bandwidth: float | None = None) -> Features:
    """Return a constant and sines whose frequencies fill the ball of radius `bandwidth`."""
    directions, phases = _spread(dimension, width)
    return Features(
        (bandwidth or default_bandwidth(degree_of(dimension, width))) * directions, phases
    )


@lru_cache(maxsize=64)
def _spread(dimension: int, width: int) -> tuple[Array, Array]:
    """Return frequencies in the unit ball, and phases. Pivoted QR picks those that differ most."""
    count = width * (_CANDIDATES_PER_FEATURE if width < _MOST_PIVOTED else 1)
    cube = sobol(dimension + 2, count.bit_length(), seed=5)[:count]
    directions = cube[:, 2:] / np.linalg.norm(cube[:, 2:], axis=1, keepdims=True)
    directions *= np.abs(cube[:, :1]) ** (1 / (dimension + 1))
    phases, chosen = np.pi * cube[:, 1], np.arange(width - 1)
    if count > width:
        pool = Features(default_bandwidth(degree_of(dimension, width)) * directions, phases)
        points = np.sin(np.pi / 2 * sobol(dimension, (2 * width).bit_length(), seed=6))
        values = pool.derivatives(points, [(0,) * dimension])[:, 0]
        chosen = qr(values - values.mean(axis=0), mode="r", pivoting=True)[1][: width - 1]
    return np.vstack([np.zeros(dimension), directions[chosen]]), np.r_[np.pi / 2, phases[chosen]]


@dataclass(frozen=True, eq=False)
class ShallowSubnets(Sequence[Subnet]):
    """Boxes (subnets, d) in unit coordinates, and last layers (subnets, fields, width).

    The boxes of cells are turned about their centres, as `Frames` says.
    """

    features: Features
    lower: Array
    upper: Array
    weights: Array
    turns: Array | None = None

    def __len__(self) -> int:
        return len(self.weights)

    @overload
    def __getitem__(self, k: int) -> Subnet: ...

    @overload
    def __getitem__(self, k: slice) -> Sequence[Subnet]: ...

    def __getitem__(self, k: int | slice) -> Subnet | Sequence[Subnet]:
        """Return one of them as an ordinary network."""
        if isinstance(k, slice):
            return [self[each] for each in range(len(self))[k]]
        last, half = self.weights[k], self.half[k]
        matrix = (np.eye(len(half)) if self.turns is None else self.turns[k]) / half[:, None]
        parts = (self.features.frequencies, self.features.phases, last, np.zeros(len(last)))
        return Subnet(
            (len(half), self.features.width, len(last)),
            "sine",
            Frame(matrix, -matrix @ self.center[k]),
            np.concatenate([part.ravel() for part in parts]),
        )

    def only(self, rows: Array) -> "ShallowSubnets":
        turns = None if self.turns is None else self.turns[rows]
        return ShallowSubnets(
            self.features, self.lower[rows], self.upper[rows], self.weights[rows], turns
        )

    @classmethod
    def joined(cls, parts: Sequence["ShallowSubnets"]) -> "ShallowSubnets":
        names = ["lower", "upper", "weights", *["turns"] * (parts[0].turns is not None)]
        return cls(
            parts[0].features,
            *(np.concatenate([getattr(p, name) for p in parts]) for name in names),
        )

    @cached_property
    def frames(self) -> Frames:
        return Frames.between(self.lower, self.upper, self.turns)

    @property
    def center(self) -> Array:
        return self.frames.center

    @property
    def half(self) -> Array:
        return self.frames.half

    def jets(self, points: Array, owners: Array, orders: Sequence[Orders]) -> Array:
        """Return derivatives by unit coordinates, shape (fields, len(orders), n)."""
        scattered = self.features.at(
            self.frames, self.frames.to_own(points, owners), owners, orders
        )
        jets = scattered.jets(self.weights[scattered.tiles]).transpose(1, 2, 0)
        return jets * self.frames.stretch(orders)[owners].T if np.any(orders) else jets

    def norms_and_widths(self) -> list[tuple[tuple[LayerNorms, ...], int]]:
        (hidden, _), width, last = self[0].norms, max(self[0].sizes), self.weights
        spectral, norm21 = np.linalg.norm(last, 2, axis=(1, 2)), np.linalg.norm(last, axis=2).sum(1)
        return [
            ((hidden, own), width) for own in map(LayerNorms, spectral.tolist(), norm21.tolist())
        ]

    def largest_in_own(self, slopes: Array, owners: Array, orders: Sequence[Orders]) -> Array:
        """Return each subnet's largest slope (m, orders, n), taken by its own coordinates."""
        stretch, largest = self.frames.stretch(orders), np.zeros(len(self))
        np.maximum.at(largest, owners, (np.abs(slopes).max(axis=0) * stretch[owners].T).max(axis=0))
        return largest
