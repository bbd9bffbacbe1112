"""Boundary, initial and point conditions: what each says, and which points it selects."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array, rms
from adaptive_dd.errors import InputError, located, quoted, suggestion
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.operations import scalar
from adaptive_dd.expressions.parser import Parser
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.expressions.symbols import Jet, coordinate, expanded, has_normal, jets_in
from adaptive_dd.geometry.domain import Domain, Surface, lies_on
from adaptive_dd.geometry.patches import NUDGE, Patch, flat

NEAR = 1e-6
"""How near, in unit coordinates, a typed position must be to a face to mean that face."""


@dataclass(frozen=True, eq=False)
class Condition:
    """`residual = 0` on `surfaces`. Jets of side 1 are taken `shift` away, in unit coordinates."""

    text: str
    residual: sp.Expr
    surfaces: tuple[Surface, ...]
    fixed: dict[int, float]
    shift: Array | None = None

    def sample(self, count: int, seed: int = 0) -> tuple[Array, Array]:
        """Return about `count` points, uniform by measure, and their normals: (n, d) each."""
        strata = [stratum for surface in self.surfaces for stratum in surface.strata()]
        total, rng = sum(stratum.measure for stratum in strata), np.random.default_rng(seed)
        parts = [
            s.sample(max(1, round(count * s.measure / total)) if s.patch.dimension else 1, rng)
            for s in strata
        ]
        return np.vstack([p for p, _ in parts]), np.vstack([n for _, n in parts])

    def sides(self, points: Array) -> list[Array]:
        return [points] if self.shift is None else [points, points + self.shift]


@dataclass
class _Place:
    """One alternative of a WHERE: all of its parts hold together."""

    fixed: dict[int, float] = field(default_factory=dict)
    named: list[str] = field(default_factory=list)
    zeros: list[sp.Expr] = field(default_factory=list)
    tests: list[sp.Expr] = field(default_factory=list)


@dataclass(frozen=True)
class _Statement:
    text: str
    residual: sp.Expr
    places: list[_Place]
    other: dict[int, float] | None = None


def read_conditions(
    texts: Sequence[str], scope: Scope, domain: Domain, equations: Sequence[sp.Expr]
) -> tuple[tuple[Condition, ...], tuple[int, ...]]:
    """Return the conditions and the periodic axes."""
    periodic: set[int] = set()
    statements = []
    for text in texts:
        with located(f"condition {quoted(text)}"):
            if match := re.fullmatch(r"\s*periodic\s+(?:in|along|on)\s+(.+?)\s*", text, re.I):
                periodic |= {
                    _axis(name, scope) for name in re.split(r"\s*,\s*|\s+and\s+", match[1])
                }
            else:
                statements.append(_statement(text, scope, domain))
    ties = {id(s): tie for s in statements if (tie := _periodic_tie(s, domain))}
    for axis in range(domain.dimension):
        if {f for f, along in ties.values() if along == axis} == set(range(len(scope.fields))):
            periodic.add(axis)
    conditions = []
    for statement in statements:
        tie = ties.get(id(statement))
        if tie and tie[1] in periodic:
            continue
        with located(f"condition {quoted(statement.text)}"):
            conditions.append(_select(statement, domain, periodic))
        if tie:
            conditions += _periodic_slopes(conditions[-1], *tie, equations, domain)
    for axis in periodic:
        if not periodic_face(domain, axis).strata():
            raise InputError(
                f"periodic in {domain.names[axis]}: the two ends do not face each other"
            )
    return tuple(conditions), tuple(sorted(periodic))


def periodic_face(domain: Domain, axis: int) -> Surface:
    """Return the upper face of a periodic axis, where the lower face lies opposite it."""
    normal = np.eye(domain.dimension)[axis]
    return Surface(
        flat(2 * normal - 1, np.ones(domain.dimension), normal),
        lambda x, n: domain.contains(x - NUDGE * n) & domain.contains(x - (2 - NUDGE) * n),
    )


def _axis(name: str, scope: Scope) -> int:
    if name not in scope.coordinates:
        raise InputError(f"{quoted(name)} is no coordinate{suggestion(name, scope.coordinates)}")
    return scope.coordinates.index(name)


def _statement(text: str, scope: Scope, domain: Domain) -> _Statement:
    parser = Parser(text, scope)
    residual = expanded(parser.equation())
    if not jets_in(residual):
        raise InputError("it says nothing about a field")
    places = [_Place()]
    if parser.accept("at"):
        places = [_place(parser, domain)]
        while parser.accept("or"):
            places.append(_place(parser, domain))
    elif not parser.places:
        raise InputError("say where it holds, as in `at x = 0`, `on boundary` or `u(0, t) = 0`")
    parser.expect("end")
    first, other = [*parser.places, None, None][:2]
    if first and other and first.keys() != other.keys():
        raise InputError("its two places must fix the same coordinates")
    for place in places:
        for axis, value in (first or {}).items():
            _fix(place, axis, value, domain)
    return _Statement(text, residual, places, other)


def _place(parser: Parser, domain: Domain) -> _Place:
    place = _Place()
    surfaces = ["boundary", "box", *domain.shapes]
    while True:
        word, start = parser.next.text, parser.position
        alone = word and parser.tokens[start + 1].kind in ("and", "or", ",", "end")
        if alone and parser.accept("name"):
            if word not in surfaces:
                raise InputError(f"{quoted(word)} is no shape{suggestion(word, surfaces)}")
            place.named.append(word)
        elif point := _point(parser):
            axes = range(domain.dimension) if len(point) == domain.dimension else domain.space
            if len(point) != len(axes):
                raise InputError(f"a point has the coordinates ({', '.join(domain.names)})")
            for axis, value in zip(axes, point, strict=True):
                _fix(place, axis, value, domain)
        else:
            _relation(parser, place, domain)
        if not parser.accept("and", ","):
            return place


def _point(parser: Parser) -> list[float]:
    """Read a bracketed point, or read nothing."""
    start = parser.position
    if parser.next.kind == "(":
        values = list(map(scalar, parser.arguments()))
        if all(v.is_Number for v in values) and parser.next.kind in ("and", "or", ",", "end"):
            return list(map(float, values))
    parser.position = start
    return []


def _relation(parser: Parser, place: _Place, domain: Domain) -> None:
    value = scalar(parser.comparison())
    is_equality = parser.accept("=")
    if is_equality:
        value -= scalar(parser.sum())
    if jets_in(value) or has_normal(value):
        raise InputError("the place of a condition may depend only on the coordinates")
    axes = [k for k in range(domain.dimension) if value.has(coordinate(k))]
    if not is_equality:
        place.tests.append(value)
    elif len(axes) == 1 and (slope := value.diff(coordinate(axes[0]))).is_Number and slope:
        _fix(place, axes[0], float(-value.subs(coordinate(axes[0]), 0) / slope), domain)
    else:
        place.zeros.append(value)


def _unit(axis: int, value: float, domain: Domain) -> float:
    position = (value - domain.center[axis]) / domain.half[axis]
    return float(np.sign(position) if abs(abs(position) - 1) < NEAR else position)


def _fix(place: _Place, axis: int, value: float, domain: Domain) -> None:
    position = _unit(axis, value, domain)
    if place.fixed.setdefault(axis, position) != position:
        raise InputError(f"{domain.names[axis]} cannot have two values at once; join them by `or`")


def _periodic_tie(statement: _Statement, domain: Domain) -> tuple[int, int] | None:
    """Return the field and the axis if this says `u(start, t) = u(end, t)`."""
    place, jets = statement.places[0], jets_in(statement.residual)
    if statement.other is None or len(place.fixed) != 1 or place.tests or len(jets) != 2:
        return None
    ((axis, position),) = place.fixed.items()
    across = abs(position) == 1 and _unit(axis, statement.other[axis], domain) == -position
    jump = jets[0].symbol - jets[0]._replace(side=1).symbol
    plain = jets[0].order == 0 and statement.residual in (jump, -jump)
    return (jets[0].field, axis) if across and plain else None


def _periodic_slopes(
    tie: Condition, index: int, axis: int, equations: Sequence[sp.Expr], domain: Domain
) -> list[Condition]:
    """Tie the derivatives that a field's order needs, when only some fields are periodic."""
    jets = [jet for equation in equations for jet in jets_in(expanded(equation))]
    order = max(jet.orders[axis] for jet in jets if jet.field == index)
    slopes = [Jet(index, (0,) * domain.dimension).along(axis, n) for n in range(1, order)]
    return [
        replace(
            tie,
            text=f"{tie.text} (derivative {jet.order})",
            residual=jet.symbol - jet._replace(side=1).symbol,
        )
        for jet in slopes
    ]


