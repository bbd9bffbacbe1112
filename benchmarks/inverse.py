"""Inverse problems: two cases from start to end, and whether the intervals hold.

python -m benchmarks.inverse [cases] [coverage] [product]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import curve_fit

from adaptive_dd import load_problem, train
from adaptive_dd.arrays import Array
from adaptive_dd.inverse.estimate import estimated
from adaptive_dd.problem.model import Problem
from benchmarks.harness import case_file, one_thread, publish

DRAWS, SECONDS = 100, 40
"""Draws of the noise for each problem, and the time in which each whole case is trained."""


@dataclass(frozen=True)
class Synthetic:
    """A problem with the closed form `exact(points, *truth)`. The noise is `stated`, or not."""

    document: dict[str, Any]
    points: Array
    exact: Callable[..., Array]
    truth: tuple[float, ...]
    noise: float
    stated: bool

    def drawn(self, seed: int) -> Array:
        noise = np.random.default_rng(seed).normal(0, self.noise, len(self.points))
        return self.exact(self.points, *self.truth) + noise

    def problem(self) -> Problem:
        with tempfile.TemporaryDirectory() as folder:
            file, header = Path(folder) / "log.csv", ",".join([*self.document["domain"], "u"])
            table = np.column_stack([self.points, self.drawn(0)])
            np.savetxt(file, table, delimiter=",", header=header, comments="")
            observations = {"file": str(file)} | ({"noise": self.noise} if self.stated else {})
            return load_problem({"fields": ["u"], **self.document, "observations": observations})


def _guesses(**guesses: float) -> dict[str, Any]:
    return {"unknowns": {name: {"guess": guess} for name, guess in guesses.items()}}


def _oscillation(points: Array, c: float, k: float) -> Array:
    t, w = points[:, 0], np.sqrt(k - c**2 / 4)
    return np.exp(-c * t / 2) * (np.cos(w * t) + c / (2 * w) * np.sin(w * t))


def _two_modes(points: Array, diffusivity: float, loss: float) -> Array:
    x, t = points.T
    modes = (np.sin(k * np.pi * x) * np.exp(-diffusivity * (k * np.pi) ** 2 * t) for k in (1, 2))
    return sum(modes) * np.exp(-loss * t)


def _front(points: Array, speed: float, viscosity: float) -> Array:
    x, t = points.T
    return speed * (1 - np.tanh(speed * (x - speed * t) / (2 * viscosity)))


_SENSORS = np.array([(x, t) for x in (0.15, 0.4, 0.7) for t in np.linspace(0.05, 1, 20)])
_SQUARE = {"x": [0, 1], "t": [0, 1]}
_ROD = {
    "conditions": ["u = sin(pi*x) + sin(2*pi*x) at t = 0", "u = 0 on boundary"],
    "domain": _SQUARE,
}
SYNTHETIC = {
    "oscillator": Synthetic(
        {
            "equations": ["u_tt + c*u_t + k*u = 0"],
            "conditions": ["u = 1 at t = 0", "u_t = 0 at t = 0"],
            "domain": {"t": [0, 5]},
            **_guesses(c=1, k=3),
        },
        np.linspace(0.2, 5, 25)[:, None],
        _oscillation,
        (0.4, 4.0),
        0.03,
        stated=False,
    ),
    "diffusion": Synthetic(
        {"equations": ["u_t = D*u_xx - r*u"], **_ROD, **_guesses(D=0.15, r=0.2)},
        _SENSORS,
        _two_modes,
        (0.05, 0.5),
        0.02,
        stated=True,
    ),
    "Burgers": Synthetic(
        {
            "equations": ["u_t + u*u_x = nu*u_xx"],
            "conditions": ["u = front at t = 0", "u = front on boundary"],
            "parameters": {"front": "s*(1 - tanh(s*(x - s*t)/(2*nu)))"},
            "domain": _SQUARE,
            **_guesses(s=0.4, nu=0.25),
        },
        _SENSORS,
        _front,
        (0.6, 0.12),
        0.02,
        stated=False,
    ),
}


def cases() -> None:
    rows = []
    for name in ("plume-velocity", "poisson-inverse"):
        began = time.process_time()
        result = train(case_file(name), seconds=SECONDS).to_json()
        for unknown, found in result["best"]["unknowns"].items():
            value = "a function" if found["value"] is None else f"{found['value']:.5f}"
            errors = found["standard_error"], found["error"] / found["standard_error"]
            figures = (found["relative_error"], result["trusted"], time.process_time() - began)
            rows.append([name, unknown, value, *errors, *figures])
    header = ["case", "unknown", "value", "standard error", "error in standard errors"]
    publish("inverse-cases", [*header, "relative error", "trusted", "CPU seconds"], rows)


def _coverage_of(name: str, case: Synthetic) -> list[list[object]]:
    problem, began, found, warned = case.problem(), time.process_time(), [], 0
    assert problem.observations is not None
    for seed in range(DRAWS):
        values = case.drawn(seed)
        observations = replace(problem.observations, values=values[:, None])
        estimate = estimated(replace(problem, observations=observations))
        warned += bool(estimate.warnings)
        sigma = np.full(len(values), case.noise)
        best, covariance = curve_fit(
            case.exact, case.points, values, case.truth, sigma, case.stated
        )
        theirs = zip(case.truth, best, np.sqrt(np.diag(covariance)), strict=True)
        found.append(
            [
                (
                    ours["interval"][0] <= truth <= ours["interval"][1],
                    abs(ours["value"] - value) / error,
                    abs(ours["standard_error"] / error - 1),
                )
                for ours, (truth, value, error) in zip(
                    estimate.unknowns.values(), theirs, strict=True
                )
            ]
        )
    seconds = (time.process_time() - began) / DRAWS
    return [
        [
            name,
            unknown.name,
            int(own[:, 0].sum()),
            *own[:, 1:].max(axis=0).tolist(),
            warned,
            seconds,
        ]
        for unknown, own in zip(problem.unknowns, np.swapaxes(found, 0, 1), strict=True)
    ]


def coverage() -> None:
    header = ["problem", "unknown", f"95% intervals that hold, of {DRAWS}"]
    header += ["most from curve_fit's value, in standard errors", "most from its standard error"]
    rows = [row for name, case in SYNTHETIC.items() for row in _coverage_of(name, case)]
    publish("inverse-coverage", [*header, "fits with a warning", "CPU seconds a fit"], rows)


def product() -> None:
    document = {"equations": ["u_t = a*b*u_xx"], **_ROD, **_guesses(a=1, b=0.5)}
    case = replace(SYNTHETIC["diffusion"], document=document, truth=(0.05, 0.0))
    result = train(case.problem(), seconds=5).to_json()
    publish("inverse-product", ["trusted", "warning"], [[result["trusted"], result["warnings"][0]]])


if __name__ == "__main__":
    one_thread()
    for part in (cases, coverage, product):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
