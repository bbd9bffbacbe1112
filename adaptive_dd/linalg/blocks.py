"""A symmetric matrix of dense blocks, most of which are zero."""

from collections.abc import Sequence

import numpy as np

from adaptive_dd.arrays import Array


class BlockMatrix:
    """`blocks[i, j]` with i >= j has the rows of i and the columns of j.

    Only the lower triangle of a diagonal block counts. Those are in Fortran's order, so that the
    BLAS can add to them in place.
    """

    def __init__(self, sizes: Sequence[int]) -> None:
        self.sizes = sizes
        self.blocks = {(k, k): np.zeros((size, size), order="F") for k, size in enumerate(sizes)}

    def add_diagonal(self, k: int, symmetric: Array) -> None:
        self.blocks[k, k] += symmetric.T

    def add_coupling(self, i: int, j: int, block: Array) -> None:
        """Add a block with the rows of i and the columns of j, and its mirror image."""
        if i == j:
            return self.add_diagonal(i, block + block.T)
        i, j, block = (i, j, block) if i > j else (j, i, block.T)
        self.blocks[i, j] = self.blocks[i, j] + block if (i, j) in self.blocks else block

    def truncate(self, most: int) -> None:
        """Keep only so many of the first rows and columns of each block."""
        self.sizes = [min(size, most) for size in self.sizes]
        for key, block in self.blocks.items():
            if max(block.shape) > most:
                self.blocks[key] = block[:most, :most].copy("F")
