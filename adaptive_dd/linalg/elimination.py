"""The kernels that compute and apply Cholesky factors, which lie in `values` as `Panels` says."""

import numpy as np
from numba import njit

from adaptive_dd.arrays import Array
from adaptive_dd.compiling import cached
from adaptive_dd.linalg import dense
from adaptive_dd.linalg.dense import (
    LOWER,
    PLAIN,
    RIGHT,
    TRANSPOSED,
    at,
    copy,
    gemm,
    gemv,
    potrf,
    syrk,
    trsm,
    trsv,
)

_FACTORS = "f8[::1], i8[:, ::1], i8[:, ::1]"


@njit(inline="always")
def _assemble(values: Array, panel: Array, runs: Array, blocks: Array) -> None:
    first, stop, height, offset = panel[0], panel[1], panel[2], panel[3]
    for b in range(len(blocks)):
        address, down, across = blocks[b, 0], blocks[b, 1], blocks[b, 2]
        top, bottom, run = blocks[b, 3], blocks[b, 4], panel[5]
        while runs[run, 1] <= top:
            run += 1
        shift = offset - panel[4] + runs[run, 2] - runs[run, 0]
        for column in range(max(blocks[b, 5], first), min(blocks[b, 6], stop)):
            row = max(top, column)
            source = at(address, (row - top) * down + (column - blocks[b, 5]) * across)
            target = at(values, shift + (column - first) * height + row)
            copy((bottom - row, source, max(down, 1), target, 1))


@njit(inline="always")
def _match(target: Array, source: Array, runs: Array, pieces: Array) -> int:
    """Find the source's rows that stay together in the target, from the target's diagonal down.

    Each of the `pieces` is a row of the source, that row in the target, and a count. Those that are
    also columns of the target end with them. Returns how many there are.
    """
    count, own, width = 0, target[5], target[1] - target[0]
    for run in range(source[5], source[6]):
        low = max(runs[run, 0], target[0])
        while low < runs[run, 1]:
            while runs[own, 1] <= low:
                own += 1
            high = min(runs[run, 1], target[1]) if low < target[1] else runs[run, 1]
            row = runs[own, 2] + low - runs[own, 0] - target[4]
            if count and row != width and row == pieces[count - 1, 1] + pieces[count - 1, 2]:
                pieces[count - 1, 2] += high - low
            else:
                pieces[count, 0] = runs[run, 2] + low - runs[run, 0] - source[4]
                pieces[count, 1], pieces[count, 2] = row, high - low
                count += 1
            low = high
    return count


@cached(f"i8({_FACTORS}, i8[:, ::1], i8[::1], f8, f8, i8[:, ::1])", dense)
def take_steps(
    values: Array,
    table: Array,
    runs: Array,
    blocks: Array,
    starts: Array,
    ridge: float,
    damping: float,
    steps: Array,
) -> int:
    """Take some of the factorisation's steps. Returns 0, unless the matrix is not positive."""
    failure, longest = np.empty(1, np.int32), 0
    for k in range(len(steps)):
        longest = max(longest, table[steps[k, 1], 6] - table[steps[k, 1], 5])
    pieces = np.empty((longest + 1, 3), np.int64)
    for k in range(len(steps)):
        t, s = steps[k, 0], steps[k, 1]
        width, height, offset = table[t, 1] - table[t, 0], table[t, 2], table[t, 3]
        if s < 0:
            _assemble(values, table[t], runs, blocks[starts[t] : starts[t + 1]])
            for place in range(offset, offset + width * height, height + 1):
                values[place] += ridge * values[place] + damping if values[place] > 0 else 1.0
        elif s == t:
            top, side = at(values, offset), at(values, offset + width)
            potrf((LOWER, width, top, height, at(failure, 0)))
            if failure[0]:
                return 1
            shape = (RIGHT, LOWER, TRANSPOSED, PLAIN, height - width, width)
            trsm((*shape, 1.0, top, height, side, height))
        else:
            depth, stride, origin = table[s, 1] - table[s, 0], table[s, 2], table[s, 3]
            count = _match(table[t], table[s], runs, pieces)
            for j in range(count):
                column, n = pieces[j, 1], pieces[j, 2]
                if column >= width:
                    break
                right, top = at(values, origin + pieces[j, 0]), offset + column * height
                out = at(values, top + column)
                syrk((LOWER, PLAIN, n, depth, -1.0, right, stride, 1.0, out, height))
                for i in range(j + 1, count):
                    left, out = at(values, origin + pieces[i, 0]), at(values, top + pieces[i, 1])
                    shape_of_product = (PLAIN, TRANSPOSED, pieces[i, 2], n, depth)
                    gemm((*shape_of_product, -1.0, left, stride, right, stride, 1.0, out, height))
    return 0


@cached(f"void({_FACTORS}, i8[::1], b1, f8[::1])", dense)
def substitute(
    values: Array, table: Array, runs: Array, panels: Array, is_forward: bool, x: Array
) -> None:
    """Solve in place with these `panels` of L in their order, or with those of L^T in reverse."""
    tallest = 0
    for k in panels:
        tallest = max(tallest, table[k, 2])
    rest = np.empty(tallest)
    for index in range(len(panels)):
        k = panels[index if is_forward else len(panels) - 1 - index]
        first, stop, height, offset = table[k, 0], table[k, 1], table[k, 2], table[k, 3]
        width, own = stop - first, at(x, first)
        top, side = at(values, offset), at(values, offset + width)
        if is_forward:
            trsv((LOWER, PLAIN, PLAIN, width, top, height, own, 1))
            gemv((PLAIN, height - width, width, 1.0, side, height, own, 1, 0.0, at(rest, 0), 1))
        for run in range(table[k, 5], table[k, 6]):
            low = max(runs[run, 0], stop)
            there = x[low : runs[run, 1]]
            here = rest[runs[run, 2] + low - runs[run, 0] - table[k, 4] - width :]
            if is_forward:
                for row in range(len(there)):
                    there[row] -= here[row]
            else:
                for row in range(len(there)):
                    here[row] = there[row]
        if not is_forward:
            shape = (TRANSPOSED, height - width, width)
            gemv((*shape, -1.0, side, height, at(rest, 0), 1, 1.0, own, 1))
            trsv((LOWER, TRANSPOSED, PLAIN, width, top, height, own, 1))
