"""How far the solution moves under residuals of the size that is left, rounding included.

A small residual means a small error only if the problem does not amplify it. So the residuals are
given random signs, and the linearised problem is solved for them. Each window starts from the
response of the one before, which therefore grows wherever an error would.
"""

from dataclasses import replace

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.tiles.checking.roughness import rough_and_whole
from adaptive_dd.tiles.checking.spectrum import is_unstable
from adaptive_dd.tiles.discretisation.system import System
from adaptive_dd.tiles.solving.newton import Newton
from adaptive_dd.tiles.solving.solution import TileSolution
from adaptive_dd.tiles.solving.window import MISSES, Window

ROUNDING = 1e-15
"""What rounding leaves in any residual, against the scaled fields."""

_LARGEST, _NEGLIGIBLE, _TINY, _NUDGE = 1e30, 1e-8, 1e-2, 1e-3
_LOST = 0.02
"""A tile that loses this much in a peak of a capacity has not followed it."""

_UNSEEN_BY_THE_FACTORS = 1e-4
"""A mode with a smaller singular value is added to the response by itself."""


def _rounding(window: Window) -> float:
    """Return what rounding leaves in the residuals.

    That is in proportion to a tiny solution, unless a formula such as exp(u) - 1 loses its digits.
    The residuals then fail to change with it as their slopes say.
    """
    system, coefficients = window.system, window.solved.coefficients
    size = float(np.abs(coefficients).max())
    if not 0 < size < _TINY or system.problem.scales.offsets.any():
        return ROUNDING * max(size, 1)
    step = _NUDGE * coefficients
    lost = system.values(coefficients + step) - window.solved.residuals - system.times(step)
    return min(ROUNDING * size + float(np.linalg.norm(lost)) / _NUDGE, ROUNDING)


def _noise(window: Window, rng: np.random.Generator) -> Array:
    residuals, system = window.solved.residuals, window.system
    size = _rounding(window)
    size += 0 if window.coarseness is None else min(window.coarseness.max(), 1) ** 2
    rounding = [
        rows.weighed(rng.standard_normal(rows.weights.shape)).ravel() for rows in system.rows
    ]
    noise = residuals * rng.choice([-1, 1], len(residuals))
    noise[: sum(map(len, rounding))] += size * np.concatenate(rounding)  # Links' rows follow.
    return noise


def _response(newton: Newton, system: System, noise: Array, before: Array | None) -> Array:
    if before is not None:
        noise = noise + system.times(np.r_[np.zeros((system.free, *before.shape[1:])), before])
    size = np.abs(noise).max()
    return min(size, _LARGEST) * newton.roughly(system, noise / size)


def _is_unbalanced(window: Window) -> bool:
    """Tell whether a source has nowhere to go, and is only spread over the tiles.

    That leaves a mode free, which the least singular value shows, unless a value at a point holds
    it.
    """
    problem, residuals = window.system.problem, window.solved.residuals
    is_pinned = any(len(each.fixed) >= len(problem.domain.space) > 1 for each in problem.conditions)
    if not is_pinned or problem.marching or not residuals @ residuals > _NEGLIGIBLE**2:
        return False
    rough, whole = (each.sum() for each in rough_and_whole(window.system, residuals))
    return bool(rough < whole / 2 and whole > residuals @ residuals / 20)


def checked(
    newton: Newton, window: Window, before: Window | None, gain: float
) -> tuple[Window, TileSolution]:
    """Return the window that was solved last with `gain` times its responses, and its solution."""
    if window.on_tiles.eigenvalues:  # Their search has measured what these are checked for.
        return window, window.on_tiles
    system, rng = window.system, np.random.default_rng(len(window.tiles) + int(window.work))
    stability, mode = newton.weakest_mode(system)
    earlier = before.responses if before else None
    responses = []
    for k in range(2 if system.problem.dimension < 3 else 1):
        noise = _noise(window, rng)
        responses.append(
            gain * _response(newton, system, noise, None if earlier is None else earlier[k])
        )
        if 0 < stability < _UNSEEN_BY_THE_FACTORS:
            responses[k] += mode * np.linalg.norm(system.times(mode) * noise) / stability**2
    window, on_tiles = replace(window, responses=np.array(responses)), window.on_tiles
    volumes = system.half[: system.free].prod(axis=1)
    magnified = (window.magnification - 1) * np.sqrt(on_tiles.residuals.sum(axis=1))
    is_missed = magnified > _LOST
    if window.coarseness is not None:
        is_missed |= (window.coarseness > MISSES).any(axis=1)
    return window, replace(
        on_tiles,
        stability=stability,
        free_mode=replace(on_tiles, subnets=window.subnets_of(mode)),
        responses=window.subnets_of(np.concatenate(responses, axis=1)).weights,
        unseen=tuple(system.center[is_missed.argmax()].tolist()) if is_missed.any() else None,
        magnified=float(volumes @ magnified / volumes.sum()),
        is_unbalanced=window.solved.converged and _is_unbalanced(window),
        is_unstable=window.solved.converged and is_unstable(newton, window),
    )
