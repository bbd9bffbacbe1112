"""Shallow subnets at points that each belong to some tile, as a linear map of their last layers."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.partition.tile_frames import Frames
from adaptive_dd.threads import in_pieces

WORK_PER_WAVE, WORK_PER_TERM = 60, 6
"""For each point and feature: its sine and cosine, and its part in one derivative of one field."""


class Scattered:
    """The points `own` (n, d) of the tiles `owners` (n,), of which `tiles` are the distinct ones.

    Last layers are (len(tiles), fields, width). Jets are (n, fields, orders), along the frames'
    `directions`.
    """

    def __init__(
        self,
        layer: Array,
        width: int,
        frames: Frames,
        own: Array,
        owners: Array,
        orders: Sequence[Orders],
    ) -> None:
        from adaptive_dd.networks.kernels.sums import sort_by_tile  # Importing it compiles it.

        counts = np.bincount(owners)
        self.tiles, self._width = np.flatnonzero(counts), width
        ends, order = np.cumsum(counts), np.empty(len(owners), np.int64)
        starts = np.append(0, ends[self.tiles])
        sort_by_tile(np.array(owners, np.int64), ends, order)
        self._shape = len(own), len(orders)
        self._given = (
            layer,
            np.array(orders, np.int64).reshape(len(orders), -1),
            np.require(own, float, ["C", "W"]),
            order,
            starts,
            frames.directions[self.tiles],
        )

    def work(self, fields: int) -> float:
        points, orders = self._shape
        return points * self._width * (WORK_PER_WAVE + WORK_PER_TERM * fields * orders)

    def _run(self, kernel: Callable[..., None], weights: Array, jets: Array) -> None:
        work = self.work(weights.shape[1])
        in_pieces(partial(kernel, *self._given, weights, jets), len(self.tiles), work)

    def jets(self, weights: Array) -> Array:
        from adaptive_dd.networks.kernels.sums import sum_up

        jets = np.empty((self._shape[0], weights.shape[1], self._shape[1]))
        self._run(sum_up, np.array(weights, float, order="C"), jets)
        return jets

    def pullback(self, jets: Array) -> Array:
        from adaptive_dd.networks.kernels.sums import pull_back

        weights = np.empty((len(self.tiles), jets.shape[1], self._width))
        self._run(pull_back, weights, np.ascontiguousarray(jets))
        return weights
