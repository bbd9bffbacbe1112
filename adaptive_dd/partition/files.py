"""Partitions as JSON, and cuts as text that a user can read and type."""

import json
import sys
from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import sympy as sp

from adaptive_dd.errors import InputError, located, quoted, suggestion
from adaptive_dd.expressions.operations import scalar
from adaptive_dd.expressions.parser import parse
from adaptive_dd.expressions.printing import show
from adaptive_dd.expressions.symbols import coordinate, jets_in
from adaptive_dd.geometry.jumps import read_cuts
from adaptive_dd.geometry.meshed import Meshed
from adaptive_dd.geometry.regions import (
    Box,
    Curve,
    Cut,
    Ellipsoid,
    LevelSet,
    Numbers,
    Plane,
    Polygon,
    numbers,
)
from adaptive_dd.partition.cells.files import mesh_from_json, mesh_to_json
from adaptive_dd.partition.layout import divided_by, lay_out
from adaptive_dd.partition.tiles import TOUCHING
from adaptive_dd.partition.tiling import graded_edges, tiling_of, without_empty_tiles
from adaptive_dd.partition.tree import Forest, Grid, Node, Partition, Tree, walk
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.schema import MAX_SUBDOMAINS
from adaptive_dd.readers.files import decode

FORMAT = 3
"""A file of an earlier format has some of the same keys, and reads as it is."""

MAX_CUTS = 64
_MAX_DEPTH = 240
"""Refinement adds at most 25 levels for each of six axes to the 64 cuts that a user may give."""

_EDGES_SHOWN = 6
_GRID_KEYS = ("kind", "edges", "first", "tiles")
_KEYS = (
    "format",
    "coordinates",
    "domain",
    "stretched",
    "on_a_cut",
    "tree",
    "cuts",
    "subdomains",
    "recipe",
)


def cut_to_json(cut: Cut, problem: Problem) -> dict[str, Any]:
    scope = problem.scope

    def finite(values: Numbers) -> list[float | None]:
        return [value if np.isfinite(value) else None for value in values]

    match cut:
        case Plane():
            return {"kind": "plane", "normal": list(cut.normal), "offset": cut.offset}
        case Box():
            return {"kind": "box", "lower": finite(cut.lower), "upper": finite(cut.upper)}
        case Ellipsoid():
            return {"kind": "ellipsoid", "center": list(cut.center), "radii": finite(cut.radii)}
        case Curve():
            axes = {"axis": scope.coordinates[cut.axis], "along": scope.coordinates[cut.along]}
            return {"kind": "curve", **axes, "coefficients": list(cut.coefficients)}
        case LevelSet():
            return {"kind": "level", "level": show(cut.level, scope)}
        case Polygon():
            axes = {"axes": [scope.coordinates[axis] for axis in cut.axes]}  # type: ignore[dict-item]
            return {"kind": "polygon", **axes, "vertices": cut.vertices.tolist()}
        case Meshed():
            return {"kind": "mesh", "name": cut.name}


def cut_from_json(given: Any, problem: Problem, in_users_units: bool) -> Cut:
    scope, domain = problem.scope, problem.domain

    def vector(key: str, open_end: float | None = None) -> Numbers:
        values = tuple(open_end if value is None else _number(value) for value in given[key])
        if None in values or len(values) != len(scope.coordinates):
            raise InputError(f"`{key}` needs a number for each of {', '.join(scope.coordinates)}")
        return values  # type: ignore[return-value]

    try:
        match given["kind"]:
            case "plane" if any(vector("normal")):
                return Plane(vector("normal"), _number(given["offset"]))
            case "box":
                return Box(vector("lower", -np.inf), vector("upper", np.inf))
            case "ellipsoid" if 0 < min(vector("radii", np.inf)) < np.inf:
                return Ellipsoid(vector("center"), vector("radii", np.inf))
            case "curve" if given["axis"] != given["along"] and given["coefficients"]:
                axis, along = (scope.coordinates.index(given[key]) for key in ("axis", "along"))
                return Curve(axis, along, tuple(map(_number, given["coefficients"])))
            case "level" if not jets_in(level := scalar(parse(given["level"], scope).value)):
                return LevelSet(level)
            case "polygon" if len(given["vertices"]) > 2:
                first, second = map(scope.coordinates.index, given["axes"])
                vertices = np.array([[_number(x), _number(y)] for x, y in given["vertices"]])
                edges = np.roll(vertices, -1, axis=0) - vertices
                return Polygon((first, second), vertices, np.linalg.norm(edges, axis=1))
            case "mesh":
                mesh = {**domain.shapes, **domain.parts}[given["name"]]
                return domain.region_to_user(mesh) if in_users_units else mesh
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError):
        pass
    kinds = "plane, box, ellipsoid, curve, level, polygon or mesh"
    raise InputError(f"{quoted(json.dumps(given))} is no {kinds}")


