"""Cholesky factors of a block matrix, by the multifrontal method.

The fronts form a tree. Its branches are factored side by side, and then each front of its trunk on
all the cores. SciPy's sparse LU sees neither the blocks nor the symmetry; `benchmarks/tiles.py`
compares the two.
"""

from functools import partial
from itertools import accumulate, pairwise

import numpy as np
from scipy.linalg import blas

from adaptive_dd.arrays import Array
from adaptive_dd.linalg.blocks import BlockMatrix
from adaptive_dd.linalg.dense import eliminate
from adaptive_dd.linalg.ordering import Ordering
from adaptive_dd.threads import blas_threads, cores_for, side_by_side

_IMBALANCE = 1.05
"""Branches are divided until no thread has more than this many times its share of them."""

WORK_PER_ENTRY = 50
"""Reading a number of the factors takes about as long as this many flops."""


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


def _runs(places: list[int], sizes: list[int], border: int) -> Array:
    """Return the start, the stop and the target of rows that stay together at their rising `places`."""
    rows = [0, *accumulate(sizes)]
    starts = [
        k
        for k, at in enumerate(places)
        if not k or at != places[k - 1] + sizes[k - 1] or at == border
    ]
    return np.array(
        [(rows[a], rows[b], places[a]) for a, b in pairwise([*starts, len(places)])], np.int64
    )


class Factors:
    """The factors of a matrix whose diagonal is multiplied by 1 + `ridge`, and gains `damping`.

    Raises `LinAlgError` if that is not positive. An unknown that nothing depends on comes out as
    its right-hand side.
    """

    def __init__(
        self, ordering: Ordering, matrix: BlockMatrix, ridge: float = 0.0, damping: float = 0.0
    ) -> None:
        self._ordering, self._ridge, self._damping = ordering, ridge, damping
        fronts = ordering.fronts
        front_of = {k: index for index, front in enumerate(fronts) for k in front.pivots}
        entries: list[list[tuple[int, int, Array]]] = [[] for _ in fronts]
        for (i, j), block in matrix.blocks.items():
            entries[min(front_of[i], front_of[j])].append((i, j, block))
        self._children: list[list[int]] = [[] for _ in fronts]
        roots: list[int] = []
        for index, front in enumerate(fronts):
            (self._children[front_of[front.rest[0]]] if front.rest else roots).append(index)
        self._rows = [np.arange(*ends) for ends in pairwise([0, *accumulate(ordering.sizes)])]
        self._updates: dict[int, Array] = {}
        self._parts: dict[int, tuple[Array, Array, Array, Array]] = {}
        works = [
            flops + WORK_PER_ENTRY * rest**2
            for flops, (_, rest) in zip(ordering.works, ordering.shapes, strict=True)
        ]
        branches, trunk = _shared_out(self._children, roots, works)

        def factor(indices: list[int]) -> None:
            for index in indices:
                self._factor(index, entries[index], works[index])

        side_by_side([partial(factor, branch) for branch in branches], sum(works))
        with blas_threads(cores_for(sum(works[index] for index in trunk))):
            factor(trunk)

    def _factor(self, index: int, entries: list[tuple[int, int, Array]], work: float) -> None:
        """Add up a front from its blocks and its children's updates, and eliminate its pivots."""
        from adaptive_dd.linalg.extend import extend_add  # Importing it compiles it.

        fronts, sizes = self._ordering.fronts, self._ordering.sizes
        members, (p, r) = fronts[index].pivots + fronts[index].rest, self._ordering.shapes[index]
        place = dict(zip(members, accumulate((sizes[k] for k in members), initial=0), strict=False))
        top, side, corner = (np.zeros(shape, order="F") for shape in ((p, p), (r, p), (r, r)))

        def add(row: int, column: int, block: Array) -> None:
            target = top if row < p else side if column < p else corner
            row, column = row - p * (row >= p), column - p * (column >= p)
            target[row : row + len(block), column : column + block.shape[1]] += block

        for i, j, block in entries:
            row, column = place[i], place[j]
            add(max(row, column), min(row, column), block if row >= column else block.T)
        diagonal = np.einsum("ii->i", top)
        diagonal += np.where(diagonal > 0, self._ridge * diagonal + self._damping, 1.0)
        updates = [
            (self._updates.pop(child), _runs([place[k] for k in rest], [sizes[k] for k in rest], p))
            for child in self._children[index]
            for rest in [fronts[child].rest]
        ]

        flat = [part.ravel("F") for part in (top, side, corner)]

        def add_updates(start: int, stop: int) -> None:
            for update, runs in updates:
                extend_add(update.ravel("F"), len(update), runs, start, stop, *flat, p, r)

        # Each thread adds to its own columns, which have equal parts of the triangle.
        count = cores_for(work / 10)
        ends = [round((p + r) * (1 - (1 - k / count) ** 0.5)) for k in range(count + 1)]
        side_by_side([partial(add_updates, *pair) for pair in pairwise(ends)], work)
        updates.clear()
        eliminate(top, side, corner)
        if r:
            self._updates[index] = corner
        unknowns = np.concatenate([self._rows[k] for k in members])
        self._parts[index] = unknowns[:p], unknowns[p:], top, side

    def solve(self, right: Array) -> Array:
        """Solve for a right-hand side of any shape, block after block. Threads would slow this."""
        x = right.flatten()
        parts = [self._parts[index] for index in range(len(self._parts))]
        for pivots, rest, top, side in parts:
            x[pivots] = y = blas.dtrsv(top, x[pivots], lower=1)
            x[rest] -= side @ y
        for pivots, rest, top, side in reversed(parts):
            x[pivots] = blas.dtrsv(top, x[pivots] - x[rest] @ side, lower=1, trans=1)
        return x.reshape(right.shape)
