"""Iterations on a matrix J that is known by its products, given a rough inverse of J^T J."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from adaptive_dd.arrays import Array

Inverse: TypeAlias = Callable[[Array], Array]

_INVERSE_ITERATIONS, _PURIFICATIONS = 3, 2
_HIDDEN_BY_ROUNDING = 1e-4
"""The factors of J^T J cannot tell singular values below about this from smaller ones."""


class Operator(Protocol):
    def times(self, step: Array) -> Array:
        """Return J `step`."""

    def pullback(self, vector: Array) -> Array:
        """Return J^T `vector`."""


class LeastSquares(NamedTuple):
    """A step x, and the residuals r + J x that it leaves."""

    step: Array
    residuals: Array
    iterations: int = 0
    converged: bool = False

    @property
    def loss(self) -> float:
        return float(self.residuals @ self.residuals)


def least_squares(
    operator: Operator,
    inverse: Inverse,
    start: LeastSquares,
    settled: float,
    enough: float,
    most_iterations: int,
) -> LeastSquares:
    """Lower the loss from `start`, by conjugate gradients on the normal equations (CGLS).

    It has converged once the loss is under `enough`, or the next iteration would take less than
    the share `settled` off it.
    """
    step, left, last = start.step.copy(), start.residuals.copy(), np.inf
    direction, length = np.zeros_like(step), 1.0
    for iteration in range(most_iterations):
        gradient = -operator.pullback(left)
        descent = inverse(gradient)
        gain = float(np.vdot(gradient, descent))
        # A step longer than 1 shows by how much the rough inverse understates the gain.
        if not gain * max(length, 1.0) > settled * (left @ left):
            return LeastSquares(step, left, iteration, bool(np.isfinite(gain)))
        direction, last = descent + gain / last * direction, gain
        change = operator.times(direction)
        length = -(change @ left) / (change @ change)
        step += length * direction
        left += length * change
        if left @ left <= enough:
            return LeastSquares(step, left, iteration, True)
    return LeastSquares(step, left, most_iterations, False)


def least_singular(operator: Operator, inverse: Inverse, mass: Array) -> tuple[float, Array]:
    """Return min |J x| / |x| and that x, by inverse iteration. |x|^2 is the sum of `mass` x^2."""
    mode = 1 + np.random.default_rng(0).standard_normal(mass.shape)
    for _ in range(_INVERSE_ITERATIONS):
        mode = inverse(mass * mode)
        mode /= np.sqrt(np.sum(mass * mode**2))
    change = operator.times(mode)
    # What the factors can remove of a nearly free mode is not free.
    for _ in range(_PURIFICATIONS if 0 < np.linalg.norm(change) < _HIDDEN_BY_ROUNDING else 0):
        purer = mode - inverse(operator.pullback(change))
        purer /= np.sqrt(np.sum(mass * purer**2)) + 1e-300
        found = operator.times(purer)
        if purer.any() and np.linalg.norm(found) < np.linalg.norm(change):
            mode, change = purer, found
    return float(np.linalg.norm(change)), mode
