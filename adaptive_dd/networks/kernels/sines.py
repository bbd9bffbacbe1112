"""A table of sines and their derivatives. NumPy's float64 sine is seldom vectorised.

A `layer` holds each axis's frequencies and then the phases, as rows that are padded to whole lanes.
"""

from typing import Any

import numpy as np
from numba import njit

from adaptive_dd.arrays import Array
from adaptive_dd.compiling import cached
from adaptive_dd.networks.kernels import lanes
from adaptive_dd.networks.kernels.lanes import LANES, load, multiply_add, sin_cos, splat, store


@njit
def set_factors(layer: Array, orders: Array, directions: Array, factors: Array, odd: Array) -> None:
    """Set the factors (orders, padded width) of the sines or, in `odd` rows, the cosines that are
    their derivatives along the columns of `directions`."""
    d, padded = len(directions), layer.shape[1]
    for row in range(len(orders)):
        total = 0
        for axis in range(d):
            total += orders[row, axis]
        odd[row] = total % 2
        for block in range(0, padded, LANES):
            factor = splat(-1.0 if total % 4 > 1 else 1.0)
            for axis in range(d):
                along = splat(0.0)
                for own in range(d):
                    along = multiply_add(
                        load(layer, own * padded + block), directions[own, axis], along
                    )
                for _ in range(orders[row, axis]):
                    factor = factor * along
            store(factors, row * padded + block, factor)


@njit(forceinline=True)
def waves_at(layer: Array, block: int, points: Array, n: int) -> Any:
    """Return the sines and the cosines of a block of features at one point."""
    d, padded, angle = points.shape[1], layer.shape[1], splat(0.0)
    for axis in range(d):
        angle = multiply_add(load(layer, axis * padded + block), points[n, axis], angle)
    return sin_cos(angle + load(layer, d * padded + block))


@cached("void(f8[:, ::1], i8[:, ::1], f8[:, ::1], f8[:, ::1], f8[:, :, ::1], f8[:, :, ::1])", lanes)
def tabulate(
    layer: Array, orders: Array, points: Array, directions: Array, slopes: Array, out: Array
) -> None:
    """Set `out` (n, rows, width) to the derivatives, or to `slopes` times them if there are any."""
    padded, rows, width = layer.shape[1], out.shape[1], out.shape[2]
    last_whole = len(out) * rows * width - LANES
    factors, odd = np.empty(len(orders) * padded), np.empty(len(orders), np.int64)
    waves, last = np.empty(2 * padded), np.empty(LANES)
    set_factors(layer, orders, directions, factors, odd)
    for n in range(len(points)):
        for block in range(0, padded, LANES):
            sine, cosine = waves_at(layer, block, points, n)
            store(waves, block, sine)
            store(waves, padded + block, cosine)
        for row in range(rows):
            for block in range(0, padded, LANES):
                total = splat(0.0)
                for k in range(0 if len(slopes) else row, len(orders) if len(slopes) else row + 1):
                    wave = load(factors, k * padded + block) * load(waves, odd[k] * padded + block)
                    total = multiply_add(wave, slopes[n, row, k] if len(slopes) else 1.0, total)
                # A row's last block spills into the next row, which is written later.
                place = (n * rows + row) * width + block
                if place < last_whole:
                    store(out, place, total)
                else:
                    store(last, 0, total)
                    for lane in range(min(LANES, width - block)):
                        out[n, row, block + lane] = last[lane]
