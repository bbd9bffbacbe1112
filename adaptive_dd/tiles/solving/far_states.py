"""A start for Newton's method on an endless range: a front between the states at its two ends.

A constant state between them is often unstable, so that a step from it fills the range with waves.
"""

from dataclasses import dataclass

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.corners import given_field, given_values
from adaptive_dd.problem.statements.conditions import Condition


@dataclass(frozen=True, eq=False)
class Front:
    """`ends` holds, for some fields, the conditions at the lower and the upper end of `axis`."""

    problem: Problem
    axis: int
    ends: dict[int, tuple[Condition, Condition]]

    def values_near(self, tile: Tile, points: Array) -> Array:
        z, found = points[:, self.axis], np.zeros((len(points), len(self.problem.fields)))
        upper = (1 + np.tanh(2 * z / np.maximum(1 - np.abs(z), 1e-9))) / 2
        for field, pair in self.ends.items():
            for condition, share in zip(pair, (1 - upper, upper), strict=True):
                at_end = points.copy()
                at_end[:, self.axis] = condition.fixed[self.axis]
                found[:, field] += share * given_values(self.problem, condition, at_end)
        return np.nan_to_num(found)


def front_between_far_states(problem: Problem) -> Front | None:
    """Return the start of a steady nonlinear problem whose fields differ at -inf and at inf."""
    stretches = {} if problem.linear or problem.marching else problem.domain.map.stretches
    for axis in (axis for axis, stretch in stretches.items() if all(stretch.tails)):
        lower, upper = (
            {given_field(c): c for c in problem.conditions if c.fixed == {axis: end}}
            for end in (-1, 1)
        )
        ends = {k: (lower[k], upper[k]) for k in lower if k is not None and k in upper}
        if any(first.residual != last.residual for first, last in ends.values()):
            return Front(problem, axis, ends)
    return None
