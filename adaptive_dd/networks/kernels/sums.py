"""Sums of sines and of their derivatives at scattered points, and the transpose of that map.

Where no two tiles have the same points, computing each sine again is faster than reading a table of
them from memory, and takes none.
"""

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.compiling import cached
from adaptive_dd.networks.kernels import lanes, sines
from adaptive_dd.networks.kernels.lanes import LANES, load, multiply_add, sin_cos, splat, store
from adaptive_dd.networks.kernels.sines import set_factors, waves_at

_POINTS = "f8[:, ::1], i8[:, ::1], f8[:, ::1], i8[::1], i8[::1], f8[:, :, ::1]"
_SIGNATURE = f"void({_POINTS}, f8[:, :, ::1], f8[:, :, ::1], i8, i8)"
_AT_ONCE = 64
"""The waves of one block of features at so many points stay in the nearest cache."""


@cached("void(i8[::1], i8[::1], i8[::1])")
def sort_by_tile(owners: Array, ends: Array, order: Array) -> None:
    """Set the stable `order` of `owners`, given where each tile's points will end."""
    for n in range(len(owners) - 1, -1, -1):
        ends[owners[n]] -= 1
        order[ends[owners[n]]] = n


@cached(_SIGNATURE, lanes, sines)
def sum_up(
    layer: Array,
    orders: Array,
    own: Array,
    order: Array,
    starts: Array,
    directions: Array,
    weights: Array,
    jets: Array,
    first: int,
    stop: int,
) -> None:
    """Set `jets` (n, fields, orders) for the tiles from `first` to `stop`.

    Tile k has the points `order[starts[k] : starts[k + 1]]` and the last layer `weights[k]`.
    Derivatives are along its `directions`. Each lane is a point.
    """
    d, padded, fields, width = own.shape[1], layer.shape[1], weights.shape[1], weights.shape[2]
    factors, odd = np.empty((len(orders), padded)), np.empty(len(orders), np.int64)
    scaled, waves = np.zeros((fields, len(orders), padded)), np.zeros(2 * padded * LANES)
    points, sums = np.zeros(d * LANES), np.empty(LANES)
    for k in range(first, stop):
        set_factors(layer, orders, directions[k], factors.reshape(-1), odd)
        for field in range(fields):
            for row in range(len(orders)):
                for j in range(width):
                    scaled[field, row, j] = weights[k, field, j] * factors[row, j]
        for start in range(starts[k], starts[k + 1], LANES):
            count = min(LANES, starts[k + 1] - start)
            for lane in range(count):
                for axis in range(d):
                    points[axis * LANES + lane] = own[order[start + lane], axis]
            for j in range(width):
                angle = splat(0.0)
                for axis in range(d):
                    angle = multiply_add(load(points, axis * LANES), layer[axis, j], angle)
                sine, cosine = sin_cos(angle + layer[d, j])
                store(waves, j * LANES, sine)
                store(waves, (padded + j) * LANES, cosine)
            for field in range(fields):
                for row in range(len(orders)):
                    # Two sums, as one would wait for each addition to finish.
                    one, other, at = splat(0.0), splat(0.0), odd[row] * padded * LANES
                    for pair in range((width + 1) // 2):
                        j = 2 * pair
                        one = multiply_add(load(waves, at), scaled[field, row, j], one)
                        other = multiply_add(
                            load(waves, at + LANES), scaled[field, row, j + 1], other
                        )
                        at += 2 * LANES
                    store(sums, 0, one + other)
                    for lane in range(count):
                        jets[order[start + lane], field, row] = sums[lane]


@cached(_SIGNATURE, lanes, sines)
def pull_back(
    layer: Array,
    orders: Array,
    own: Array,
    order: Array,
    starts: Array,
    directions: Array,
    weights: Array,
    jets: Array,
    first: int,
    stop: int,
) -> None:
    """The transpose of `sum_up`: set `weights` from `jets`. Each lane is a feature."""
    padded, fields = layer.shape[1], weights.shape[1]
    factors, odd = np.empty(len(orders) * padded), np.empty(len(orders), np.int64)
    given, waves = np.empty((fields, len(orders), _AT_ONCE)), np.zeros(2 * _AT_ONCE * LANES)
    for k in range(first, stop):
        set_factors(layer, orders, directions[k], factors, odd)
        sums = np.zeros((fields, padded))
        for start in range(starts[k], starts[k + 1], _AT_ONCE):
            count = min(_AT_ONCE, starts[k + 1] - start)
            for n in range(count + count % 2):
                for field in range(fields):
                    for row in range(len(orders)):
                        given[field, row, n] = (
                            jets[order[start + n], field, row] if n < count else 0
                        )
            for block in range(0, padded, LANES):
                for n in range(count):
                    sine, cosine = waves_at(layer, block, own, order[start + n])
                    store(waves, n * LANES, sine)
                    store(waves, (_AT_ONCE + n) * LANES, cosine)
                for field in range(fields):
                    for row in range(len(orders)):
                        one, other, at = splat(0.0), splat(0.0), odd[row] * _AT_ONCE * LANES
                        for pair in range((count + 1) // 2):
                            n = 2 * pair
                            one = multiply_add(load(waves, at), given[field, row, n], one)
                            other = multiply_add(
                                load(waves, at + LANES), given[field, row, n + 1], other
                            )
                            at += 2 * LANES
                        at, factor = field * padded + block, load(factors, row * padded + block)
                        store(sums, at, multiply_add(one + other, factor, load(sums, at)))
        for field in range(fields):
            for j in range(weights.shape[2]):
                weights[k, field, j] = sums[field, j]
