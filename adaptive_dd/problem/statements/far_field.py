"""Conditions at infinity, and the growth that they ask for.

On the box every subnet is bounded, so at an endless end all its derivatives by the user's
coordinate vanish. A field that grows, as with `f'(inf) = 1`, is therefore a known growth plus a
bounded part, and that part is solved for. What the condition then still says is imposed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import factorial
from typing import NamedTuple

import numpy as np
import sympy as sp

from adaptive_dd.errors import InputError, located, quoted
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import Jet, coordinate, expanded, jets_in, normal
from adaptive_dd.geometry.domain import Domain, Surface
from adaptive_dd.geometry.positions import positions_of
from adaptive_dd.problem.reading.names import Names
from adaptive_dd.problem.statements.conditions import Condition
from adaptive_dd.problem.statements.equations import Equations
from adaptive_dd.problem.statements.point_sources import with_singular

_FAR, _FURTHER = 1e12, 1e24
"""A formula has its limit if it is the same at these multiples of a tail's length."""


@dataclass(frozen=True)
class FarField:
    """The conditions that are `near`, those at infinity, and each field's `growth`.

    The `far` ones are conditions on the bounded parts. The growth is in the user's coordinates.
    """

    near: tuple[Condition, ...]
    far: tuple[Condition, ...]
    growth: tuple[sp.Expr, ...]


class _Limit(NamedTuple):
    """`residual` tends to zero toward one end of an axis. It is in the user's coordinates."""

    axis: int
    sign: int
    residual: sp.Expr
    condition: Condition | None = None


def far_end_of(surface: Surface, domain: Domain) -> tuple[int, int] | None:
    box = surface.patch.box
    ends = domain.map.far_ends if box else ()
    return next(((k, s) for k, s in ends if box and box[0][k] == box[1][k] == s), None)


def split_far_field(conditions: Sequence[Condition], laws: Equations, names: Names) -> FarField:
    domain, near, limits = names.domain, [], []
    for condition in conditions:
        ends = [far_end_of(surface, domain) for surface in condition.surfaces]
        for end in dict.fromkeys(ends):
            own = tuple(s for s, each in zip(condition.surfaces, ends, strict=True) if each == end)
            part = replace(condition, surfaces=own) if any(ends) else condition
            if end is None:
                near.append(part)
                continue
            if condition.shift is not None:
                raise InputError(f"condition {quoted(condition.text)}: it cannot tie infinity")
            outward = {
                normal(k): sp.Integer(end[1] * (k == end[0])) for k in range(domain.dimension)
            }
            limits.append(_Limit(*end, condition.as_typed.xreplace(outward), part))
    limits += _implied(limits, laws, names)
    growth = [sp.S.Zero] * (len(names.scope.fields) + len(names.terms.solved_for))
    for limit in limits:
        if found := _growth_for(
            limit._replace(residual=with_singular(limit.residual, growth)), names
        ):
            growth[found[0]] += found[1] * _blend(limit, limits, domain)
    far = []
    for limit in limits:
        if limit.condition and jets_in(residual := _at_infinity(limit, growth, names)):
            far.append(replace(limit.condition, residual=domain.map.pulled(residual)))
    return FarField(tuple(near), tuple(far), tuple(growth))


def _moved_out(expression: sp.Expr, limit: _Limit, times: float, domain: Domain) -> sp.Expr:
    distance = limit.sign * times * domain.map.stretches[limit.axis].length
    return expression.xreplace({coordinate(limit.axis): sp.Float(distance)})


def _solved(residual: sp.Expr, names: Names) -> tuple[Jet, sp.Expr] | None:
    """Return the one derivative of a field that a residual fixes, and its value."""
    jets = [jet for jet in jets_in(residual) if jet.field not in names.domain.map.arguments]
    if len(jets) != 1 or jets_in(slope := residual.diff(jets[0].symbol)) or slope == 0:
        return None
    return jets[0], -residual.xreplace({jets[0].symbol: sp.S.Zero}) / slope


