"""Shallow subnets at points that each belong to some tile, as a linear map of their last layers."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.partition.tile_frames import Frames
from adaptive_dd.threads import cores_for, side_by_side

WORK_PER_WAVE, WORK_PER_TERM = 60, 6
"""For each point and feature: its sine and cosine, and its part in one derivative of one field."""


class Scattered:
    """The points `own` (n, d) of the tiles `owners` (n,), of which `tiles` are the distinct ones.

    Last layers are (len(tiles), fields, width). Jets are (n, fields, orders), along the frames'
    `directions`.
    """

    def __init__(
        self,
        layer: tuple[Array, Array],
        frames: Frames,
        own: Array,
        owners: Array,
        orders: Sequence[Orders],
    ) -> None:
        self._order = np.argsort(owners, kind="stable")
        ranked = owners[self._order]
        self._starts = np.r_[np.flatnonzero(np.diff(ranked, prepend=-1)), len(owners)]
        self.tiles, self._own = (
            ranked[self._starts[:-1]].astype(np.int64),
            np.array(own, float, order="C"),
        )
        self._orders = np.array(orders, np.int64).reshape(len(orders), -1)
        self._layer = (
            *(np.array(part, float, order="C") for part in layer),
            frames.directions,
            self._orders,
        )

    def work(self, fields: int) -> float:
        return (
            len(self._own)
            * len(self._layer[1])
            * (WORK_PER_WAVE + WORK_PER_TERM * fields * len(self._orders))
        )

    def _run(self, kernel: Callable[..., None], weights: Array, jets: Array) -> None:
        work = self.work(weights.shape[1])
        ends = np.searchsorted(self._starts, np.linspace(0, len(jets), cores_for(work) + 1))
        jobs = [
            partial(
                kernel,
                self._own,
                self._order,
                self._starts[a : b + 1],
                self.tiles[a:b],
                *self._layer,
                weights[a:b],
                jets,
            )
            for a, b in pairwise(ends)
        ]
        side_by_side(jobs, work)

    def jets(self, weights: Array) -> Array:
        from adaptive_dd.networks.kernels.sums import sum_up  # Importing it compiles it.

        jets = np.empty((len(self._own), weights.shape[1], len(self._orders)))
        self._run(sum_up, np.array(weights, float, order="C"), jets)
        return jets

    def pullback(self, jets: Array) -> Array:
        from adaptive_dd.networks.kernels.sums import pull_back

        weights = np.empty((len(self.tiles), jets.shape[1], len(self._layer[1])))
        self._run(pull_back, weights, np.ascontiguousarray(jets))
        return weights
