"""Closed sets of points, which serve both as a domain's shapes and as a partition's cuts.

`contains` and `patches` expect unit coordinates, in which the domain spans [-1, 1]^d.
`mapped(shift, scale)` rewrites a region for the coordinates `shift + scale * x`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import gamma, pi
from typing import Any, TypeAlias

import numpy as np
import sympy as sp
from numpy.polynomial import Polynomial

from adaptive_dd.arrays import Array, sobol
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.symbols import coordinate
from adaptive_dd.geometry.level_sets import zero_set
from adaptive_dd.geometry.meshed import Meshed, Spanned
from adaptive_dd.geometry.patches import Patch, extruded, flat, polyline, unit_rows

ROUNDING = 1e-12
"""A point this near to a region's surface belongs to the region."""

Numbers: TypeAlias = tuple[float, ...]


def numbers(values: Any) -> Numbers:
    return tuple(float(value) for value in values)


@dataclass(frozen=True)
class Plane:
    """The half-space `normal . x <= offset`."""

    normal: Numbers
    offset: float

    @classmethod
    def across(cls, axis: int, position: float, dimension: int) -> "Plane":
        return cls(numbers(np.eye(dimension)[axis]), float(position))

    @classmethod
    def through(cls, point: Array, normal: Array) -> "Plane":
        """Return the plane through `point`, with the largest part of its normal positive."""
        normal = unit_rows(normal) * np.sign(normal[np.argmax(np.abs(normal))])
        return cls(numbers(normal + 0.0), float(normal @ point))

    def contains(self, points: Array) -> Array:
        return points @ np.array(self.normal) <= self.offset + ROUNDING

    def mapped(self, shift: Array, scale: Array) -> "Plane":
        normal = np.array(self.normal) / scale
        length = np.linalg.norm(normal)
        return Plane(numbers(normal / length), float((self.offset + normal @ shift) / length))

    def patches(self, dimension: int) -> list[Patch]:
        length = np.linalg.norm(self.normal)
        normal = np.array(self.normal) / length
        axis = int(np.argmax(np.abs(normal)))
        others = np.delete(np.arange(dimension), axis)
        if not normal[others].any():
            lower, upper = -np.ones(dimension), np.ones(dimension)
            lower[axis] = upper[axis] = self.offset / length / normal[axis]
            return [flat(lower, upper, normal)]

        def locate(s: Array) -> tuple[Array, Array]:
            points = np.zeros((len(s), dimension))
            points[:, others] = 2 * s - 1
            points[:, axis] = (self.offset / length - points @ normal) / normal[axis]
            return points, np.tile(normal, (len(s), 1))

        return [Patch(dimension - 1, locate, 2 ** (dimension - 1) / abs(float(normal[axis])))]


@dataclass(frozen=True)
class Box:
    """An axis-aligned box; an infinite bound leaves that side open."""

    lower: Numbers
    upper: Numbers

    def contains(self, points: Array) -> Array:
        inside = np.ones(len(points), bool)
        for values, low, high in zip(points.T, self.lower, self.upper, strict=True):
            inside &= (values >= low - ROUNDING) & (values <= high + ROUNDING)
        return inside

    def mapped(self, shift: Array, scale: Array) -> "Box":
        return Box(numbers(shift + scale * self.lower), numbers(shift + scale * self.upper))

    def bounds(self, dimension: int) -> tuple[Array, Array]:
        return np.array(self.lower), np.array(self.upper)

    def patches(self, dimension: int) -> list[Patch]:
        faces = []
        for axis in range(dimension):
            for outward, position in ((-1, self.lower[axis]), (1, self.upper[axis])):
                lower, upper = np.clip(self.lower, -1, 1), np.clip(self.upper, -1, 1)
                if abs(position) <= 1 + ROUNDING and (upper > lower).all():
                    lower[axis] = upper[axis] = np.clip(position, -1, 1)
                    faces.append(flat(lower, upper, outward * np.eye(dimension)[axis]))
        return faces


