"""The fused CPU kernel: a subnet's jets and their weight derivatives, a block of points at a time.

One compiled function serves every equation and network, as the chain rule arrives in tables.
Within a block, an array of jets is laid out [channel, neuron, lane].
"""

import numpy as np
from numba import njit

from adaptive_dd.arrays import Array
from adaptive_dd.compiling import cached
from adaptive_dd.networks.kernels import lanes
from adaptive_dd.networks.kernels.lanes import (
    LANES,
    load,
    multiply_add,
    prefetch,
    sin_cos,
    splat,
    store,
    tanh,
)

JETS, JACOBIAN, PULLBACK = range(3)
_DERIVATIVES = 6
"""The activation's derivatives 0 to 5: one beyond the highest order, for the backward pass."""


@njit(inline="always")
def _aligned(size: int) -> Array:
    """Return zeros that start on a cache line, so that no load straddles two."""
    raw = np.zeros(size + 8)
    start = (-(raw.ctypes.data // 8)) % 8
    return raw[start : start + size]


@njit
def _linear(
    weights: Array, at: int, steps: tuple[int, int], shape: tuple[int, int], channels: int,
    source: Array, start: int, target: Array, stride: int,
) -> None:  # fmt: skip
    """target[c, o] = sum_i weights[at + o * steps[0] + i * steps[1]] * source[start + (c, i)]."""
    outputs, inputs = shape
    for c in range(channels):
        for o in range(0, outputs, 2):  # Two outputs share each load.
            other = min(o + 1, outputs - 1)
            first = second = splat(0.0)
            for i in range(inputs):
                value = load(source, start + c * stride + i * LANES)
                column = at + i * steps[1]
                first = multiply_add(value, weights[np.uintp(column + o * steps[0])], first)
                second = multiply_add(value, weights[np.uintp(column + other * steps[0])], second)
            store(target, c * stride + o * LANES, first)
            store(target, c * stride + other * LANES, second)


@njit
def _activate(
    z: Array, width: int, sine: bool, composition: Array, stride: int, table: Array,
    outputs: Array, slopes: Array, start: int, backward: bool,
) -> None:  # fmt: skip
    """Write the jets of f(z) to `outputs` and, if `backward`, those of f'(z) to `slopes`."""
    end = width * LANES
    for o in range(0, end, LANES):
        if sine:
            f0, f1 = sin_cos(load(z, o))
            f2, f3, f4, f5 = 0.0 - f0, 0.0 - f1, f0, f1
        else:
            f0 = tanh(load(z, o))
            square = f0 * f0
            f1 = 1.0 - square
            f2, f3 = -2.0 * f0 * f1, f1 * (6.0 * square - 2.0)
            f4 = f1 * f0 * (16.0 - 24.0 * square)
            f5 = f1 * (16.0 + 120.0 * square * (square - 1.0))
        store(outputs, start + o, f0)
        store(slopes, start + o, f1)
        store(table, stride + o, f1)
        store(table, 2 * stride + o, f2)
        store(table, 3 * stride + o, f3)
        store(table, 4 * stride + o, f4)
        store(table, 5 * stride + o, f5)
    for row in range(len(composition)):
        channel, count, k = composition[row, 0], float(composition[row, 1]), composition[row, 2]
        adds = row > 0 and composition[row - 1, 0] == channel
        for o in range(0, end, LANES):
            term = count * load(z, composition[row, 3] * stride + o)
            for part in range(1, k):
                term *= load(z, composition[row, 3 + part] * stride + o)
            at = start + channel * stride + o
            value = term * load(table, k * stride + o)
            store(outputs, at, value + load(outputs, at) if adds else value)
            if backward:
                slope = term * load(table, (k + 1) * stride + o)
                store(slopes, at, slope + load(slopes, at) if adds else slope)


@njit
def _through_activation(
    after: Array, slopes: Array, start: int, width: int, leibniz: Array, stride: int, before: Array
) -> None:
    """Carry the cotangents of f(z) back to z."""
    for row in range(len(leibniz)):
        b, a, rest, count = leibniz[row, 0], leibniz[row, 1], leibniz[row, 2], leibniz[row, 3]
        for o in range(0, width * LANES, LANES):
            term = count * load(after, a * stride + o) * load(slopes, start + rest * stride + o)
            store(before, b * stride + o, term + load(before, b * stride + o) if rest else term)


@njit
def _outer(
    cotangents: Array, inputs: Array, start: int, shape: tuple[int, int], channels: int,
    stride: int, out: Array, at: int, step: int, adds: bool,
) -> None:  # fmt: skip
    """Write each point's derivative for one layer's weights, then for its biases."""
    outputs, width = shape
    for o in range(outputs):
        for i in range(0, width, 2):
            other = min(i + 1, width - 1)
            first_at, second_at = at + (o * width + i) * step, at + (o * width + other) * step
            first = load(out, first_at) if adds else splat(0.0)
            second = load(out, second_at) if adds else splat(0.0)
            for c in range(channels):
                cotangent = load(cotangents, c * stride + o * LANES)
                channel = start + c * stride
                first = multiply_add(cotangent, load(inputs, channel + i * LANES), first)
                second = multiply_add(cotangent, load(inputs, channel + other * LANES), second)
            store(out, first_at, first)
            store(out, second_at, second)
            prefetch(out, first_at + LANES)
            prefetch(out, second_at + LANES)
        bias_at, bias = at + (outputs * width + o) * step, load(cotangents, o * LANES)
        store(out, bias_at, bias + load(out, bias_at) if adds else bias)


@cached(
    "void(i8, f8[::1], i8[::1], b1, f8[:, ::1], i8[::1], i8[:, ::1], i8[:, ::1], "
    "Array(f8, 2, 'A', readonly=True), f8[:, :], f8[:, ::1])",
    lanes,
)
def sweep(
    mode: int, weights: Array, sizes: Array, sine: bool, frame: Array, axes: Array,
    composition: Array, leibniz: Array, points: Array, jets: Array, out: Array,
) -> None:  # fmt: skip
    """Run a subnet with layer `sizes` over `points` (n, d); `jets` is (fields * channels, n).

    JETS fills `jets`. The other modes read it as each point's cotangents: JACOBIAN writes one
    column for each point into `out` (weights, n rounded up to whole blocks), and PULLBACK adds
    all columns into `out` (weights, LANES).
    """
    layers, channels, count = len(sizes) - 1, len(axes), len(points)
    d, fields, stride = sizes[0], sizes[-1], sizes.max() * LANES
    size = channels * stride
    inputs, slopes = _aligned(layers * size), _aligned(layers * size)
    z, spare, table = _aligned(size), _aligned(size), _aligned(_DERIVATIVES * stride)
    for c in range(channels):
        for i in range(d if axes[c] >= 0 else 0):
            store(inputs, c * stride + i * LANES, frame[i, axes[c]])
    for block in range(0, count, LANES):
        filled = min(LANES, count - block)
        for i in range(d):
            for lane in range(filled):
                own = frame[i, d]
                for k in range(d):
                    own += frame[i, k] * points[block + lane, k]
                inputs[i * LANES + lane] = own
        at = 0
        for layer in range(layers):
            rows, width = sizes[layer + 1], sizes[layer]
            _linear(
                weights, at, (width, 1), (rows, width), channels, inputs, layer * size, z, stride
            )
            at += rows * (width + 1)
            for o in range(rows):
                store(z, o * LANES, load(z, o * LANES) + weights[at - rows + o])
            if layer < layers - 1:
                start = (layer + 1) * size
                _activate(
                    z, rows, sine, composition, stride, table, inputs, slopes, start, mode != JETS
                )
        for field in range(fields):
            for c in range(channels):
                row, first = field * channels + c, c * stride + field * LANES
                if mode == JETS:
                    for lane in range(filled):
                        jets[row, block + lane] = z[first + lane]
                else:
                    store(z, first, 0.0)
                    for lane in range(filled):
                        z[first + lane] = jets[row, block + lane]
        if mode == JETS:
            continue
        step, column = out.shape[1], block if mode == JACOBIAN else 0
        for layer in range(layers - 1, -1, -1):
            rows, width, start = sizes[layer + 1], sizes[layer], layer * size
            at -= rows * (width + 1)
            first = at * step + column
            _outer(
                z,
                inputs,
                start,
                (rows, width),
                channels,
                stride,
                out,
                first,
                step,
                mode == PULLBACK,
            )
            if layer:
                _linear(weights, at, (1, width), (width, rows), channels, z, 0, spare, stride)
                _through_activation(spare, slopes, start, width, leibniz, stride, z)
