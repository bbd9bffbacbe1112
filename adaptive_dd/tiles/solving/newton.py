"""Gauss-Newton steps on the last layers, with a line search.

A step is a linear least-squares problem. Conjugate gradients solve it, preconditioned by the
Cholesky factors of the normal equations. That wins back the digits that squaring the matrix loses,
and lets the factors of an earlier step, or of an earlier window, serve again.
"""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.linalg.cholesky import WORK_PER_ENTRY, Factors, cost_of, fronts_of
from adaptive_dd.tiles.discretisation.gram import gram
from adaptive_dd.tiles.discretisation.system import System

RIDGE = 2e-14
SETTLED = 1e-4
"""A linear solve ends when the next step would take less than this share off the loss."""

FORCING = 1e-4
"""A step toward the solution of a nonlinear problem needs to shrink the linear loss only so far."""

MAX_ENTRIES = 110_000_000
"""The most numbers in one system's factors. With its blocks and fronts that is under 2 GB."""

STEADY_STEPS, WINDOW_STEPS = 50, 8
"""The most steps on a whole problem, and on a window that can be shortened instead."""

ROUNDING_LOSS = 1e-31
_MAX_ITERATIONS, _HALVINGS = 40, 8
_WORK_PER_FRONT = 8e5
_FIRST_BLOCK_ITERATIONS, _MAX_BLOCK_ITERATIONS = 40, 400
_INVERSE_ITERATIONS, _SUSPECT = 3, 1e-4


@dataclass
class Solved:
    """Coefficients (tiles, fields, width), and the residuals that they leave."""

    coefficients: Array
    residuals: Array
    converged: bool


class Preconditioner:
    """Factors of the normal equations: all of them, or only each tile's own block."""

    def __init__(self, system: System, pairs: list[tuple[int, int]]) -> None:
        self._fronts, self.is_whole = fronts_of(system.free, pairs), bool(pairs) or system.free == 1
        flops, self.entries = cost_of(self._fronts, system.width * len(system.problem.fields))
        self.solve_work = WORK_PER_ENTRY * self.entries + _WORK_PER_FRONT * len(self._fronts)
        self.factor_work = flops + 6 * self.solve_work
        self.factors: Factors | None = None

    def factor(self, system: System) -> None:
        self.factors, blocks = None, gram(system, self.is_whole)
        for ridge in RIDGE * 100.0 ** np.arange(7):
            system.tables.meter.add(self.factor_work)
            try:
                self.factors = Factors(self._fronts, blocks, ridge)
            except np.linalg.LinAlgError:
                continue
            return
        raise np.linalg.LinAlgError("the normal equations are not finite")

    def solve(self, system: System, gradient: Array) -> Array:
        assert self.factors is not None
        system.tables.meter.add(self.solve_work)
        return self.factors.solve(gradient)


