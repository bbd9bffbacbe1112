"""A sparse matrix with a border of low rank, inverted by Woodbury's identity."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import pinvh

from adaptive_dd.arrays import Array


class Bordered:
    """Solves with P + A^T A, given what solves with P, and the few `rows` (r, n) of A."""

    def __init__(self, solve: Callable[[Array], Array], rows: Array) -> None:
        self._solve = solve
        self._solved = np.array([solve(row) for row in rows])
        self._small = pinvh(np.eye(len(rows)) + rows @ self._solved.T, rtol=1e-15)

    def solve(self, right: Array) -> Array:
        taken = self._small @ (self._solved @ right.ravel()) @ self._solved
        return self._solve(right) - taken.reshape(right.shape)
