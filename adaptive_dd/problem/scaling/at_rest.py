"""The sources and the data of a problem: what its residuals are where every field is zero."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import Form, compiled
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.conditions import Condition


@dataclass(frozen=True, eq=False)
class Datum:
    """An equation's source, or the data of a condition on a face, with points where it applies."""

    problem: Problem
    form: Form
    points: Array
    normal: Array | None = None

    @property
    def free(self) -> Array:
        """Return whether each coordinate varies where the datum applies."""
        return np.ptp(self.points, axis=0) > 0

    def at(self, points: Array) -> Array:
        """Return the values, which are NaN outside the domain and where they are not finite."""
        domain = self.problem.domain
        normals = None if self.normal is None else self.normal + 0 * points
        placed = self.form.at([domain.to_user(points)], normals)
        values = placed.values(self.problem.scales.factors(self.form.jets)[0])
        return np.where(np.isfinite(values) & domain.is_near(points), values, np.nan)


def _flat_parts(condition: Condition) -> Iterator[tuple[Array, Array]]:
    """Yield points and normals for each part of a condition on which a coordinate is fixed."""
    points, normals = condition.sample(4096)
    if condition.fixed:
        yield points, normals
        return
    for axis, end in product(range(points.shape[1]), (-1, 1)):
        if (on_face := points[:, axis] == end).any():
            yield points[on_face], normals[on_face]


def data_at_rest(problem: Problem) -> Iterator[Datum]:
    domain = problem.domain
    for equation in problem.equations:
        yield Datum(problem, compiled(equation), domain.spread(15))
    for condition in problem.conditions:
        for points, normals in _flat_parts(condition) if condition.shift is None else ():
            normal = domain.normals_to_user(normals[:1])[0]
            yield Datum(problem, compiled(condition.residual), points, normal)
