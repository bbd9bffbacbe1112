"""DeepXDE's CPU time to a given error on heat and Burgers, by the fastest of several recipes."""

import contextlib
import io
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from adaptive_dd.arrays import Array

os.environ["DDE_BACKEND"] = "pytorch"
STEPS_BETWEEN_CHECKS = 50


@dataclass(frozen=True)
class TileSettings:
    """A 3 x 20 tanh network: `adam` steps at a rate of 1e-3, then L-BFGS."""

    adam: int
    points: int
    boundary_weight: float

    def __str__(self) -> str:
        return (
            f"{self.points} points, {self.adam} Adam steps, boundary weight {self.boundary_weight}"
        )


RECIPES = (
    TileSettings(1000, 2540, 1),
    TileSettings(100, 2540, 1),
    TileSettings(100, 1000, 20),
    TileSettings(3000, 2540, 1),
)


def _heat_solution(points: Array) -> Array:
    x, t = points[:, :1], points[:, 1:]
    waves = np.exp(-(np.pi**2) * t) * np.cos(np.pi * x)
    waves += 0.6 * np.exp(-4 * np.pi**2 * t) * np.cos(2 * np.pi * x)
    return waves + 0.3 * np.exp(4 * t - 4) * np.cosh(2 * x) + 0.1 * np.exp(t - 1) * np.sinh(x)


def _model(name: str, recipe: TileSettings) -> Any:
    import deepxde as dde

    def residual(x: Any, u: Any) -> Any:
        u_t, u_xx = dde.grad.jacobian(u, x, j=1), dde.grad.hessian(u, x, i=0, j=0)
        if name == "heat":
            return u_t - u_xx
        return u_t + u * dde.grad.jacobian(u, x, j=0) - 0.01 / np.pi * u_xx

    def data(x: Array) -> Array:
        return _heat_solution(x) if name == "heat" else -np.sin(np.pi * x[:, :1])

    region = dde.geometry.GeometryXTime(dde.geometry.Interval(-1, 1), dde.geometry.TimeDomain(0, 1))
    conditions = [
        dde.icbc.DirichletBC(region, data, lambda _, on: on),
        dde.icbc.IC(region, data, lambda _, on: on),
    ]
    pde = dde.data.TimePDE(region, residual, conditions, recipe.points, 80, 160, num_test=8)
    return dde.Model(pde, dde.nn.FNN([2, 20, 20, 20, 1], "tanh", "Glorot normal"))


def seconds_to_error(
    name: str,
    recipe: TileSettings,
    seed: int,
    reached: Callable[[Callable[[Array], Array]], bool],
    limit: float,
) -> float | None:
    """Return the CPU seconds of training until `reached(predict)`, or None past `limit`."""
    import deepxde as dde

    class Watch(dde.callbacks.Callback):
        spent, since, done, checked = 0.0, 0.0, False, 0

        def on_train_begin(self) -> None:
            self.since = time.process_time()

        def on_epoch_end(self) -> None:
            if self.model.train_state.step - self.checked >= STEPS_BETWEEN_CHECKS:
                self.checked = self.model.train_state.step
                self.spent += time.process_time() - self.since
                self.done = reached(self.model.predict)
                self.model.stop_training = self.done or self.spent > limit
                self.since = time.process_time()

    with contextlib.redirect_stdout(io.StringIO()):
        dde.config.set_default_float("float64")
        dde.config.set_random_seed(seed)
        dde.optimizers.set_LBFGS_options(maxiter=10**6, gtol=0)
        dde.optimizers.config.LBFGS_options.update(
            iter_per_step=STEPS_BETWEEN_CHECKS, fun_per_step=2 * STEPS_BETWEEN_CHECKS
        )
        model, watch = _model(name, recipe), Watch()
        weights = [1, recipe.boundary_weight, recipe.boundary_weight]
        model.compile("adam", lr=1e-3, loss_weights=weights)
        model.train(iterations=recipe.adam, callbacks=[watch], display_every=10**9)
        if not model.stop_training:
            model.compile("L-BFGS", loss_weights=weights)
            model.train(callbacks=[watch], display_every=10**9)
    return watch.spent if watch.done else None
