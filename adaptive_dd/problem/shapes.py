"""Read the `[domain]` and `[shapes]` tables."""

from typing import Any

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located, quoted, suggestion
from adaptive_dd.expressions.parser import parse_number
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.regions import Box, Ellipsoid, Polygon, Shape, numbers
from adaptive_dd.problem.schema import ProblemFile
from adaptive_dd.problem.source import Source
from adaptive_dd.readers.headers import find_name
from adaptive_dd.readers.tables import read_table

MAX_VERTICES = 100_000


def read_domain(file: ProblemFile, scope: Scope, source: Source) -> Domain:
    with located("[domain]"):
        box = _box(file.domain, scope)
    solids: dict[str, Shape] = {}
    holes: dict[str, Shape] = {}
    for name, table in file.shapes.items():
        with located(f"shape {quoted(name)}"):
            given = {k if k in scope.coordinates else k.lower(): v for k, v in table.items()}
            hole = given.pop("hole", False)
            if not isinstance(hole, bool):
                raise InputError("`hole` is true or false")
            (holes if hole else solids)[name] = _shape(given, scope, source)
    return Domain(scope.coordinates, box, scope.time, solids, holes)


def _numbers(given: Any, count: int, scope: Scope) -> list[float]:
    if not isinstance(given, list) or len(given) != count:
        raise InputError(f"{quoted(given)} is not a list of {count} numbers")
    if not all(type(value) in (int, float, str) for value in given):
        raise InputError(f"{quoted(given)} holds something that is not a number")
    return [parse_number(value, scope) for value in given]


def _box(ranges: dict[str, Any], scope: Scope) -> Box:
    lower, upper = np.full(len(scope.coordinates), -np.inf), np.full(len(scope.coordinates), np.inf)
    for name, given in ranges.items():
        with located(f"the range of `{name}`"):
            low, high = _numbers(given, 2, scope)
            if not low < high:
                raise InputError(f"its start, {low:g}, must be below its end, {high:g}")
            if not 1e-6 * max(abs(low), abs(high)) < high - low < 1e60 or high - low < 1e-60:
                raise InputError(
                    "its length must be between 1e-60 and 1e60, and at least a millionth of its "
                    "distance from zero; change the unit or the origin"
                )
        lower[scope.coordinates.index(name)], upper[scope.coordinates.index(name)] = low, high
    return Box(numbers(lower), numbers(upper))


def _shape(given: dict[str, Any], scope: Scope, source: Source) -> Shape:
    given = {"center" if key == "centre" else key: value for key, value in given.items()}
    known = ["center", "radius", "vertices", "hole", *scope.coordinates]
    for key in given.keys() - set(known):
        raise InputError(f"unknown key {quoted(key)}{suggestion(key, known)}")
    if given.keys() == {"center", "radius"}:
        return _ball(given["center"], given["radius"], scope)
    if given.keys() == {"vertices"}:
        return _polygon(given["vertices"], scope, source)
    if given and given.keys() <= {scope.coordinates[axis] for axis in scope.space}:
        return _box(given, scope)
    raise InputError("give `center` and `radius`, or `vertices`, or ranges of spatial coordinates")


def _ball(center: Any, radius: Any, scope: Scope) -> Ellipsoid:
    middle, radii = np.zeros(len(scope.coordinates)), np.full(len(scope.coordinates), np.inf)
    with located("center"):
        middle[list(scope.space)] = _numbers(center, len(scope.space), scope)
    with located("radius"):
        (size,) = _numbers([radius], 1, scope)
        if size <= 0 or not scope.space:
            raise InputError("it must be above zero, in a problem with spatial coordinates")
    radii[list(scope.space)] = size
    return Ellipsoid(numbers(middle), numbers(radii))


def _polygon(given: Any, scope: Scope, source: Source) -> Polygon:
    import shapely

    if len(scope.space) < 2:
        raise InputError("a polygon needs two spatial coordinates")
    axes = scope.space[0], scope.space[1]
    vertices = _vertices(given, [scope.coordinates[axis] for axis in axes], scope, source)
    if len(vertices) > MAX_VERTICES:
        raise InputError(f"a polygon is limited to {MAX_VERTICES:,} vertices")
    if not np.isfinite(vertices).all():
        raise InputError("a vertex is missing a number")
    lengths = np.linalg.norm(np.roll(vertices, -1, axis=0) - vertices, axis=1)
    vertices = vertices[lengths > 1e-12 * lengths.sum()]
    if len(vertices) < 3:
        raise InputError("a polygon needs three different vertices")
    outline = shapely.Polygon(vertices)
    if not outline.is_valid:
        raise InputError(f"its outline crosses itself ({shapely.is_valid_reason(outline)})")
    if not outline.exterior.is_ccw:
        vertices = vertices[::-1]
    return Polygon(axes, vertices, np.linalg.norm(np.roll(vertices, -1, axis=0) - vertices, axis=1))


def _vertices(given: Any, names: list[str], scope: Scope, source: Source) -> Array:
    if isinstance(given, str):
        with located(given):
            table = read_table(source.file(given), names, headless=True)
            return np.column_stack([table.numbers(find_name(name, table.header)) for name in names])
    if not isinstance(given, list):
        raise InputError("`vertices` is a list of pairs, or the name of a CSV file")
    return np.array([_numbers(vertex, 2, scope) for vertex in given]).reshape(-1, 2)
