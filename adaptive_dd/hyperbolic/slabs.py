"""Ranges of time in which the same fronts run, and the rough solution between those fronts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.regions import Curve, Cut, Plane, numbers

_ON_CUT, _POINT, _FAINT = 1e-10, 1e-6, 1e-2


@dataclass(frozen=True, eq=False)
class Slab:
    """`paths` are the fronts' polynomials along the axis of `time`, from left to right.

    `values` (times, strips, places) holds the scaled field at the `times`, evenly spaced across
    each strip between two fronts or walls. `miss` bounds the sum, over its shocks, of the error in
    the speed times the squared jump.
    """

    time: int
    start: float
    stop: float
    paths: tuple[Array, ...]
    times: Array
    values: Array
    miss: float

    @property
    def cuts(self) -> list[Cut]:
        across, along = np.eye(2)[[1 - self.time, self.time]]
        return [
            Curve(1 - self.time, self.time, numbers(path))
            if len(path) > 2
            else Plane.through(path[0] * across, across - path[1:].sum() * along)
            for path in self.paths
        ]

    def edges(self, times: Array) -> Array:
        """Return the places of the left wall, the fronts and the right wall: (edges, times)."""
        return np.array([0 * times - 1, *(polyval(times, p) for p in self.paths), 0 * times + 1])

    @property
    def fans(self) -> Array:
        """The strips that start from a point, and across which the field varies from the first."""
        widths = np.diff(self.edges(np.array(self.start)))
        near, far = np.ptp(self.values[[0, -1]], axis=2)
        return np.flatnonzero((widths < _POINT) & (near > np.maximum(far / 3, _FAINT)))

    def scaled(self, points: Array) -> Array:
        """Return the field at points in unit coordinates. It is sharp at each front."""
        from scipy.ndimage import map_coordinates

        t, x, rows = points[:, self.time], points[:, 1 - self.time], np.arange(len(points))
        edges = self.edges(t)
        strips = (x > edges[1:-1]).sum(axis=0)
        low, high = edges[strips, rows], edges[strips + 1, rows]
        across = (x - low) / np.maximum(high - low, 1e-300) * (self.values.shape[2] - 1)
        moments = np.interp(t, self.times, np.arange(len(self.times)))
        return map_coordinates(self.values, [moments, strips, across], order=1, mode="nearest")


@dataclass(frozen=True, eq=False)
class Tracked:
    slabs: tuple[Slab, ...]

    @property
    def squared_error(self) -> float:
        """About the squared L2 error of a solution that is exact but for these paths."""
        return sum(slab.miss * (slab.stop - slab.start) for slab in self.slabs)

    def is_followed_by(self, label: Callable[[Array], Array]) -> bool:
        """Tell whether a partition, which gives points a `label`, is cut along every front."""
        for slab in self.slabs:
            for path in slab.paths:
                points = np.repeat(slab.times[:, None], 2, axis=1)
                points[:, 1 - slab.time] = polyval(slab.times, path)
                step = _ON_CUT * np.eye(2)[1 - slab.time]
                if (label(points - step) == label(points + step)).any():
                    return False
        return True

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
