"""Narrow peaks in the sources and the data, which a large tile's points could all miss.

A residual cannot show what no point sees, so such tiles are split before anything is solved.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from adaptive_dd.arrays import Array, rms
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.scaling.at_rest import Datum, data_at_rest

PEAKED = 5.0
"""Data whose largest departure from their median is this many times the typical one have a peak."""

_STEEPEST = 3.0
"""A peak that falls by more than this between a tile's points is badly integrated by them."""

_KEPT, _CLIMBS = 256, 8


def _climbed(size: Callable[[Array], Array], points: Array, free: Array) -> Array:
    """Return points on the peaks of `size`, found from `points` by moving along the `free` axes."""
    rng, sizes = np.random.default_rng(0), size(points)
    if not sizes.max() > PEAKED * rms(sizes):
        return points[:0]
    step = 2 * len(points) ** (-1 / max(free.sum(), 1))
    for _ in range(_CLIMBS):
        if np.count_nonzero(sizes > sizes.max() / 10) >= _KEPT:
            break
        best = np.argsort(sizes)[-_KEPT // 4 :]
        moves = step * free * rng.standard_normal((16, len(best), points.shape[1]))
        nearby = np.clip(points[best] + moves, -1, 1).reshape(-1, points.shape[1])
        points, sizes, step = np.vstack([points, nearby]), np.r_[sizes, size(nearby)], step / 2
    high = np.flatnonzero(sizes > sizes.max() / 10)
    return points[rng.permutation(high)[: 4 * _KEPT]]


class Peaks:
    """Points on the peaks of one source, or of one condition's data."""

    def __init__(self, datum: Datum) -> None:
        self._datum, self._free = datum, datum.free
        self._base = float(np.median(np.nan_to_num(datum.at(datum.points[:4096]))))
        self.points = _climbed(self._size, datum.points, self._free)

    def _size(self, points: Array) -> Array:
        return np.nan_to_num(np.abs(self._datum.at(points) - self._base))

    def unseen_axes(self, tile: Tile, degree: int) -> list[int]:
        """Return the axes along which a peak in the tile is narrower than its points are apart."""
        own = (self.points - tile.center) / tile.half
        own = own[(np.abs(own) <= 1).all(axis=1)]
        if not len(own):
            return []
        point = tile.center + tile.half * own[np.abs(own).max(axis=1).argmin()]
        steps = np.diag(tile.half * self._free * 1.5 / (degree + 1))
        sizes = self._size(np.clip(np.vstack([point, point - steps, point + steps]), -1, 1))
        return np.flatnonzero(sizes[1:].reshape(2, -1).max(axis=0) < sizes[0] / _STEEPEST).tolist()


@lru_cache(maxsize=16)
def peaks_of(problem: Problem) -> list[Peaks]:
    return [peaks for peaks in map(Peaks, data_at_rest(problem)) if len(peaks.points)]
