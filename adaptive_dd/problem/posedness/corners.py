"""The values that conditions give the fields, and the corners at which they disagree."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled, evaluate
from adaptive_dd.expressions.symbols import has_normal
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.conditions import Condition
from adaptive_dd.problem.statements.places import NEAR

_DISAGREEMENT = 1e-3
"""The least difference, against the field's size, that counts as a contradiction."""
_TRACED = 2e-3
"""How near, in unit coordinates, the traced rim of a part of a face is to the true one."""


@dataclass(frozen=True, eq=False)
class Contradiction:
    """Two conditions that give a field different values at `point`, in unit coordinates."""

    first: Condition
    second: Condition
    field: int
    point: Array


def given_field(condition: Condition) -> int | None:
    """Return the field whose value a condition states outright, if it does."""
    form = compiled(condition.residual)
    plain = form.linear and len(form.jets) == 1 and not form.jets[0].order
    return form.jets[0].field if plain and not has_normal(condition.residual) else None


def given_values(problem: Problem, condition: Condition, points: Array) -> Array:
    """Return the scaled values that such a condition states at `points`."""
    form = compiled(condition.residual)
    offsets, factors = problem.scales.factors(form.jets)
    placed = form.at([problem.domain.to_user(points)])
    with np.errstate(all="ignore"):
        return -placed.values(offsets) / (placed.slopes(offsets) * factors)[0]


def _rim(condition: Condition) -> Array:
    """Return points on the rim of the condition's surfaces."""
    strata = (stratum for surface in condition.surfaces for stratum in surface.strata())
    ends = (s.patch.locate(np.vstack([s.starts, s.starts + s.steps]))[0] for s in strata)
    return np.vstack(list(ends)).round(6)


def _on_flat_part(condition: Condition, points: Array) -> Array:
    covered = np.zeros(len(points), bool)
    for stratum in (stratum for surface in condition.surfaces for stratum in surface.strata()):
        if stratum.patch.dimension == 1:
            spans = [stratum.starts + share * stratum.steps for share in (0.0, 1 / 3, 1.0)]
        else:
            spans = [np.full((1, stratum.patch.dimension), share) for share in (0.0, 1 / 3, 1.0)]
        for start, third, stop in zip(*(stratum.patch.locate(s)[0] for s in spans), strict=True):
            if np.allclose(third, (2 * start + stop) / 3) and (np.abs(stop - start) < NEAR).any():
                low, high = np.minimum(start, stop) - NEAR, np.maximum(start, stop) + NEAR
                covered |= ((points >= low) & (points <= high)).all(axis=1)
    # In a face, the box above is the whole patch, which may be wider than the condition's part.
    if condition.places and condition.surfaces[0].patch.dimension > 1:
        test = sp.Add(*(sp.Mul(*place.tests) for place in condition.places))
        domain, axes = condition.places[0].domain, np.eye(points.shape[1])
        near = (domain.to_user(points[covered] + _TRACED * step) for step in (*axes, *-axes))
        covered[covered] = np.any([evaluate(test, each) != 0 for each in near], axis=0)
    return covered


def contradictions(problem: Problem) -> list[Contradiction]:
    """Return where two conditions on one field meet and differ: each corner, or one on an edge."""
    by_field: dict[int | None, list[Condition]] = {}
    for condition in problem.conditions:
        by_field.setdefault(given_field(condition), []).append(condition)
    return [
        clash
        for field, conditions in by_field.items()
        if field is not None and len(conditions) > 1
        for clash in _clashes(problem, field, conditions)
    ]


def _clashes(problem: Problem, field: int, conditions: list[Condition]) -> Iterator[Contradiction]:
    """Visit each condition once, keeping the least and the greatest value at every rim point."""
    rims = [_rim(condition) for condition in conditions]
    points, places = np.unique(np.vstack(rims), axis=0, return_inverse=True)
    own_places = np.split(places.ravel(), np.cumsum([len(rim) for rim in rims])[:-1])
    extremes, givers = np.full((2, len(points)), -np.inf), np.zeros((2, len(points)), int)
    for index, (condition, own) in enumerate(zip(conditions, own_places, strict=True)):
        covered = _on_flat_part(condition, points)
        covered[own] = True
        signed = np.full((2, len(points)), -np.inf)
        signed[:, covered] = [[-1], [1]] * given_values(problem, condition, points[covered])
        further = signed > extremes
        extremes[further], givers[further] = signed[further], index
    clashing = extremes.sum(axis=0) > _DISAGREEMENT
    pairs = np.sort(givers[:, clashing], axis=0).T
    for first, second in np.unique(pairs, axis=0):
        corners = points[clashing][(pairs == (first, second)).all(axis=1)]
        for point in corners[: 4 if problem.dimension <= 2 else 1]:
            yield Contradiction(conditions[first], conditions[second], field, point)
