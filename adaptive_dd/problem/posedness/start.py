"""Count the conditions at the ends of time: each field needs as many as its order in time."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array, rms
from adaptive_dd.expressions.form import compiled, evaluate
from adaptive_dd.expressions.symbols import Jet, coordinate, expanded, has_normal, jets_in
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.findings import (
    Coefficients,
    Finding,
    extent,
    jacobi_bound,
    listed,
)
from adaptive_dd.problem.statements.conditions import Condition

_SLIVER = 0.01
"""A share of the points this small may be the rounding of two tests that are meant to meet."""


def starting_values(problem: Problem) -> Iterator[Finding]:
    time = problem.domain.time
    if time is None or time in problem.periodic or problem.dimension == 1:
        return
    timed = [c for c in problem.conditions if abs(c.fixed.get(time, 0)) == 1]
    if not problem.observations:
        for field in range(len(problem.fields)):
            yield from _missing(problem, field, timed)
    if len(problem.fields) == 1 and not problem.unknowns:
        yield from _surplus(problem, [c for c in timed if c.fixed.keys() == {time}])


def _orders(condition: Condition, field: int, time: int) -> set[int]:
    return {jet.orders[time] for jet in jets_in(condition.residual) if jet.field == field}


def _covered(condition: Condition, points: Array, time: int) -> Array:
    """Tell over which of the points in space a condition at an end of time holds."""
    points = points.copy()
    points[:, time] = condition.fixed[time]
    return condition.covers(points, 0 * points)


def _missing(problem: Problem, field: int, timed: Sequence[Condition]) -> Iterator[Finding]:
    time, name, domain = problem.domain.time or 0, problem.fields[field], problem.domain
    origin = problem.evolution[1] if problem.evolution else -1.0
    points, needed = domain.spread(10).copy(), problem.order(field, time)
    points[:, time] = origin
    # Where the coefficient of the rate vanishes, as in air beside a conductor, nothing is needed.
    rates = [jet for jet in problem.jets if jet.field == field and jet.orders[time] == needed]
    evolves = Coefficients(problem, points).size(rates).any(axis=1)
    given = np.zeros((2, needed + 1, len(points)), bool)
    for condition in timed:
        for order in _orders(condition, field, time):
            end = int(condition.fixed[time] != origin)
            given[end, min(order, needed)] |= _covered(condition, points, time)
    counts = given.sum(axis=1)
    lacking = evolves & (counts[0] + counts[1] * (not _is_wave(problem)) < needed)
    if lacking.sum() <= _SLIVER * len(points):
        return
    # In a system, conditions on other fields may stand in, as the pressure does in consolidation.
    total = np.sum([0 * lacking, *(_covered(c, points, time) for c in timed)], axis=0)
    proven = len(problem.fields) == 1 or total[lacking].min() < jacobi_bound(problem, time)
    if not (proven or _has_own_rate(problem, field)):
        return
    t, order = domain.names[time], int(np.argmin(given[0, :, lacking].any(axis=0)))
    missing = f"{name}_{t * order}" if order else name
    part = "" if lacking.all() else f" for {extent(domain.spread(10)[lacking], problem)}"
    position = domain.lower[time] if origin < 0 else domain.upper[time]
    yield Finding(
        f"a condition on `{missing}` at the {'start' if origin < 0 else 'end'} of time is "
        f'missing{part}; add "{missing} = ... at {t} = {position:g}". '
        f'If {t} does not run forward from its start, set time = ""',
        proven,
    )


def _has_own_rate(problem: Problem, field: int) -> bool:
    """Tell whether some equation holds this field's rate and no other's."""
    time = problem.domain.time or 0
    forms = map(compiled, problem.equations)
    return any({jet.field for jet in form.jets if jet.orders[time]} == {field} for form in forms)


def _is_wave(problem: Problem) -> bool:
    """Tell whether this is one wave equation, which values at both ends of time do not fix."""
    time = problem.domain.time or 0
    if len(problem.fields) > 1 or problem.order() != 2:
        return False
    coefficients = Coefficients(problem, problem.domain.spread(6))
    leading = [jet for jet in problem.jets if jet.order == 2]
    along = [coefficients.symbol(leading, axis) for axis in np.eye(problem.dimension)]
    return any((each * along[time] < 0).all() for each in along)


def _surplus(problem: Problem, timed: Sequence[Condition]) -> Iterator[Finding]:
    time, points = problem.domain.time or 0, problem.domain.spread(8)
    needed = problem.order(0, time)
    kinds: dict[tuple[float, int], Array] = {}
    for condition in timed:
        kind = (condition.fixed[time], max(_orders(condition, 0, time)))
        kinds[kind] = kinds.get(kind, False) | _covered(condition, points, time)
    most = int(np.sum(list(kinds.values()), axis=0).max(initial=0)) if kinds else 0
    if most <= needed or (agrees := _agrees(problem, timed)):
        return
    t = problem.coordinates[time]
    yield Finding(
        f"the equation has order {needed} in {t}, so it takes {needed} condition(s) at the ends "
        f"of time, and {listed(timed)} are {most} that "
        f"{'contradict it' if agrees is False else 'no solution need meet'}; remove the surplus",
        proven=agrees is False or (needed > 0 and problem.evolution is None),
    )


def _agrees(problem: Problem, timed: Sequence[Condition]) -> bool | None:
    """Tell whether the starting values solve the equation at the start, if that can be seen."""
    time, d = problem.domain.time or 0, problem.dimension
    stated: dict[int, sp.Expr] = {}
    for condition in timed:
        form = compiled(condition.residual)
        jet = form.jets[0]
        plain = form.linear and len(form.jets) == 1 and jet.order == jet.orders[time]
        whole = not any(place.is_narrowed for place in condition.places)
        if not (plain and whole and problem.evolution) or has_normal(form.expression):
            return None
        slope = form.expression.diff(jet.symbol)
        stated[jet.order] = -form.expression.xreplace({jet.symbol: 0}) / slope
    equation = compiled(expanded(problem.equations[0]))
    if not {jet.orders[time] for jet in equation.jets} <= stated.keys():
        return None
    points = problem.domain.spread(8).copy()
    points[:, time] = timed[0].fixed[time]
    where = problem.domain.to_user(points)

    def values(jet: Jet) -> Array:
        steps = (coordinate(k) for k in range(d) if k != time for _ in range(jet.orders[k]))
        return evaluate(reduce(sp.diff, steps, stated[jet.orders[time]]), where)

    placed = equation.at([where])
    with np.errstate(all="ignore"):
        jets = np.array([values(jet) for jet in equation.jets])
        terms = np.abs(placed.slopes(jets) * jets).sum(axis=0)
        return rms(np.nan_to_num(placed.values(jets))) <= 1e-5 * rms(np.nan_to_num(terms))