class Newton:
    """Solves one system after another, keeping the last factors for as long as they help.

    In a short window each tile is nearly determined by its own past. Where the whole factors would
    be dear, the tiles' own blocks are therefore tried first, until they have once been too slow.
    """

    def __init__(self, marches: bool) -> None:
        self._shape: Hashable = None
        self._block_iterations = _FIRST_BLOCK_ITERATIONS if marches else np.inf
        self._blocks_settle = False

    def prepare(self, system: System) -> float:
        """Order the system's tiles for elimination, and return about what a step will take."""
        shape = (system.half[: system.free].astype(np.float32).tobytes(), tuple(system.pairs))
        if shape != self._shape:
            self._shape, self._whole = shape, Preconditioner(system, system.pairs)
            self._blocks = Preconditioner(system, [])
        return min(self._costs(system)) + 30 * system.sweep_work

    def has_room(self, growth: float = 1.0) -> bool:
        """Tell whether the system last prepared could still be solved, if it grew by this factor.

        Beyond the limit of the whole factors, the blocks count only if they were seen to serve.
        """
        return self._blocks_settle or growth * self._whole.entries < MAX_ENTRIES

    def _costs(self, system: System) -> tuple[float, float]:
        """Return the work of a step with the whole factors, and with the blocks alone."""
        whole = self._whole.factor_work if self._whole.entries < MAX_ENTRIES else np.inf
        iteration = self._blocks.solve_work + 2 * system.sweep_work
        return whole, self._blocks.factor_work + self._block_iterations * iteration

    def _iterate(
        self,
        system: System,
        factors: Preconditioner,
        state: tuple[Array, Array],
        enough: float,
        most: float,
    ) -> int | None:
        """Improve the step and its residuals in place. Return the iterations, if it settles."""
        (step, left), last = state, np.inf
        direction, settled = np.zeros_like(step), SETTLED if factors.is_whole else SETTLED * 3
        for iteration in range(int(most)):
            gradient = -system.pullback(left)
            descent = factors.solve(system, gradient)
            gain = float(np.vdot(gradient, descent))
            if not gain > settled * (left @ left):
                return iteration
            direction, last = descent + gain / last * direction, gain
            change = system.times(direction)
            length = -(change @ left) / (change @ change)
            step += length * direction
            left += length * change
            if left @ left <= enough:
                return iteration
        return None

    def step(self, system: System, residuals: Array, forcing: float = 0.0) -> tuple[Array, float]:
        """Return the x that minimises |residuals + J x|, and the loss that is then left."""
        state = np.zeros((system.free, len(system.problem.fields), system.width)), residuals.copy()
        enough = max(forcing * (residuals @ residuals), ROUNDING_LOSS)
        whole, blocks = self._whole, self._blocks
        self._last = blocks  # The last system's factors are freed before new ones are made.
        dear, cheap = self._costs(system)
        iterations = None
        if whole.factors:
            worth = (dear + 10 * system.sweep_work) / (whole.solve_work + 2 * system.sweep_work)
            iterations = self._iterate(system, whole, state, enough, np.clip(worth / 2, 4, 12))
        elif cheap < dear / 2:
            if blocks.factors is None:
                blocks.factor(system)
            most = min(dear / (blocks.solve_work + 2 * system.sweep_work), _MAX_BLOCK_ITERATIONS)
            iterations = self._iterate(system, blocks, state, enough, most)
            self._blocks_settle = iterations is not None
            self._block_iterations = (
                self._block_iterations + (2 * most if iterations is None else iterations)
            ) / 2
        if iterations is None and dear < np.inf:
            whole.factor(system)
            self._iterate(system, whole, state, enough, _MAX_ITERATIONS)
        self._last = whole if whole.factors else blocks
        return state[0], float(state[1] @ state[1])

    def solve(self, system: System, coefficients: Array, most_steps: int) -> Solved:
        """Improve the unknown tiles' `coefficients`, which are changed in place."""
        self.prepare(system)
        free, linear = coefficients[: system.free], system.problem.linear
        with np.errstate(all="ignore"):
            for _ in range(most_steps):
                residuals = system.linearise(coefficients)
                loss = float(residuals @ residuals)
                if not np.isfinite(loss + sum(rows.partials.sum() for rows in system.rows)):
                    return Solved(coefficients, residuals, False)
                step, predicted = self.step(system, residuals, 0.0 if linear else FORCING)
                start = free.copy()
                for halvings in range(_HALVINGS):
                    free[:] = start + step / 2**halvings
                    found = system.values(coefficients)
                    if (reached := found @ found) < loss:
                        break
                else:
                    free[:] = start
                    return Solved(coefficients, residuals, predicted > loss / 2 or loss < 1e-20)
                stationary = predicted > 0.97 * loss
                as_predicted = predicted > FORCING * loss and reached < 1.05 * predicted
                if linear or stationary or as_predicted:
                    return Solved(coefficients, found, True)
        return Solved(coefficients, found, False)

    def substituted(self, system: System, right: Array) -> Array:
        """Return about (J^T J)^-1 `right`, by the factors of the last step."""
        return self._last.solve(system, right)

    def weakest_mode(self, system: System, volumes: Array) -> tuple[float, Array]:
        """Return min |J c| / |c| and that c, by inverse iteration. `volumes` (free,) weigh |c|."""
        mass = (volumes / volumes.sum())[:, None, None]
        mass = (
            mass
            * np.array([b.to_weights.any(axis=1) for b in system.bases[: system.free]])[:, None]
        )
        shape = (system.free, len(system.problem.fields), system.width)
        mode = 1 + np.random.default_rng(0).standard_normal(shape)
        for _ in range(_INVERSE_ITERATIONS):
            mode = self._last.solve(system, mass * mode)
            mode /= np.sqrt(np.sum(mass * mode**2))
        change = system.times(mode)
        if 0 < np.linalg.norm(change) < _SUSPECT:
            # The factors' rounding hides how small it is. What they can remove of it is not free.
            for _ in range(2):
                purer = mode - self._last.solve(system, system.pullback(change))
                purer /= np.sqrt(np.sum(mass * purer**2)) + 1e-300
                if purer.any() and np.linalg.norm(found := system.times(purer)) < np.linalg.norm(
                    change
                ):
                    mode, change = purer, found
        return float(np.linalg.norm(change)), mode
