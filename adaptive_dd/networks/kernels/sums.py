"""Sums of sines and of their derivatives at scattered points, and the transpose of that map.

Where no two tiles have the same points, computing each sine again is faster than reading a table of
them from memory, and takes none.
"""

import numpy as np
from numba import njit

from adaptive_dd.arrays import Array
from adaptive_dd.compiling import cached
from adaptive_dd.networks.kernels import lanes
from adaptive_dd.networks.kernels.lanes import LANES, load, multiply_add, sin_cos, splat, store

_ARGUMENTS = "f8[:, ::1], i8[::1], i8[::1], i8[::1], f8[:, ::1], f8[::1], f8[:, :, ::1], i8[:, ::1], f8[:, :, ::1], f8[:, :, ::1]"


@njit(inline="always")
def _set_factors(frequencies: Array, directions: Array, orders: Array, factors: Array) -> None:
    """Set the factor (orders, width) of each sine, or cosine, in each of its derivatives."""
    for row in range(len(orders)):
        factors[row] = -1.0 if orders[row].sum() % 4 > 1 else 1.0
    for feature in range(len(frequencies)):
        for axis in range(len(directions)):
            along = 0.0
            for own in range(len(directions)):
                along += frequencies[feature, own] * directions[own, axis]
            for row in range(len(orders)):
                for _ in range(orders[row, axis]):
                    factors[row, feature] *= along


@njit(inline="always")
def _set_waves(
    own: Array, rows: Array, frequencies: Array, phases: Array, points: Array, waves: Array
) -> None:
    """Set the sines and then the cosines (2, width, lanes) at the points `own[rows]`."""
    d, width = own.shape[1], len(phases)
    for lane in range(len(rows)):
        for axis in range(d):
            points[axis * LANES + lane] = own[rows[lane], axis]
    for feature in range(width):
        angle = splat(0.0)
        for axis in range(d):
            angle = multiply_add(load(points, axis * LANES), frequencies[feature, axis], angle)
        sine, cosine = sin_cos(angle + phases[feature])
        store(waves, feature * LANES, sine)
        store(waves, (width + feature) * LANES, cosine)


@cached(f"void({_ARGUMENTS})", lanes)
def sum_up(
    own: Array,
    order: Array,
    starts: Array,
    owners: Array,
    frequencies: Array,
    phases: Array,
    directions: Array,
    orders: Array,
    weights: Array,
    jets: Array,
) -> None:
    """Set `jets` (n, fields, orders). The points `order[starts[k] : starts[k + 1]]` are those of
    the tile `owners[k]`, whose last layer is `weights[k]`. Derivatives are along its
    `directions`."""
    width, odd = len(phases), orders.sum(axis=1) % 2
    factors, waves = np.empty((len(orders), width)), np.empty(2 * width * LANES)
    points, sums = np.zeros(own.shape[1] * LANES), np.empty(LANES)
    for k, owner in enumerate(owners):
        _set_factors(frequencies, directions[owner], orders, factors)
        for start in range(starts[k], starts[k + 1], LANES):
            rows = order[start : min(start + LANES, starts[k + 1])]
            _set_waves(own, rows, frequencies, phases, points, waves)
            for field in range(weights.shape[1]):
                for row in range(len(orders)):
                    total, first = splat(0.0), odd[row] * width
                    for feature in range(width):
                        factor = weights[k, field, feature] * factors[row, feature]
                        total = multiply_add(load(waves, (first + feature) * LANES), factor, total)
                    store(sums, 0, total)
                    for lane in range(len(rows)):
                        jets[rows[lane], field, row] = sums[lane]


@cached(f"void({_ARGUMENTS})", lanes)
def pull_back(
    own: Array,
    order: Array,
    starts: Array,
    owners: Array,
    frequencies: Array,
    phases: Array,
    directions: Array,
    orders: Array,
    weights: Array,
    jets: Array,
) -> None:
    """The transpose of `sum_up`: set `weights` from `jets`."""
    width, fields, odd = len(phases), weights.shape[1], orders.sum(axis=1) % 2
    factors, waves = np.empty((len(orders), width)), np.empty(2 * width * LANES)
    points, given = np.zeros(own.shape[1] * LANES), np.empty(len(orders) * LANES)
    sums = np.empty(fields * width * LANES)
    for k, owner in enumerate(owners):
        _set_factors(frequencies, directions[owner], orders, factors)
        sums[:] = 0
        for start in range(starts[k], starts[k + 1], LANES):
            rows = order[start : min(start + LANES, starts[k + 1])]
            _set_waves(own, rows, frequencies, phases, points, waves)
            for field in range(fields):
                for row in range(len(orders)):
                    for lane in range(LANES):
                        given[row * LANES + lane] = (
                            jets[rows[lane], field, row] if lane < len(rows) else 0
                        )
                for feature in range(width):
                    at = (field * width + feature) * LANES
                    total = load(sums, at)
                    for row in range(len(orders)):
                        wave = (
                            load(waves, (odd[row] * width + feature) * LANES)
                            * factors[row, feature]
                        )
                        total = multiply_add(wave, load(given, row * LANES), total)
                    store(sums, at, total)
        weights[k] = sums.reshape(fields, width, LANES).sum(axis=2)
