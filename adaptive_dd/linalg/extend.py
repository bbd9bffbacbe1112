"""Add a child's update into its parent's front, without the interpreter's lock."""

from adaptive_dd.arrays import Array
from adaptive_dd.compiling import cached


@cached("void(f8[::1], i8, i8[:, ::1], i8, i8, f8[::1], f8[::1], f8[::1], i8, i8)")
def extend_add(
    update: Array,
    size: int,
    runs: Array,
    start: int,
    stop: int,
    top: Array,
    side: Array,
    corner: Array,
    p: int,
    r: int,
) -> None:
    """Add the lower triangle of `update` (size, size) to the front's columns `start` to `stop`.

    Each of `runs` is the first row, the end and the target of rows that stay together. All matrices
    are flat, column after column: `top` is (p, p), `side` (r, p) and `corner` (r, r).
    """
    for first in range(len(runs)):
        for own in range(runs[first, 0], runs[first, 1]):
            column = runs[first, 2] + own - runs[first, 0]
            for run in range(first, len(runs) if start <= column < stop else 0):
                low = max(runs[run, 0], own)
                row, count = runs[run, 2] + low - runs[run, 0], runs[run, 1] - low
                if row < p:
                    target = top[column * p + row :]
                elif column < p:
                    target = side[column * r + row - p :]
                else:
                    target = corner[(column - p) * r + row - p :]
                source = update[own * size + low :]
                for k in range(count):
                    target[k] += source[k]
