"""The fused kernel: the loss, its gradient and Adam's steps, a block of points at a time.

A block goes forward through each subnet that it reads, through its tape, and back again, while all
of it is still in the cache. The subnets run in the precision of their weights, and the tape in
float64. One compiled function serves every problem, since the problem arrives in tables.
"""

import math
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.compiling import cached
from adaptive_dd.networks.kernels import lanes, passes
from adaptive_dd.networks.kernels.lanes import HALF, LANES, load, multiply_add, store
from adaptive_dd.networks.kernels.passes import backward, forward, inner
from adaptive_dd.recipes import tape as op

(
    FIRST_SLOT, COUNT, FIRST_ROW, ROWS, FIRST_CELL, WIDTH, READS, CHANNELS, CHAIN, BLENDS, LENGTH,
) = range(11)  # fmt: skip
"""The columns of `Tables.places`."""

ADAM_EPSILON = 1e-12
"""Far below torch's default, which would stall a subnet whose loss has become small."""


class Tables(NamedTuple):
    """The loss of one stage. Arrays with a row for each place are padded to the longest.

    A place has ROWS points in its pool, each with WIDTH cells in `pool`: its tape's columns, then
    for each subnet that it `reads` (subnet, side) the own coordinates, and the window's jets if it
    BLENDS. COUNT of them are `drawn` at a time. `seeds` (place, read, channel, d) are the inputs'
    derivatives, and `offsets` and `factors` turn a row of jets into the user's units.
    """

    places: Array
    reads: Array
    seeds: Array
    chains: Array
    leibniz: Array
    code: Array
    numbers: Array
    offsets: Array
    factors: Array
    term_weights: Array
    pool: Array
    emphasis: Array
    drawn: Array
    sizes: Array
    free: Array
    widest: int
    sine: bool


class Scratch(NamedTuple):
    """Room to work in, and the results.

    Those are the `gradient`, each place's and term's part of the loss, the weighted `squares` that
    each point of the pools had when it was last drawn, and the jets at the drawn points if `jets`
    (side, row, slot) has room for them.
    """

    work: Array
    sums: Array
    registers: Array
    sides: Array
    cotangents: Array
    cells: Array
    gradient: Array
    losses: Array
    squares: Array
    jets: Array


@inner
def _function(instruction: int, a: float, b: float, c: float) -> float:
    if instruction == op.POWER:
        return a**b
    if instruction == op.WHERE:
        return b if a != 0 else c
    if instruction == op.EXP:
        return math.exp(a)
    if instruction == op.LOG:
        return math.log(a)
    if instruction == op.SIN:
        return math.sin(a)
    if instruction == op.COS:
        return math.cos(a)
    if instruction == op.TANH:
        return math.tanh(a)
    return abs(a) if instruction == op.ABS else 1.0 * (a > 0)


@inner
def _run_tape(t: Tables, s: Scratch, p: int, slot: int, filled: int) -> None:
    """Add the block's losses, and write the cotangents of both sides' jets."""
    registers, code, rows = s.registers, t.code[p], t.offsets.shape[1]
    squares, pull = len(registers) - 2 * LANES, len(registers) - LANES
    emphasis, first = squares - LANES, t.places[p, FIRST_ROW]
    store(registers, squares, 0.0)
    store(registers, emphasis, 0.0)
    for lane in range(filled):
        registers[emphasis + lane] = t.emphasis[first + t.drawn[slot + lane]]
    for k in range(t.places[p, LENGTH]):
        instruction, a, b, c, to = code[k, 0], code[k, 1], code[k, 2], code[k, 3], k * LANES
        if instruction == op.NUMBER:
            store(registers, to, t.numbers[p, a])
        elif instruction == op.COLUMN:
            store(registers, to, load(s.cells, a * LANES))
        elif instruction == op.JET:
            jet = load(s.sides, (a * rows + b) * LANES)
            store(registers, to, multiply_add(jet, t.factors[p, b], t.offsets[p, b]))
        elif instruction == op.ADD:
            store(registers, to, load(registers, a * LANES) + load(registers, b * LANES))
        elif instruction == op.MULTIPLY:
            store(registers, to, load(registers, a * LANES) * load(registers, b * LANES))
        elif instruction == op.INVERT:
            store(registers, to, 1.0 / load(registers, a * LANES))
        elif instruction == op.SQUARE:
            weight, total = t.term_weights[p, b] / t.places[p, COUNT], 0.0
            residual = load(registers, a * LANES)
            store(registers, pull, 2 * weight * residual * load(registers, emphasis))
            store(registers, to, weight * residual * residual)
            store(registers, squares, load(registers, squares) + load(registers, to))
            for lane in range(filled):
                total += registers[to + lane] * registers[emphasis + lane]
            s.losses[p, b] += total
        elif instruction == op.SLOPE:
            at, slope = (b * rows + c) * LANES, load(registers, a * LANES) * t.factors[p, c]
            total_pull = multiply_add(slope, load(registers, pull), load(s.cotangents, at))
            store(s.cotangents, at, total_pull)
        else:
            for lane in range(LANES):
                x, y = registers[a * LANES + lane], registers[b * LANES + lane]
                registers[to + lane] = _function(instruction, x, y, registers[c * LANES + lane])
    for lane in range(filled):
        s.squares[first + t.drawn[slot + lane]] = registers[squares + lane]