@dataclass(frozen=True)
class Ellipsoid:
    """An axis-aligned ellipsoid; an infinite radius makes it a cylinder along that axis."""

    center: Numbers
    radii: Numbers

    def contains(self, points: Array) -> Array:
        scaled = (points - self.center) / self.radii
        return np.einsum("nk,nk->n", scaled, scaled) <= 1 + ROUNDING

    def mapped(self, shift: Array, scale: Array) -> "Ellipsoid":
        return Ellipsoid(numbers(shift + scale * self.center), numbers(scale * self.radii))

    def bounds(self, dimension: int) -> tuple[Array, Array]:
        return np.subtract(self.center, self.radii), np.add(self.center, self.radii)

    def patches(self, dimension: int) -> list[Patch]:
        axes = np.flatnonzero(np.isfinite(self.radii)).tolist()
        if len(axes) == 1:
            return Box(*map(numbers, self.bounds(dimension))).patches(dimension)
        center, radii, k = np.array(self.center)[axes], np.array(self.radii)[axes], len(axes)

        def locate(s: Array) -> tuple[Array, Array]:
            direction = _on_sphere(s)
            return center + radii * direction, unit_rows(direction / radii)

        stretch = np.linalg.norm(_on_sphere((sobol(k - 1, 8) + 1) / 2) / radii, axis=1).mean()
        area = 2 * pi ** (k / 2) / gamma(k / 2) * radii.prod() * stretch
        return [extruded(Patch(k - 1, locate, float(area)), axes, dimension)]


def _on_sphere(s: Array) -> Array:
    """Map [0, 1]^m onto the unit sphere in m + 1 dimensions, preserving area."""
    ring = np.column_stack([np.cos(2 * pi * s[:, 0]), np.sin(2 * pi * s[:, 0])])
    if s.shape[1] == 1:
        return ring
    share = np.clip(s[:, -1:], 0, 1)
    if s.shape[1] == 2:
        return np.hstack([ring * 2 * np.sqrt(share * (1 - share)), 2 * share - 1])
    # The squared radius in the first two dimensions has the distribution Beta(1, (m - 1) / 2).
    rest = (1 - share) ** (2 / (s.shape[1] - 1))
    return np.hstack([ring * np.sqrt(1 - rest), _on_sphere(s[:, 1:-1]) * np.sqrt(rest)])


@dataclass(frozen=True, eq=False)
class Polygon(Spanned):
    """A simple polygon on two axes: anticlockwise `vertices` (k, 2) and each edge's true length."""

    lengths: Array

    @cached_property
    def _outline(self) -> Any:
        import shapely

        outline = shapely.Polygon(self.vertices)
        shapely.prepare(outline)
        return outline

    def contains(self, points: Array) -> Array:
        import shapely

        return shapely.intersects_xy(self._outline, *points[:, self.axes].T)

    def patches(self, dimension: int) -> list[Patch]:
        outline = polyline(np.vstack([self.vertices, self.vertices[:1]]), self.lengths)
        return [extruded(outline, list(self.axes), dimension)]


@dataclass(frozen=True)
class Curve:
    """The set `x[axis] <= p(x[along])`, for a polynomial with ascending `coefficients`."""

    axis: int
    along: int
    coefficients: Numbers

    def contains(self, points: Array) -> Array:
        height = np.polyval(self.coefficients[::-1], points[:, self.along])
        return points[:, self.axis] <= height + ROUNDING

    def mapped(self, shift: Array, scale: Array) -> "Curve":
        old = Polynomial([-shift[self.along], 1]) / scale[self.along]
        height = Polynomial(self.coefficients)(old) * scale[self.axis] + shift[self.axis]
        return replace(self, coefficients=numbers(height.coef))

    def patches(self, dimension: int) -> list[Patch]:
        height = self.coefficients[::-1]
        slope = np.polyder(np.r_[0, height])

        def locate(s: Array) -> tuple[Array, Array]:
            along = 2 * s[:, 0] - 1
            normals = np.column_stack([np.ones(len(s)), -np.polyval(slope, along)])
            return np.column_stack([np.polyval(height, along), along]), unit_rows(normals)

        length = 2 * np.hypot(1, np.polyval(slope, np.linspace(-1, 1, 64))).mean()
        return [extruded(Patch(1, locate, float(length)), [self.axis, self.along], dimension)]


@dataclass(frozen=True)
class LevelSet:
    """The set `level <= 0`, for any function of position."""

    level: sp.Expr

    def contains(self, points: Array) -> Array:
        return evaluate(self.level, points) <= 0

    def mapped(self, shift: Array, scale: Array) -> "LevelSet":
        old = {
            coordinate(axis): (coordinate(axis) - float(shift[axis])) / float(scale[axis])
            for axis in range(len(shift))
        }
        return LevelSet(self.level.xreplace(old))

    def bounds(self, dimension: int) -> tuple[Array, Array]:
        return np.full(dimension, -np.inf), np.full(dimension, np.inf)

    def patches(self, dimension: int) -> list[Patch]:
        return list(zero_set(self.level, dimension).patches)


Shape: TypeAlias = Box | Ellipsoid | Polygon | LevelSet | Meshed
Cut: TypeAlias = Plane | Curve | Shape
