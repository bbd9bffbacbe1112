"""Gauss-Newton steps on the last layers, with a line search.

A step is a linear least-squares problem. Conjugate gradients solve it, preconditioned by the
Cholesky factors of the normal equations. That wins back the digits that squaring the matrix loses,
and lets the factors of an earlier step, or of an earlier window, serve again.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.linalg.krylov import LeastSquares, least_singular
from adaptive_dd.tiles.discretisation.system import System
from adaptive_dd.tiles.solving.preconditioners import Direct, Preconditioner, Schwarz, coupling

FORCING = 1e-4
"""A step toward the solution of a nonlinear problem needs to shrink the linear loss only so far."""

STEADY_STEPS, WINDOW_STEPS = 50, 8
"""The most steps on a whole problem, and on a window that can be shortened instead."""

_RESTARTS = 2
"""A linear solve that has met its cap on iterations goes on from there only so often."""

_STATIONARY = 0.97
"""A step that would leave this share of the loss shows that the least has been reached."""

ROUNDING_LOSS, _ROUNDED = 1e-31, 1e-22
_HALVINGS = 8
_FIRST_BLOCK_ITERATIONS, _MAX_BLOCK_ITERATIONS = 40, 400


@dataclass
class Solved:
    """Coefficients (tiles, fields, width), and the residuals that they leave."""

    coefficients: Array
    residuals: Array
    converged: bool


class Newton:
    """Solves one system after another, keeping the last factors for as long as they help.

    In a short window each tile is nearly determined by its own past. Where the whole factors would
    be dear, the tiles' own blocks are therefore tried first, until they have once been too slow.
    Each factorisation is expected to serve for about so many `solves`.
    """

    def __init__(self, marches: bool) -> None:
        self._shape: object = None
        self._block_iterations = _FIRST_BLOCK_ITERATIONS if marches else np.inf
        self._blocks_settle, self.solves = False, 2

    def prepare(self, system: System) -> float:
        """Order the system's tiles for elimination, and return about what a step will take.

        That is infinite if no factors that could serve would fit into the memory.
        """
        # Factors that held terms which this system lacks would make it look solved too soon.
        terms = [rows.terms for rows in system.rows]
        shape = (system.half[: system.free].astype(np.float32).tobytes(), system.pairs, terms)
        if shape != self._shape:
            self._shape, self._whole = shape, coupling(system, self.solves)
            self._blocks = Direct(system, [])
        return min(self._costs(system)) + 30 * system.sweep_work

    def gains_from_a_start(self, system: System) -> bool:
        """Tell whether a linear solve takes so many iterations that a good start saves some."""
        self.prepare(system)
        return isinstance(self._whole, Schwarz)

    def has_room(self, system: System, growth: float = 1.0) -> bool:
        """Tell whether the system last prepared could still be solved, if it grew by this factor.

        Beyond the room for the whole factors, the blocks count only if they were seen to serve.
        """
        needed = self._blocks if self._blocks_settle else self._whole
        return system.tables.meter.has_room(needed.bytes_with(system, growth))

    def _costs(self, system: System) -> tuple[float, float]:
        """Return the work of a step with the whole factors, and with the blocks alone."""
        iteration = self._blocks.solve_work + 2 * system.sweep_work
        whole, blocks = (
            each.factor_work if each.fits(system) else np.inf
            for each in (self._whole, self._blocks)
        )
        whole += (self._whole.iterations - self._blocks.iterations) * iteration
        return whole, blocks + self._block_iterations * iteration

    def step(
        self, system: System, residuals: Array, forcing: float = 0.0, size: float = 1.0
    ) -> LeastSquares:
        """Return the x that minimises |residuals + J x|, or takes it to the share `forcing`.

        Rounding is in proportion to the solution's `size`.
        """
        shape = (system.free, len(system.problem.fields), system.width)
        found = LeastSquares(np.zeros(shape), residuals)
        enough = max(forcing * found.loss, ROUNDING_LOSS * size**2)
        whole, blocks = self._whole, self._blocks
        self._last: Preconditioner = (
            blocks  # The last system's factors are freed before new ones are made.
        )
        dear, cheap = self._costs(system)
        if whole.factors:
            fewest = (
                3 * whole.iterations if system.problem.linear else 4
            )  # They may be exact still.
            worth = (dear + 10 * system.sweep_work) / (whole.solve_work + 2 * system.sweep_work)
            found = whole.iterate(
                system, found, enough, np.clip(worth / 2, fewest, 4 * whole.iterations)
            )
        elif cheap < dear / 2:
            if blocks.factors is None:
                blocks.factor(system)
            most = min(dear / (blocks.solve_work + 2 * system.sweep_work), _MAX_BLOCK_ITERATIONS)
            found = blocks.iterate(system, found, enough, most)
            self._blocks_settle = found.converged
            self._block_iterations += found.iterations if found.converged else 2 * most
            self._block_iterations /= 2
        if not found.converged and dear < np.inf:
            blocks.factors = None
            whole.factor(system)
            found = whole.iterate(system, found, enough, whole.most_iterations)
        self._last = whole if whole.factors else blocks
        return found

    def solve(self, system: System, coefficients: Array, most_steps: int) -> Solved:
        """Improve the unknown tiles' `coefficients`, which are changed in place."""
        self.prepare(system)
        free, linear = coefficients[: system.free], system.problem.linear
        with np.errstate(all="ignore"):
            for _ in range(min(most_steps, 1 + _RESTARTS) if linear else most_steps):
                residuals = system.linearise(coefficients)
                loss = float(residuals @ residuals)
                if not system.is_finite(residuals):
                    return Solved(coefficients, residuals, False)
                size = min(np.abs(coefficients).max() + system.problem.scales.offsets.any(), 1)
                linearised = self.step(system, residuals, 0.0 if linear else FORCING, size)
                start, predicted = free.copy(), linearised.loss
                for halvings in range(_HALVINGS):
                    free[:] = start + linearised.step / 2**halvings
                    found = system.values(coefficients)
                    if (reached := found @ found) < loss:
                        break
                else:
                    free[:] = start
                    return Solved(coefficients, residuals, predicted > loss / 2 or loss < 1e-20)
                as_predicted = predicted > FORCING * loss and reached < 1.05 * predicted
                # Rounding in sums of sines can lead conjugate gradients off the true residuals.
                is_exact = linear and (not system.has_cells or reached < 1.2 * predicted + _ROUNDED)
                is_solved = linearised.converged and (is_exact or as_predicted)
                if is_solved or (
                    (self._last is self._whole or system.free == 1)
                    and predicted > _STATIONARY * loss
                ):
                    return Solved(coefficients, found, True)
        return Solved(coefficients, found, False)

    def factor(self, system: System) -> None:
        """Factor the whole of a system that has been prepared and linearised."""
        self._last = self._whole
        self._whole.factor(system)

    def again(self, system: System, residuals: Array, most: int | None) -> LeastSquares:
        """Return what `step` does, by the present factors, in at `most` so many iterations."""
        shape = (system.free, len(system.problem.fields), system.width)
        start = LeastSquares(np.zeros(shape), residuals)
        return self._last.iterate(system, start, 0.0, most or self._last.most_iterations)

    def roughly(self, system: System, residuals: Array) -> Array:
        """Return a step for other residuals to a digit or two, by the factors of the last step."""
        shape = (system.free, len(system.problem.fields), system.width)
        start = LeastSquares(np.zeros(shape), residuals)
        most = self._last.rough_iterations
        return self._last.iterate(system, start, FORCING * start.loss, most).step

    def substituted(self, system: System, right: Array) -> Array:
        """Return about (J^T J)^-1 `right`, by the factors of the last step."""
        return self._last.solve(system, right)

    def weakest_mode(self, system: System) -> tuple[float, Array]:
        """Return min |J c| / |c| and that c, where |c| is the root mean square of its function."""
        volumes = system.half[: system.free].prod(axis=1)
        is_used = np.array([basis.to_weights.any(axis=1) for basis in system.bases[: system.free]])
        mass = (volumes[:, None] / volumes.sum() * is_used)[:, None]
        mass = mass.repeat(len(system.problem.fields), axis=1)
        return least_singular(system, partial(self.substituted, system), mass)
