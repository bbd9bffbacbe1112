"""The fit near one vector of parameters, where the readings are taken as linear in them.

With the prior's factor L, the parameters are their prior mean plus L z, and the cost is

    |misfits / noise|^2 + |z|^2.

Its minimum gives the Gauss-Newton step, and its curvature the covariance. Adding the logarithm of
that curvature's determinant gives -2 log of the evidence, by which the smoothing is chosen.
"""

from collections.abc import Callable
from functools import cached_property
from itertools import product

import numpy as np
from scipy.linalg import qr, solve_triangular

from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.inverse import prior
from adaptive_dd.inverse.forward import Response

STEP_WIDTH, FREE_WIDTH = 10.0, 1e3
"""A constant's prior is centred where it stands, so it draws it nowhere. The first of these widths
keeps steps finite where the data say nothing, and the second the standard errors."""

_SLOPE_ERROR = 2e-5
"""Slopes are only this accurate, so no step follows a combination that has less effect."""

_WORK_PER_CUBE, _WORK_PER_CALL = 25, 1.5e7
_TUNING_ITERATIONS = 12
_FIRST_AMPLITUDES, _FIRST_LENGTHS, _LESS_NOISE = (0.0, 3.0, 6.0), (0.0, -1.0, -2.0), (0.0, -2.5)
"""The logarithms from which a search for the smoothing may start."""

_OBJECTION = 2.0
"""A rise of -2 log of the evidence. With it, bands held 95% or more of functions with a kink."""

_MOST_ROUGHENING, _BISECTIONS = 16.0, 5


def _triangle(matrix: Array) -> Array:
    return qr(matrix, mode="r", check_finite=False)[0][: matrix.shape[1]]


