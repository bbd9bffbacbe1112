"""A subnet's forward and backward pass over one block of points, in the weights' own precision.

All jets lie in one array, `work`, each laid out [channel, neuron, lane] with `stride` numbers to a
channel. From `base` on, a pass keeps two of them for each layer: its inputs, and its outputs before
the activation. The matrix products keep eight sums in registers, which is what fills the two
multipliers of a core with AVX2.
"""

from typing import Any

from numba import njit

from adaptive_dd.arrays import Array
from adaptive_dd.networks.kernels.lanes import (
    HALF,
    LANES,
    like,
    load,
    load_half,
    multiply_add,
    sin_cos,
    splat,
    store,
    tanh,
)

inner = njit(_nrt=False, error_model="numpy")
"""For functions that allocate nothing, so that passing them arrays costs no reference counts."""


@njit(inline="always")
def _weight(weights: Array, index: int) -> Any:
    return weights[index & 0x7FFFFFFF]  # The mask spares the test for a negative index.


@inner
def _product(
    weights: Array, at: int, across: int, along: int, outputs: int, inputs: int, channels: int,
    work: Array, source: int, target: int, stride: int,
) -> None:  # fmt: skip
    """target[c, o] = sum_i weights[at + o * across + i * along] * source[c, i]."""
    zero, whole = like(load(work, source), 0.0), outputs - outputs % 4
    for c in range(channels):
        start, end = source + c * stride, target + c * stride
        for o in range(0, whole, 4):
            first = second = third = fourth = zero
            row = at + o * across
            w0, w1 = weights[row:], weights[row + across :]
            w2, w3 = weights[row + 2 * across :], weights[row + 3 * across :]
            for i in range(inputs):
                value, column = load(work, start + i * LANES), i * along
                first = multiply_add(value, _weight(w0, column), first)
                second = multiply_add(value, _weight(w1, column), second)
                third = multiply_add(value, _weight(w2, column), third)
                fourth = multiply_add(value, _weight(w3, column), fourth)
            store(work, end + o * LANES, first)
            store(work, end + (o + 1) * LANES, second)
            store(work, end + (o + 2) * LANES, third)
            store(work, end + (o + 3) * LANES, fourth)
        for o in range(whole, outputs):
            first = zero
            for i in range(inputs):
                weight = _weight(weights, at + o * across + i * along)
                first = multiply_add(load(work, start + i * LANES), weight, first)
            store(work, end + o * LANES, first)


@inner
def _outer(
    work: Array, cotangents: int, source: int, outputs: int, inputs: int, channels: int,
    stride: int, sums: Array, at: int,
) -> None:  # fmt: skip
    """Add the block's gradient for one layer to `sums`, which has HALF lanes for each weight."""
    rows, columns, step = outputs - outputs % 4, inputs - inputs % 2, inputs * HALF
    for o in range(0, rows, 4):
        for i in range(0, columns, 2):
            to = (at + o * inputs + i) * HALF
            a0, b0 = load_half(sums, to), load_half(sums, to + HALF)
            a1, b1 = load_half(sums, to + step), load_half(sums, to + step + HALF)
            a2, b2 = load_half(sums, to + 2 * step), load_half(sums, to + 2 * step + HALF)
            a3, b3 = load_half(sums, to + 3 * step), load_half(sums, to + 3 * step + HALF)
            for c in range(channels):
                for half in range(2):
                    g = cotangents + c * stride + o * LANES + half * HALF
                    h = source + c * stride + i * LANES + half * HALF
                    a, b = load_half(work, h), load_half(work, h + LANES)
                    g0, g1 = load_half(work, g), load_half(work, g + LANES)
                    g2, g3 = load_half(work, g + 2 * LANES), load_half(work, g + 3 * LANES)
                    a0, b0 = multiply_add(g0, a, a0), multiply_add(g0, b, b0)
                    a1, b1 = multiply_add(g1, a, a1), multiply_add(g1, b, b1)
                    a2, b2 = multiply_add(g2, a, a2), multiply_add(g2, b, b2)
                    a3, b3 = multiply_add(g3, a, a3), multiply_add(g3, b, b3)
            store(sums, to, a0)
            store(sums, to + HALF, b0)
            store(sums, to + step, a1)
            store(sums, to + step + HALF, b1)
            store(sums, to + 2 * step, a2)
            store(sums, to + 2 * step + HALF, b2)
            store(sums, to + 3 * step, a3)
            store(sums, to + 3 * step + HALF, b3)
    for o in range(outputs):
        g = cotangents + o * LANES
        for i in range(columns if o < rows else 0, inputs):
            to, h = (at + o * inputs + i) * HALF, source + i * LANES
            total = load_half(sums, to)
            for c in range(channels):
                for lane in (c * stride, c * stride + HALF):
                    total = multiply_add(
                        load_half(work, g + lane), load_half(work, h + lane), total
                    )
            store(sums, to, total)
        to = (at + outputs * inputs + o) * HALF
        store(sums, to, load_half(sums, to) + load_half(work, g) + load_half(work, g + HALF))


