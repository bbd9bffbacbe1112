"""Cholesky factors of a sparse matrix of equal dense blocks, by the multifrontal method.

Blocks are eliminated in order of least degree. Those with the same neighbours go together as one
front, so nearly all the work is in large calls to LAPACK.
The fronts form a tree. Its branches are factored side by side, and then each front of its trunk on
all the cores.
SciPy's sparse LU sees neither the blocks nor the symmetry; `benchmarks/tiles.py` compares the two.
"""

import heapq
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.linalg import blas

from adaptive_dd.arrays import Array
from adaptive_dd.linalg.dense import eliminate
from adaptive_dd.threads import blas_threads, cores_for, side_by_side

_IMBALANCE = 1.05
"""Branches are divided until no thread has more than this many times its share of them."""

WORK_PER_ENTRY = 50
"""Reading a number of the factors takes about as long as this many flops."""


@dataclass
class Front:
    """Blocks that are eliminated together, and the later blocks that they are coupled to."""

    pivots: list[int]
    rest: list[int]


def fronts_of(count: int, pairs: Iterable[tuple[int, int]]) -> list[Front]:
    """Return the fronts of a matrix with `count` block rows, and blocks at these `pairs`."""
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


def _flops(front: Front, size: int) -> float:
    p, r = len(front.pivots) * size, len(front.rest) * size
    return p**3 / 3 + p * r * (p + r)


def cost_of(fronts: list[Front], size: int) -> tuple[float, float]:
    """Return the flops to factor a matrix with blocks of this size, and the factors' entries."""
    entries = sum(len(f.pivots) * (len(f.pivots) + len(f.rest)) for f in fronts) * size**2
    return sum(_flops(front, size) for front in fronts), float(entries)


def _shared_out(
    children: list[list[int]], roots: list[int], works: list[float]
) -> tuple[list[list[int]], list[int]]:
    """Return the fronts of each thread's branches, and those of the trunk that joins them.

    A front comes right after its children, so that few of their updates wait in memory.
    """
    totals = list(works)
    for k, own in enumerate(children):
        totals[k] += sum(totals[child] for child in own)
    threads, tops, trunk = cores_for(sum(works), len(works)), list(roots), set()
    while True:
        tops.sort(key=lambda k: -totals[k])
        loads, shares = [0.0] * threads, [list[int]() for _ in range(threads)]
        for k in tops:
            least = loads.index(min(loads))
            loads[least] += totals[k]
            shares[least].append(k)
        if max(loads) <= _IMBALANCE * sum(loads) / threads:
            break
        trunk.add(tops[0])
        tops[:1] = children[tops[0]]

    def below(pending: list[int]) -> list[int]:
        found = []
        while pending:
            found.append(pending.pop())
            pending += sorted(children[found[-1]], key=lambda k: -totals[k])
        return found[::-1]

    return [below(share) for share in shares], sorted(trunk)


def _runs(places: list[int], size: int, border: int) -> list[tuple[slice, int]]:
    """Return ranges of rows that stay together at their rising `places`, each with its target."""
    starts = [k for k, at in enumerate(places) if not k or at != places[k - 1] + 1 or at == border]
    stops = [*starts[1:], len(places)]
    return [
        (slice(a * size, b * size), places[a] * size) for a, b in zip(starts, stops, strict=True)
    ]


class Factors:
    """`blocks[i, j]` has the rows of i and the columns of j; one of each mirrored pair is given.

    The diagonal is multiplied by 1 + `ridge`. Raises `LinAlgError` if the matrix is not positive.
    """

    def __init__(
        self, fronts: list[Front], blocks: Mapping[tuple[int, int], Array], ridge: float
    ) -> None:
        self._fronts, self._size = fronts, len(blocks[0, 0])
        front_of = {k: index for index, front in enumerate(fronts) for k in front.pivots}
        entries: list[list[tuple[int, int, Array]]] = [[] for _ in fronts]
        for (i, j), block in blocks.items():
            entries[min(front_of[i], front_of[j])].append((i, j, block))
        self._children: list[list[int]] = [[] for _ in fronts]
        roots: list[int] = []
        for index, front in enumerate(fronts):
            (self._children[front_of[front.rest[0]]] if front.rest else roots).append(index)
        self._updates: dict[int, Array] = {}
        self._parts: dict[int, tuple[Array, Array, Array, Array]] = {}
        works = [
            _flops(front, self._size) + WORK_PER_ENTRY * (len(front.rest) * self._size) ** 2
            for front in fronts
        ]
        branches, trunk = _shared_out(self._children, roots, works)

        def factor(indices: list[int]) -> None:
            for index in indices:
                self._factor(index, entries[index], ridge, works[index])

        side_by_side([partial(factor, branch) for branch in branches], sum(works))
        with blas_threads(cores_for(sum(works[index] for index in trunk))):
            factor(trunk)

    def _factor(
        self, index: int, entries: list[tuple[int, int, Array]], ridge: float, work: float
    ) -> None:
        """Add up a front from its blocks and its children's updates, and eliminate its pivots."""
        front, size = self._fronts[index], self._size
        place = {k: at for at, k in enumerate(front.pivots + front.rest)}
        p, r = len(front.pivots) * size, len(front.rest) * size
        top, side, corner = (np.zeros(shape, order="F") for shape in ((p, p), (r, p), (r, r)))

        def add(row: int, column: int, block: Array) -> None:
            target = top if row < p else side if column < p else corner
            row, column = row - p * (row >= p), column - p * (column >= p)
            target[row : row + len(block), column : column + block.shape[1]] += block

        for i, j, block in entries:
            row, column = place[i] * size, place[j] * size
            add(max(row, column), min(row, column), block if row >= column else block.T)
        diagonal = np.einsum("ii->i", top)
        diagonal += np.where(diagonal > 0, ridge * diagonal, 1.0)
        updates = [
            (self._updates.pop(child), _runs(places, size, len(front.pivots)))
            for child in self._children[index]
            for places in [[place[k] for k in self._fronts[child].rest]]
        ]

        def add_updates(start: int, stop: int) -> None:
            for update, runs in updates:
                for first, (columns, column) in enumerate(runs):
                    low, high = max(start - column, 0), max(stop - column, 0)
                    if (part := update[:, columns][:, low:high]).size:
                        for rows, row in runs[first:]:
                            add(row, column + low, part[rows])

        # Each thread adds to its own columns, which have equal parts of the triangle.
        count = cores_for(work / 10)
        ends = [round((p + r) * (1 - (1 - k / count) ** 0.5)) for k in range(count + 1)]
        side_by_side([partial(add_updates, *pair) for pair in pairwise(ends)], work)
        updates.clear()
        eliminate(top, side, corner)
        if r:
            self._updates[index] = corner
        self._parts[index] = np.array(front.pivots), np.array(front.rest, int), top, side

    def solve(self, right: Array) -> Array:
        """Solve for a right-hand side with one row for each block. Threads would only slow this."""
        x = right.reshape(len(right), -1).copy()
        parts = [self._parts[index] for index in range(len(self._fronts))]
        for pivots, rest, top, side in parts:
            y = blas.dtrsv(top, x[pivots].ravel(), lower=1)
            x[pivots] = y.reshape(len(pivots), -1)
            x[rest] -= (side @ y).reshape(-1, x.shape[1])
        for pivots, rest, top, side in reversed(parts):
            y = x[pivots].ravel() - x[rest].ravel() @ side
            x[pivots] = blas.dtrsv(top, y, lower=1, trans=1).reshape(len(pivots), -1)
        return x.reshape(right.shape)