class Linearised:
    """`noise` has an entry for each field, and a last one for the constraints. Only the readings
    that are `used` count."""

    def __init__(self, response: Response, noise: Array, smoothing: Array, used: Array) -> None:
        self.response, self.noise, self.smoothing, self._used = response, noise, smoothing, used
        model, vector = response.tiling.model, response.vector
        self.parameters, self._groups, self._meter = model.parameters, model.groups, model.meter
        self._mean = self.parameters.guess.copy()
        self._mean[self.parameters.constants] = vector[self.parameters.constants]
        table = np.column_stack([response.slopes, response.misfits])[used]
        self._meter.add(10 * table.size * len(vector))
        self._parts = [
            (group, len(rows), _triangle(table[rows]))
            for group, rows in rows_by_label(self._groups[used])
        ]
        self._table = self._weighted(noise)
        self._slopes, self._targets = self._table[:, :-1], self._table[:, -1]
        sizes = np.linalg.norm(self._slopes, axis=0)
        self._widths = 1 / np.maximum(1 / STEP_WIDTH, _SLOPE_ERROR * sizes)
        self._factor = prior.prior_factor(self.parameters, smoothing, self._widths)

    def _weighted(self, noise: Array) -> Array:
        """Return the slopes over the noise, beside the misfits at the prior's mean."""
        table = np.vstack([part / noise[group] for group, _, part in self._parts])
        table[:, -1] += table[:, :-1] @ (self.response.vector - self._mean)
        return table

    def _penalty(self, vector: Array) -> float:
        whitened = solve_triangular(self._factor, vector - self._mean, lower=True)
        return float(whitened @ whitened)

    def cost(self, response: Response) -> float:
        misfits = (response.misfits / self.noise[self._groups])[self._used]
        return float(misfits @ misfits) + self._penalty(response.vector)

    def gain(self, step: Array) -> float:
        """Return how much the cost is expected to fall along a step."""

        def cost(vector: Array) -> float:
            misfits = self._targets - self._slopes @ (vector - self._mean)
            return float(misfits @ misfits) + self._penalty(vector)

        return cost(self.response.vector) - cost(self.response.vector + step)

    def length(self, step: Array) -> float:
        """Return a step's length, in which a function counts by its root mean square."""
        return float(np.linalg.norm(step * self._metric))

    @cached_property
    def _metric(self) -> Array:
        return self.parameters.spread(lambda block: block.size**-0.5)

    def _reduced(self, factor: Array, table: Array) -> Array:
        """Return the triangle of the least-squares problem in z, with its right-hand side."""
        size = len(factor)
        self._meter.add(_WORK_PER_CUBE * size**3 + _WORK_PER_CALL)
        data = np.column_stack([table[:, :-1] @ factor, table[:, -1]])
        return _triangle(np.vstack([data, np.eye(size + 1) * (np.arange(size + 1) < size)]))

    @cached_property
    def _undamped(self) -> Array:
        return self._reduced(self._factor, self._table)

    def step(self, damping: float = 0.0, bounded: bool = True) -> Array:
        """Return the step to the least cost, plus `damping` times the step's squared length."""
        from scipy.optimize import lsq_linear

        offset, rows = self.response.vector - self._mean, self._undamped
        if damping:
            self._meter.add(_WORK_PER_CUBE * len(offset) ** 3 / 2)
            pull = np.column_stack([self._factor, offset]) * self._metric[:, None]
            rows = _triangle(np.vstack([rows, damping**0.5 * pull]))
        matrix, right = rows[:-1, :-1], rows[:-1, -1]
        whitened = solve_triangular(matrix, right)
        lower, upper = (self.parameters.bounds - self._mean) / np.diag(self._factor)
        if bounded and ((whitened < lower) | (whitened > upper)).any():
            whitened = lsq_linear(matrix, right, (lower, upper), "bvls").x
        return self._factor @ whitened - offset

    def step_within(self, radius: float) -> Array:
        """Return about the least damped step that is no longer than `radius`."""
        step = self.step()
        if self.length(step) <= radius:
            return step
        # A damped step of this length gains at least the damping times its square.
        high = np.log(max(self.gain(step), 1e-300) / radius**2)
        low, step = high - 30, self.step(np.exp(high))
        for _ in range(8):
            middle = (low + high) / 2
            shorter = self.step(np.exp(middle))
            if self.length(shorter) > radius:
                low = middle
            else:
                high, step = middle, shorter
        return step

    @cached_property
    def root(self) -> Array:
        """A matrix S such that S S^T is the covariance of the parameters."""
        widths = np.full(len(self._mean), FREE_WIDTH)
        factor = prior.prior_factor(self.parameters, self.smoothing, widths)
        return solve_triangular(self._reduced(factor, self._table)[:-1, :-1], factor.T, "T").T

    @cached_property
    def _step_root(self) -> Array:
        return solve_triangular(self._undamped[:-1, :-1], self._factor.T, trans="T").T

    @property
    def explained(self) -> Array:
        """A matrix E such that E E^T takes the scaled misfits to the part that a fit removes."""
        return self.response.slopes / self.noise[self._groups, None] @ self._step_root

    def shift(self, change: Array) -> tuple[Array, float]:
        """Return how far the best parameters move if the readings `change`, and that distance in
        standard errors."""
        weights = self._used / self.noise[self._groups] ** 2
        whitened = -self._step_root.T @ (self.response.slopes.T @ (weights * change))
        return self._step_root @ whitened, float(np.linalg.norm(whitened))

    def leftovers(self, step: Array) -> tuple[Array, Array]:
        """Return each group's sum of squared misfits after a step, and its degrees of freedom."""
        squares, freedom = np.zeros((2, len(self.noise)))
        for group, count, part in self._parts:
            squares[group] = np.sum(np.square(part[:, -1] - part[:, :-1] @ step))
            leverage = np.sum(np.square(part[:, :-1] @ self._step_root / self.noise[group]))
            freedom[group] = count - leverage
        return squares, freedom

    def _surprise(self, smoothing: Array, noise: Array) -> float:
        """Return -2 log of the evidence."""
        factor = prior.prior_factor(self.parameters, smoothing, self._widths)
        *pivots, least = np.abs(np.diag(self._reduced(factor, self._weighted(noise))))
        spread = sum(count * np.log(noise[g] / self.noise[g]) for g, count, _ in self._parts)
        return float(least**2 + 2 * (np.log(pivots).sum() + spread))

    def _surprise_of_data(self, smoothing: Array) -> float:
        """Return the same, given the constraints.

        A function that is known to be smooth along a boundary may still be anything inside.
        """
        group, _, part = self._parts[-1]
        surprise = self._surprise(smoothing, self.noise)
        if group < len(self.noise) - 1:
            return surprise
        factor = prior.prior_factor(self.parameters, smoothing, self._widths)
        *pivots, least = np.abs(np.diag(self._reduced(factor, self._table[-len(part) :])))
        return surprise - float(least**2 + 2 * np.log(pivots).sum())

    def roughest(self) -> "Linearised":
        """Return the fit with functions as rough as the data allow.

        The likeliest smoothing is the smoothest that will do, and its band leaves out whatever
        corners the data cannot see. So each rough share is raised until the data object.
        """
        smoothing = self.smoothing.copy()
        for place in prior.places_of_shares(self.parameters):
            limit = self._surprise_of_data(smoothing) + _OBJECTION
            low, high = smoothing[place], smoothing[place] + _MOST_ROUGHENING
            for _ in range(_BISECTIONS):
                smoothing[place] = (low + high) / 2
                is_allowed = self._surprise_of_data(smoothing) < limit
                low, high = (smoothing[place], high) if is_allowed else (low, smoothing[place])
            smoothing[place] = low
        return Linearised(self.response, self.noise, smoothing, self._used)

    def likeliest(self, fields: Array, has_time: Callable[[], bool]) -> tuple[Array, Array, float]:
        """Return the smoothing and the noise with the most evidence, and how much less surprising
        they are. Only the noise of these `fields` may change.

        A smooth function with much noise is often a local optimum, so many starts are compared.
        """
        from scipy.optimize import minimize

        size = len(self.smoothing)

        def parts(both: Array) -> tuple[Array, Array]:
            noise = self.noise.copy()
            noise[fields] *= np.exp(both[size:])
            return both[:size], noise

        def surprise(both: Array) -> float:
            return self._surprise(*parts(both)) + prior.implausibility(self.parameters, both[:size])

        def stop_in_time(_: Array) -> None:
            if not has_time():
                raise StopIteration

        present = np.r_[self.smoothing, np.zeros(len(fields))]
        starts = [
            np.r_[prior.first_smoothing(self.parameters, *pair), np.full(len(fields), less)]
            for pair in product(_FIRST_AMPLITUDES, _FIRST_LENGTHS)
            for less in (_LESS_NOISE if len(fields) else (0,))
        ]
        found = minimize(
            surprise,
            min([present, *starts], key=surprise),
            method="L-BFGS-B",
            bounds=[*prior.smoothing_limits(self.parameters), *[(-7, 1)] * len(fields)],
            callback=stop_in_time,
            options={"maxiter": _TUNING_ITERATIONS, "eps": 1e-3, "ftol": 0.03 / len(self._groups)},
        )
        return *parts(found.x), surprise(present) - found.fun
