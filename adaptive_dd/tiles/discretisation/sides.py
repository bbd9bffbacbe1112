"""One side of a group's runs, as a linear map from coefficients to jets (n, fields, orders).

Boxes have the same points as many others, so their jets are products with a few tables. Each cell
has its own points, at which the sines are summed anew.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.linalg.devices import Device
from adaptive_dd.linalg.products import Products, products_with
from adaptive_dd.networks.scattered import WORK_PER_TERM, WORK_PER_WAVE
from adaptive_dd.partition.tile_frames import Frames
from adaptive_dd.tiles.discretisation.bases import Bases, Basis


class Side(NamedTuple):
    """Each run's tile, and its points in that tile's own coordinates."""

    owners: Array
    own: Sequence[Array]
    orders: Sequence[Orders]
    fields: int


class Tabled:
    """`work` is that of one product."""

    def __init__(self, side: Side, tables: Bases, bases: Sequence[Basis], frames: Frames) -> None:
        seen: dict[tuple[int, int], tuple[int, Array]] = {}
        self._side, self._tables = side, []
        for k, own in zip(side.owners.tolist(), side.own, strict=True):
            basis = bases[k]
            if (name := (basis.key, id(own))) not in seen:
                key = hash((basis.key, own.tobytes(), *side.orders))
                seen[name] = key, tables.table(basis, own, side.orders)
            self._tables.append(seen[name])
        # Equal tables must go together whether or not they are one array, or rounding would differ.
        distinct = dict(seen.values())
        self._products = Products([distinct[key] for key, _ in self._tables], side.fields)
        self.work = self._products.work

    def key(self, run: int) -> Hashable:
        """Return what is equal for runs with equal tables."""
        return self._tables[run][0]

    def jacobians(self, runs: Array, slopes: Array, device: Device) -> Any:
        """Return `slopes` (runs, n, m, orders) times the basis's derivatives, on the device."""
        keys, tables = zip(*(self._tables[run] for run in runs.tolist()), strict=True)
        stacked = tables[0][None] if len(set(keys)) == 1 else np.array(tables)
        return device.put(slopes) @ device.put(stacked)

    def jets(self, coefficients: Array) -> Array:
        return self._products.times(coefficients[self._side.owners])

    def pullback(self, cotangents: Array) -> tuple[Array, Array]:
        return self._side.owners, self._products.transposed(cotangents)


class Summed:
    def __init__(self, side: Side, tables: Bases, bases: Sequence[Basis], frames: Frames) -> None:
        self._side, self._tables, self._bases, self._frames = side, tables, bases, frames
        owners = np.repeat(side.owners, list(map(len, side.own)))
        self._points = tables.features.at(frames, np.concatenate(side.own), owners, side.orders)
        to_weights = [bases[k].to_weights for k in self._points.tiles.tolist()]
        self._to_weights = products_with(to_weights, side.fields)
        self.work = self._points.work(side.fields) + self._to_weights.work

    def key(self, run: int) -> Hashable:
        return None

    def jacobians(self, runs: Array, slopes: Array, device: Device) -> Any:
        """The basis is applied to the sines' derivatives or to their sums, whichever are fewer."""
        features, (count, n, m, orders) = self._tables.features, slopes.shape
        owners, is_shorter = self._side.owners[runs].tolist(), m < orders
        plain = np.empty((count, n, min(m, orders), features.width))
        for k, run, own, out in zip(owners, runs.tolist(), slopes, plain, strict=True):
            points, along = self._side.own[run], self._frames.directions[k]
            features.derivatives(points, self._side.orders, along, own if is_shorter else None, out)
        sines = WORK_PER_WAVE + WORK_PER_TERM * orders * (m if is_shorter else 4)
        self._tables.meter.add(features.width * (2 * plain.size + sines * count * n))
        bases = [self._bases[k].to_weights for k in owners]
        to_weights = device.put(bases[0][None] if count == 1 else np.array(bases)).swapaxes(1, 2)
        table = (device.put(plain).reshape(count, -1, features.width) @ to_weights).reshape(
            plain.shape
        )
        return table if is_shorter else device.put(slopes) @ table

    def jets(self, coefficients: Array) -> Array:
        return self._points.jets(self._to_weights.transposed(coefficients[self._points.tiles]))

    def pullback(self, cotangents: Array) -> tuple[Array, Array]:
        return self._points.tiles, self._to_weights.times(self._points.pullback(cotangents))
