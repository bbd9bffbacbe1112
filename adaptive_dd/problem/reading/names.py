"""Give every declared name its meaning, and with that read the domain and its regions."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import sympy as sp

from adaptive_dd.errors import InputError, located, quoted, suggestion
from adaptive_dd.expressions.complex_parts import IMAGINARY
from adaptive_dd.expressions.coordinate_map import CoordinateMap
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.lookups import Supplied, lookups_in
from adaptive_dd.expressions.nonlocal_terms import NonlocalTerms
from adaptive_dd.expressions.operations import number, scalar
from adaptive_dd.expressions.parser import parse, parse_number
from adaptive_dd.expressions.scope import Parsed, Scope
from adaptive_dd.expressions.symbols import Where, has_normal, jets_in, unknown_constant
from adaptive_dd.expressions.tokens import KEYWORDS, NAME, tidy, tokenize
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.problem.data.tabulated import Tabulated, read_tables
from adaptive_dd.problem.reading.ranges import read_ends, refuse_closed_ranges, with_stretches
from adaptive_dd.problem.reading.shapes import box_around_shapes, read_domain
from adaptive_dd.problem.reading.source import Source
from adaptive_dd.problem.schema import MAX_FIELDS, ProblemFile
from adaptive_dd.problem.statements.regions import Regions, shape_test
from adaptive_dd.problem.statements.unknowns import (
    Unknown,
    declare_unknown,
    holds_unknown,
    with_guess,
)

_TO_INFER = ("?", "", "unknown", "infer", "learn", "trainable")
_INFER = "to infer it, move it to [unknowns] with a guess, and give [observations]"


@dataclass(frozen=True)
class Names:
    """What a file declares. In `scope`, the `unknowns` are still symbols.

    Without observations, conditions determine the unknowns instead, which are then hidden fields.
    An eigenvalue counts as an unknown.
    """

    scope: Scope
    domain: Domain
    regions: Regions
    tables: dict[str, Tabulated]
    unknowns: tuple[Unknown, ...]
    determined: tuple[Unknown, ...] = ()

    @property
    def terms(self) -> NonlocalTerms:
        assert self.scope.terms is not None
        return self.scope.terms

    def in_box(self, expression: sp.Expr) -> sp.Expr:
        """Return an expression as it is solved: local, and in the coordinates of the box."""
        return self.scope.map.pulled(self.terms.localised(expression))


def read_names(file: ProblemFile, source: Source) -> Names:
    meanings: dict[str, Parsed] = {}
    scope = _bare_scope(file, meanings)
    for name in scope.complex_fields:
        real, imaginary = (scalar(scope.lookup(part).value) for part in real_names(name, scope))
        meanings[name] = Parsed(real + IMAGINARY * imaginary)
    tables = read_tables(file.tables, [*scope.coordinates, *scope.fields], source)
    for name, table in tables.items():
        supplied = Supplied(
            name, table, table.breaks, table.smoothness, (table.points, table.values)
        )
        meanings[name] = Parsed(supplied(*(scalar(scope.lookup(of).value) for of in table.of)))
    unknowns = []
    for name, given in file.unknowns.items():
        with located(f"unknown {quoted(name)}"):
            unknowns.append(declare_unknown(name, given, scope))
            if file.observations:
                meanings[name] = Parsed(unknowns[-1].symbol)
            else:
                scope.map.arguments[scope.fields.index(name)] = _axes_of(unknowns[-1], scope)
    for name in file.eigenvalues:
        meanings[name] = Parsed(unknown_constant(0))
    plain, regional = _in_order_of_use(file, scope)
    faults = {}  # A parameter that names a mesh's group of cells must wait for the mesh.
    for name in plain:
        try:
            with located(f"parameter `{name}`"):
                meanings[name] = _parameter(file.parameters[name], scope)
        except InputError as fault:
            faults[name] = fault
    try:
        if not file.observations:
            unknowns = _with_guesses(unknowns, file, scope)
            scope.map.guesses.update({scope.fields.index(u.name): u.guess for u in unknowns})
        scope = _with_map(file, scope, source)
        domain = read_domain(file, scope, source)
        with located("[domain]"):
            refuse_closed_ranges(domain)
    except InputError as fault:
        raise next(iter(faults.values()), fault) from None
    regional = [*faults, *regional]
    with located("[regions]"):
        regions = _regions(file, scope, domain)
    for name, test in zip(regions.names, regions.typed, strict=True):
        meanings.setdefault(name, Parsed(Where(test, 1, 0)))
    for name in regional:
        with located(f"parameter `{name}`"):
            given = file.parameters[name]
            by_region = isinstance(given, dict)
            meanings[name] = (
                _by_region(name, given, scope, regions) if by_region else _parameter(given, scope)
            )
    if file.observations:
        return Names(scope, domain, regions, tables, tuple(_with_guesses(unknowns, file, scope)))
    eigenvalues = tuple(Unknown(name, unknown_constant(0), guess=1.0) for name in file.eigenvalues)
    return Names(scope, domain, regions, tables, eigenvalues, tuple(unknowns))


def _with_guesses(unknowns: list[Unknown], file: ProblemFile, scope: Scope) -> list[Unknown]:
    guessed = []
    for unknown in unknowns:
        with located(f"unknown `{unknown.name}`"):
            guessed.append(with_guess(unknown, file.unknowns[unknown.name], scope))
    return guessed


def _axes_of(unknown: Unknown, scope: Scope) -> tuple[int, ...]:
    """Return the axes along which an unknown that conditions determine may vary."""
    axes = {scope.coordinates.index(a) for a in unknown.of if a in scope.coordinates}
    if len(axes) < len(unknown.of) or len(axes | set(scope.sweep)) == len(scope.coordinates):
        raise InputError(
            "a function of a field, or of all the coordinates, cannot be inferred without "
            "[observations]; give a file of measurements there, or declare it as a field"
        )
    return tuple(sorted(axes | set(scope.sweep)))


def _with_map(file: ProblemFile, scope: Scope, source: Source) -> Scope:
    """Return the scope with the change of variables that its ranges need."""
    with located("[domain]"):
        ends = read_ends(file.domain, scope)
    if not ends:
        return scope
    shapes = box_around_shapes(file, scope, source, ends)
    with located("[domain]"):
        box = with_stretches(file, scope, ends, shapes)
    assert scope.terms is not None
    scope.terms.map = box
    return replace(scope, map=box)


def real_names(name: str, scope: Scope) -> tuple[str, ...]:
    """Return the real fields that a declared field stands for."""
    return (f"{name}_re", f"{name}_im") if name in scope.complex_fields else (name,)


def refuse_bad_name(name: str) -> None:
    if not re.fullmatch(NAME, name) or name in KEYWORDS or len(name) > 64:
        raise InputError(
            f"{quoted(name)} cannot be a name: use up to 64 letters, digits and underscores, "
            f"starting with a letter, and none of {', '.join(KEYWORDS)}"
        )


def _bare_scope(file: ProblemFile, meanings: dict[str, Parsed]) -> Scope:
    """Return the scope of the coordinates and the fields, which will see what `meanings` gains."""
    coordinates = tuple(file.domain)
    for name in set(file.complex) - set(file.fields):
        raise InputError(f"complex: {quoted(name)} is no field{suggestion(name, file.fields)}")
    if file.time and file.time not in coordinates:
        raise InputError(f"time: {quoted(file.time)} is not in [domain]")
    for name in set(file.sweep) - set(coordinates):
        hint = suggestion(name, coordinates) or f"; give its range there, as in {name} = [0.1, 10]"
        raise InputError(f"sweep: {quoted(name)} is not in [domain]{hint}")
    if file.time in file.sweep or set(file.sweep) == set(coordinates):
        raise InputError("sweep: time cannot be swept, and one coordinate must be left")
    is_timeless = "t" in file.sweep or file.eigenvalues
    time = file.time if file.time is not None else "" if is_timeless else "t"
    scope = Scope(
        coordinates,
        time=coordinates.index(time) if time in coordinates else None,
        parameters=meanings,
        complex_fields=tuple(dict.fromkeys(file.complex)),
        unknowns=tuple(file.unknowns if file.observations else file.eigenvalues),
        sweep=tuple(axis for axis, name in enumerate(coordinates) if name in file.sweep),
    )
    fields = tuple(part for name in file.fields for part in real_names(name, scope))
    if len(fields) > MAX_FIELDS:
        raise InputError(f"there is a limit of {MAX_FIELDS} fields, and a complex one counts twice")
    names = [*coordinates, *fields, *scope.complex_fields, *file.parameters]
    names += [*file.tables, *file.unknowns, *file.eigenvalues, *file.regions]
    for name in [*names, *file.shapes]:
        refuse_bad_name(name)
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(f"`{name}` is declared twice")
    for name in {"boundary", "box"} & {*file.shapes, *file.regions}:
        raise InputError(f"`{name}` already names a place; choose another name")
    fields += () if file.observations else tuple(file.unknowns)
    box = CoordinateMap(coordinates, scope.space)
    return replace(scope, fields=fields, map=box, terms=NonlocalTerms(box, len(fields)))


def _words(given: Any, scope: Scope, declared: set[str]) -> list[str]:
    """Return the declared names that a parameter or a region is written in."""
    if isinstance(given, dict):
        return [word for value in given.values() for word in _words(value, scope, declared)]
    if not isinstance(given, str) or given.strip().lower() in _TO_INFER:
        return []
    tokens = tokenize(tidy(given), scope.coordinates, declared)
    words = [token.text for token in tokens if token.kind in ("name", "leibniz")]
    return [word if word in declared else word.rpartition("_")[0] for word in words]


def _sorted(uses: dict[str, list[str]], what: str) -> list[str]:
    try:
        order = TopologicalSorter(uses).static_order()
        return [name for name in order if name in uses]
    except CycleError as error:
        cycle = " -> ".join(reversed(error.args[1]))
        raise InputError(f"the {what} are defined in a cycle: {cycle}") from None


def _in_order_of_use(file: ProblemFile, scope: Scope) -> tuple[list[str], list[str]]:
    """Return the parameters that need no region, and then the rest, each after those it uses."""
    declared, uses = {*scope.declared, *file.parameters, *file.regions}, {}
    for name, given in file.parameters.items():
        with located(f"parameter `{name}`"):
            uses[name] = _words(given, scope, declared)
    order, regional = _sorted(uses, "parameters"), set(file.regions)
    for name in order:
        if isinstance(file.parameters[name], dict) or regional.intersection(uses[name]):
            regional.add(name)
    return [n for n in order if n not in regional], [n for n in order if n in regional]


def _parameter(given: Any, scope: Scope) -> Parsed:
    if str(given).strip().lower() in _TO_INFER:
        raise InputError(_INFER)
    if isinstance(given, str):
        return parse(given, scope)
    if type(given) not in (int, float):
        raise InputError(f"{quoted(given)} is neither a number nor an expression")
    return Parsed(number(parse_number(given, scope)))


def _by_region(name: str, given: dict[str, Any], scope: Scope, regions: Regions) -> Parsed:
    if not given or given.keys() & {"guess", "trainable", "unknown"} - set(regions.names):
        raise InputError(f"give a value, or one for each region; {_INFER}")
    values = {regions.index(region): _parameter(value, scope) for region, value in given.items()}
    return Parsed(
        regions.piecewise(name, {k: scalar(parsed.value) for k, parsed in values.items()}),
        sum(parsed.size for parsed in values.values()),
        max(parsed.depth for parsed in values.values()),
    )


def _regions(file: ProblemFile, scope: Scope, domain: Domain) -> Regions:
    """Read the regions, whose tests may name shapes and other regions."""
    shapes = {
        n: s for n, s in (domain.shapes | dict(domain.parts)).items() if n not in scope.declared
    }
    texts = file.regions or _mesh_regions(
        file, domain, [name for name in domain.parts if name in shapes]
    )
    declared = {*scope.declared, *shapes, *texts}
    uses = {}
    for name, text in texts.items():
        with located(f"`{name}`"):
            # In its own test, a region's name means the shape of that name.
            words = _words(text, scope, declared)
            uses[name] = [word for word in words if not (word == name and name in shapes)]
    meanings = dict(scope.parameters)
    meanings |= {name: Parsed(shape_test(name, shape, domain)) for name, shape in shapes.items()}
    tests = {}
    for name in _sorted(uses, "regions"):
        with located(f"`{name}`"):
            meanings[name] = parse(texts[name], replace(scope, parameters=meanings))
            tests[name] = _test(scalar(meanings[name].value), domain)
    outlined = dict.fromkeys(_looked_up(tests.values(), shapes))
    return Regions(domain, {n: tests[n] for n in texts}, [shapes[n] for n in outlined])


def _mesh_regions(file: ProblemFile, domain: Domain, parts: list[str]) -> dict[str, str]:
    """Return a mesh's groups of cells as the regions, if the file names any of them.

    Where the groups overlap or leave a gap, the regions are those that the problem itself is
    stated in, and the rest. An output can be taken over any group, without its being a region.
    """

    def named(*texts: str) -> list[str]:
        return [name for name in parts if name in re.findall(NAME, " ".join(texts))]

    stated = named(*file.equations, *file.conditions, *map(str, file.parameters.values()))
    if not stated and not named(*file.outputs.values()):
        return {}
    points = domain.spread(13)
    inside = {name: domain.parts[name].contains(points).astype(int) for name in parts}
    chosen = parts if np.all(sum(inside.values()) == 1) else stated
    texts = {name: name for name in chosen}
    if chosen and not np.all(sum(inside[name] for name in chosen)):
        texts["rest" + "_" * ("rest" in inside)] = " and ".join(f"not {name}" for name in chosen)
    return texts


def _looked_up(tests: Iterable[sp.Expr], shapes: Iterable[str]) -> list[str]:
    names = (node.supplied.name for test in tests for node in lookups_in(test))
    return [name for name in names if name in shapes]


def _test(value: sp.Expr, domain: Domain) -> sp.Expr:
    if jets_in(value) or has_normal(value) or holds_unknown(value):
        raise InputError("a region may depend only on the coordinates")
    if jets_in(in_box := domain.map.pulled(value)):
        raise InputError("a region cannot lie along a range that is unknown")
    if not set(evaluate(in_box, domain.to_user(domain.spread(8)))) <= {0, 1}:
        raise InputError("a region is a test, such as `x < 0.5`, or the name of a shape")
    return value
