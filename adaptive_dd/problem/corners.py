"""The values that conditions give the fields, and the corners at which they disagree."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import has_normal
from adaptive_dd.problem.conditions import NEAR, Condition
from adaptive_dd.problem.model import Problem

_DISAGREEMENT = 1e-3
"""The least difference, against the field's size, that counts as a contradiction."""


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


def _edges(condition: Condition) -> Array:
    """Return points on the rim of the condition's surfaces."""
    strata = [stratum for surface in condition.surfaces for stratum in surface.strata()]
    ends = (s.patch.locate(np.vstack([s.starts, s.starts + s.steps]))[0] for s in strata)
    return np.vstack(list(ends))


def _covers(condition: Condition, points: Array) -> Array:
    """Tell which points lie on a flat surface of the condition."""
    covered = np.zeros(len(points), bool)
    for stratum in (stratum for surface in condition.surfaces for stratum in surface.strata()):
        if stratum.patch.dimension == 1:
            spans = [
                stratum.starts,
                stratum.starts + stratum.steps / 3,
                stratum.starts + stratum.steps,
            ]
        else:
            spans = [np.full((1, stratum.patch.dimension), s) for s in (0.0, 1 / 3, 1.0)]
        for start, third, stop in zip(*(stratum.patch.locate(s)[0] for s in spans), strict=True):
            low, high = np.minimum(start, stop) - NEAR, np.maximum(start, stop) + NEAR
            if np.allclose(third, (2 * start + stop) / 3) and (np.abs(stop - start) < NEAR).any():
                covered |= ((points >= low) & (points <= high)).all(axis=1)
    return covered


def contradictions(problem: Problem) -> list[Contradiction]:
    """Return where two conditions on one field meet and differ: each corner, or one on an edge."""
    found = []
    for first, second in combinations(problem.conditions, 2):
        field = given_field(first)
        if field is None or field != given_field(second):
            continue
        rims = [(_edges(a), b) for a, b in ((first, second), (second, first))]
        points = np.unique(np.vstack([p[_covers(b, p)] for p, b in rims]).round(6), axis=0)
        gaps = np.abs(given_values(problem, first, points) - given_values(problem, second, points))
        corners = points[gaps > _DISAGREEMENT][: 4 if problem.dimension <= 2 else 1]
        found += [Contradiction(first, second, field, point) for point in corners]
    return found