@njit(inline="always")
def _derivative(order: int, sine: bool, f0: Any, f1: Any) -> Any:
    """Return the activation's derivative of an `order` from 2 to 5, from its value and slope."""
    if sine:
        return (f1 if order % 2 else f0) * (-1.0 if order < 4 else 1.0)
    if order == 2:
        return -2.0 * f0 * f1
    if order == 3:
        return f1 * multiply_add(f1, -6.0, 4.0)
    if order == 4:
        return f1 * f0 * multiply_add(f1, 24.0, -8.0)
    return f1 * (16.0 - 120.0 * f0 * f0 * f1)


@inner
def _activate(
    work: Array, z: int, h: int, width: int, channels: int, stride: int, sine: bool, chain: Array
) -> None:
    """Write the jets of f(z) to `h`, and f'(z) over the value of z, which is needed no more.

    `chain` holds the rows of `Channels.composition` that have two factors or more.
    """
    end = width * LANES
    if sine:
        for o in range(0, end, LANES):
            value, slope = sin_cos(splat(load(work, z + o)))
            store(work, h + o, value)
            store(work, z + o, slope)
    else:
        for o in range(0, end, LANES):
            f0 = tanh(load(work, z + o))
            store(work, h + o, f0)
            store(work, z + o, 1.0 - f0 * f0)
    for c in range(1, channels):
        for o in range(0, end, LANES):
            store(work, h + c * stride + o, load(work, z + o) * load(work, z + c * stride + o))
    for row in range(len(chain)):
        to, count, k = h + chain[row, 0] * stride, chain[row, 1], chain[row, 2]
        a, b = z + chain[row, 3] * stride, z + chain[row, 4] * stride
        for o in range(0, end, LANES):
            term = count * load(work, a + o) * load(work, b + o)
            for part in range(2, k):
                term *= load(work, z + chain[row, 3 + part] * stride + o)
            f = _derivative(k, sine, load(work, h + o), load(work, z + o))
            store(work, to + o, multiply_add(f, term, load(work, to + o)))


@inner
def _through_activation(
    work: Array, z: int, h: int, after: int, before: int, width: int, channels: int, stride: int,
    sine: bool, chain: Array,
) -> None:  # fmt: skip
    """Carry the cotangents of f(z), at `after`, back to those of z, at `before`."""
    end = width * LANES
    for o in range(0, end, LANES):
        f0, f1 = load(work, h + o), load(work, z + o)
        total = like(f0, 0.0)
        for c in range(1, channels):
            cotangent = load(work, after + c * stride + o)
            total = multiply_add(cotangent, load(work, z + c * stride + o), total)
            store(work, before + c * stride + o, f1 * cotangent)
        f2 = _derivative(2, sine, f0, f1)
        store(work, before + o, multiply_add(f2, total, f1 * load(work, after + o)))
    for row in range(len(chain)):
        source, count, k = after + chain[row, 0] * stride, chain[row, 1], chain[row, 2]
        for part in range(k):
            own, next_one = chain[row, 3 + part] * stride, chain[row, 3 + (part + 1) % k] * stride
            for o in range(0, end, LANES):
                f0, f1 = load(work, h + o), load(work, z + o)
                others = count * load(work, source + o) * load(work, z + next_one + o)
                for other in range(2, k):
                    others *= load(work, z + chain[row, 3 + (part + other) % k] * stride + o)
                to = before + own + o
                store(work, to, multiply_add(others, _derivative(k, sine, f0, f1), load(work, to)))
                if part == 0:
                    term, f = others * load(work, z + own + o), _derivative(k + 1, sine, f0, f1)
                    store(work, before + o, multiply_add(term, f, load(work, before + o)))


@inner
def forward(
    weights: Array, sizes: Array, sine: bool, chain: Array, channels: int, work: Array, base: int,
    stride: int,
) -> int:  # fmt: skip
    """Run a subnet on the input jets at `base`, and return where its output jets are."""
    size, at, z = channels * stride, 0, base
    for layer in range(len(sizes) - 1):
        inputs, outputs, h = sizes[layer], sizes[layer + 1], base + 2 * layer * size
        z = h + size
        _product(weights, at, inputs, 1, outputs, inputs, channels, work, h, z, stride)
        at += outputs * (inputs + 1)
        for o in range(outputs):
            bias = _weight(weights, at - outputs + o)
            store(work, z + o * LANES, load(work, z + o * LANES) + bias)
        if layer < len(sizes) - 2:
            _activate(work, z, z + size, outputs, channels, stride, sine, chain)
    return z


@inner
def backward(
    weights: Array, sizes: Array, sine: bool, chain: Array, channels: int, work: Array, base: int,
    stride: int, sums: Array,
) -> None:  # fmt: skip
    """Add to `sums` the gradient for the cotangents at the start of `work`, after `forward`."""
    size, at = channels * stride, len(weights)
    for layer in range(len(sizes) - 2, -1, -1):
        inputs, outputs, h = sizes[layer], sizes[layer + 1], base + 2 * layer * size
        at -= outputs * (inputs + 1)
        _outer(work, 0, h, outputs, inputs, channels, stride, sums, at)
        if layer:
            _product(weights, at, 1, inputs, inputs, outputs, channels, work, 0, size, stride)
            _through_activation(work, h - size, h, size, 0, inputs, channels, stride, sine, chain)