def _has_limit(value: sp.Expr, limit: _Limit, domain: Domain) -> bool:
    if not value.has(coordinate(limit.axis)):
        return True
    value = value.xreplace(
        {s: sp.Float(0.7) for s in value.free_symbols if not s.name.startswith("x_")}
    )
    points = np.tile(positions_of(domain.spread(4), domain), (3, 1, 1))
    length = limit.sign * domain.map.stretches[limit.axis].length
    points[..., limit.axis] = length * np.array([[1.0], [_FAR], [_FURTHER]])
    close, far, further = (compiled(value).at([each]).values() for each in points)
    return bool((np.abs(far - further) <= 1e-5 * (np.abs(close).max() + np.abs(far))).all())


def _growth_for(limit: _Limit, names: Names) -> tuple[int, sp.Expr] | None:
    """Return the field that a limit makes grow, and a function that grows as it does."""
    if (found := _solved(limit.residual, names)) is None:
        return None
    (jet, value), domain = found, names.domain
    if not (order := jet.orders[limit.axis]):
        is_bounded = jet.order or _has_limit(value, limit, domain)
        return None if is_bounded else (jet.field, _known(value, limit))
    value = _moved_out(value, limit, _FURTHER, domain) if _has_limit(value, limit, domain) else None
    with located(f"condition {quoted(limit.condition.text)}" if limit.condition else "equations"):
        if value is None or (order < jet.order and value != 0):
            raise InputError(
                "at infinity, give a derivative along the endless coordinate that has a limit, or "
                "the field itself as a formula that grows"
            )
    if value.is_Number and abs(value) < 1 / _FAR:
        return None
    stretch = domain.map.stretches[limit.axis]
    start = stretch.origin + stretch.core[limit.sign < 0]
    distance = coordinate(limit.axis) - (sp.S.Zero if jets_in(start) else start)
    return jet.field, _known(value, limit) * distance**order / factorial(order)


def _known(value: sp.Expr, limit: _Limit) -> sp.Expr:
    if jets_in(value):
        raise InputError(
            f"{quoted(limit.condition.text) if limit.condition else 'an equation'} makes a field "
            "grow toward infinity at a rate that is unknown; solve for the field less that growth"
        )
    return value


def _blend(limit: _Limit, limits: Sequence[_Limit], domain: Domain) -> sp.Expr:
    """Return a factor that confines a growth to its own end, unless the other end shares it."""
    stretch = domain.map.stretches[limit.axis]
    other = (limit.axis, -limit.sign, limit.residual)
    if not all(stretch.tails) or any(each[:3] == other for each in limits):
        return sp.S.One
    distance = (coordinate(limit.axis) - sum(stretch.core) / 2) / stretch.length
    return (1 + limit.sign * sp.tanh(4 * distance)) / 2


def _flattened(residual: sp.Expr, axis: int) -> sp.Expr:
    return residual.xreplace(
        {jet.symbol: sp.S.Zero for jet in jets_in(residual) if jet.orders[axis]}
    )


def _at_infinity(limit: _Limit, growth: Sequence[sp.Expr], names: Names) -> sp.Expr:
    residual = _flattened(with_singular(limit.residual, growth), limit.axis)
    return _moved_out(residual, limit, _FURTHER, names.domain)


def _implied(limits: Sequence[_Limit], laws: Equations, names: Names) -> Iterator[_Limit]:
    """Yield the slopes that follow from given values, as f' = u does from u = 1."""
    for axis, sign in names.domain.map.far_ends:
        here = (limit.residual for limit in limits if limit[:2] == (axis, sign))
        given = dict(filter(None, (_solved(residual, names) for residual in here)))
        values = {jet.field: value for jet, value in given.items() if not jet.order}
        for law in (law for own in laws.laws for law in own):
            residual = expanded(law.as_typed)
            known = {
                jet.symbol: sp.S.Zero if jet.order else values[jet.field]
                for jet in jets_in(residual)
                if jet.field in values and values[jet.field].is_Number
            }
            found = _solved(residual.xreplace(known), names) if known else None
            if found and found[0].order == found[0].orders[axis] > 0 and found[1].is_Number:
                yield _Limit(axis, sign, found[0].symbol - found[1])
