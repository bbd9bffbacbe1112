"""Evaluate the unknown functions of a fitted problem on its solution."""

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled
from adaptive_dd.inverse.completion import StandIn
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.unknowns import Unknown, UnknownValue


def function_names(problem: Problem) -> tuple[str, ...]:
    """Return the names of the functions under `[unknowns]`."""
    unknowns = (*problem.unknowns, *problem.determined)
    return tuple(u.name for u in unknowns if u.of and not isinstance(u, StandIn))


def function_of(problem: Problem, name: str, points: Array, fields: Array) -> Array:
    """Return one of those at `points` (n, d) in unit coordinates, given all the fields there."""
    if name in problem.fields:
        return fields[:, problem.fields.index(name)]
    return function_values(problem, problem.values[name], points, fields)


def function_values(problem: Problem, formula: UnknownValue, points: Array, fields: Array) -> Array:
    """Return a formula at `points` (n, d) in unit coordinates, where the fields are (n, fields)."""
    form = compiled(sp.sympify(formula))
    placed = form.at([problem.domain.to_user(points)])
    return placed.values([fields[:, jet.field] for jet in form.jets])


def places_of(problem: Problem, unknown: Unknown) -> Array:
    """Return points at which a function is used: all over the domain, or on its conditions."""
    symbolic = problem.symbolic
    conditions = [each for each in symbolic.conditions if unknown.appears_in(each.residual)]
    if not conditions or any(map(unknown.appears_in, symbolic.equations)):
        return problem.domain.spread(12)
    return np.vstack([each.sample(256)[0] for each in conditions])
