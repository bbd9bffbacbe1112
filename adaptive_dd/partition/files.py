"""Partitions as JSON, and cuts as text that a user can read and type."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import sympy as sp

from adaptive_dd.errors import InputError, located, quoted, suggestion
from adaptive_dd.expressions.operations import scalar
from adaptive_dd.expressions.parser import parse
from adaptive_dd.expressions.printing import show
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.expressions.symbols import coordinate, jets_in
from adaptive_dd.geometry.jumps import read_cuts
from adaptive_dd.geometry.regions import Box, Curve, Cut, Ellipsoid, LevelSet, Numbers, Plane
from adaptive_dd.partition.layout import Layout, divided_by
from adaptive_dd.partition.tree import Node, Partition, Tree
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.schema import MAX_SUBDOMAINS
from adaptive_dd.readers.files import decode

FORMAT = 1
MAX_CUTS = 64
_MAX_DEPTH = 2 * MAX_CUTS
_KEYS = ("format", "coordinates", "domain", "on_a_cut", "tree", "cuts", "subdomains")


def cut_to_json(cut: Cut, scope: Scope) -> dict[str, Any]:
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


def cut_from_json(given: Any, scope: Scope) -> Cut:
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
                return Curve(axis, along, tuple(map(_number, given["coefficients"][:16])))
            case "level" if not jets_in(level := scalar(parse(given["level"], scope).value)):
                return LevelSet(level)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError):
        pass
    raise InputError(f"{quoted(json.dumps(given))} is no plane, box, ellipsoid, curve or level")


def _number(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) < 1e300:
        raise InputError(f"{quoted(value)} is not a finite number")
    return float(value)


def tree_to_json(tree: Tree, scope: Scope) -> Any:
    if isinstance(tree, int):
        return tree
    sides = {
        "inside": tree_to_json(tree.inside, scope),
        "outside": tree_to_json(tree.outside, scope),
    }
    return {"cut": cut_to_json(tree.cut, scope), **sides}


def tree_from_json(given: Any, scope: Scope, depth: int = 0) -> Tree:
    if type(given) is int and 0 <= given < MAX_SUBDOMAINS:
        return given
    if not isinstance(given, dict) or given.keys() != {"cut", "inside", "outside"}:
        raise InputError(
            f"a tree is a subdomain's number below {MAX_SUBDOMAINS}, "
            "or has `cut`, `inside` and `outside`"
        )
    if depth > _MAX_DEPTH:
        raise InputError(f"the tree is deeper than the limit of {_MAX_DEPTH}")
    sides = (tree_from_json(given[side], scope, depth + 1) for side in ("inside", "outside"))
    return Node(cut_from_json(given["cut"], scope), *sides)


def describe(cut: Cut, problem: Problem, digits: int = 4) -> str:
    """Return the inside of a cut, given in unit coordinates, as a test in the user's units."""
    own, names = cut, problem.coordinates
    cut = problem.domain.region_to_user(cut)
    x = [coordinate(axis) for axis in range(problem.dimension)]

    def text(expression: Any) -> str:
        return show(sp.sympify(expression), problem.scope, digits)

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


def to_document(layout: Layout) -> dict[str, Any]:
    """Return the content of `partition.json`, in the user's units."""
    problem, domain = layout.problem, layout.domain
    in_user_units = layout.partition.with_cuts(domain.region_to_user)
    return {
        "format": FORMAT,
        "coordinates": list(problem.coordinates),
        "domain": {
            name: [float(low), float(high)]
            for name, low, high in zip(domain.names, domain.lower, domain.upper, strict=True)
        },
        "on_a_cut": "inside",
        "cuts": [describe(cut, problem, digits=12) for cut in layout.partition.cuts],
        "tree": tree_to_json(in_user_units.root, problem.scope),
        "subdomains": [
            {"id": k, "share": float(layout.shares[k]), "neighbours": neighbours}
            for k, neighbours in enumerate(layout.neighbours)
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
        tree = tree_from_json(document["tree"], problem.scope)
        return Partition(tree).with_cuts(problem.domain.region_to_unit)
    cuts = document["cuts"]
    if not isinstance(cuts, list) or not all(isinstance(cut, str) for cut in cuts):
        raise InputError('`cuts` is a list of texts, such as ["x = 0.5"]')
    return from_texts(cuts, problem)


def parse_json(content: bytes) -> Any:
    try:
        return json.loads(decode(content))
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON: {error}") from None
