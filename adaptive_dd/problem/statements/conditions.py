"""Boundary, initial and point conditions: what each says, and which points it selects."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located, quoted, suggestion
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.expressions.symbols import has_normal, jets_in
from adaptive_dd.geometry.domain import Domain, Surface
from adaptive_dd.geometry.patches import NUDGE, flat
from adaptive_dd.problem.reading.names import Names
from adaptive_dd.problem.statements.between import Between, read_between
from adaptive_dd.problem.statements.equations import Equations
from adaptive_dd.problem.statements.parsing import Statement, read_statements
from adaptive_dd.problem.statements.places import NEAR as NEAR
from adaptive_dd.problem.statements.places import (
    Place,
    narrowed,
    sample_of,
    shared_positions,
    unit_position,
)
from adaptive_dd.problem.statements.ties import explanation, read_ties


@dataclass(frozen=True, eq=False)
class Condition:
    """`residual = 0` on `surfaces`. Jets of side 1 are taken `shift` away, in unit coordinates.

    `fixed` holds the coordinates that all of its points share, and `places` the WHERE as typed.
    Where ranges are stretched, `as_typed` is the residual in the user's coordinates.
    """

    text: str
    residual: sp.Expr
    surfaces: tuple[Surface, ...]
    fixed: dict[int, float]
    shift: Array | None = None
    places: tuple[Place, ...] = ()
    as_typed: sp.Expr = sp.S.Zero

    def sample(self, count: int, seed: int = 0) -> tuple[Array, Array]:
        """Return about `count` points, uniform by measure, and their normals: (n, d) each."""
        return sample_of(self.surfaces, count, seed)

    def sides(self, points: Array) -> list[Array]:
        return [points] if self.shift is None else [points, points + self.shift]

    def covers(self, points: Array, normals: Array) -> Array:
        """Tell where it holds, among points of the boundary and others with a zero normal."""
        return np.any([place.covers(points, normals) for place in self.places], axis=0)


@dataclass(frozen=True)
class Conditions:
    """All that `conditions` says. `constraints` speak of unknowns alone; `notes` are for people."""

    on_fields: tuple[Condition, ...]
    between: tuple[Between, ...]
    constraints: tuple[Condition, ...]
    periodic: tuple[int, ...]
    notes: tuple[str, ...]
    placeless: tuple[Statement, ...]


def read_conditions(texts: Sequence[str], names: Names, equations: Equations) -> Conditions:
    scope, domain = names.scope, names.domain
    periodic: set[int] = set()
    statements = []
    for text in texts:
        with located(f"condition {quoted(text)}"):
            if match := re.fullmatch(r"\s*periodic\s+(?:in|along|on)\s+(.+?)\s*", text, re.I):
                periodic |= {
                    _axis(name, scope) for name in re.split(r"\s*,\s*|\s+and\s+", match[1])
                }
            else:
                statements += read_statements(text, names)
    placeless = tuple(s for s in statements if s.is_placeless)
    statements = [s for s in statements if not s.is_placeless]
    plain = [s for s in statements if not s.between and not s.constraint]
    ties = {tie.statement: tie for tie in read_ties(plain, equations.residuals, domain)}
    for axis in range(domain.dimension):
        closed = {tie.field for tie in ties.values() if tie.axis == axis and tie.periodic}
        if len(closed) == len(scope.shown):
            periodic.add(axis)
    on_fields, between, constraints = [], [], []
    for statement in statements:
        tie = ties.get(statement)
        with located(f"condition {quoted(statement.text)}"):
            if statement.constraint:
                constraints.append(_constraint(statement, names, periodic))
            elif statement.between:
                between.append(read_between(statement, equations, names))
            elif not (tie and tie.axis in periodic):
                for each in [statement, *(tie.slopes if tie else ())]:
                    on_fields += _by_region(_select(each, domain, periodic), equations)
    for axis in periodic:
        if axis in scope.sweep or axis in dict(domain.map.far_ends):
            raise InputError(f"periodic in {domain.names[axis]}: it is swept, or has no end")
        if not periodic_face(domain, axis).strata():
            raise InputError(
                f"periodic in {domain.names[axis]}: the two ends do not face each other"
            )
    notes = (explanation(tie, tie.axis in periodic, domain) for tie in ties.values())
    return Conditions(
        tuple(on_fields),
        tuple(between),
        tuple(constraints),
        tuple(sorted(periodic)),
        tuple(notes),
        placeless,
    )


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


def _constraint(statement: Statement, names: Names, periodic: set[int]) -> Condition:
    if statement.between or statement.other:
        raise InputError("a condition on an unknown holds at one place, or on the boundary")
    if not statement.places:
        return Condition(statement.text, statement.residual, (), {})
    return _select(statement, names.domain, periodic)


def _select(statement: Statement, domain: Domain, periodic: set[int]) -> Condition:
    places, normal = statement.places, has_normal(statement.residual)
    surfaces = tuple(surface for place in places for surface in place.surfaces(periodic, normal))
    fixed = shared_positions(places)
    condition = Condition(
        statement.text, statement.residual, surfaces, fixed, None, tuple(places), statement.as_typed
    )
    if statement.other is None:
        return condition
    shift = np.zeros(domain.dimension)
    for axis, value in statement.other.items():
        shift[axis] = unit_position(axis, value, domain) - fixed[axis]
    if not domain.is_near(condition.sample(64)[0] + shift).all():
        raise InputError("its second place is outside the domain")
    if normal:
        raise InputError("two places have two normals; write the derivative along a coordinate")
    return replace(condition, shift=shift)


def _by_region(condition: Condition, equations: Equations) -> list[Condition]:
    """Split a condition that differs by region, and keep the parts where its fields exist.

    Its points may lie exactly on a region's rim, where a test such as `0 < x` cannot be trusted.
    """
    regions, residual = equations.regions, condition.residual
    if not regions:
        return [condition]
    home = equations.home(residual)
    differs = any(regions.restricted(residual, region) != residual for region in home)
    if len(home) == len(regions) and not differs:
        return [condition]
    parts = []
    for region in home:
        inside = Place(regions, inside=[(region,)])
        if surfaces := narrowed(condition.surfaces, inside.holds):
            places = (replace(p, inside=[*p.inside, (region,)]) for p in condition.places)
            own = regions.within(residual, [region])
            part = replace(condition, residual=own, surfaces=tuple(surfaces), places=tuple(places))
            parts += [(regions.names[region], part)] * bool(jets_in(own))
    if not parts:
        raise InputError(
            "it selects no points inside a region where its fields exist; for the edge of a "
            "region, write `between A and B`"
        )
    if len(parts) == 1:
        return [parts[0][1]]
    return [replace(part, text=f"{part.text} (in {name})") for name, part in parts]
