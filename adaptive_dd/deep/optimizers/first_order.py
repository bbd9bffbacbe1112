"""The paper's optimizers, Adam and L-BFGS, from torch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from adaptive_dd.arrays import Array
from adaptive_dd.deep.work import sweep_work
from adaptive_dd.loss.residuals import Residuals
from adaptive_dd.networks.subnet import Subnet

_SWEEPS_PER_GRADIENT = 4
_LISTS = ("old_dirs", "old_stps", "ro")
"""The entries of L-BFGS's state that are lists of tensors."""


class FirstOrder:
    """Drives a torch optimizer with gradients from the backend, a step at a time."""

    def __init__(
        self,
        residuals: Residuals,
        subnets: Sequence[Subnet],
        free: Sequence[int],
        state: dict[str, Array],
    ) -> None:
        self.residuals, self.subnets, self._free = residuals, list(subnets), list(free)
        self._sweep, self._gradients = sweep_work(residuals, subnets), 0
        self._weights = torch.tensor(np.concatenate([subnets[k].weights for k in free]))
        settings = residuals.problem.training
        self._optimizer: torch.optim.Optimizer
        if settings.optimizer == "adam":
            self._optimizer = torch.optim.Adam([self._weights], settings.learning_rate or 1e-3)
        else:
            self._optimizer = torch.optim.LBFGS(
                [self._weights],
                settings.learning_rate or 1.0,
                max_iter=1,
                max_eval=25,
                tolerance_grad=0,
                tolerance_change=0,
                line_search_fn="strong_wolfe",
            )
        self._optimizer.state[self._weights].update(
            {name: _from_array(name, array) for name, array in state.items() if name != "damping"}
        )
        self._at = np.zeros(0)
        self._evaluate()

    @property
    def state(self) -> dict[str, Array]:
        held = self._optimizer.state[self._weights]
        return {
            name: np.array([np.array(part.tolist()) for part in value])
            if name in _LISTS
            else np.array(value.tolist() if torch.is_tensor(value) else value)
            for name, value in held.items()
            if name != "al" and value is not None
        }

    def step(self) -> float:
        before = self._gradients
        self._optimizer.step(self._closure)
        self._evaluate()
        return (self._gradients - before) * _SWEEPS_PER_GRADIENT * self._sweep

    def _evaluate(self, strict: bool = True) -> None:
        flat = self._weights.numpy()
        if not np.array_equal(flat, self._at):
            self._at = flat.copy()
            stops = np.cumsum([len(self.subnets[k].weights) for k in self._free])
            for k, part in zip(self._free, np.split(self._at, stops[:-1]), strict=True):
                self.subnets[k] = replace(self.subnets[k], weights=part)
            self._jets = self.residuals.jets(self.subnets)
            self.values = self.residuals.values(self._jets)
        if strict:
            self.residuals.require_finite(self.values)

    def _closure(self) -> float:
        self._evaluate(strict=False)
        partials = self.residuals.partials(self._jets)
        parts = self.residuals.pullback(self.subnets, partials, 2 * self.values, self._free)
        self._weights.grad = torch.from_numpy(np.concatenate(parts))
        self._gradients += 1
        return float(self.values @ self.values)


def _from_array(name: str, array: Array) -> Any:
    if name in _LISTS:
        return list(torch.tensor(array).unbind())
    return torch.tensor(array) if array.ndim or name == "step" else array.item()
