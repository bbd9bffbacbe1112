"""Functions through data in the unit cube, on a grid or scattered, with their derivatives."""

from collections.abc import Callable
from functools import cache, cached_property
from math import prod
from typing import Any

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.expressions.symbols import Orders

DEGREES = {"nearest": 0, "linear": 1, "cubic": 3}
MAX_SCATTERED_ARGUMENTS = 4
MAX_SCATTERED = {0: 1_000_000, 1: 200_000, 3: 3_000}
"""Points by degree. A scattered cubic takes a dense solve, and a sum over all its points."""
_BLOCK = 2**18


def grid_axes(points: Array) -> tuple[Array, ...] | None:
    """Return the lines of the grid that different `points` (n, k) fill, if they fill one."""
    axes = tuple(np.unique(column) for column in points.T)
    return axes if prod(map(len, axes)) == len(points) else None


class Interpolant:
    """Takes the nearest of the `points` (n, k). Its subclasses are smoother."""

    def __init__(self, points: Array, values: Array) -> None:
        self.points, self.values = points, values

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.points)

    def __call__(self, at: Array, orders: Orders) -> Array:
        """Return a derivative at points (m, k), as a new array (m,)."""
        return np.zeros(len(at)) if any(orders) else self.values[self._tree.query(at)[1]]

    def distance_outside(self, at: Array) -> Array:
        """Return how far each point lies beyond the faces of the data's convex hull."""
        from scipy.spatial import ConvexHull

        distances = np.zeros(len(at))
        for face in ConvexHull(self.points).equations:
            distances = np.maximum(distances, at @ face[:-1] + face[-1])
        return distances


class _Spline(Interpolant):
    """A tensor-product spline on a grid, of a lower degree along an axis with too few lines."""

    def __init__(self, points: Array, values: Array, axes: tuple[Array, ...], degree: int) -> None:
        from scipy.interpolate import NdBSpline, make_interp_spline

        super().__init__(points, values)
        weights = values[np.lexsort(points.T[::-1])].reshape([len(lines) for lines in axes])
        self.degrees = tuple(min(degree, len(lines) - 1) for lines in axes)
        knots = []
        for axis, (lines, own) in enumerate(zip(axes, self.degrees, strict=True)):
            if own == 0:
                knots.append(np.r_[lines[0], (lines[1:] + lines[:-1]) / 2, lines[-1]])
            else:
                spline = make_interp_spline(lines, weights, own, axis=axis)
                weights = np.moveaxis(spline.c, 0, axis)
                knots.append(spline.t)
        self.spline = NdBSpline(tuple(knots), weights, self.degrees)

    def __call__(self, at: Array, orders: Orders) -> Array:
        vanishes = np.greater(orders, self.degrees).any() or not len(at)
        return np.zeros(len(at)) if vanishes else self.spline(at, nu=orders)


class _Simplices(Interpolant):
    """Linear on each simplex of the Delaunay triangulation, and the nearest value outside them."""

    def __init__(self, points: Array, values: Array) -> None:
        from scipy.spatial import Delaunay

        super().__init__(points, values)
        self.mesh = Delaunay(points)
        corners = values[self.mesh.simplices]
        self.last = corners[:, -1]
        rises = corners[:, :-1] - corners[:, -1:]
        self.slopes = np.einsum("sik,si->sk", self.mesh.transform[:, :-1], rises)

    def __call__(self, at: Array, orders: Orders) -> Array:
        if sum(orders) > 1:
            return np.zeros(len(at))
        cell = self.mesh.find_simplex(at, tol=1e-9)
        if any(orders):
            result = self.slopes[cell, orders.index(1)]
        else:
            steps = at - self.mesh.transform[cell, -1]
            result = self.last[cell] + np.einsum("nk,nk->n", self.slopes[cell], steps)
        result[cell < 0] = super().__call__(at[cell < 0], orders)
        return result


@cache
def _cubed_distance(orders: Orders) -> Callable[..., Array]:
    """Return a derivative of |x|^3, as a function of the components of x."""
    x = sp.symbols(f"x:{len(orders)}", real=True)
    cubed = sp.Add(*(component**2 for component in x)) ** sp.Rational(3, 2)
    return sp.lambdify(x, cubed.diff(*zip(x, orders, strict=True)), cse=True)


class _Polyharmonic(Interpolant):
    """The sum of w_j |x - x_j|^3 and a linear function: the cubic spline of scattered points."""

    def __init__(self, points: Array, values: Array) -> None:
        from scipy.spatial.distance import cdist

        super().__init__(points, values)
        linear = np.column_stack([points, np.ones(len(points))])
        corner = np.zeros((linear.shape[1],) * 2)
        system = np.block([[cdist(points, points) ** 3, linear], [linear.T, corner]])
        solved = np.linalg.solve(system, np.r_[values, corner[0]])
        self.weights, self.slope, self.constant = np.split(solved, [len(points), -1])

    def __call__(self, at: Array, orders: Orders) -> Array:
        result, rows = np.zeros(len(at)), max(1, _BLOCK // len(self.points))
        for start in range(0, len(at), rows):
            offsets = at[start : start + rows].T[:, :, None] - self.points.T[:, None]
            with np.errstate(all="ignore"):  # At a point of the data, its own term is 0/0.
                basis = np.nan_to_num(_cubed_distance(orders)(*offsets), posinf=0, neginf=0)
            result[start : start + rows] = basis @ self.weights
        if not any(orders):
            return result + at @ self.slope + self.constant
        return result + self.slope[orders.index(1)] if sum(orders) == 1 else result


def interpolant(points: Array, values: Array, degree: int) -> Interpolant:
    """Return the function of that degree through `values` (n,) at different `points` (n, k)."""
    if axes := grid_axes(points):
        return _Spline(points, values, axes, degree)
    if len(points) > MAX_SCATTERED[degree] or points.shape[1] > MAX_SCATTERED_ARGUMENTS:
        raise InputError(
            f"its {len(points):,} points do not fill a grid, and for this interpolation scattered "
            f"data have a limit of {MAX_SCATTERED[degree]:,} points and "
            f"{MAX_SCATTERED_ARGUMENTS} arguments"
        )
    if np.linalg.matrix_rank(points - points.mean(axis=0), rtol=1e-7) < points.shape[1]:
        raise InputError("its points lie on one line or plane; list fewer arguments in `of`")
    return {0: Interpolant, 1: _Simplices, 3: _Polyharmonic}[degree](points, values)
