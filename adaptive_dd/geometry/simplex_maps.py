"""Compiled loops that evaluate the maps of curved simplices, and invert them."""

import numpy as np
from numba import njit

from adaptive_dd.arrays import Array
from adaptive_dd.compiling import cached

_MAPS = "f8[:, :, ::1], i8[::1], f8[:, :, ::1], i8[:, ::1]"
_INSIDE, _FAR, _STEPS = -1e-12, -0.6, 30
_INWARD, _LONGEST_STEP = 0.15, 0.4
"""A map may be flat along an edge, so Newton's method starts off the sides, and takes short
steps."""


@njit(inline="always")
def _map(
    corners: Array,
    slot: int,
    bulges: Array,
    powers: Array,
    own: Array,
    x: Array,
    slopes: Array,
    table: Array,
) -> None:
    """`table` (2, 3, order + 1) is room for each coordinate's powers and their derivatives."""
    k = len(own)
    for i in range(k):
        x[i] = corners[0, i]
        for j in range(k):
            slopes[i, j] = corners[j + 1, i] - corners[0, i]
            x[i] += slopes[i, j] * own[j]
    if slot < 0:
        return
    for j in range(k):
        for power in range(1, table.shape[2]):
            table[1, j, power] = power * table[0, j, power - 1]
            table[0, j, power] = own[j] * table[0, j, power - 1]
    for i in range(k):
        value = first = second = third = 0.0
        for term in range(len(powers)):
            a, b, c = powers[term, 0], powers[term, 1], powers[term, k - 1] * (k - 2)
            factor, both = bulges[slot, term, i], table[0, 0, a] * table[0, 1, b]
            last = factor * table[0, 2, c]
            value += last * both
            first += last * table[1, 0, a] * table[0, 1, b]
            second += last * table[0, 0, a] * table[1, 1, b]
            third += factor * table[1, 2, c] * both
        x[i] += value
        slopes[i, 0] += first
        slopes[i, 1] += second
        slopes[i, k - 1] += third


@njit(inline="always")
def _table(powers: Array) -> Array:
    table = np.zeros((2, 3, powers.max() + 1))
    table[0, :, 0] = 1
    return table


@cached(f"void({_MAPS}, i8[::1], f8[:, :, ::1], f8[:, :, ::1], f8[:, :, :, ::1])")
def place(
    corners: Array,
    slots: Array,
    bulges: Array,
    powers: Array,
    roots: Array,
    own: Array,
    x: Array,
    slopes: Array,
) -> None:
    table = _table(powers)
    for n, root in enumerate(roots):
        for q in range(own.shape[1]):
            _map(
                corners[root], slots[root], bulges, powers, own[n, q], x[n, q], slopes[n, q], table
            )


@njit
def _depth(own: Array) -> float:
    """Return the least barycentric coordinate."""
    least, rest = 1.0, 1.0
    for each in own:
        least, rest = min(least, each), rest - each
    return min(least, rest)


@njit
def _length(vector: Array) -> float:
    total = 0.0
    for each in vector:
        total += abs(each)
    return total


@njit(inline="always")
def _straight(corners: Array, inverse: Array, point: Array, own: Array) -> float:
    for i in range(len(own)):
        own[i] = 0
        for j in range(len(own)):
            own[i] += inverse[i, j] * (point[j] - corners[0, j])
    return _depth(own)


@njit(inline="always")
def _step(slopes: Array, misses: Array, own: Array) -> float:
    """Take one Newton step by Cramer's rule, and return its length. `slopes` is 3 by 3."""
    m, steps = slopes, (0.0, 0.0, 0.0)
    volume = 1e-300
    for j in range(3):
        volume += m[0, j] * (m[1, j - 2] * m[2, j - 1] - m[1, j - 1] * m[2, j - 2])
    for j in range(len(own)):
        step = 0.0
        for i in range(len(own)):
            step += misses[i] * (
                m[i - 2, j - 2] * m[i - 1, j - 1] - m[i - 2, j - 1] * m[i - 1, j - 2]
            )
        steps = steps[1], steps[2], step / volume
    length = abs(steps[0]) + abs(steps[1]) + abs(steps[2])
    for j in range(len(own)):
        own[j] -= steps[3 - len(own) + j] * min(1.0, _LONGEST_STEP / (length + 1e-300))
    return length


@cached(
    f"void({_MAPS}, f8[:, :, ::1], f8[::1], f8[::1], f8[::1], i8[::1], i8[::1], "
    "f8[:, ::1], i8[::1], f8[:, ::1])"
)
def find(
    corners: Array,
    slots: Array,
    bulges: Array,
    powers: Array,
    inverses: Array,
    bulging: Array,
    origin: Array,
    spacing: Array,
    starts: Array,
    members: Array,
    points: Array,
    roots: Array,
    found: Array,
) -> None:
    """Try the simplices near each point, the likeliest first, and keep the one it is deepest in."""
    k, table, everywhere = points.shape[1], _table(powers), np.arange(len(corners))
    count, depths = round((len(starts) - 1) ** (1 / k)), np.empty(len(corners))
    own, trial, x, slopes = np.empty(k), np.empty(k), np.empty(k), np.eye(3)
    sizes = np.abs(corners - corners[:, :1]).sum(axis=2).sum(axis=1) / k
    for n, point in enumerate(points):
        box = 0
        for j in range(k):
            box = box * count + int(min(max((point[j] - origin[j]) / spacing[j], 0), count - 1))
        near = (
            members[starts[box] : starts[box + 1]] if starts[box + 1] > starts[box] else everywhere
        )
        for j, root in enumerate(near):
            depths[j] = _straight(corners[root], inverses[root], point, own)
        best = -np.inf
        for attempt in range(len(near)):
            likeliest = depths[: len(near)].argmax()
            if best >= _INSIDE or depths[likeliest] == -np.inf:
                break
            root, is_too_far = near[likeliest], depths[likeliest] < -bulging[near[likeliest]]
            depths[likeliest] = -np.inf
            if attempt and is_too_far:
                continue
            depth = _straight(corners[root], inverses[root], point, own)
            if slots[root] >= 0 and not is_too_far:
                # The map is sure to be one to one only within the simplex, so start there.
                trial[:] = np.maximum(own, 0.0)
                trial *= (1 - _INWARD) / max(trial.sum(), 1.0)
                trial += _INWARD / (k + 1)
                depth = -np.inf
                for _ in range(_STEPS):
                    _map(corners[root], slots[root], bulges, powers, trial, x, slopes, table)
                    x -= point
                    # A point just beyond a flat edge has no coordinates, so keep the nearest.
                    nearness = min(_depth(trial), -_length(x) / sizes[root])
                    if nearness > depth:
                        depth = nearness
                        own[:] = trial
                    if _step(slopes, x, trial) < 1e-7:
                        depth = _depth(trial)
                        own[:] = trial
                        break
                    if _depth(trial) < _FAR:
                        break
            if depth > best:
                best, roots[n] = depth, root
                found[n] = own
