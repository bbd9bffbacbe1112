"""One side of a group's runs as a linear map, from the tiles' coefficients to jets (n, fields, orders).

Boxes have the same points as many others, so their jets are products with a few tables. Each cell
has its own points, at which the sines are summed anew.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.networks.shallow import WORK_PER_SINE
from adaptive_dd.partition.tile_frames import Frames
from adaptive_dd.tiles.discretisation.bases import Bases, Basis

WORK_PER_CALL = 5e5


class Side(NamedTuple):
    """Each run's tile, and its points in that tile's own coordinates."""

    owners: Array
    own: Sequence[Array]
    orders: Sequence[Orders]
    fields: int


class _Batch(NamedTuple):
    """Runs that share a table: their tiles (runs,) and their rows (runs, n)."""

    table: Array
    owners: Array
    rows: Array


class Tabled:
    """`work` is that of one product."""

    def __init__(self, side: Side, tables: Bases, bases: Sequence[Basis], frames: Frames) -> None:
        seen: dict[tuple[int, int], tuple[int, Array]] = {}
        self._tables = []
        for k, own in zip(side.owners.tolist(), side.own, strict=True):
            basis = bases[k]
            if (name := (basis.key, id(own))) not in seen:
                key = hash((basis.key, own.tobytes(), *side.orders))
                seen[name] = key, tables.table(basis, own, side.orders)
            self._tables.append(seen[name])
        starts = np.cumsum([0, *map(len, side.own)])
        self._batches = [
            _Batch(
                self._tables[runs[0]][1],
                side.owners[runs],
                starts[runs, None] + np.arange(len(side.own[runs[0]])),
            )
            for _, runs in rows_by_label(np.array([key for key, _ in self._tables]))
        ]
        self._shape = starts[-1], side.fields, len(side.orders)
        self.work = 3.0 * tables.features.width * np.prod(self._shape) + WORK_PER_CALL * len(
            self._batches
        )

    def key(self, run: int) -> Hashable:
        """Return what is equal for runs with equal tables."""
        return self._tables[run][0]

    def jacobian(self, run: int, slopes: Array) -> Array:
        """Return `slopes` (n, m, orders) times the basis's derivatives at a run: (n, m, width)."""
        return slopes @ self._tables[run][1]

    def jets(self, coefficients: Array) -> Array:
        jets = np.empty(self._shape)
        for table, owners, rows in self._batches:
            width = table.shape[2]
            found = coefficients[owners].reshape(-1, width) @ table.reshape(-1, width).T
            jets[rows] = found.reshape(len(owners), -1, *table.shape[:2]).swapaxes(1, 2)
        return jets

    def add_pullback(self, cotangents: Array, gradient: Array) -> None:
        for table, owners, rows in self._batches:
            flat = cotangents[rows].swapaxes(1, 2).reshape(len(owners) * self._shape[1], -1)
            found = flat @ table.reshape(-1, table.shape[2])
            np.add.at(gradient, owners, found.reshape(len(owners), self._shape[1], -1))


class Summed:
    def __init__(self, side: Side, tables: Bases, bases: Sequence[Basis], frames: Frames) -> None:
        self._side, self._tables, self._bases, self._frames = side, tables, bases, frames
        owners = np.repeat(side.owners, list(map(len, side.own)))
        self._points = tables.features.at(frames, np.concatenate(side.own), owners, side.orders)
        self._to_weights = [bases[k].to_weights for k in self._points.tiles.tolist()]
        self.work = self._points.work(side.fields) + 30 * tables.features.width**2 * len(
            self._to_weights
        )

    def key(self, run: int) -> Hashable:
        return None

    def jacobian(self, run: int, slopes: Array) -> Array:
        k, features, orders = self._side.owners[run], self._tables.features, self._side.orders
        plain = features.derivatives(self._side.own[run], orders, self._frames.directions[k])
        is_shorter = slopes.shape[1] < len(orders)
        plain = slopes @ plain if is_shorter else plain
        self._tables.meter.add(
            plain.size * 2 * features.width + WORK_PER_SINE / 2 * plain[:, 0].size
        )
        table = (plain.reshape(-1, features.width) @ self._bases[k].to_weights.T).reshape(
            plain.shape
        )
        return table if is_shorter else slopes @ table

    def jets(self, coefficients: Array) -> Array:
        weights = list(map(np.matmul, coefficients[self._points.tiles], self._to_weights))
        return self._points.jets(np.array(weights))

    def add_pullback(self, cotangents: Array, gradient: Array) -> None:
        pairs = zip(self._points.pullback(cotangents), self._to_weights, strict=True)
        gradient[self._points.tiles] += [slopes @ to_weights.T for slopes, to_weights in pairs]
