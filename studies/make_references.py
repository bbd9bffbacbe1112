"""Compute the reference tables of the built-in problems that have no short formula.

python studies/make_references.py
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.integrate import trapezoid

from adaptive_dd.arrays import Array


def burgers(x: Array, t: Array, nu: float = 0.01 / np.pi) -> Array:
    """Return the Cole-Hopf solution, shape (x, t); its integrals converge geometrically."""
    u, steps = np.empty((len(x), len(t))), np.linspace(-14, 14, 4001)
    for column, time in enumerate(t):
        y = x[:, None] - np.sqrt(4 * nu * time) * steps
        exponent = -np.cos(np.pi * y) / (2 * np.pi * nu) - steps**2
        weight = np.exp(exponent - exponent.max(axis=1, keepdims=True))
        u[:, column] = -trapezoid(np.sin(np.pi * y) * weight) / trapezoid(weight)
    return u


def poisson(x: Array, y: Array, modes: int = 2000) -> Array:
    """Return the double sine series for a unit source on [0.25, 0.75]^2, shape (x, y)."""
    k = np.pi * np.arange(1, 2 * modes, 2)
    source = 2 * (np.cos(k / 4) - np.cos(3 * k / 4)) / k
    coefficients = -np.outer(source, source) / np.add.outer(k**2, k**2)
    return np.sin(np.outer(x, k)) @ coefficients @ np.sin(np.outer(k, y))


def periodic(
    start: Callable[[Array], Array],
    linear: Callable[[Array], Array],
    nonlinear: Callable[[Array, Array], Array],
    t: Array,
    modes: int,
    substeps: int,
) -> Array:
    """Solve on [-1, 1) by Fourier modes and Runge-Kutta with an integrating factor."""
    k, h = np.pi * np.arange(modes // 2 + 1), (t[1] - t[0]) / substeps
    half = np.exp(h / 2 * linear(k))
    v, columns = np.fft.rfft(start(np.linspace(-1, 1, modes, endpoint=False))), []

    def slope(v: Array) -> Array:
        return h * nonlinear(np.fft.irfft(v), k)

    for _ in t:
        columns.append(np.fft.irfft(v))
        for _ in range(substeps):
            a = slope(v)
            b = slope(half * (v + a / 2))
            c = slope(half * v + b / 2)
            d = slope(half**2 * v + half * c)
            v = half**2 * v + (half**2 * a + 2 * half * (b + c) + d) / 6
    return np.column_stack(columns)


def main() -> None:
    x, t = np.linspace(-1, 1, 256, endpoint=False), np.linspace(0, 1, 51)
    inner, side = np.linspace(-1, 1, 256), np.linspace(0, 1, 65)
    kdv = periodic(
        lambda x: np.cos(np.pi * x),
        lambda k: 0.0025j * k**3,
        lambda u, k: -0.5j * k * np.fft.rfft(u**2),
        t,
        256,
        2000,
    )
    allen_cahn = periodic(
        lambda x: x**2 * np.cos(np.pi * x),
        lambda k: 5 - 1e-4 * k**2,
        lambda u, k: -5 * np.fft.rfft(u**3),
        t,
        16384,
        100,
    )
    tables = {
        "burgers": {"x": inner, "t": t, "u": burgers(inner, t)},
        "poisson": {"x": side, "y": side[1:-1], "u": poisson(side, side[1:-1])},
        "kdv": {"x": x, "t": t, "u": kdv},
        "allen-cahn": {"x": x, "t": t, "u": allen_cahn[::64]},
    }
    for name, arrays in tables.items():
        np.savez_compressed(Path(__file__).with_name(f"{name}.npz"), allow_pickle=False, **arrays)


if __name__ == "__main__":
    main()