def _select(statement: _Statement, domain: Domain, periodic: set[int]) -> Condition:
    surfaces: list[Surface] = []
    for place in statement.places:
        found = _surfaces(place, domain, periodic, has_normal(statement.residual))
        if not found:
            ranges = zip(domain.names, domain.lower, domain.upper, strict=True)
            span = ", ".join(f"{name} in [{low:g}, {high:g}]" for name, low, high in ranges)
            hint = "; a slanted or curved place must lie on the boundary" * bool(place.zeros)
            raise InputError(f"it selects no points of the domain ({span}){hint}")
        surfaces += found
    fixed = statement.places[0].fixed
    shared = {k: v for k, v in fixed.items() if all(p.fixed.get(k) == v for p in statement.places)}
    condition = Condition(statement.text, statement.residual, tuple(surfaces), shared)
    if statement.other is None:
        return condition
    shift = np.zeros(domain.dimension)
    for axis, value in statement.other.items():
        shift[axis] = _unit(axis, value, domain) - fixed[axis]
    if not domain.is_near(condition.sample(64)[0] + shift).all():
        raise InputError("its second place is outside the domain")
    if has_normal(statement.residual):
        raise InputError("two places have two normals; write the derivative along a coordinate")
    return replace(condition, shift=shift)


def _surfaces(place: _Place, domain: Domain, periodic: set[int], normal: bool) -> list[Surface]:
    def restricted(surfaces: list[Surface]) -> list[Surface]:
        narrowed = (s.where(lambda x, n: _satisfies(place, domain, x, n)) for s in surfaces)
        # A curve that only crosses the boundary leaves slivers as wide as the tolerance.
        least = 100 * NEAR if place.zeros else 0
        return [s for s in narrowed if any(part.measure > least for part in s.strata())]

    in_space = [axis for axis in place.fixed if axis != domain.time]
    if not in_space and (place.named or place.zeros or not place.fixed):
        closed = sorted(periodic) if place.named in (["boundary"], ["box"]) else []
        walls = [
            s.where(lambda x, n: (x * n)[:, closed].max(axis=1, initial=0) < 1 - NUDGE)
            for s in domain.boundary
        ]
        return restricted([Surface(_frozen(s.patch, place.fixed), s.keeps) for s in walls])
    lower, upper = -np.ones(domain.dimension), np.ones(domain.dimension)
    for axis, position in place.fixed.items():
        lower[axis] = upper[axis] = position
    if len(in_space) == 1:
        outward = np.eye(domain.dimension)[in_space[0]]
        faces = [Surface(flat(lower, upper, s * outward), domain.faces_out) for s in (-1, 1)]
        if found := restricted(faces):
            return found
    if normal:
        raise InputError(
            "there is no outward normal there; write the derivative along a coordinate"
        )
    # Anywhere else, the "normal" only says from which side the domain is approached.
    for signs in product((0, -1, 1), repeat=len(place.fixed)):
        direction = np.zeros(domain.dimension)
        direction[list(place.fixed)] = signs
        sheet = Surface(flat(lower, upper, direction), lambda x, n: domain.contains(x - NUDGE * n))
        if found := restricted([sheet]):
            return found
    return []


def _frozen(patch: Patch, fixed: dict[int, float]) -> Patch:
    """Return `patch` with time held still, if `fixed` says so."""

    def locate(s: Array) -> tuple[Array, Array]:
        points, normals = patch.locate(s)
        points[:, list(fixed)] = list(fixed.values())
        return points, normals

    return replace(patch, locate=locate) if fixed else patch


def _satisfies(place: _Place, domain: Domain, points: Array, normals: Array) -> Array:
    kept = np.ones(len(points), bool)
    for name in place.named:
        if name != "boundary":
            kept &= lies_on(domain.shapes.get(name, domain.box), points, normals)
    for test in place.tests:
        kept &= evaluate(test, domain.to_user(points)) != 0
    for zero in place.zeros:
        size = rms(np.nan_to_num(evaluate(zero, domain.to_user(domain.spread(8)))))
        kept &= np.abs(evaluate(zero, domain.to_user(points))) <= NEAR * size
    return kept
