"""A table of sines and their derivatives. NumPy's float64 sine is seldom vectorised."""

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.compiling import cached
from adaptive_dd.networks.kernels import lanes
from adaptive_dd.networks.kernels.lanes import LANES, load, multiply_add, sin_cos, splat, store


@cached("void(f8[:, ::1], f8[:, ::1], f8[:, ::1], b1[::1], i8, f8[::1])", lanes)
def _fill(points: Array, layer: Array, factors: Array, odd: Array, width: int, out: Array) -> None:
    """The last block of a row spills into the next rows, so it is written before them."""
    d, padded = points.shape[1], layer.shape[1]
    for n in range(len(points)):
        for block in range(padded - LANES, -1, -LANES):
            angle = splat(0.0)
            for axis in range(d):
                angle = multiply_add(load(layer, axis * padded + block), points[n, axis], angle)
            sine, cosine = sin_cos(angle + load(layer, d * padded + block))
            for row in range(len(odd)):
                value = load(factors, row * padded + block) * (cosine if odd[row] else sine)
                store(out, (n * len(odd) + row) * width + block, value)


def table_of_sines(points: Array, layer: Array, factors: Array, odd: Array) -> Array:
    """Return `factors` (rows, width) times sines, or cosines in `odd` rows: (n, rows, width).

    The angles are [points, 1] @ `layer`, which has the shape (d + 1, width).
    """
    width = layer.shape[1]
    padded = np.zeros((len(layer) + len(factors), width + -width % LANES))
    padded[: len(layer), :width], padded[len(layer) :, :width] = layer, factors
    out = np.empty(len(points) * factors.size + LANES)
    _fill(np.array(points, float, order="C"), *np.split(padded, [len(layer)]), odd, width, out)
    return out[:-LANES].reshape(len(points), *factors.shape)
