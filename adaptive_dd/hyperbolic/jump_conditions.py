"""What must not jump across a surface, derived from the equations.

A jump in X makes d X / d x_k a delta function of strength n_k [X]. An equation holds across the
surface if the deltas in it cancel: that is the flux condition, Rankine-Hugoniot's for first order
and k du/dn for diffusion. Peeling one more derivative off the flux gives the next lower condition.
Side 0 is where the normal comes from, and the normal is a covector in the user's units.

With regions, a condition depends on the regions that its two sides lie in, and is zero where it
does not apply: where its field is missing on a side, or a `between` condition takes its place.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from itertools import product

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import (
    Jet,
    Magnitude,
    Partial,
    Where,
    as_jet,
    expanded,
    jets_in,
    normal,
    on_side,
)
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.between import Between

Pair = tuple[sp.Expr, sp.Expr]
"""A coefficient c and an expression X, which make a delta of strength c [X]."""

Sides = tuple[int, int]
"""The regions in which sides 0 and 1 lie."""


def jump(expression: sp.Expr) -> sp.Expr:
    return on_side(expanded(expression), 1) - expanded(expression)


def _average(expression: sp.Expr) -> sp.Expr:
    return (on_side(expanded(expression), 1) + expanded(expression)) / 2


def _peeled(expression: sp.Expr, taken: Callable[[sp.Expr], sp.Expr]) -> list[Pair]:
    """Return pairs whose deltas sum to those in `expression`, with coefficients as `taken`."""
    holders: dict[sp.Expr, sp.Dummy] = {}

    def held(node: sp.Expr) -> sp.Expr:
        if isinstance(node, Partial) or ((jet := as_jet(node)) and jet.order):
            return holders.setdefault(node, sp.Dummy())
        return node.func(*map(held, node.args)) if node.args else node

    shell = held(expression)
    restore = {holder: node for node, holder in holders.items()}
    pairs = []
    for node, holder in holders.items():
        coefficient = taken(shell.diff(holder).xreplace(restore))
        if jet := as_jet(node):  # A mixed derivative is shared out among its axes.
            for axis, count in enumerate(jet.orders):
                if count:
                    share = sp.Rational(count, jet.order) * normal(axis)
                    pairs.append((coefficient * share, jet.along(axis, -1).symbol))
        else:
            pairs.append((coefficient * normal(int(node.args[1])), node.args[0]))
    return pairs


def _levels(equation: sp.Expr, taken: Callable[[sp.Expr], sp.Expr]) -> Iterator[list[Pair]]:
    """Yield the pairs of the flux, then those of the lower derivatives down to the first."""
    pairs = _peeled(equation, taken)
    while pairs:
        yield pairs
        pairs = [
            (outer * c, inner)
            for outer, flux in pairs
            for c, inner in _peeled(flux, taken)
            if any(jet.order for jet in jets_in(expanded(inner)))
        ]


def flux_jumps(equation: sp.Expr) -> list[sp.Expr]:
    """Return the jump of the flux, then those of the lower derivatives down to the first."""
    return [sp.Add(*(c * jump(x) for c, x in pairs)) for pairs in _levels(equation, _average)]


def continuous_fields(problem: Problem) -> list[int]:
    """Return the fields that may not jump at all: those of second order or more."""
    return [field for field in range(len(problem.shown)) if problem.order(field) > 1]


def hidden_jumps(problem: Problem) -> list[sp.Expr]:
    """Return what keeps a hidden field, such as a front, as smooth as its derivatives need."""
    return [
        normal(axis) * jump(Jet(field, (0,) * problem.dimension).along(axis, order).symbol)
        for field in problem.hidden
        for axis in problem.domain.map.arguments[field]
        for order in range(problem.hidden_order(field, axis))
    ]


def value_of(field: int, problem: Problem) -> sp.Symbol:
    return Jet(field, (0,) * problem.dimension).symbol


def _meetings(problem: Problem) -> list[Sides]:
    """Return the pairs of regions that a cut or a periodic seam may have on its two sides."""
    regions = range(len(problem.regions))
    if problem.periodic:
        return list(product(regions, regions))
    return [*zip(regions, regions, strict=True), *problem.regions.edges]


def _by_default(problem: Problem, field: int) -> list[Sides]:
    """Return the meetings at which a field exists on both sides, and keeps its default."""
    replaced = [set(between.regions) for between in problem.between if field in between.fields]
    return [
        sides
        for sides in _meetings(problem)
        if all(problem.laws.law(field, region) for region in sides) and set(sides) not in replaced
    ]


def _where_they_meet(problem: Problem, cases: Mapping[Sides, sp.Expr]) -> sp.Expr:
    """Return the expression for the regions that the two sides lie in, and else zero."""
    tests, grouped = problem.regions.tests, dict.fromkeys(cases.values(), sp.S.Zero)
    for (first, second), expression in cases.items():
        grouped[expression] += tests[first] * on_side(tests[second], 1)
    return reduce(lambda rest, case: Where(case[1], case[0], rest), grouped.items(), sp.S.Zero)


def value_jump(problem: Problem, field: int) -> sp.Expr:
    difference = jump(value_of(field, problem))
    if not problem.regions:
        return difference
    meetings = (
        sides
        for sides in _by_default(problem, field)
        if max(problem.laws.order(field, region) for region in sides) > 1
    )
    return _where_they_meet(problem, dict.fromkeys(meetings, difference))


def equation_jumps(problem: Problem, index: int) -> list[sp.Expr]:
    """Return the `flux_jumps` of one of the problem's equations, in whole fields."""
    if index >= len(problem.shown):
        return flux_jumps(problem.equations[index])
    if not problem.regions:
        whole = problem.laws.residuals if problem.singular else problem.equations
        return flux_jumps(whole[index])
    cases = {sides: _across(problem, index, sides) for sides in _by_default(problem, index)}
    return [
        _where_they_meet(problem, {s: each[level] for s, each in cases.items() if each[level:]})
        for level in range(max(map(len, cases.values()), default=0))
    ]


