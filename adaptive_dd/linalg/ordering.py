"""The order in which blocks are eliminated, and what their factors will then cost.

The next block is the one that adds the least fill, as Rothberg and Eisenstat (1998) approximate it.
Those with the same neighbours go together as one front, so that the calls to the BLAS are large.
"""

import heapq
from collections.abc import Iterable, Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

WIDEST_PANEL = 192
"""A front is stored in panels of so many columns, which leaves out most of its upper triangle."""


class Front(NamedTuple):
    """Blocks that are eliminated together, and the later blocks that they are coupled to."""

    pivots: list[int]
    rest: list[int]


class Ordering:
    """The fronts of a matrix with blocks of these `sizes` on its diagonal, and at these `pairs`.

    Each front comes right after those that it depends on. The factors take `flops` to make and hold
    so many `entries`. Together with the matrix, they take so many `bytes`.
    """

    def __init__(self, sizes: Sequence[int], pairs: Iterable[tuple[int, int]]) -> None:
        distinct = {(max(pair), min(pair)) for pair in pairs if pair[0] != pair[1]}
        self._pairs = np.array(list(distinct), int).reshape(-1, 2)
        self.fronts = _in_postorder(_fronts(len(sizes), distinct))
        self._measure(sizes)

    def resized(self, sizes: Sequence[int]) -> "Ordering":
        """Return the same order for blocks of other sizes."""
        other = copy(self)
        other._measure(sizes)
        return other

    def _measure(self, sizes: Sequence[int]) -> None:
        self.sizes, size_of = sizes, sizes.__getitem__
        shapes = [[sum(map(size_of, part)) for part in front] for front in self.fronts]
        (p, r), own = np.array(shapes, float).T, np.array(sizes, float)
        self.flops = float(np.sum(p**3 / 3 + p * r * (p + r)))
        self.entries = float(p @ (r + (p + p / np.ceil(p / WIDEST_PANEL)) / 2))
        self.bytes = 8 * float(self.entries + own @ own + own[self._pairs].prod(axis=1).sum())


def _fronts(count: int, pairs: Iterable[tuple[int, int]]) -> list[Front]:
    """Blocks with the same neighbours are merged, and the first stands for all its `members`."""
    near = [{k} for k in range(count)]
    for i, j in pairs:
        near[i].add(j)
        near[j].add(i)
    members, weights = [[k] for k in range(count)], [1] * count
    fills: list[float] = [(len(own) - 1) * (len(own) - 2) for own in near]
    heap, fronts = sorted(zip(fills, range(count), strict=True)), []
    while heap:
        fill, k = heapq.heappop(heap)
        if fill != fills[k] or not weights[k]:
            continue
        pivots = sorted(j for j in near[k] if near[j] <= near[k])
        rest = near[k].difference(pivots)
        fronts.append(Front(*([m for j in part for m in members[j]] for part in (pivots, rest))))
        alike: dict[frozenset[int], int] = {}
        for j in pivots:
            weights[j] = 0
        for j in sorted(rest):
            near[j] |= rest
            near[j].difference_update(pivots)
            if (first := alike.setdefault(frozenset(near[j]), j)) != j:
                members[first] += members[j]
                weights[first], weights[j] = len(members[first]), 0
        for j in rest.difference(alike.values()):
            for other in near[j] - {j}:
                near[other].discard(j)
        for j in alike.values():
            degree = sum(map(weights.__getitem__, near[j])) - weights[j]
            joined = len(fronts[-1].rest) - weights[j]
            fills[j] = (degree * (degree - 1) - joined * (joined - 1)) / weights[j] ** 0.5
            heapq.heappush(heap, (fills[j], j))
    return fronts


def _in_postorder(fronts: list[Front]) -> list[Front]:
    """Put each front right after its descendants, and its `rest` in that order too."""
    front_of = {k: index for index, front in enumerate(fronts) for k in front.pivots}
    children: list[list[int]] = [[] for _ in range(len(fronts) + 1)]
    for index, front in enumerate(fronts):
        children[min(map(front_of.__getitem__, front.rest), default=-1)].append(index)
    pending, found = children[-1], []
    while pending:
        found.append(fronts[index := pending.pop()])
        pending += children[index]
    found.reverse()
    place = {k: at for at, k in enumerate(k for front in found for k in front.pivots)}
    for front in found:
        front.rest.sort(key=place.__getitem__)
    return found