@inner
def _block(t: Tables, s: Scratch, weights: Array, p: int, slot: int, filled: int) -> None:
    place, sizes, work = t.places[p], t.sizes, s.work
    d, fields, channels, rows = sizes[0], sizes[-1], place[CHANNELS], t.offsets.shape[1]
    stride, chain, blends = t.widest * LANES, t.chains[p, : place[CHAIN]], place[BLENDS]
    size, per_read = channels * stride, d + (channels if blends else 0)
    first, per_pass = place[WIDTH] - place[READS] * per_read, 2 * (len(sizes) - 1) * size
    for lane in range(LANES):  # Spare lanes repeat the last point, and pull on nothing.
        at = place[FIRST_CELL] + t.drawn[slot + min(lane, filled - 1)] * place[WIDTH]
        for cell in range(place[WIDTH]):
            s.cells[cell * LANES + lane] = t.pool[at + cell]
    for row in range(2 * rows):
        store(s.sides, row * LANES, 0.0)
        store(s.cotangents, row * LANES, 0.0)
    for read in range(place[READS]):
        subnet, side = t.reads[p, read, 0], t.reads[p, read, 1]
        base, own = 2 * size + read * per_pass, (first + read * per_read) * LANES
        for i in range(d):
            store(work, base + i * LANES, load(s.cells, own + i * LANES))
            for c in range(1, channels):
                store(work, base + c * stride + i * LANES, t.seeds[p, read, c, i])
        out = forward(weights[subnet], sizes, t.sine, chain, channels, work, base, stride)
        for field in range(fields):
            to, source = (side * rows + field * channels) * LANES, out + field * LANES
            for c in range(0 if blends else channels):
                store(s.sides, to + c * LANES, load(work, source + c * stride))
            for k in range(blends):
                lower, upper = t.leibniz[p, k, 0], to + t.leibniz[p, k, 1] * LANES
                window = t.leibniz[p, k, 3] * load(s.cells, own + (d + t.leibniz[p, k, 2]) * LANES)
                jet = multiply_add(
                    window, load(work, source + lower * stride), load(s.sides, upper)
                )
                store(s.sides, upper, jet)
    if s.jets.size:
        for row in range(2 * rows):
            store(s.jets, row * s.jets.shape[2] + slot, load(s.sides, row * LANES))
        return
    _run_tape(t, s, p, slot, filled)
    for read in range(place[READS]):
        subnet, side = t.reads[p, read, 0], t.reads[p, read, 1]
        if not t.free[subnet]:
            continue
        base, own = 2 * size + read * per_pass, (first + read * per_read) * LANES
        for field in range(fields):
            source = (side * rows + field * channels) * LANES
            for c in range(channels):
                cotangent = load(s.cotangents, source + c * LANES)
                store(work, c * stride + field * LANES, cotangent * (0.0 if blends else 1.0))
            for k in range(blends):
                lower, upper = t.leibniz[p, k, 0] * stride + field * LANES, t.leibniz[p, k, 1]
                window = t.leibniz[p, k, 3] * load(s.cells, own + (d + t.leibniz[p, k, 2]) * LANES)
                pulled = window * load(s.cotangents, source + upper * LANES)
                store(work, lower, pulled + load(work, lower))
        sums = s.sums[subnet]
        backward(weights[subnet], sizes, t.sine, chain, channels, work, base, stride, sums)


@inner
def _gradient(t: Tables, s: Scratch, weights: Array) -> None:
    s.losses[:] = 0
    for p in range(len(t.places)):
        count = t.places[p, COUNT]
        for start in range(0, count, LANES):
            _block(t, s, weights, p, t.places[p, FIRST_SLOT] + start, min(LANES, count - start))
    for subnet in range(len(weights)):
        if t.free[subnet]:
            sums, gradient = s.sums[subnet], s.gradient[subnet]
            for k in range(len(gradient)):
                a = sums[k * HALF : (k + 1) * HALF]
                gradient[k] = ((a[0] + a[4]) + (a[1] + a[5])) + ((a[2] + a[6]) + (a[3] + a[7]))
            sums[:] = 0


@cached(None, lanes, passes, op)
def descend(
    t: Tables, s: Scratch, weights: Array, draws: Array, moments: Array, rates: Array,
    betas: tuple[float, float], taken: int,
) -> None:  # fmt: skip
    """Take a step of Adam for each of `rates`, on that row of `draws`, after `taken` steps.

    `weights` is (subnets, weights) and `moments` (2, subnets, weights). With no `rates`, only
    evaluate the loss and its gradient at the points that are drawn.
    """
    for step in range(max(len(rates), 1)):
        for slot in range(draws.shape[1] if step < len(draws) else 0):
            t.drawn[slot] = draws[step, slot]
        _gradient(t, s, weights)
        if not len(rates):
            return
        count = taken + step + 1
        rate, unbias = rates[step] / (1 - betas[0] ** count), 1 / (1 - betas[1] ** count)
        for subnet in range(len(weights)):
            if t.free[subnet]:
                _adam(weights[subnet], s.gradient[subnet], moments[:, subnet], betas, rate, unbias)


@inner
def _adam(
    weights: Array, gradient: Array, moments: Array, betas: tuple[float, float], rate: float,
    unbias: float,
) -> None:  # fmt: skip
    for k in range(len(weights)):
        g = np.float64(gradient[k])
        mean = moments[0, k] = betas[0] * moments[0, k] + (1 - betas[0]) * g
        square = moments[1, k] = betas[1] * moments[1, k] + (1 - betas[1]) * g * g
        weights[k] -= rate * mean / (math.sqrt(square * unbias) + ADAM_EPSILON)