def _across(problem: Problem, field: int, sides: Sides) -> list[sp.Expr]:
    """Return the flux jumps of a field that exists on both sides."""
    regions = problem.regions
    first, second = (problem.laws.law(field, region) for region in sides)
    assert first is not None and second is not None
    if sides[0] == sides[1]:
        return flux_jumps(regions.restricted(first.residual, sides[0]))
    shared = problem.laws.presence[sides[0]] & problem.laws.presence[sides[1]]
    if first is second:
        jumps = (
            sp.Add(*(c * jump(x) for c, x in pairs if not (j := as_jet(x)) or shared[j.field]))
            for pairs in _levels(first.residual, _average)
        )
        return [
            regions.restricted(regions.restricted(each, sides[0]), sides[1], 1) for each in jumps
        ]
    own = [_one_side(problem, field, region, side, shared) for side, region in enumerate(sides)]
    return [a + b for a, b in zip(*own, strict=False)]


def _one_side(problem: Problem, field: int, region: int, side: int, shared: Array) -> list[sp.Expr]:
    """Return one side's share of the jumps, where the two sides have different equations.

    Fluxes and moments are each side's own. The lower half of the derivatives, such as a value or a
    beam's slope, are continuous whatever multiplies them, so each side gives half of their jump.
    """
    law = problem.laws.law(field, region)
    assert law is not None
    equation = problem.regions.restricted(law.residual, region)
    order = max(jet.order for jet in jets_in(expanded(equation)))

    def share(coefficient: sp.Expr, inner: sp.Expr) -> sp.Expr:
        jet = as_jet(inner)
        if jet and 2 * jet.order < order and shared[jet.field]:
            return on_side(coefficient, side) * jump(inner) / 2
        if jet and not jet.order and problem.laws.order(jet.field, region) > 1:
            return sp.S.Zero  # It belongs to a source, and its field has a condition of its own.
        return (2 * side - 1) * on_side(coefficient * expanded(inner), side)

    sign = _orientation(problem, equation, field, region)
    return [
        sign * sp.Add(*(share(*pair) for pair in pairs)) for pairs in _levels(equation, expanded)
    ]


def _orientation(problem: Problem, equation: sp.Expr, field: int, region: int) -> int:
    """Return the sign of the leading coefficient, as `a = b` may be typed as `b = a` next door."""
    form, time = compiled(equation), problem.domain.time

    def rank(jet: Jet) -> tuple[bool, int, int, bool]:
        in_time = time is not None and jet.orders[time] > 0
        return jet.field == field, jet.order, max(jet.orders), in_time == (jet.order == 1)

    offsets, factors = problem.scales.factors(form.jets)
    placed = form.at([problem.domain.to_user(problem.regions.survey_of([region]))])
    slopes = placed.slopes(offsets + 0.3 * factors)[form.jets.index(max(form.jets, key=rank))]
    return -1 if np.nansum(np.sign(slopes)) < 0 else 1


def between_jump(problem: Problem, between: Between) -> sp.Expr:
    """Return a `between` condition for a surface that may face either way."""
    first, second = between.regions
    normals = [normal(axis) for axis in range(problem.dimension)]
    length = sp.sqrt(sp.Add(*(n**2 for n in normals)))
    forward = between.residual.xreplace({n: n / length for n in normals})
    turned = {n: -n for n in normals}
    turned |= {s: on_side(s, int(on_side(s, 0) == s)) for s in forward.free_symbols - set(normals)}
    cases = {(first, second): forward, (second, first): forward.xreplace(turned)}
    return _where_they_meet(problem, cases)


def expansion(problem: Problem) -> sp.Expr | None:
    """Return the rate at which characteristics leave a surface on both sides, times the jump.

    This is zero where Lax's entropy condition holds. It has a closed form for one quasilinear
    first-order equation in time; `correction.shocks` checks systems.
    """
    time, equation = problem.domain.time, expanded(problem.equations[0])
    if time is None or len(problem.fields) > 1 or problem.order() != 1 or compiled(equation).linear:
        return None
    value = Jet(0, (0,) * problem.dimension)
    slopes = [equation.diff(value.along(axis).symbol) for axis in range(problem.dimension)]
    if slopes[time] == 0 or any(jet.order for slope in slopes for jet in jets_in(slope)):
        return None
    speed = sp.Add(*(normal(axis) * slope for axis, slope in enumerate(slopes))) / slopes[time]
    behind, ahead = Magnitude(speed) - speed, on_side(Magnitude(speed) + speed, 1)
    return (behind + ahead - Magnitude(behind - ahead)) / 4 * slopes[time] * jump(value.symbol)