def _number(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) < 1e300:
        raise InputError(f"{quoted(value)} is not a finite number")
    return float(value)


def tree_to_json(tree: Tree, problem: Problem) -> Any:
    if isinstance(tree, int):
        return tree
    branches = [tree_to_json(branch, problem) for branch in tree.branches]
    if isinstance(tree, Node):
        return {
            "cut": cut_to_json(tree.cut, problem),
            "inside": branches[0],
            "outside": branches[1],
        }
    if isinstance(tree, Forest):
        return {
            "kind": "cells",
            "mesh": mesh_to_json(tree.mesh, problem.coordinates),
            "tiles": branches,
        }
    named = zip(problem.coordinates, tree.edges, strict=True)
    grid = {"kind": "grid", "edges": {name: list(edges) for name, edges in named if edges}}
    first = branches[0]
    in_order = isinstance(first, int) and branches == list(range(first, first + len(branches)))
    return grid | ({"first": first} if in_order else {"tiles": branches})


class _TreeReader:
    """Reads a tree of up to `most` subdomains, or `MAX_SUBDOMAINS` if that is more.

    The limit keeps a few typed characters from asking for any amount of memory. A grid's unnumbered
    tiles get numbers above it.
    """

    def __init__(self, problem: Problem, in_users_units: bool, most: int) -> None:
        self._problem, self._in_users_units = problem, in_users_units
        self._cuts: dict[str, Cut] = {}
        self._parameters: tuple[int, ...] = ()
        self.most = self.next_number = max(most, MAX_SUBDOMAINS)

    def read(self, given: Any, depth: int = 0) -> Tree:
        if type(given) is int and 0 <= given < 4 * self.most:
            return given
        if depth > _MAX_DEPTH:
            raise InputError(f"the tree is deeper than the limit of {_MAX_DEPTH}")
        if isinstance(given, dict) and given.keys() == {"cut"}:
            given = given["cut"]
        if isinstance(given, dict) and given.get("kind") == "grid":
            return self._grid(given, depth)
        if isinstance(given, dict) and given.get("kind") == "cells" and not depth:
            return self._forest(given)
        if not isinstance(given, dict) or given.keys() != {"cut", "inside", "outside"}:
            raise InputError(
                f"a tree is a subdomain's number below {self.most:,}, or a grid, "
                "or has `cut`, `inside` and `outside`"
            )
        if (text := json.dumps(given["cut"])) not in self._cuts:
            self._cuts[text] = cut_from_json(given["cut"], self._problem, self._in_users_units)
        return Node(
            self._cuts[text], *(self.read(given[k], depth + 1) for k in ("inside", "outside"))
        )

    def _forest(self, given: dict[str, Any]) -> Forest:
        mesh, listed = (
            mesh_from_json(given.get("mesh"), self._problem.coordinates),
            given.get("tiles"),
        )
        if not isinstance(listed, list) or len(listed) != len(mesh):
            raise InputError(f"`tiles` must list a tree for each of the {len(mesh)} simplices")
        self._parameters = mesh.axes
        forest = Forest(mesh, tuple(self.read(tile, 1) for tile in listed))
        leaves = [tree for tree in walk(forest) if isinstance(tree, int)]
        if Partition(forest).cuts or len(set(leaves)) < len(leaves):
            raise InputError("simplices are divided only by grids, and each cell is a subdomain")
        return forest

    def _grid(self, given: dict[str, Any], depth: int) -> Grid:
        names, edges = self._problem.coordinates, given.get("edges")
        for key in given.keys() - set(_GRID_KEYS):
            raise InputError(f"a grid has no key {quoted(key)}{suggestion(key, _GRID_KEYS)}")
        if not isinstance(edges, dict):
            raise InputError(f'a grid has `edges`, such as {{"{names[0]}": [0.25, 0.5, 0.75]}}')
        for name in edges.keys() - set(names):
            raise InputError(f"edges: {quoted(name)} is no coordinate{suggestion(name, names)}")
        grid = Grid(tuple(self._edges(edges.get(x, []), k) for k, x in enumerate(names)), ())
        count = prod(grid.shape)
        if count > self.most:
            raise InputError(f"a grid of {count:,} tiles is past the limit of {self.most:,}")
        if "tiles" in given:
            if not isinstance(given["tiles"], list) or len(given["tiles"]) != count:
                raise InputError(f"`tiles` must list a tree for each of the grid's {count} tiles")
            return Grid(grid.edges, tuple(self.read(tile, depth + 1) for tile in given["tiles"]))
        if "first" in given:
            first = self.read(given["first"])
            if not isinstance(first, int):
                raise InputError("`first` is the number of the grid's first tile")
        else:
            first, self.next_number = self.next_number, self.next_number + count
        return Grid(grid.edges, tuple(range(first, first + count)))

    def _edges(self, given: Any, axis: int) -> Numbers:
        """Read a list of edges, with or without the domain's ends, or a count and a grading."""
        domain = self._problem.domain
        is_given = self._in_users_units and axis not in self._parameters
        low, high = (domain.lower[axis], domain.upper[axis]) if is_given else (-1, 1)
        with located(f"the edges of `{domain.names[axis]}`"):
            if (
                isinstance(given, dict)
                and "count" in given
                and given.keys() <= {"count", "grading"}
            ):
                count, grading = given["count"], _number(given.get("grading", 1))
                if type(count) is not int or not 1 <= count <= MAX_SUBDOMAINS or grading <= 0:
                    raise InputError(
                        f"`count` is from 1 to {MAX_SUBDOMAINS:,}, and `grading` above 0"
                    )
                return numbers(low + (high - low) * (graded_edges(count, grading) + 1) / 2)
            if not isinstance(given, list):
                raise InputError('give a list of positions, or {"count": 10, "grading": 1}')
            edges, near = np.array(list(map(_number, given))), TOUCHING * (high - low)
            if (np.diff(edges) <= 0).any():
                raise InputError("they must rise")
            if ((edges < low - 1e6 * near) | (edges > high + 1e6 * near)).any():
                raise InputError(f"they must lie between {low:g} and {high:g}")
            return numbers(edges[(edges > low + 1e3 * near) & (edges < high - 1e3 * near)])


