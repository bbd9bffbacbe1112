"""Build a `Problem` from its source, refusing what cannot be solved as written."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located, quoted, suggestion
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.operations import number, scalar
from adaptive_dd.expressions.parser import parse, parse_number
from adaptive_dd.expressions.scope import Parsed, Scope
from adaptive_dd.expressions.symbols import has_normal, jets_in
from adaptive_dd.expressions.tokens import KEYWORDS, NAME, tidy, tokenize
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.jumps import material_cuts, read_cuts
from adaptive_dd.problem.conditions import Condition, read_conditions
from adaptive_dd.problem.growth import grown_scales
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.reference import read_reference
from adaptive_dd.problem.scaling import choose_scales, read_scales
from adaptive_dd.problem.schema import ProblemFile, validated
from adaptive_dd.problem.shapes import read_domain
from adaptive_dd.problem.source import Source, parse_document, read_source, to_toml

_TO_INFER = ("?", "", "unknown", "infer", "learn", "trainable")


def load_problem(problem: "str | Path | Mapping[str, Any] | Problem") -> Problem:
    """Load a TOML file, a built-in name, or a dict with the keys of a problem file."""
    if isinstance(problem, Problem):
        return problem
    source = read_source(problem)
    with located("problem" if isinstance(problem, Mapping) else str(problem)):
        return build_problem(source)


def with_settings(problem: Problem, table: str, **settings: Any) -> Problem:
    """Return the problem with some settings replaced, in its source too. None changes nothing."""
    settings = {key: value for key, value in settings.items() if value is not None}
    if not settings:
        return problem
    document = parse_document(problem.source.text)
    document[table] = document.get(table, {}) | settings
    return build_problem(replace(problem.source, text=to_toml(document)))


@lru_cache(maxsize=16)
def build_problem(source: Source) -> Problem:
    """Build a problem. This reads no file: all data come from `source`."""
    file = validated(parse_document(source.text))
    scope = _scope(file)
    if len(file.equations) != len(file.fields):
        raise InputError(
            f"there are {len(file.fields)} field(s) and {len(file.equations)} equation(s), and "
            "each field needs one. Inferring an unknown coefficient is unsupported: give it a "
            "value under [parameters]"
        )
    domain = read_domain(file, scope, source)
    equations = tuple(_equation(text, scope, domain) for text in file.equations)
    conditions, periodic = read_conditions(file.conditions, scope, domain, equations)
    for condition in conditions:
        with located(f"condition {quoted(condition.text)}"):
            points, normals = condition.sample(256)
            _refuse_undefined(condition.residual, condition.sides(points), normals, domain)
    pinned = material_cuts(equations, domain)
    for text in file.search.pin:
        with located(f"search.pin {quoted(text)}"):
            pinned += read_cuts(text, scope, domain)
    for text in (text for cuts in file.search.start for text in cuts):
        with located(f"search.start {quoted(text)}"):
            read_cuts(text, scope, domain)
    for name in set(file.search.axes or ()) - set(scope.coordinates):
        hint = suggestion(name, scope.coordinates)
        raise InputError(f"search.axes: {quoted(name)} is no coordinate{hint}")
    with located("[reference]"):
        reference = (
            read_reference(file.reference, scope, domain, source) if file.reference else None
        )
    with located("[scales]"):
        chosen = read_scales(file.scales, scope)
    problem = Problem(
        source=source,
        scope=scope,
        domain=domain,
        equations=equations,
        conditions=conditions,
        periodic=periodic,
        scales=choose_scales(chosen, equations, conditions, domain),
        pinned=tuple(pinned),
        network=file.network,
        training=file.training,
        search=file.search,
        reference=reference,
    )
    _refuse_underdetermined(problem)
    return replace(problem, scales=grown_scales(problem))


def _scope(file: ProblemFile) -> Scope:
    coordinates = tuple(file.domain)
    names = [*coordinates, *file.fields, *file.parameters]
    for name in [*names, *file.shapes]:
        if not re.fullmatch(NAME, name) or name in KEYWORDS or len(name) > 64:
            raise InputError(
                f"{quoted(name)} cannot be a name: use up to 64 letters, digits and underscores, "
                f"starting with a letter, and none of {', '.join(KEYWORDS)}"
            )
        if names.count(name) > 1:
            raise InputError(f"`{name}` is declared twice")
    for name in {"boundary", "box"} & file.shapes.keys():
        raise InputError(f"`{name}` already names a place; give the shape another name")
    if file.time and file.time not in coordinates:
        raise InputError(f"time: {quoted(file.time)} is not in [domain]")
    time = "t" if file.time is None else file.time
    parameters: dict[str, Parsed] = {}
    scope = Scope(
        coordinates,
        tuple(file.fields),
        coordinates.index(time) if time in coordinates else None,
        parameters,
    )
    for name in _in_order_of_use(file.parameters, coordinates, set(names)):
        with located(f"parameter `{name}`"):
            parameters[name] = _parameter(file.parameters[name], scope)
    return scope


def _in_order_of_use(
    parameters: dict[str, Any], coordinates: tuple[str, ...], declared: set[str]
) -> list[str]:
    uses: dict[str, list[str]] = {}
    for name, given in parameters.items():
        is_formula = isinstance(given, str) and given.strip().lower() not in _TO_INFER
        with located(f"parameter `{name}`"):
            tokens = tokenize(tidy(given), coordinates, declared) if is_formula else []
        words = [token.text for token in tokens if token.kind in ("name", "leibniz")]
        stems = [word if word in declared else word.rpartition("_")[0] for word in words]
        uses[name] = [stem for stem in stems if stem in parameters]
    try:
        return list(TopologicalSorter(uses).static_order())
    except CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))
        raise InputError(f"the parameters are defined in a cycle: {cycle}") from None


def _parameter(given: Any, scope: Scope) -> Parsed:
    if isinstance(given, dict) or str(given).strip().lower() in _TO_INFER:
        raise InputError(
            "inferring an unknown coefficient is unsupported; give it a value, and run one study "
            "for each value of interest"
        )
    if isinstance(given, str):
        return parse(given, scope)
    if type(given) not in (int, float):
        raise InputError(f"{quoted(given)} is neither a number nor an expression")
    return Parsed(number(parse_number(given, scope)))


def _equation(text: str, scope: Scope, domain: Domain) -> sp.Expr:
    with located(f"equation {quoted(text)}"):
        equation = scalar(parse(text, scope, equation=True).value)
        if not compiled(equation).jets:
            raise InputError("it says nothing about a field")
        if has_normal(equation):
            raise InputError("a normal derivative has a meaning only in a condition")
        _refuse_undefined(equation, [domain.spread(10)], None, domain)
        return equation


def _refuse_undefined(
    residual: sp.Expr, sides: list[Array], normals: Array | None, domain: Domain
) -> None:
    """Refuse a residual that, somewhere, is not a number for any state of the fields."""
    form = compiled(residual)
    points = [domain.to_user(side) for side in sides]
    placed = form.at(points, None if normals is None else domain.normals_to_user(normals))
    states = (0.0, 1e-6, 0.3, -0.3, 2.0, -2.0, 1e3, 1e6)
    spread = 1 + np.arange(len(form.jets))[:, None] / 7
    defined = np.any([np.isfinite(placed.values(state * spread)) for state in states], axis=0)
    if not defined.all():
        point = points[0][np.argmin(defined)]
        place = ", ".join(f"{name} = {x:.4g}" for name, x in zip(domain.names, point, strict=True))
        raise InputError(f"it is not a finite real number at {place}")


def _refuse_underdetermined(problem: Problem) -> None:
    """Refuse a field that no equation holds, and an evolution without its starting values."""
    for field, name in enumerate(problem.fields):
        if not any(jet.field == field for jet in problem.jets):
            raise InputError(f"the field `{name}` appears in no equation")
    time = problem.domain.time
    if time is None or time in problem.periodic:
        return
    t = problem.coordinates[time]
    # An ODE in t may just as well be a boundary value problem, so any fixed time will do.
    timed = [
        condition
        for condition in problem.conditions
        if time in condition.fixed
        and (problem.dimension == 1 or condition.fixed[time] == -1 or condition.shift is not None)
    ]
    for field, name in enumerate(problem.fields):
        given = [orders for c in timed if (orders := _orders_in_time(c, field, time))]
        needed = problem.order(field, time)
        coupled = problem.dimension == 1 and len(timed) >= sum(
            problem.order(other, time) for other in range(len(problem.fields))
        )
        distinct = given if problem.dimension == 1 else set().union(*given)
        if len(distinct) < needed and not coupled:
            order = min(set(range(needed)) - set().union(*given), default=0)
            missing = f"{name}_{t * order}" if order else name
            raise InputError(
                f"a condition on `{missing}` at the start of time is missing; "
                f'add "{missing} = ... at {t} = {problem.domain.lower[time]:g}". '
                f'If {t} does not run forward from its start, set time = ""'
            )


def _orders_in_time(condition: Condition, field: int, time: int) -> set[int]:
    return {jet.orders[time] for jet in jets_in(condition.residual) if jet.field == field}
