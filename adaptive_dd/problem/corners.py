"""The values that conditions give the fields, and the corners at which they disagree."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import has_normal
from adaptive_dd.geometry.patches import Stratum
from adaptive_dd.problem.conditions import Condition
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.places import NEAR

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


class _Outline:
    """A condition's rim, as points, and its flat parts, as boxes: each traced once."""

    def __init__(self, condition: Condition) -> None:
        strata = [stratum for surface in condition.surfaces for stratum in surface.strata()]
        ends = (s.patch.locate(np.vstack([s.starts, s.starts + s.steps]))[0] for s in strata)
        self.condition, self.field = condition, given_field(condition)
        self.rim = np.vstack(list(ends))
        self.lower, self.upper = self.rim.min(axis=0) - NEAR, self.rim.max(axis=0) + NEAR
        self._boxes = [box for stratum in strata for box in _flat_boxes(stratum)]

    def covered(self, points: Array) -> Array:
        """Return those points that lie on a flat part."""
        kept = np.zeros(len(points), bool)
        for low, high in self._boxes:
            kept |= ((points >= low) & (points <= high)).all(axis=1)
        return points[kept]


def _flat_boxes(stratum: Stratum) -> Iterator[tuple[Array, Array]]:
    if stratum.patch.dimension == 1:
        spans = [stratum.starts + share * stratum.steps for share in (0.0, 1 / 3, 1.0)]
    else:
        spans = [np.full((1, stratum.patch.dimension), share) for share in (0.0, 1 / 3, 1.0)]
    for start, third, stop in zip(*(stratum.patch.locate(s)[0] for s in spans), strict=True):
        if np.allclose(third, (2 * start + stop) / 3) and (np.abs(stop - start) < NEAR).any():
            yield np.minimum(start, stop) - NEAR, np.maximum(start, stop) + NEAR


@lru_cache(maxsize=4)
def contradictions(problem: Problem) -> list[Contradiction]:
    """Return where two conditions on one field meet and differ: each corner, or one on an edge."""
    outlines = [_Outline(c) for c in problem.conditions if given_field(c) is not None]
    found = []
    for one, other in combinations(outlines, 2):
        apart = (one.lower > other.upper).any() or (other.lower > one.upper).any()
        if one.field is None or one.field != other.field or apart:
            continue
        first, second = one.condition, other.condition
        points = np.vstack([other.covered(one.rim), one.covered(other.rim)])
        points = np.unique(points.round(6), axis=0)
        gaps = np.abs(given_values(problem, first, points) - given_values(problem, second, points))
        corners = points[gaps > _DISAGREEMENT][: 4 if problem.dimension <= 2 else 1]
        found += [Contradiction(first, second, one.field, point) for point in corners]
    return found
