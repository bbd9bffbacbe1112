"""Surfaces that are a plane curve, swept along any further axes: most walls and cuts.

A patch's parameter may run unevenly along its curve. So only its points and its normals are used,
both of which are exact, and never a derivative by the parameter.
"""

import numpy as np
from cachetools import LRUCache, cached

from adaptive_dd.arrays import Array, sobol
from adaptive_dd.geometry.patches import Patch
from adaptive_dd.quadrature.searches import between, changes

_STATIONS = 2048
_CORNER = 1e-7
"""A normal that turns by more than this within rounding of the parameter marks a corner."""


class PlaneCurve:
    """The curve that one `parameter` of a patch draws on two `axes`.

    `breaks` are the parameters between which it is smooth, rises or falls along both axes, and
    turns by at most 45 degrees. `stations` hold those and many more, and `places` their points.
    """

    def __init__(self, patch: Patch, parameter: int, axes: list[int]) -> None:
        self.patch, self.parameter, self.axes = patch, parameter, axes

        def octant(_: Array, s: Array) -> Array:
            first, second = self.at(s)[1][:, axes].T
            return (first > 0) + 2 * (second > 0) + 4 * (np.abs(first) > np.abs(second) + 1e-9)

        turns = changes(octant, 1, _STATIONS, 38)[1]
        self.breaks = np.unique(np.r_[0, 1, turns, self._corners()])
        self.stations = np.union1d(self.breaks, np.linspace(0, 1, _STATIONS + 1))
        self.places = self.at(self.stations)[0]

    def at(self, s: Array) -> tuple[Array, Array]:
        parameters = np.full((len(s), self.patch.dimension), 0.5)
        parameters[:, self.parameter] = s
        return self.patch.locate(parameters)

    def _corners(self) -> Array:
        """Halve each step for as long as its turning does not halve too."""
        ends = np.linspace(0, 1, _STATIONS + 1)
        normals = self.at(ends)[1]
        low, high, first, last = ends[:-1], ends[1:], normals[:-1], normals[1:]
        least = np.maximum(np.linalg.norm(last - first, axis=1) / 20, _CORNER)
        for _ in range(38):
            kept = np.linalg.norm(last - first, axis=1) > least
            if not kept.any() or kept.sum() > 50 * _STATIONS:
                return np.zeros(0)
            low, high, first, last, least = (a[kept] for a in (low, high, first, last, least))
            middle = (low + high) / 2
            turned = self.at(middle)[1]
            halves = (low, middle), (middle, high), (first, turned), (turned, last), (least, least)
            low, high, first, last, least = map(np.concatenate, halves)
        return low[np.linalg.norm(last - first, axis=1) > least]

    def reaching(self, low: Array, high: Array, axis: Array, values: Array) -> Array:
        """Return the parameters between `low` and `high` at which coordinates take these values."""
        from scipy.optimize.elementwise import find_root

        def excess(s: Array, axis: Array, values: Array) -> Array:
            return self.at(s)[0][np.arange(len(s)), axis.astype(int)] - values

        if not len(values):
            return values
        tolerances = {"xatol": 1e-15, "fatol": 1e-15}
        found = find_root(excess, (low, high), args=(axis, values), tolerances=tolerances)
        return np.where(np.isfinite(found.x), found.x, (low + high) / 2)

    def crossings(self, axis: int, values: Array) -> tuple[Array, Array]:
        """Return where the curve crosses lines of a constant coordinate: the lines, the points."""
        along = self.places[:, axis]
        low, high = np.minimum(along[:-1], along[1:]), np.maximum(along[:-1], along[1:])
        distinct, which = np.unique(values, return_inverse=True)
        steps, lines = between(low, high, distinct)
        if not len(lines):
            return lines, self.places[:0]
        ends = self.stations[steps], self.stations[steps + 1]
        points = self.at(self.reaching(*ends, np.full(len(lines), axis), distinct[lines]))[0]
        crossing, lines = between(lines, lines + 1, which)
        return lines, points[crossing]


def axes_moved_by(patch: Patch) -> list[list[int]]:
    """Return the axes that each parameter moves. That of a wall held at one time moves none."""
    s = (sobol(patch.dimension, 6) + 1) / 2
    points, moved = patch.locate(s)[0], []
    for parameter in range(patch.dimension):
        other = s.copy()
        other[:, parameter] = s[::-1, parameter]
        moved.append(np.flatnonzero((patch.locate(other)[0] != points).any(axis=0)).tolist())
    return moved


@cached(LRUCache(256), key=lambda patch: patch.locate)
def plane_curve(patch: Patch) -> PlaneCurve | None:
    """Return the curve of which the patch is a sweep, if it is one."""
    if patch.cloud or not patch.dimension:
        return None
    normals = patch.locate((sobol(patch.dimension, 6) + 1) / 2)[1]
    facing, moved = set(np.flatnonzero(normals.any(axis=0)).tolist()), axes_moved_by(patch)
    drawing = [k for k, axes in enumerate(moved) if facing.intersection(axes)] or [0]
    axes = sorted(facing.union(moved[drawing[0]]))
    return PlaneCurve(patch, drawing[0], axes) if len(drawing) == 1 and len(axes) == 2 else None
