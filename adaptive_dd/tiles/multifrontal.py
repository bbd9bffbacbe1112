"""Cholesky factors of a sparse matrix of equal dense blocks, by the multifrontal method.

Blocks are eliminated in order of least degree. Those with the same neighbours go together as one
front, so nearly all the work is in large calls to LAPACK.
SciPy's sparse LU sees neither the blocks nor the symmetry; `benchmarks/tiles.py` compares the two.
"""

import heapq
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from adaptive_dd.arrays import Array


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


def cost_of(fronts: Iterable[Front], size: int) -> tuple[float, float]:
    """Return the flops to factor a matrix with blocks of this size, and the factors' entries."""
    shapes = np.array([(len(f.pivots), len(f.rest)) for f in fronts], float) * size
    p, r = shapes.T
    return float((p**3 / 3 + p * r * (p + r)).sum()), float((p * (p + r)).sum())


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
        size = len(blocks[0, 0])
        front_of = {k: index for index, front in enumerate(fronts) for k in front.pivots}
        entries: list[list[tuple[int, int]]] = [[] for _ in fronts]
        for i, j in blocks:
            entries[min(front_of[i], front_of[j])].append((i, j))
        updates: dict[int, list[tuple[list[int], Array]]] = {}
        self._parts = []
        for index, front in enumerate(fronts):
            place = {k: at for at, k in enumerate(front.pivots + front.rest)}
            p, r = len(front.pivots) * size, len(front.rest) * size
            top, side, corner = (np.zeros(shape, order="F") for shape in ((p, p), (r, p), (r, r)))

            def add(row: int, column: int, block: Array) -> None:
                target = top if row < p else side if column < p else corner  # noqa: B023
                row, column = row - p * (row >= p), column - p * (column >= p)  # noqa: B023
                target[row : row + len(block), column : column + block.shape[1]] += block

            for i, j in entries[index]:
                row, column = place[i] * size, place[j] * size
                block = blocks[i, j] if row >= column else blocks[i, j].T
                add(max(row, column), min(row, column), block)
            diagonal = np.einsum("ii->i", top)
            diagonal += np.where(diagonal > 0, ridge * diagonal, 1.0)
            for rest, update in updates.pop(index, ()):
                runs = _runs([place[k] for k in rest], size, len(front.pivots))
                for last, (rows, row) in enumerate(runs, 1):
                    for columns, column in runs[:last]:
                        add(row, column, update[rows, columns])
            if lapack.dpotrf(top, lower=1, clean=0, overwrite_a=1)[1]:
                raise np.linalg.LinAlgError
            if r:
                blas.dtrsm(1.0, top, side, side=1, lower=1, trans_a=1, overwrite_b=1)
                blas.dsyrk(-1.0, side, 1.0, corner, lower=1, overwrite_c=1)
                updates.setdefault(front_of[front.rest[0]], []).append((front.rest, corner))
            self._parts.append((np.array(front.pivots), np.array(front.rest, int), top, side))

    def solve(self, right: Array) -> Array:
        """Solve for a right-hand side with one row for each block."""
        x = right.reshape(len(right), -1).copy()
        for pivots, rest, top, side in self._parts:
            y = blas.dtrsv(top, x[pivots].ravel(), lower=1)
            x[pivots] = y.reshape(len(pivots), -1)
            x[rest] -= (side @ y).reshape(-1, x.shape[1])
        for pivots, rest, top, side in reversed(self._parts):
            y = x[pivots].ravel() - x[rest].ravel() @ side
            x[pivots] = blas.dtrsv(top, y, lower=1, trans=1).reshape(len(pivots), -1)
        return x.reshape(right.shape)
