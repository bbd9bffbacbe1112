"""Whether a steady solution is stable: the signs of its linearised equations' eigenvalues."""

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.tiles.discretisation.rows import Rows
from adaptive_dd.tiles.solving.newton import Newton
from adaptive_dd.tiles.solving.window import Window

_ARNOLDI_STEPS, _CONVERGED = 10, 0.03


def _relaxing(rows: Rows, fields: int) -> tuple[Array, Array] | None:
    """Return the field that each equation lets diffuse, and with which sign, if each has one."""
    orders = np.array(rows.orders)
    slopes = rows.partials[0].reshape(-1, len(rows.terms), fields, len(orders))
    own, signs = [], []
    for k, term in enumerate(rows.terms):
        top = max(jet.order for jet in term.form.jets)
        leading = {jet.field for jet in term.form.jets if jet.order == top}
        pure = slopes[:, k, min(leading), (orders.max(axis=1) == top) & (orders.sum(axis=1) == top)]
        if top not in (2, 4) or len(leading) > 1 or pure.min() < 0 < pure.max():
            return None
        own.append(leading.pop())
        signs.append(np.sign(pure.sum()) * (1 if top == 2 else -1))
    return (np.array(own), np.array(signs)) if len(set(own)) == fields else None


def is_unstable(newton: Newton, window: Window) -> bool:
    """Tell whether a small disturbance of a steady, nonlinear solution would grow as it relaxes.

    Arnoldi's method on the inverse finds the eigenvalues nearest to zero. A linear problem has only
    one solution, which is the one that is asked for whatever its eigenvalues are.
    """
    system, problem, rows = window.system, window.system.problem, window.system.rows[0]
    value, fields = (0,) * problem.dimension, len(problem.fields)
    is_steady = problem.domain.time is None and not problem.evolution
    if (
        problem.linear
        or not is_steady
        or value not in rows.orders
        or not (found := _relaxing(rows, fields))
    ):
        return False
    (own, signs), volumes = found, system.half.prod(axis=1)[:, None, None]

    def inverse(disturbance: Array) -> Array:
        values = rows.own_jets(disturbance)[0][:, own, rows.orders.index(value)]
        source = rows.balanced(values * signs * problem.scales.sizes[own] * rows.weights).ravel()
        source = np.pad(source, (0, len(window.solved.residuals) - len(source)))
        return newton.roughly(system, -source / np.linalg.norm(source)) * np.linalg.norm(source)

    basis = [inverse(np.random.default_rng(0).standard_normal(window.coefficients.shape))]
    basis[0] /= np.sqrt(np.sum(volumes * basis[0] ** 2))
    hessenberg = np.zeros((_ARNOLDI_STEPS + 1, _ARNOLDI_STEPS))
    for k in range(_ARNOLDI_STEPS):
        vector = inverse(basis[k])
        for j, earlier in enumerate(basis):
            hessenberg[j, k] = np.sum(volumes * earlier * vector)
            vector -= hessenberg[j, k] * earlier
        hessenberg[k + 1, k] = np.sqrt(np.sum(volumes * vector**2))
        basis.append(vector / (hessenberg[k + 1, k] + 1e-300))
    values, vectors = np.linalg.eig(np.nan_to_num(hessenberg[:-1]))
    misses = np.abs(hessenberg[-1, -1] * vectors[-1]) + np.abs(values.imag)
    return bool((misses < _CONVERGED * values.real).any())
