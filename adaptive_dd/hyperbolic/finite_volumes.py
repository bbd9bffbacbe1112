"""A rough entropy solution, by finite volumes: Rusanov's flux, limited slopes and Heun's steps.

Least squares would rather miss an inflow than hold a shock that no cut follows. This scheme
cannot, so it tells Newton's method where to start, and the check what a solution must resemble.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.hyperbolic.conservation import ConservationLaw, Flux, conservation_law
from adaptive_dd.problem.model import Problem

_CELLS = {1: 256, 2: 48, 3: 16}
"""Cells along each axis of space, by the number of those. A system on a line has half as many."""

_COURANT, _MOST_STEPS_PER_CELL, _INVERSIONS = 0.7, 12, 5

_COARSE_GAIN = 2.5
"""The L2 error at a shock falls by √2 as cells halve, so it is this many times their change."""


class _Scheme:
    """States have the shape (fields, cells, ..., cells)."""

    def __init__(self, law: ConservationLaw, cells: int) -> None:
        self._law, self._width, self.shape = law, 2 / cells, (cells,) * len(law.space)
        self._edges = np.linspace(-1, 1, cells + 1)

    def points(self, time: float, faces_of: int | None = None) -> Array:
        middles, law = self._edges[1:] - self._width / 2, self._law
        lines = [self._edges if axis == faces_of else middles for axis in law.space]
        grids = list(np.meshgrid(*lines, indexing="ij"))
        return np.stack([*grids[: law.time], 0 * grids[0] + time, *grids[law.time :]], axis=-1)

    def _flux(self, axis: int, points: Array) -> Flux:
        return Flux(self._law, axis, points.reshape(-1, points.shape[-1]))

    def _beside_faces(self, state: Array, axis: int, faces: Array) -> tuple[Array, Array]:
        """Return the states left and right of the faces across the last of the state's axes."""
        law = self._law
        if is_periodic := axis in law.problem.periodic:
            padded = np.concatenate([state[..., -2:], state, state[..., :2]], axis=-1)
        else:
            padded = state[..., np.r_[0, 0, : state.shape[-1], -1, -1]]
        steps = np.diff(padded)
        products, sums = steps[..., 1:] * steps[..., :-1], steps[..., 1:] + steps[..., :-1]
        half = np.where(products > 0, products / np.where(sums, sums, 1), 0)  # Van Leer's.
        left, right = (padded[..., 1:-1] + half)[..., :-1], (padded[..., 1:-1] - half)[..., 1:]
        for outside, end, side in () if is_periodic else ((left, 0, -1), (right, -1, 1)):
            given = law.given(axis, side, faces[..., end, :].reshape(-1, faces.shape[-1]))
            given = given.reshape(state.shape[:-1])
            outside[..., end] = np.where(np.isnan(given), outside[..., end], given)
        return left, right

    def rates(self, state: Array, time: float, speeds: dict[int, Array]) -> Array:
        """Return how fast the densities change, and fill in the `speeds` at each axis' faces."""
        law, middles = self._law, self.points(time)
        rates = -law.rest(middles.reshape(-1, middles.shape[-1]), _flat(state)).reshape(state.shape)
        for k, axis in enumerate(law.space):
            faces = np.moveaxis(self.points(time, axis), k, -2)
            left, right = self._beside_faces(np.moveaxis(state, k + 1, -1), axis, faces)
            flux, density = self._flux(axis, faces), self._flux(law.time, faces)
            pair = _flat(left), _flat(right)
            if axis not in speeds:
                # A flux that is not convex may be steepest between the two states.
                tried = [(pair[0] + pair[1]) / 2, *pair * (len(state) == 1)]
                own = np.max([_speeds(density.slopes(u), flux.slopes(u)) for u in tried], axis=0)
                own = own.reshape(left.shape[1:])
                padded = np.concatenate([own[..., :1], own, own[..., -1:]], axis=-1)
                speeds[axis] = np.max([padded[..., :-2], own, padded[..., 2:]], axis=0).ravel()
                if axis in law.problem.periodic:  # Its two end faces are one.
                    ends = speeds[axis].reshape(own.shape)
                    ends[..., [0, -1]] = ends[..., [0, -1]].max(axis=-1, keepdims=True)
            across = flux.jump(*pair).reshape(left.shape) / 2
            upwind = (speeds[axis] * density.jump(*pair)).reshape(left.shape) / 2
            within = self._flux(axis, np.moveaxis(middles, k, -2)).jump(
                _flat(right[..., :-1]), _flat(left[..., 1:])
            )
            change = (across + upwind)[..., :-1] + (across - upwind)[..., 1:]
            rates -= np.moveaxis(change + within.reshape(change.shape), -1, k + 1) / self._width
        return rates

    def changed(self, state: Array, change: Array, time: float) -> Array:
        """Return the state whose densities are greater by `change`."""
        density, start = self._flux(self._law.time, self.points(time)), _flat(state)
        found, left, slopes = start, _flat(change), density.slopes(start)
        for _ in range(_INVERSIONS):
            found = found + _solved(slopes, left.T[..., None])[..., 0].T
            left = _flat(change) - density.jump(start, found)
            if np.abs(left).max() <= 1e-4 * np.abs(change).max():
                break
        return found.reshape(state.shape)