def tree_from_json(given: Any, problem: Problem, most: int = sys.maxsize // 4) -> Tree:
    """Read a tree in unit coordinates, as the record holds it."""
    return _TreeReader(problem, False, most).read(given)


def _place_along(axis: int, value: float, problem: Problem, digits: int) -> str:
    """Return the user's coordinate, as a number or a formula, at a value of the box's."""
    stretch, half = problem.domain.map.stretches.get(axis), problem.domain.half[axis]
    place = sp.Float(value if abs(value) > 1e-12 * half else 0)
    if stretch:
        place = stretch.origin + stretch.span * stretch.shape(place)
    return show(place, problem.scope, digits)


def describe(cut: Cut, problem: Problem, digits: int = 4) -> str:
    """Return the inside of a cut, given in unit coordinates, as a test in the user's units."""
    own, names = cut, problem.coordinates
    cut = problem.domain.region_to_user(cut)
    x = [coordinate(axis) for axis in range(problem.dimension)]

    def text(expression: Any) -> str:
        return show(sp.sympify(expression), problem.scope, digits)

    if box := problem.domain.map:
        (axes,) = (
            np.nonzero(np.array(own.normal)) if isinstance(own, Plane) else (np.zeros(0, int),)
        )
        if isinstance(cut, Plane) and len(axes) == 1:
            at = _place_along(axes[0], cut.offset / cut.normal[axes[0]], problem, digits)
            return f"{names[axes[0]]} {'<=' if cut.normal[axes[0]] > 0 else '>='} {at}"
        names = tuple(f"{name}'" if k in box.stretches else name for k, name in enumerate(names))
        problem = replace(problem, scope=replace(problem.scope, coordinates=names))

    def near(value: float, axis: int) -> sp.Expr:
        return sp.Float(value) if abs(value) > 1e-12 * problem.domain.half[axis] else sp.S.Zero

    match cut:
        case Plane():
            assert isinstance(own, Plane)
            axis = int(np.argmax(np.abs(own.normal)))
            lead = cut.normal[axis]
            rest = sum(-n / lead * x[k] for k, n in enumerate(cut.normal) if k != axis and n)
            mark = "<=" if lead > 0 else ">="
            return f"{names[axis]} {mark} {text(rest + near(cut.offset / lead, axis))}"
        case Box():
            return " and ".join(
                f"{text(near(low, k))} <= " * bool(np.isfinite(low))
                + names[k]
                + f" <= {text(near(high, k))}" * bool(np.isfinite(high))
                for k, (low, high) in enumerate(zip(cut.lower, cut.upper, strict=True))
                if np.isfinite(low) or np.isfinite(high)
            )
        case Ellipsoid():
            squares = (
                f"(({text(x[k] - near(middle, k))})/{text(radius)})^2"
                for k, (middle, radius) in enumerate(zip(cut.center, cut.radii, strict=True))
                if np.isfinite(radius)
            )
            return f"{' + '.join(squares)} <= 1"
        case Curve():
            height = sum(c * x[cut.along] ** n for n, c in enumerate(cut.coefficients))
            return f"{names[cut.axis]} <= {text(height)}"
        case LevelSet():
            return f"{text(cut.level)} <= 0"
        case Polygon():
            return f"inside a polygon of {len(cut.vertices)} vertices"
        case Meshed():
            return f"inside {cut.name}"


def describe_all(partition: Partition, problem: Problem, digits: int = 4) -> list[str]:
    """Return a line for each cut, and one for the grids: the first, and how they are refined."""
    lines = [describe(cut, problem, digits) for cut in partition.cuts]
    if mesh := partition.mesh:
        simplices = f"{len(mesh):,} {'triangles' if len(mesh.axes) == 2 else 'tetrahedra'}"
        return [
            f"a mesh of {simplices}"
            + f", refined into {partition.count:,} cells" * bool(partition.grids)
        ]
    if not partition.grids:
        return lines
    grid, domain, parts = partition.grids[0], problem.domain, []
    for axis, edges in enumerate(grid.edges):
        name, places = domain.names[axis], domain.center[axis] + domain.half[axis] * np.array(edges)
        places = places[[0, -1]] if len(edges) > _EDGES_SHOWN else places
        shown = [_place_along(axis, x, problem, digits) for x in places.tolist()]
        if len(edges) > _EDGES_SHOWN:
            parts.append(f"{len(edges)} values of {name} from {shown[0]} to {shown[-1]}")
        elif edges:
            parts.append(f"{name} = {', '.join(shown)}")
    refined = f", refined into {partition.count:,} tiles" * (len(partition.grids) > 1)
    return [*lines, f"a grid at {' and at '.join(parts)}{refined}"]


def to_document(problem: Problem, partition: Partition) -> dict[str, Any]:
    """Return the content of `partition.json`, in the user's units.

    Along a range that is `stretched`, the tree and the domain are in the coordinate given there.
    """
    domain = problem.domain
    stretched = {
        domain.names[k]: show(domain.map.inverse(k), problem.scope) for k in domain.map.stretches
    }
    laid_out = tiling_of(problem, partition) if partition.is_tiled else lay_out(problem, partition)
    return {
        "format": FORMAT,
        "coordinates": list(problem.coordinates),
        "domain": {
            name: [float(low), float(high)]
            for name, low, high in zip(domain.names, domain.lower, domain.upper, strict=True)
        },
        **({"stretched": stretched} if stretched else {}),
        "on_a_cut": "inside",
        "cuts": describe_all(partition, problem, digits=12),
        "tree": tree_to_json(partition.mapped(domain.center, domain.half).root, problem),
        "subdomains": [
            {"id": k, "share": float(laid_out.shares[k]), "neighbours": neighbours}
            for k, neighbours in enumerate(laid_out.neighbours)
        ],
    }


def from_texts(texts: list[str], problem: Problem) -> Partition:
    """Return the partition into all the parts that cuts such as `x = 0.5` make."""
    if len(texts) > MAX_CUTS:
        raise InputError(f"a partition is limited to {MAX_CUTS} cuts")
    cuts: list[Cut] = []
    for text in texts:
        with located(f"cut {quoted(text)}"):
            cuts += read_cuts(text, problem.scope, problem.domain)
    return divided_by(problem.domain, cuts)


def from_document(document: Any, problem: Problem) -> Partition:
    """Read a partition with a `tree`, or with only `cuts` as text, or a bare list of those."""
    if isinstance(document, list | tuple):
        document = {"cuts": list(document)}
    if isinstance(document, Mapping) and document.get("kind") == "grid":
        document = {"tree": dict(document)}
    if not isinstance(document, Mapping) or not document.keys() & {"tree", "cuts"}:
        raise InputError('a partition has a `tree`, or `cuts` such as ["x = 0.5"]')
    if _number(document.get("format", FORMAT)) > FORMAT:
        raise InputError(f"it has format {document['format']}; upgrade adaptive-dd to read it")
    for key in document.keys() - set(_KEYS):
        raise InputError(f"unknown key {quoted(key)}{suggestion(key, _KEYS)}")
    if document.get("coordinates", list(problem.coordinates)) != list(problem.coordinates):
        raise InputError(
            f"its coordinates are not the problem's ({', '.join(problem.coordinates)})"
        )
    if "tree" in document:
        # What we write lists its subdomains, and opens again however many they are.
        listed, domain = document.get("subdomains"), problem.domain
        reader = _TreeReader(problem, True, len(listed) if isinstance(listed, list) else 0)
        tree = reader.read(document["tree"])
        partition = Partition(tree).mapped(-domain.center / domain.half, 1 / domain.half)
        if reader.next_number > reader.most:
            partition = without_empty_tiles(problem, partition)
        if partition.count > reader.most:
            raise InputError(f"a partition is limited to {reader.most:,} subdomains")
        return partition
    cuts = document["cuts"]
    if not isinstance(cuts, list) or not all(isinstance(cut, str) for cut in cuts):
        raise InputError('`cuts` is a list of texts, such as ["x = 0.5"]')
    return from_texts(cuts, problem)


def parse_json(content: bytes) -> Any:
    try:
        return json.loads(decode(content))
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}") from None
