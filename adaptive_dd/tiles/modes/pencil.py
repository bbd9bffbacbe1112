"""The system of one mode as a pencil A - lambda B, and the search for its eigenvalues.

The pencil has more rows than columns. So at a shift s, T takes f to the least-squares solution u of
(A - s B) u = B f, and has the eigenvalues 1 / (lambda - s). The largest of those are the nearest
to the shift. A mode that the tiles do not resolve seems further off than it is.
"""

import threading
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.lookups import variable_constant
from adaptive_dd.expressions.symbols import coordinate, unknown_constant
from adaptive_dd.linalg.eigen import Ritz, largest
from adaptive_dd.loss.terms import derived_loss
from adaptive_dd.problem.model import Problem
from adaptive_dd.tiles.discretisation.system import System
from adaptive_dd.tiles.solving.newton import Newton


class Shiftable(NamedTuple):
    """A mode's problem whose formulas read `shift[0]`, so that they are compiled only once."""

    problem: Problem
    shift: Array


def shiftable(pencil: Problem, sizes: tuple[float, ...]) -> Shiftable:
    """Return the pencil with these sizes of its fields. Each thread has its own."""
    return _shiftable(pencil, sizes, threading.get_ident())


@lru_cache(maxsize=16)
def _shiftable(pencil: Problem, sizes: tuple[float, ...], thread: int) -> Shiftable:
    shift, scales = np.ones(1), replace(pencil.scales, sizes=np.array(sizes))
    reading = {unknown_constant(0): variable_constant("eigenvalue", shift, coordinate(0))}
    problem = replace(
        pencil, scales=scales, **vars(pencil.symbolic.mapped(lambda e: e.xreplace(reading)))
    )
    derived_loss(problem)  # Its scales must not depend on which shift came first.
    return Shiftable(problem, shift)


class Block(NamedTuple):
    """Coefficients (p, tiles, fields, width), with eigenvalues (p,) that are NaN if unknown.

    Each leaves these `residuals` (p, rows), and its eigenvalue is still off by up to its `doubts`.
    """

    vectors: Array
    eigenvalues: Array
    residuals: Array | None = None
    doubts: Array | None = None


@dataclass(eq=False)
class Pencil:
    """`step` is about the size of the eigenvalues, by which B is told from A."""

    system: System
    newton: Newton
    reading: Array
    step: float

    def shift_to(self, shift: float) -> None:
        system, self.shift = self.system, shift
        rest = np.zeros((system.free, len(system.problem.fields), system.width))
        self.reading[0] = shift
        system.place()
        system.linearise(rest)
        step, self._mass_matrix = max(self.step, abs(shift)), copy(system)
        self._mass_matrix.rows = [copy(rows) for rows in system.rows]
        self.reading[0] = shift + step
        self._mass_matrix.place()
        self._mass_matrix.linearise(rest, reweigh=False)
        for own, moved in zip(system.rows, self._mass_matrix.rows, strict=True):
            moved.partials = (own.partials - moved.partials) / step
        self.reading[0] = shift
        self.newton.factor(system)
        self._iterations = 1  # A product that only corrects gets as many as a fresh one took.

    @property
    def mass(self) -> Array:
        """What makes a sum of the coefficients' squares about the mean square of their function."""
        system = self.system
        volumes = system.half.prod(axis=1)[:, None, None]
        is_used = np.array([basis.to_weights.any(axis=1) for basis in system.bases])[:, None]
        return np.repeat(volumes * is_used / volumes.sum(), len(system.problem.fields), axis=1)

    def _product(self, vector: Array, guess: Array | None) -> tuple[Array, Array]:
        system = self.system
        shape = (system.free, len(system.problem.fields), system.width)
        residuals = -self._mass_matrix.times(vector.reshape(shape))
        if guess is not None and guess.any():
            residuals += system.times(guess.reshape(shape))
        size = np.linalg.norm(residuals) + 1e-300
        is_fresh = guess is not None
        found = self.newton.again(system, residuals / size, None if is_fresh else self._iterations)
        self._iterations = max(self._iterations, found.iterations * is_fresh)
        return (0 if guess is None else guess) + size * found.step.ravel(), size * found.residuals

    def search(self, start: Block, lacking: Callable[[Block, int], Array]) -> Block:
        """Improve the modes that are `lacking`, which also hears the count of steps so far."""
        guesses, steps = np.nan_to_num(1 / (start.eigenvalues.real - self.shift)), count()

        def block(ritz: Ritz) -> Block:
            distances = 1 / np.where(ritz.values == 0, 1e-300, ritz.values)
            vectors = ritz.vectors.reshape(-1, *start.vectors.shape[1:])
            return Block(
                vectors, self.shift + distances, ritz.beside, ritz.residuals * abs(distances)
            )

        flat, mass = start.vectors.reshape(len(guesses), -1), self.mass.ravel()
        return block(
            largest(self._product, flat, guesses, mass, lambda r: lacking(block(r), next(steps)))
        )
