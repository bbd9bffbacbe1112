"""A Schwarz preconditioner with a spectral coarse space (GenEO: Spillane and others, 2014).

Each block's unknowns are turned into modes, by the share of their diagonal entry that comes from
the block's own rows. Where that share is large, the block's own rows nearly settle the mode. The
rest, which for a tile are the solutions of its equation, make up a coarse problem that is factored.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import lapack

from adaptive_dd.arrays import Array
from adaptive_dd.linalg.cholesky import Factors
from adaptive_dd.linalg.products import products_with

SETTLED_SHARE = 0.5
"""A mode with a larger share is left out of the coarse problem. The condition number of the
preconditioned matrix is then at most about 2 / this."""

MODE_FLOPS = 16
"""Finding a block's modes takes as long as this many flops for each cube of its size."""


def modes_of(own: Array, diagonal: Array, ridge: float) -> tuple[Array, int]:
    """Return the modes as rows, orthonormal under `diagonal`, and how many lead as coarse."""
    entries = diagonal.diagonal()
    added = np.diag(np.where(entries > 0, ridge * entries, 1.0))
    # NumPy's routines let other threads run, and SciPy's do not.
    inverse = lapack.dtrtri(np.linalg.cholesky(diagonal + added), lower=1)[0]
    shares, vectors = np.linalg.eigh(inverse @ (own + added) @ inverse.T)
    modes = vectors.T @ inverse
    return modes, max(int(np.searchsorted(shares, SETTLED_SHARE)), 1)


class TwoLevel:
    """A rough inverse from each block's `modes`, of which `counts` are in the `coarse` factors."""

    def __init__(self, modes: Sequence[Array], counts: Sequence[int], coarse: Factors) -> None:
        self._modes, self._coarse = products_with(modes, 1), coarse
        self._is_coarse = (np.arange(len(modes[0])) < np.array(counts)[:, None])[:, None]

    def solve(self, right: Array) -> Array:
        amounts = self._modes.times(right.reshape(self._is_coarse.shape))
        amounts[self._is_coarse] = self._coarse.solve(amounts[self._is_coarse])
        return self._modes.transposed(amounts).reshape(right.shape)
