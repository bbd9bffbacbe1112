"""The waves into which a jump in the data of a nonlinear first-order system breaks up.

Average the system's two matrices along the line between two states. A jump along one of their
eigenvectors then meets Rankine-Hugoniot's condition, and the eigenvalue is its speed. A shock or a
contact is one such jump, and a fan is a chain of small ones.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.hyperbolic.waves import wave_matrices
from adaptive_dd.problem.model import Problem

_Modes: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]
"""From two states, the sorted speeds between them, and their eigenvectors as columns."""

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(8)
_FAN_JUMPS, _JUMP_ITERATIONS, _MAX_PATHS = 6, 8, 60
_NEGLIGIBLE = 1e-6


def riemann_waves(
    problem: Problem, point: Array, forward: Array, across: Array, left: Array, right: Array
) -> list[tuple[float, ...]] | None:
    """Return each family's speeds: one for a jump, two for a fan's edges, none if it is absent.

    The result is None if no states are found that join `left` to `right`: near a vacuum, or for
    the strongest jumps.
    """
    from scipy.optimize import root

    modes = partial(_modes, problem, point, forward, across)

    def path(strengths: Array) -> tuple[Array, list[tuple[float, ...]]]:
        state, waves = left, []
        for family, strength in enumerate(strengths):
            state, speeds = _wave(modes, state, family, strength * directions[:, family])
            waves.append(speeds if abs(strength) > _NEGLIGIBLE else ())
        return state, waves

    try:
        with np.errstate(all="ignore"):
            directions = modes(left, right)[1]
            guess = np.linalg.solve(directions, right - left)
            found = root(lambda s: path(s)[0] - right, guess, options={"maxfev": _MAX_PATHS})
            return path(found.x)[1] if np.abs(found.fun).max() < _NEGLIGIBLE else None
    except np.linalg.LinAlgError:
        return None


def _modes(
    problem: Problem, point: Array, forward: Array, across: Array, start: Array, end: Array
) -> tuple[Array, Array]:
    states = start + np.outer((_NODES + 1) / 2, end - start)
    points, normals = (np.tile(vector, (len(states), 1)) for vector in (point, across))
    matrices = wave_matrices(problem, points, states, forward, normals)
    speeds, vectors = np.linalg.eig(np.linalg.solve(*(m.T.dot(_WEIGHTS).T for m in matrices)))
    if np.abs(speeds.imag).max() > _NEGLIGIBLE * np.abs(speeds).max():
        raise np.linalg.LinAlgError("the system is not hyperbolic here")
    order = np.argsort(speeds.real)
    # Rounding can turn a double speed into a conjugate pair, whose parts span the same plane.
    return speeds.real[order], (vectors.real + vectors.imag)[:, order]


def _wave(modes: _Modes, start: Array, family: int, step: Array) -> tuple[Array, tuple[float, ...]]:
    """Return the state after one family's wave, and its speeds. Lax's condition picks its kind."""

    def speed(first: Array, second: Array) -> float:
        return float(modes(first, second)[0][family])

    end = _jump(modes, start, family, step / _FAN_JUMPS)
    if speed(end, end) < speed(start, start) + _NEGLIGIBLE:
        end = _jump(modes, start, family, step)
        return end, (speed(start, end),)
    for _ in range(_FAN_JUMPS - 1):
        end = _jump(modes, end, family, step / _FAN_JUMPS)
    return end, (speed(start, start), speed(end, end))


def _jump(modes: _Modes, start: Array, family: int, step: Array) -> Array:
    """Jump by the part of `step` that belongs to `family`, or to any of the same speed."""
    end = start
    for _ in range(_JUMP_ITERATIONS):
        speeds, vectors = modes(start, end)
        own = np.abs(speeds - speeds[family]) < _NEGLIGIBLE
        end = start + vectors[:, own] @ np.linalg.solve(vectors, step)[own]
    return end
