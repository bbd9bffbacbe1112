"""What counting can tell of a problem with hidden fields: integrals, and unknowns to determine."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import sympy as sp

from adaptive_dd.expressions.symbols import expanded, jets_in
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.boundary import conditions_needed
from adaptive_dd.problem.posedness.findings import Finding, jacobi_bound


def frozen(problem: Problem) -> Problem | None:
    """Return the problem of the user's own fields, with the hidden ones at their first values.

    There is none if an equation then holds no field, as one of the first kind does not.
    """
    own, scales = len(problem.shown), problem.scales

    def held(expression: sp.Expr) -> sp.Expr:
        jets = (jet for jet in jets_in(expanded(expression)) if jet.field >= own)
        values = {j.symbol: sp.Float(0 if j.order else scales.offsets[j.field] or 1) for j in jets}
        return expanded(expression).xreplace(values)

    formulas = replace(problem.symbolic, equations=problem.equations[:own]).mapped(held)
    if not all(map(jets_in, formulas.equations)):
        return None
    formulas = replace(
        formulas,
        conditions=tuple(each for each in formulas.conditions if jets_in(each.residual)),
        laws=replace(formulas.laws, hidden=0),
    )
    kept = {key: getattr(scales, key)[:own] for key in ("offsets", "sizes", "given")}
    return replace(
        problem,
        scope=replace(problem.scope, fields=problem.shown),
        scales=replace(scales, **kept),
        unknowns=problem.determined,
        symbolic=formulas,
        **vars(formulas),
    )


def undetermined(problem: Problem, rest: Problem | None) -> Iterator[Finding]:
    """Find unknowns for which no condition is left over, or which lack a starting value."""
    if not problem.determined:
        return
    names = " and ".join(f"`{unknown.name}`" for unknown in problem.determined)
    on_unknowns = rest and len(rest.conditions) < len(problem.conditions)
    placeless = sum(link.field is None for link in problem.links)
    if rest and not on_unknowns and _surplus(rest) + placeless < len(problem.determined):
        yield Finding(
            f"[unknowns]: {names} cannot be inferred without [observations], or one more condition "
            "each than the fields need; add such a condition, give a file of measurements, or "
            "give a value under [parameters]",
            proven=True,
        )
    time, domain = problem.domain.time, problem.domain
    for field, name in enumerate(problem.fields) if problem.dimension > 1 else ():
        has_rate = (
            time is not None and field in domain.map.guesses and problem.hidden_order(field, time)
        )
        given = (c for c in problem.conditions if abs(c.fixed.get(time or 0, 0)) == 1)
        is_given = any({jet.field for jet in jets_in(c.residual)} == {field} for c in given)
        in_conditions = (jets_in(c.residual) for c in problem.conditions)
        evolves = any(j.field == field and j.orders[time or 0] for js in in_conditions for j in js)
        if has_rate and evolves and not is_given and time not in problem.periodic:
            t = problem.coordinates[time or 0]
            yield Finding(
                f"a condition on `{name}` at the start of time is missing; add "
                f'"{name} = ... at {t} = {domain.lower[time]:g}"',
                proven=problem.dimension == 2 and not problem.links,
            )


def _surplus(problem: Problem) -> float:
    """Return how many conditions may be more than the fields need."""
    if problem.dimension == 1:
        given = sum(len(condition.sample(1)[0]) for condition in problem.conditions)
        is_plain = not (problem.regions or problem.periodic or problem.domain.map.far_ends)
        return given - jacobi_bound(problem, 0) if is_plain else np.inf
    time, rng = problem.domain.time, np.random.default_rng(0)
    spatial = [jet for jet in problem.jets if time is None or not jet.orders[time]]
    order = max((jet.order for jet in spatial), default=0)
    if order < 2 or order % 2 or problem.regions or problem.domain.map.far_ends:
        return np.inf
    leading, met = [jet for jet in spatial if jet.order == order], set()
    for stratum in (stratum for surface in problem.domain.boundary for stratum in surface.strata()):
        points, normals = stratum.sample(64, rng)
        covered = {c: c.covers(points, normals) for c in problem.conditions}
        met |= {condition for condition, where in covered.items() if where.any()}
        if (sum(covered.values()) > conditions_needed(problem, leading, points, normals)[0]).any():
            return np.inf
    starts = 0 if time is None else jacobi_bound(problem, time)
    return np.inf if len(problem.conditions) - len(met) > starts else 0
