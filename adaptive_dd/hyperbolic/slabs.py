"""Ranges of time in which the same fronts run, and the rough solution between those fronts."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.regions import Curve, Cut, Plane, numbers


@dataclass(frozen=True, eq=False)
class Slab:
    """`paths` are the fronts' polynomials along the axis of `time`, from left to right.

    `values` (times, strips, places) holds the scaled field at the `times`, evenly spaced across
    each strip between two fronts or walls.
    """

    time: int
    start: float
    stop: float
    paths: tuple[Array, ...]
    times: Array
    values: Array

    @property
    def cuts(self) -> list[Cut]:
        across, along = np.eye(2)[[1 - self.time, self.time]]
        return [
            Curve(1 - self.time, self.time, numbers(path))
            if len(path) > 2
            else Plane.through(path[0] * across, across - path[1:].sum() * along)
            for path in self.paths
        ]

    def scaled(self, points: Array) -> Array:
        """Return the field at points in unit coordinates. It is sharp at each front."""
        from scipy.ndimage import map_coordinates

        t, x, rows = points[:, self.time], points[:, 1 - self.time], np.arange(len(points))
        edges = np.array([0 * t - 1, *(polyval(t, path) for path in self.paths), 0 * t + 1])
        strips = (x > edges[1:-1]).sum(axis=0)
        low, high = edges[strips, rows], edges[strips + 1, rows]
        across = (x - low) / np.maximum(high - low, 1e-300) * (self.values.shape[2] - 1)
        moments = np.interp(t, self.times, np.arange(len(self.times)))
        return map_coordinates(self.values, [moments, strips, across], order=1, mode="nearest")


@dataclass(frozen=True, eq=False)
class Tracked:
    slabs: tuple[Slab, ...]

    def scaled(self, points: Array) -> Array:
        """Return the field, shape (n, 1)."""
        stops, found = [slab.stop for slab in self.slabs[:-1]], np.empty((len(points), 1))
        owners = np.searchsorted(stops, points[:, self.slabs[0].time])
        for k in np.unique(owners):
            found[owners == k, 0] = self.slabs[k].scaled(points[owners == k])
        return found

    def errors(self, points: Array) -> Array:
        """Return about what its few times and places may miss."""
        return np.full((len(points), 1), 0.02)