def _flat(state: Array) -> Array:
    return state.reshape(len(state), -1)


def _solved(matrices: Array, right: Array) -> Array:
    return right / matrices if matrices.shape[1] == 1 else np.linalg.solve(matrices, right)


def _speeds(density: Array, flux: Array) -> Array:
    matrices = _solved(density, flux)
    if matrices.shape[1] == 1:
        return np.abs(matrices[:, 0, 0])
    # The trace of the square is the sum of the squared speeds, and far cheaper than they are.
    return np.sqrt(np.abs(np.einsum("nij,nji->n", matrices, matrices)))


@lru_cache(maxsize=4)
def _marched(law: ConservationLaw, cells: int) -> Array | None:
    """Return the fields (fields, times, cells, ...), or None if the scheme breaks down."""
    scheme = _Scheme(law, cells)
    start = scheme.points(-1.0).reshape(-1, law.problem.dimension)
    state = law.given(law.time, -1, start).reshape(-1, *scheme.shape)
    kept, steps = [state], 0
    for time, end in pairwise(np.linspace(-1, 1, cells + 1).tolist()):
        while time < end - 1e-12:
            rates = scheme.rates(state, time, speeds := dict[int, Array]())
            speed = sum(each.max() for each in speeds.values())
            if (steps := steps + 1) > _MOST_STEPS_PER_CELL * cells or not np.isfinite(speed):
                return None
            step = (end - time) / max(np.ceil((end - time) * speed * cells / 2 / _COURANT), 1)
            later = scheme.rates(scheme.changed(state, step * rates, time), time + step, speeds)
            state, time = scheme.changed(state, step * (rates + later) / 2, time), time + step
        kept.append(state)
    found = np.stack(kept, axis=1)
    return found if np.isfinite(found).all() else None


@dataclass(frozen=True, eq=False)
class EntropySolution:
    """The scaled fields on a grid, at equally spaced times and at the middles of the cells."""

    law: ConservationLaw
    grid: Array

    def scaled(self, points: Array) -> Array:
        """Return the fields (n, fields) at points in unit coordinates."""
        from scipy.ndimage import map_coordinates

        places = (points[:, [self.law.time, *self.law.space]] + 1) / 2 * self.grid.shape[-1]
        places[:, 1:] -= 0.5
        return np.array(
            [map_coordinates(u, places.T, order=1, mode="nearest") for u in self.grid]
        ).T

    def errors(self, points: Array) -> Array:
        """Return about its own errors (n, fields), from the solution on cells twice as wide."""
        coarse = entropy_solution(self.law.problem, coarser=2) or self
        return _COARSE_GAIN * np.abs(self.scaled(points) - coarse.scaled(points))


@lru_cache(maxsize=4)
def entropy_solution(problem: Problem, coarser: int = 1) -> EntropySolution | None:
    """Return the solution of a conservation law in a box, if the scheme finds one."""
    law = conservation_law(problem)
    if law is None or len(law.space) not in _CELLS:
        return None
    coarser *= 2 if len(law.space) == 1 < len(problem.fields) else 1
    try:
        with np.errstate(all="ignore"):
            grid = _marched(law, _CELLS[len(law.space)] // coarser)
    except np.linalg.LinAlgError:
        return None
    return (
        None
        if grid is None
        else EntropySolution(law, ((grid.T - problem.scales.offsets) / problem.scales.sizes).T)
    )
