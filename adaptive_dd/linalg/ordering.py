"""The order in which blocks are eliminated, and what their factors will then cost.

Blocks go in order of least degree. Those with the same neighbours go together as one front, so that
nearly all the work is in large calls to LAPACK.
"""

import heapq
from collections.abc import Iterable, Sequence
from copy import copy
from typing import NamedTuple

_BYTES_PER_ENTRY = 17
"""Beside each number of the factors lie the matrix and the fronts that wait, as measured."""


class Front(NamedTuple):
    """Blocks that are eliminated together, and the later blocks that they are coupled to."""

    pivots: list[int]
    rest: list[int]


class Ordering:
    """The fronts of a matrix with blocks of these `sizes` on its diagonal, and at these `pairs`.

    `shapes` holds the rows of each front's pivots and of its rest.
    """

    def __init__(self, sizes: Sequence[int], pairs: Iterable[tuple[int, int]]) -> None:
        self.fronts = _fronts(len(sizes), pairs)
        self._measure(sizes)

    def resized(self, sizes: Sequence[int]) -> "Ordering":
        """Return the same order for blocks of other sizes."""
        other = copy(self)
        other._measure(sizes)
        return other

    def _measure(self, sizes: Sequence[int]) -> None:
        self.sizes = sizes
        self.shapes = [[sum(sizes[k] for k in part) for part in front] for front in self.fronts]
        self.works = [p**3 / 3 + p * r * (p + r) for p, r in self.shapes]
        self.flops, self.entries = sum(self.works), sum(p * (p + r) for p, r in self.shapes)
        self.bytes = _BYTES_PER_ENTRY * self.entries


def _fronts(count: int, pairs: Iterable[tuple[int, int]]) -> list[Front]:
    near: list[set[int]] = [set() for _ in range(count)]
    for i, j in pairs:
        if i != j:
            near[i].add(j)
            near[j].add(i)
    heap, fronts = [(len(others), k) for k, others in enumerate(near)], []
    heapq.heapify(heap)
    place: dict[int, int] = {}
    while heap:
        degree, k = heapq.heappop(heap)
        if k in place or degree != len(near[k]):
            continue
        clique = near[k] | {k}
        pivots = [k, *sorted(j for j in near[k] if near[j] <= clique)]
        rest = clique.difference(pivots)
        for j in pivots:
            place[j] = len(place)
        for j in rest:
            near[j] |= rest
            near[j].difference_update(pivots, (j,))
            heapq.heappush(heap, (len(near[j]), j))
        fronts.append(Front(pivots, list(rest)))
    for front in fronts:
        front.rest.sort(key=place.__getitem__)
    return fronts
