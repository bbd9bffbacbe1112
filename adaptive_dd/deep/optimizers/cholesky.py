"""Cholesky factors of a matrix with a block for each subnet and one for each pair of neighbours.

Blocks are Fortran-ordered. `blocks[i, j]` with i >= j has the rows of i and the columns of j, and
only the lower triangle of a diagonal block is read.
"""

from collections.abc import Collection, Iterable, Mapping
from itertools import combinations_with_replacement

import numpy as np
from scipy.linalg import blas, lapack

from adaptive_dd.arrays import Array

Blocks = dict[tuple[int, int], Array]


def elimination_order(nodes: Collection[int], links: Iterable[tuple[int, ...]]) -> list[int]:
    """Order nodes by least degree first, which keeps a chain or a tree free of fill."""
    near: dict[int, set[int]] = {node: set() for node in nodes}
    for link in links:
        for node in near.keys() & link:
            near[node] |= (near.keys() & link) - {node}
    order = []
    while near:
        order.append(min(near, key=lambda node: (len(near[node]), node)))
        others = near.pop(order[-1])
        for other in others:
            near[other] = (near[other] | others) - {other, order[-1]}
    return order


class BlockCholesky:
    """The factors of `blocks + damping * I`. Raises `LinAlgError` if that is not positive."""

    def __init__(self, blocks: Mapping[tuple[int, int], Array], damping: float) -> None:
        self._factors = factors = {key: block.copy(order="F") for key, block in blocks.items()}
        self._below: list[list[int]] = []
        self.flops = 0.0
        for k in range(1 + max(i for i, _ in blocks)):
            size = len(factors[k, k])
            factors[k, k].flat[:: size + 1] += damping
            _, failed = lapack.dpotrf(factors[k, k], lower=1, clean=0, overwrite_a=1)
            if failed:
                raise np.linalg.LinAlgError
            below = sorted(i for i, j in factors if j == k < i)
            self._below.append(below)
            self.flops += size * (size / 3**0.5 + sum(len(factors[i, k]) for i in below)) ** 2
            for i in below:
                blas.dtrsm(
                    1.0, factors[k, k], factors[i, k], side=1, lower=1, trans_a=1, overwrite_b=1
                )
            for j, i in combinations_with_replacement(below, 2):
                left, right = factors[i, k], factors[j, k]
                if i == j:
                    blas.dsyrk(-1.0, left, 1.0, factors[i, i], lower=1, overwrite_c=1)
                    continue
                if (i, j) not in factors:
                    factors[i, j] = np.zeros((len(left), len(right)), order="F")
                blas.dgemm(-1.0, left, right, 1.0, factors[i, j], trans_b=1, overwrite_c=1)

    def solve(self, parts: Iterable[Array]) -> list[Array]:
        """Solve for a right-hand side given block by block."""
        x, factors = [part.copy() for part in parts], self._factors
        for k, below in enumerate(self._below):
            x[k] = blas.dtrsv(factors[k, k], x[k], lower=1)
            for i in below:
                x[i] -= factors[i, k] @ x[k]
        for k, below in reversed(list(enumerate(self._below))):
            for i in below:
                x[k] -= x[i] @ factors[i, k]
            x[k] = blas.dtrsv(factors[k, k], x[k], lower=1, trans=1)
        return x
