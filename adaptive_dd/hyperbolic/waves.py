"""The speeds at which hyperbolic equations carry a jump, in scaled fields and unit coordinates."""

import numpy as np
from numpy.polynomial import Polynomial

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import Jet, jets_in
from adaptive_dd.problem.model import Problem


def _leading_slopes(problem: Problem, points: Array, states: Array) -> list[tuple[int, Jet, Array]]:
    """Return (equation, jet, coefficient) for the highest derivatives, at constant `states`."""
    found = []
    for row, form in enumerate(map(compiled, problem.equations)):
        offsets, factors = problem.scales.factors(form.jets)
        jets = np.array([states[:, jet.field] * (not jet.order) for jet in form.jets])
        slopes = (
            form.at([problem.domain.to_user(points)]).slopes(offsets + factors * jets) * factors
        )
        pairs = zip(form.jets, slopes, strict=True)
        found += [(row, jet, slope) for jet, slope in pairs if jet.order == problem.order()]
    return found


def marching_directions(problem: Problem) -> list[Array]:
    """Return the time axis or, in a steady flow, inward normals where all fields are given."""
    axes = np.eye(problem.dimension)
    if problem.domain.time is not None:
        return [axes[problem.domain.time]]
    given: dict[tuple[int, float], set[int]] = {}
    for condition in problem.conditions:
        for face in condition.fixed.items():
            given.setdefault(face, set()).update(jet.field for jet in jets_in(condition.residual))
    full = (face for face, fields in given.items() if len(fields) == len(problem.fields))
    return [-position * axes[axis] for axis, position in full if abs(position) == 1]


def wave_matrices(
    problem: Problem, points: Array, states: Array, forward: Array, normals: Array
) -> tuple[Array, Array]:
    """Return a first-order system's coefficients (n, equations, fields) in the two directions."""
    count = len(problem.fields)
    matrices = np.zeros((len(points), problem.dimension, count, count))
    for row, jet, slope in _leading_slopes(problem, points, states):
        matrices[:, jet.orders.index(1), row, jet.field] = slope
    return np.einsum("k,nkij->nij", forward, matrices), np.einsum("nk,nkij->nij", normals, matrices)


def wave_speeds(
    problem: Problem, points: Array, states: Array, forward: Array, normals: Array
) -> Array | None:
    """Return the sorted speeds (n, waves) at which waves cross `normals`, if all are real.

    A surface with normal `normal - speed * forward` is characteristic. `states` (n, fields) holds
    the fields at `points`. This covers first-order systems, and single equations of any order.
    """
    try:
        if problem.order() == 1:
            along, across = wave_matrices(problem, points, states, forward, normals)
            speeds = np.linalg.eigvals(np.linalg.solve(along, across))
        elif len(problem.fields) == 1:
            slopes = _leading_slopes(problem, points, states)
            speeds = np.array([_roots(slopes, k, forward, normals[k]) for k in range(len(points))])
        else:
            return None
    except (np.linalg.LinAlgError, ValueError):
        return None
    real = speeds.size and np.abs(speeds.imag).max() <= 1e-6 * np.abs(speeds).max()
    return np.sort(speeds.real) if real else None


def _roots(
    slopes: list[tuple[int, Jet, Array]], point: int, forward: Array, normal: Array
) -> Array:
    symbol = Polynomial([0.0])
    for _, jet, slope in slopes:
        term = Polynomial([slope[point]])
        for axis, order in enumerate(jet.orders):
            term *= Polynomial([normal[axis], -forward[axis]]) ** order
        symbol += term
    return np.asarray(symbol.trim().roots())
