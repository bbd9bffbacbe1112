"""Problems with made-up measurements."""

import numpy as np

from adaptive_dd import load_problem

X, T = (each.ravel() for each in np.meshgrid([0.1, 0.3, 0.5, 0.8], np.linspace(0.05, 1, 15)))
LINE = np.linspace(0.01, 0.99, 60)
ROD = {
    "fields": ["u"],
    "equations": ["u_t = a*u_xx"],
    "conditions": ["u = sin(pi*x) at t = 0", "u = 0 on boundary"],
    "domain": {"x": [0, 1], "t": [0, 1]},
    "unknowns": {"a": {"guess": 1}},
}


def cooling(_=None, a=0.1):
    return np.exp(-a * np.pi**2 * T) * np.sin(np.pi * X)


def noisy(values, noise, seed=0):
    return values + np.random.default_rng(seed).normal(0, noise, len(values))


def measured(folder, document, noise=None, **columns):
    file = folder / f"log-{len(list(folder.iterdir()))}.csv"
    table = np.column_stack(list(columns.values()))
    np.savetxt(file, table, delimiter=",", header=",".join(columns), comments="")
    observations = {"file": str(file)} | ({"noise": noise} if noise else {})
    return load_problem(document | {"observations": observations})


def rod(folder, noise=0.01, values=None, **changes):
    values = noisy(cooling(), 0.01) if values is None else values
    return measured(folder, ROD | changes, noise, x=X, t=T, u=values)
