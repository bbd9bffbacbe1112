"""The places along lines at which a label changes."""

from collections.abc import Callable

import numpy as np

from adaptive_dd.arrays import Array, sobol

Label = Callable[[Array], Array]
"""From positions (n, m) to a whole number or a truth value for each."""

_INSET = 1e-7
"""The ends of a line are corners, where a label is a matter of rounding."""


def eased(nodes: Array) -> tuple[Array, Array]:
    """Map [0, 1] onto itself so that a square root at either end becomes smooth; and the slope."""
    return (1 - np.cos(np.pi * nodes)) / 2, np.pi / 2 * np.sin(np.pi * nodes)


def changes(
    label: Callable[[Array, Array], Array], lines: int, samples: int, halvings: int
) -> tuple[Array, Array]:
    """Return the line and the position in [0, 1] of each change of `label(lines, positions)`.

    Where a halving meets a third label, both halves are kept, so the tiny tiles at a corner are
    all found.
    """
    nodes = np.clip(np.linspace(0, 1, samples + 1), _INSET, 1 - _INSET)
    found = label(np.repeat(np.arange(lines), len(nodes)), np.tile(nodes, lines))
    found = found.reshape(lines, len(nodes))
    line, cell = np.nonzero(found[:, 1:] != found[:, :-1])
    low, high, first, last = nodes[cell], nodes[cell + 1], found[line, cell], found[line, cell + 1]
    for _ in range(halvings if len(line) else 0):
        middle = (low + high) / 2
        between = label(line, middle)
        halves = (line, line), (low, middle), (middle, high), (first, between), (between, last)
        kept = np.r_[first != between, between != last]
        if kept.sum() > lines * samples + 4096:  # A label that is noise would double for ever.
            break
        line, low, high, first, last = (np.r_[pair][kept] for pair in halves)
    return line, (low + high) / 2


def straight_edges(label: Label, lower: Array, upper: Array, axis: int) -> Array:
    """Return the positions on an axis of a box at which a label changes on several lines alike."""
    size, is_a_line = upper - lower, len(lower) == 1
    starts = lower + size * (sobol(len(lower), 0 if is_a_line else 5) + 1) / 2

    def along(line: Array, share: Array) -> Array:
        positions = starts[line]
        positions[:, axis] = lower[axis] + size[axis] * share
        return label(positions)

    shares = np.sort(changes(along, len(starts), 1024 if is_a_line else 128, 34)[1])
    return lower[axis] + size[axis] * (shares if is_a_line else shares[1:][np.diff(shares) < 1e-10])


def pieces(owners: Array, positions: Array, low: Array, high: Array) -> tuple[Array, Array, Array]:
    """Divide each range from `low` to `high` at the positions that it owns.

    Return each piece's range by number, its start and its stop.
    """
    inside = (positions > low[owners]) & (positions < high[owners])
    owners = np.r_[np.tile(np.arange(len(low)), 2), owners[inside]]
    positions = np.r_[low, high, positions[inside]]
    order = np.lexsort((positions, owners))
    owners, positions = owners[order], positions[order]
    kept = (np.diff(owners) == 0) & (np.diff(positions) > 1e-13)
    return owners[1:][kept], positions[:-1][kept], positions[1:][kept]


def between(low: Array, high: Array, values: Array) -> tuple[Array, Array]:
    """Return each pair of a range and a value that lies in it, both by number."""
    order = np.argsort(values)
    starts, stops = np.searchsorted(values[order], [low, high])
    ranges = np.repeat(np.arange(len(low)), counts := stops - starts)
    return ranges, order[np.arange(len(ranges)) + (stops - np.cumsum(counts))[ranges]]
