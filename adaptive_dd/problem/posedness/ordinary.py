"""Count the conditions of a problem in one coordinate, which needs as many as its total order."""

from collections.abc import Iterator

import numpy as np
import sympy as sp
from numpy.polynomial import chebyshev

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import jets_in
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.boundary import edge_counts, needed_on_edge
from adaptive_dd.problem.posedness.findings import Coefficients, Finding, jacobi_bound
from adaptive_dd.problem.statements.conditions import Condition
from adaptive_dd.problem.statements.places import sample_of

_DEGREE = 48
_WEAK = 0.1
"""Below this ratio to its size nearby, a leading coefficient may be meant as zero."""


def ordinary_counts(problem: Problem) -> Iterator[Finding]:
    if problem.dimension > 1 or problem.periodic:
        return
    given = sum(len(condition.sample(1)[0]) for condition in problem.conditions)
    if problem.regions:
        yield from _by_region(problem, given)
        return
    needed, singular, certain = _total_order(problem)
    x = problem.coordinates[0]
    count = f"the problem has order {needed} in {x} and {given} condition(s)"
    if given < needed - singular and not problem.observations:
        yield Finding(
            f"{count}, so it {'has' if certain else 'may have'} many solutions; "
            f"add {needed - given} more{_example(problem)}",
            proven=certain,
        )
    # A constrained system, such as a pendulum in x and y, is often given all its starting values.
    most = sum(problem.order(field) for field in range(len(problem.fields)))
    if given > most and not problem.unknowns and not (agree := _agree(problem)):
        yield Finding(
            f"{count}, which {'cannot' if agree is False else 'may not'} all be met; "
            f"remove {given - needed}",
            proven=agree is False,
        )


def _example(problem: Problem) -> str:
    """Name a condition that is missing: at the start of time, or at an end that has none."""
    x, domain = problem.coordinates[0], problem.domain
    ends = {-1.0: domain.lower[0], 1.0: domain.upper[0]}
    if domain.time is None:
        counts = {end: sum(c.fixed.get(0) == end for c in problem.conditions) for end in ends}
        return f", such as one at {x} = {ends[min(counts, key=counts.__getitem__)]:g}"
    stated = {jet[:2] for condition in problem.conditions for jet in jets_in(condition.residual)}
    for field, name in enumerate(problem.fields):
        for order in range(problem.order(field)):
            if (field, (order,)) not in stated:
                missing = f"{name}_{x * order}" if order else name
                return (
                    f". A condition on `{missing}` at the start of time is missing: "
                    f'add "{missing} = ... at {x} = {ends[-1]:g}"'
                )
    return ""


def _total_order(problem: Problem) -> tuple[int, int, bool]:
    """Return the system's order, how many conditions singular points may stand for, and whether
    both are certain.

    Jacobi's bound is attained where the matrix of each field's highest derivatives is regular.
    """
    total = jacobi_bound(problem, 0)
    leading = [jet for jet in problem.jets if jet.order == problem.order(jet.field)]
    if total < sum(jet.order for jet in leading):  # Constraints, as in a pendulum's length.
        return total, 0, False
    line = np.linspace(-1, 1, 201)[:, None]
    coefficients = Coefficients(problem, line)
    with np.errstate(all="ignore"):
        determinants = np.linalg.det(np.nan_to_num(coefficients.symbol(leading, np.ones(1))))
        finite = np.isfinite(coefficients.size(problem.jets).sum(axis=1))
        sizes = coefficients.size([jet for jet in problem.jets if jet not in leading]).max(axis=1)
        regular = [
            finite[end]
            and abs(determinants[end]) > _WEAK * abs(determinants[near])
            and _WEAK * sizes[end] <= sizes[near : near + 5].max()
            for end, near in ((0, 5), (-1, -10))
        ]
    one_sign = abs(np.sign(determinants[1:-1]).sum()) == len(line) - 2 and finite[1:-1].all()
    singular = total if not one_sign or not all(regular) else 0
    certain = not coefficients.varying.intersection(leading) and not singular
    return total, singular if problem.conditions or not (one_sign and any(regular)) else 0, certain


