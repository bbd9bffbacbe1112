"""Levenberg-Marquardt with geodesic acceleration (Transtrum and Sethna, 2012)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.deep.optimizers.gauss_newton import ResidualSpace, WeightSpace, linearise
from adaptive_dd.deep.work import sweep_work
from adaptive_dd.loss.residuals import Residuals
from adaptive_dd.networks.subnet import Subnet

INITIAL_DAMPING = 1e-2
DAMPING_RANGE = (1e-20, 1e6)
AFTER_SUCCESS, AFTER_RETRY, AFTER_FAILURE = 1 / 3, 1.0, 3.0
PROBE = 0.1
"""The share of a step over which the residuals' second derivative is differenced."""

MAX_ATTEMPTS = 8
_SWEEPS_TO_LINEARISE = 3
_SWEEPS_TO_ATTEMPT = 4


class LevenbergMarquardt:
    """Minimises one set of residuals over the `free` subnets, a step at a time."""

    def __init__(
        self,
        residuals: Residuals,
        subnets: Sequence[Subnet],
        free: Sequence[int],
        state: dict[str, Array],
    ) -> None:
        self.residuals, self.subnets = residuals, list(subnets)
        self.damping = float(state.get("damping", INITIAL_DAMPING))
        self._free = list(free)
        self._sweep = sweep_work(residuals, subnets)
        self._jets = residuals.jets(subnets)
        self.values = residuals.values(self._jets)
        residuals.require_finite(self.values)

    @property
    def state(self) -> dict[str, Array]:
        return {"damping": np.array(self.damping)}

    def step(self) -> float:
        """Take one step, if any lowers the loss, and return the work done."""
        residuals = self.residuals
        partials = residuals.partials(self._jets)
        residuals.require_finite(partials)
        system = linearise(residuals, self.subnets, self._free, partials, self.values)
        sweeps = _SWEEPS_TO_LINEARISE
        for attempt in range(MAX_ATTEMPTS):
            sweeps += _SWEEPS_TO_ATTEMPT
            try:
                system.damp(self.damping)
            except np.linalg.LinAlgError:
                self._scale_damping(AFTER_FAILURE**2)
                continue
            with np.errstate(all="ignore"):
                velocity = system.step()
                bend = system.step(self._second_derivative(system, velocity))
                moved = self._moved([v + a / 2 for v, a in zip(velocity, bend, strict=True)], -1.0)
                jets = residuals.jets(moved)
                values = residuals.values(jets)
                better = values @ values < self.values @ self.values
            if better:
                # Less damping has just failed, unless this was the first attempt.
                self._scale_damping(AFTER_RETRY if attempt else AFTER_SUCCESS)
                self.subnets, self._jets, self.values = moved, jets, values
                break
            self._scale_damping(AFTER_FAILURE)
        return system.flops + sweeps * self._sweep

    def _second_derivative(
        self, system: WeightSpace | ResidualSpace, velocity: list[Array]
    ) -> Array:
        """Return that of the residuals along the step, which goes against `velocity`."""
        change = self._values_at(self._moved(velocity, -PROBE)) - self.values
        if system.holds_jacobian:
            return 2 * (change + PROBE * system.times(velocity)) / PROBE**2
        return (change + self._values_at(self._moved(velocity, PROBE)) - self.values) / PROBE**2

    def _scale_damping(self, factor: float) -> None:
        self.damping = min(max(self.damping * factor, DAMPING_RANGE[0]), DAMPING_RANGE[1])

    def _moved(self, direction: list[Array], length: float) -> list[Subnet]:
        moved = list(self.subnets)
        for k, part in zip(self._free, direction, strict=True):
            moved[k] = replace(moved[k], weights=moved[k].weights + length * part)
        return moved

    def _values_at(self, subnets: list[Subnet]) -> Array:
        return self.residuals.values(self.residuals.jets(subnets))
