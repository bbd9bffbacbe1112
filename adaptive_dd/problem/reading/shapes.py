"""Read the `[domain]` and `[shapes]` tables."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located, quoted, suggestion
from adaptive_dd.expressions.operations import scalar
from adaptive_dd.expressions.parser import parse, parse_number
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.expressions.symbols import coordinate, has_normal, jets_in
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.meshed import Meshed
from adaptive_dd.geometry.regions import Box, Ellipsoid, LevelSet, Polygon, Shape, numbers
from adaptive_dd.problem.reading.meshed_shapes import MeshedShape, meshed_shape
from adaptive_dd.problem.reading.source import Source
from adaptive_dd.problem.schema import ProblemFile
from adaptive_dd.readers.headers import required_name
from adaptive_dd.readers.meshes import read_mesh
from adaptive_dd.readers.tables import read_table

_KEYS = (
    "center",
    "radius",
    "vertices",
    "delimiter",
    "decimal",
    "level",
    "file",
    "scale",
    "smooth",
    "hole",
)
MAX_VERTICES = 100_000


def read_domain(file: ProblemFile, scope: Scope, source: Source) -> Domain:
    with located("[domain]"):
        box = _outer_box(file, scope, {k: s.box for k, s in scope.map.stretches.items()})
    solids, holes, parts, notes = _shapes(file, scope, source, box)
    for name, shape in (solids | holes).items():
        if isinstance(shape, LevelSet):
            with located(f"shape {quoted(name)}"):
                _refuse_empty(shape, box)
    names = scope.coordinates
    return Domain(names, box, scope.time, solids, holes, parts, notes, scope.sweep, scope.map)


def box_around_shapes(
    file: ProblemFile, scope: Scope, source: Source, stretched: Collection[int]
) -> tuple[Array, Array]:
    """Return the least and the greatest finite bound of the shapes along each axis."""
    d = len(scope.coordinates)
    with located("[domain]"):
        box = _outer_box(file, scope, dict.fromkeys(stretched, (-1e30, 1e30)))
    solids, holes, _, _ = _shapes(file, scope, source, box)
    bounds = [end for shape in (solids | holes).values() for end in shape.bounds(d)]
    finite = np.ma.masked_invalid(np.reshape(bounds or np.full(d, np.inf), (-1, d)))
    return finite.min(axis=0).filled(np.inf), finite.max(axis=0).filled(-np.inf)


def _outer_box(file: ProblemFile, scope: Scope, known: Mapping[int, tuple[float, float]]) -> Box:
    ranges = {
        name: list(known.get(k) or ()) or given
        for k, (name, given) in enumerate(file.domain.items())
    }
    return _box(ranges, scope)


def _shapes(
    file: ProblemFile, scope: Scope, source: Source, box: Box
) -> tuple[dict[str, Shape], dict[str, Shape], dict[str, Meshed], list[str]]:
    """Return the solids, the holes, the meshes' groups of cells, and notes."""
    solids: dict[str, Shape] = {}
    holes: dict[str, Shape] = {}
    parts: dict[str, Meshed] = {}
    notes: list[str] = []
    taken = set(file.shapes)
    for name, table in file.shapes.items():
        with located(f"shape {quoted(name)}"):
            given = _keys(table, scope)
            hole = given.pop("hole", False)
            if not isinstance(hole, bool):
                raise InputError("`hole` is true or false")
            shape: Shape
            if "file" in given and "file" not in scope.coordinates:
                meshed = _meshed(name, given, scope, source, box, taken)
                shape = meshed.shape
                parts |= {} if hole else meshed.parts
                taken |= {*meshed.parts, *shape.groups}
                remarks = [*meshed.notes, *([] if hole else _clipping(shape, box, scope))]
                notes += [f"{given['file']}: {remark}" for remark in remarks]
            else:
                shape = _shape(given, scope, source, notes)
            (holes if hole else solids)[name] = shape
    return solids, holes, parts, notes


def _keys(table: dict[str, Any], scope: Scope) -> dict[str, Any]:
    given = {k if k in scope.coordinates else k.lower(): v for k, v in table.items()}
    given = {"center" if key == "centre" else key: value for key, value in given.items()}
    known = [*_KEYS, *scope.coordinates]
    for key in given.keys() - set(known):
        raise InputError(f"unknown key {quoted(key)}{suggestion(key, known)}")
    return given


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


def _shape(given: dict[str, Any], scope: Scope, source: Source, notes: list[str]) -> Shape:
    if given and given.keys() <= {scope.coordinates[axis] for axis in scope.space}:
        return _box(given, scope)
    if given.keys() == {"center", "radius"}:
        return _ball(given["center"], given["radius"], scope)
    if given.keys() - {"delimiter", "decimal"} == {"vertices"}:
        return _polygon(given, scope, source, notes)
    if given.keys() == {"level"}:
        return _level_set(given["level"], scope)
    raise InputError(
        "give `center` and `radius`, or `vertices`, or ranges of spatial coordinates, "
        "or a `level`, or a `file`"
    )