def _by_region(problem: Problem, given: int) -> Iterator[Finding]:
    """Each stretch of a region needs its order in conditions: count half at each of its ends."""
    regions, fields = problem.regions, range(len(problem.fields))
    ends = regions.label(np.array([[1e-8 - 1], [1 - 1e-8]]))
    needed = sum(problem.laws.order(field, int(end)) / 2 for end in ends for field in fields)
    for edge, surfaces in regions.edges.items():
        if edge[0] < edge[1]:
            points = len(sample_of(surfaces, 1)[0])
            needed += points * needed_on_edge(problem, edge)[0]
            given += points * sum(set(each.regions) == set(edge) for each in problem.between)
    if given < int(needed) and not problem.observations:
        sides = Coefficients(problem, np.array([[-1.0], [1.0]]))
        leading = [jet for jet in problem.jets if jet.order == problem.order(jet.field)]
        sizes = sides.size(leading)[problem.exists(np.array([[-1.0], [1.0]]))]
        hints = [finding.text for finding in edge_counts(problem)][:1]
        if sizes.all() and np.isfinite(sides.size(problem.jets)).all():
            yield Finding(
                f"the equations of all regions need {int(needed)} conditions, at the ends and "
                f"between regions, and {given} are given; "
                + "; ".join([f"add {int(needed) - given} more", *hints]),
                proven=not sides.varying.intersection(leading),
            )


def _agree(problem: Problem) -> bool | None:
    """Tell whether a linear problem meets all its conditions, or None if that is not clear.

    Chebyshev collocation solves the equations alone. The conditions are then fitted within the
    solutions that are left, provided that those are resolved.
    """
    if not problem.linear or problem.pinned or len(problem.fields) > 4:
        return None
    nodes = chebyshev.chebpts1(2 * _DEGREE)[:, None]
    rows = [_rows(problem, equation, [nodes], None) for equation in problem.equations]
    inner = np.vstack(rows)
    outer = np.vstack([_condition_rows(problem, condition) for condition in problem.conditions])
    if not (np.isfinite(inner).all() and np.isfinite(outer).all()):
        return None
    _, singular, right = np.linalg.svd(inner[:, :-1], full_matrices=False)
    particular = np.linalg.lstsq(inner[:, :-1], -inner[:, -1], rcond=1e-11)[0]
    free = right[singular < 1e-11 * singular[0]].T
    misses = outer[:, :-1] @ particular + outer[:, -1]
    weights = np.linalg.lstsq(outer[:, :-1] @ free, -misses, rcond=None)[0]
    solution = np.r_[particular + free @ weights, 1]
    if free.shape[1] != _total_order(problem)[0] or np.abs(inner @ solution).max() > 1e-7:
        return None
    miss = np.abs(outer @ solution).max()
    return True if miss < 1e-6 else False if miss > 1e-3 else None


def _condition_rows(problem: Problem, condition: Condition) -> Array:
    points, normals = condition.sample(1)
    return _rows(problem, condition.residual, condition.sides(points), normals)


def _rows(problem: Problem, residual: sp.Expr, sides: list[Array], normals: Array | None) -> Array:
    """Return a linear residual's slopes along each Chebyshev coefficient, then its value at 0."""
    form, count = compiled(residual), len(sides[0])
    placed = form.at([problem.domain.to_user(side) for side in sides], normals)
    offsets, factors = problem.scales.factors(form.jets)
    slopes = placed.slopes(offsets) * factors
    rows = np.zeros((count, len(problem.fields), _DEGREE + 1))
    # Dividing by the degree's power keeps the columns of like size under derivatives.
    basis = np.diag(1 / (1.0 + np.arange(_DEGREE + 1)) ** problem.order())
    for jet, slope in zip(form.jets, slopes, strict=True):
        values = chebyshev.chebval(sides[jet.side][:, 0], chebyshev.chebder(basis, jet.order))
        rows[:, jet.field] += slope[:, None] * values.T
    with np.errstate(all="ignore"):
        whole = np.column_stack([rows.reshape(count, -1), placed.values(offsets)])
        return whole / np.abs(slopes).sum(axis=0)[:, None]
