"""How often the 95% band of a fitted function holds its true values.

python -m benchmarks.bands [DRAWS]
"""

import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy.integrate import cumulative_simpson

from adaptive_dd import load_problem
from adaptive_dd.arrays import Array, rms
from adaptive_dd.inverse.estimate import estimated
from benchmarks.harness import one_thread, publish

X = np.linspace(0, 1, 4001)
SENSORS = np.linspace(0.01, 0.99, 60)


def _integral(values: Array) -> Array:
    return cumulative_simpson(values, x=X, initial=0)


def _heated(source: Array) -> Array:
    twice = _integral(_integral(source))
    return X * twice[-1] - twice


def _layered(conductivity: Array) -> Array:
    return _integral((2 - X) / conductivity)


def _warmed(conductivity: Array) -> Array:
    """Kirchhoff's potential is linear in x. Here `X` stands for the values of u."""
    potential = _integral(conductivity)
    return np.interp(X * potential[-1], potential, X)


@dataclass(frozen=True)
class Kind:
    """A problem on [0, 1] with an unknown function `a`, and its solution on `X` from a's values."""

    equation: str
    conditions: list[str]
    of: str
    solve: Callable[[Array], Array]


KINDS = {
    "source": Kind("-u_xx = a", ["u = 0 on boundary"], "x", _heated),
    "conductivity": Kind(
        "div(a*grad(u)) = -1", ["u = 0 at x = 0", "a*u_x = 1 at x = 1"], "x", _layered
    ),
    "conductivity of u": Kind(
        "div(a*grad(u)) = 0", ["u = x on boundary", "a(0) = 1"], "u", _warmed
    ),
}
SHAPES: dict[str, Callable[[Array, float], Array]] = {
    "smooth": lambda x, c: np.sin(6 * c * x) + c * x,
    "bump": lambda x, c: np.exp(-(((x - c) / 0.12) ** 2)),
    "kink": lambda x, c: 2 * np.abs(x - c),
}


def errors_of(kind: Kind, shape: str, seed: int) -> tuple[Array, Array, bool]:
    """Fit one draw. Return where its band holds, its errors in standard errors, and if it warns."""
    rng = np.random.default_rng(seed)
    bent = SHAPES[shape](X, rng.uniform(0.3, 0.7))
    truth = 1 + 0.8 * (bent - bent[0]) / np.ptp(bent)
    exact = kind.solve(truth)
    noise = np.ptp(exact) * 10 ** rng.uniform(-3.5, -2)
    values = np.interp(SENSORS, X, exact) + rng.normal(0, noise, len(SENSORS))
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "log.csv")
        np.savetxt(file, np.c_[SENSORS, values], delimiter=",", header="x,u", comments="")
        document: dict[str, Any] = {
            "fields": ["u"],
            "equations": [kind.equation],
            "conditions": kind.conditions,
            "domain": {"x": [0, 1]},
            "unknowns": {"a": {"of": [kind.of], "guess": 1}},
            "observations": {"file": str(file)} | ({"noise": float(noise)} if seed % 2 else {}),
        }
        estimate = estimated(load_problem(document))
    band = estimate.unknowns["a"]["band"]
    true = np.interp(band["at"][kind.of], X, truth)
    holds = (band["lower"] <= true + 1e-9) & (true - 1e-9 <= band["upper"])
    return holds, (band["value"] - true) / band["standard_error"], bool(estimate.warnings)


def main(draws: int) -> None:
    rows = []
    for name, kind in KINDS.items():
        for shape in SHAPES:
            holds, errors, warned = map(
                np.array, zip(*(errors_of(kind, shape, seed) for seed in range(draws)), strict=True)
            )
            rows.append([name, shape, f"{holds.mean():.1%}", rms(errors), int(warned.sum())])
    header = [
        "function",
        "shape",
        "the band holds",
        "error in standard errors",
        "fits with a warning",
    ]
    publish("inverse-bands", header, rows)


if __name__ == "__main__":
    one_thread()
    main(int(sys.argv[1]) if sys.argv[1:] else 40)