def _level_set(given: Any, scope: Scope) -> LevelSet:
    if not isinstance(given, str):
        raise InputError('`level` is an expression in quotes, such as "x^2 + y^2 - 1"')
    level = scalar(parse(given, scope).value)
    if jets_in(level) or has_normal(level):
        raise InputError("its level may depend only on the coordinates")
    if scope.time is not None and level.has(coordinate(scope.time)):
        raise InputError(
            "its level depends on time; a boundary that moves is written as the end of a range, "
            'as in x = [0, "1 + t"]'
        )
    axes = [axis for axis in scope.space if level.has(coordinate(axis))]
    if axes and all(level.diff(coordinate(axis)) == 0 for axis in axes):
        raise InputError(
            "its level is a test. Write an expression that is negative inside: "
            "x^2 + y^2 - 1 for x^2 + y^2 < 1, with max(a, b) for `and` and min(a, b) for `or`"
        )
    if any(level.has(coordinate(axis)) for axis in scope.sweep):
        raise InputError(
            "its level depends on a swept parameter; a wall that moves with one is written as the "
            'end of a range, as in y = [0, "1 + k*x"]'
        )
    return LevelSet(scope.map.pulled(level))


def _refuse_empty(shape: LevelSet, box: Box) -> None:
    lower, upper = box.bounds(len(box.lower))
    unit = shape.mapped(-(upper + lower) / (upper - lower), 2 / (upper - lower))
    if not unit.patches(len(lower)):
        raise InputError(
            "its level does not change sign in the [domain] box, or only in a part too small to "
            "find; it must be negative inside the shape and positive outside"
        )


def _meshed(
    name: str, given: dict[str, Any], scope: Scope, source: Source, box: Box, taken: set[str]
) -> MeshedShape:
    if given.keys() - {"file", "scale", "smooth"} or not isinstance(given["file"], str):
        raise InputError(
            "`file` is a file's name, with at most `scale`, `smooth` and `hole` beside it"
        )
    smooth = given.get("smooth")
    if not isinstance(smooth, bool | None):
        raise InputError("`smooth` is true or false")
    with located("scale"):
        (scale,) = _numbers([given.get("scale", 1)], 1, scope)
        if scale <= 0:
            raise InputError("it must be above zero")
    with located(given["file"]):
        mesh = read_mesh(given["file"], source.file(given["file"]))
        if mesh.exact and smooth is not None:
            raise InputError("its surfaces are exact, so `smooth` has no effect; remove it")
        exact = mesh.exact and mesh.exact._replace(factor=scale * mesh.exact.factor)
        mesh = replace(mesh, vertices=scale * mesh.vertices, exact=exact)
        meshed = meshed_shape(name, mesh, scope, box, taken, smooth)
        lower, upper = meshed.shape.bounds(len(scope.coordinates))
        if (lower >= box.upper).any() or (upper <= box.lower).any():
            raise InputError(f"it lies outside the [domain] box; {_span(meshed.shape, scope)}")
        return meshed


def _span(shape: Meshed, scope: Scope) -> str:
    lower, upper = shape.bounds(len(scope.coordinates))
    ranges = (f"{scope.coordinates[k]} = [{lower[k]:.7g}, {upper[k]:.7g}]" for k in shape.axes)
    return f"it spans {', '.join(ranges)}. If its unit is another, set `scale` beside `file`"


def _clipping(shape: Meshed, box: Box, scope: Scope) -> list[str]:
    lower, upper = shape.bounds(len(scope.coordinates))
    clipped = ((lower < box.lower) | (upper > box.upper))[list(shape.axes)].any()
    return [f"the [domain] box cuts off a part of it; {_span(shape, scope)}"] if clipped else []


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


def _polygon(given: dict[str, Any], scope: Scope, source: Source, notes: list[str]) -> Polygon:
    import shapely

    if len(scope.space) < 2:
        raise InputError("a polygon needs two spatial coordinates")
    axes = scope.space[0], scope.space[1]
    vertices, remarks = _vertices(given, [scope.coordinates[axis] for axis in axes], scope, source)
    notes += remarks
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
        reason = f"its outline crosses itself ({shapely.is_valid_reason(outline)})"
        raise InputError("; ".join([reason, *remarks]))
    if not outline.exterior.is_ccw:
        vertices = vertices[::-1]
    return Polygon(axes, vertices, np.linalg.norm(np.roll(vertices, -1, axis=0) - vertices, axis=1))


def _vertices(
    given: dict[str, Any], names: list[str], scope: Scope, source: Source
) -> tuple[Array, list[str]]:
    """Return a polygon's vertices (k, 2), and notes on how their file was read."""
    listed = given["vertices"]
    if isinstance(listed, list):
        return np.array([_numbers(vertex, 2, scope) for vertex in listed]).reshape(-1, 2), []
    if not isinstance(listed, str):
        raise InputError("`vertices` is a list of pairs, or the name of a CSV file")
    with located(listed):
        options = {key: given.get(key) for key in ("delimiter", "decimal")}
        table = read_table(source.file(listed), names, headless=True, **options)
        columns = [table.numbers(required_name(name, table.header, names)) for name in names]
    return np.column_stack(columns), [f"{listed}: {note}" for note in table.notes]
