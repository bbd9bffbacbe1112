"""A nonlinear first-order problem in a box, as densities, fluxes and sources.

Points are in unit coordinates, and states (fields, n) in the user's units.
"""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import Form, compiled
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.hyperbolic.jump_conditions import flux_jumps
from adaptive_dd.hyperbolic.waves import marching_directions
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.corners import given_field, given_values
from adaptive_dd.problem.statements.conditions import Condition


class Flux:
    """The flux along one axis at fixed points. Along the axis of time it is the density."""

    def __init__(self, law: "ConservationLaw", axis: int, points: Array) -> None:
        domain = law.problem.domain
        normals = np.broadcast_to(np.eye(domain.dimension)[axis] / domain.half, points.shape)
        places = [domain.to_user(points)] * 2
        self._forms = [(form.jets, form.at(places, normals)) for form in law.jumps]

    def jump(self, left: Array, right: Array) -> Array:
        """Return by how much the flux of `right` exceeds that of `left`."""
        sides = left, right
        return np.array(
            [form.values([sides[j.side][j.field] for j in jets]) for jets, form in self._forms]
        )

    def slopes(self, state: Array) -> Array:
        """Return its derivatives with respect to the fields, shape (n, equations, fields)."""
        found = np.zeros((state.shape[1], len(state), len(state)))
        for row, (jets, form) in enumerate(self._forms):
            for jet, slope in zip(jets, form.slopes([state[j.field] for j in jets]), strict=True):
                if jet.side:
                    found[:, row, jet.field] = slope
        return found


@dataclass(frozen=True)
class ConservationLaw:
    """It evolves along the axis `time`, which in a steady flow is a direction in space.

    Two laws are equal if their problems differ only in their scales, and so share a `domain`.
    """

    problem: Problem = field(compare=False)
    domain: Domain
    time: int
    jumps: tuple[Form, ...] = field(compare=False)

    @property
    def space(self) -> list[int]:
        return [axis for axis in range(self.problem.dimension) if axis != self.time]

    def rest(self, points: Array, state: Array) -> Array:
        """Return what the equations leave where the fields have no slope: minus the sources."""
        places = [self.problem.domain.to_user(points)]
        return np.array(
            [
                form.at(places).values([state[j.field] * (not j.order) for j in form.jets])
                for form in map(compiled, self.problem.equations)
            ]
        )

    def on_face(self, axis: int, side: float) -> list[Condition]:
        """Return the conditions that may hold on some of a face of the box."""
        return [c for c in self.problem.conditions if c.fixed.get(axis, side) == side]

    def given(self, axis: int, side: float, points: Array) -> Array:
        """Return the state that the conditions give at points of a face, and else NaN."""
        problem, state = self.problem, np.full((len(self.jumps), len(points)), np.nan)
        normals = np.broadcast_to(side * np.eye(problem.dimension)[axis], points.shape)
        for condition in self.on_face(axis, side):
            holds, k = np.zeros(len(points), bool), given_field(condition)
            for surface in condition.surfaces:
                middle, _ = surface.patch.locate(np.full((1, surface.patch.dimension), 0.5))
                if middle[0, axis] == side:
                    holds |= surface.keeps(points, normals)
            if holds.any():
                scaled = given_values(problem, condition, points[holds])
                state[k, holds] = problem.scales.offsets[k] + problem.scales.sizes[k] * scaled
        return state


@lru_cache(maxsize=4)
def conservation_law(problem: Problem) -> ConservationLaw | None:
    """Return the law of a problem that may have shocks, if only values on its box are given."""
    domain = problem.domain
    has_more = problem.hidden or problem.regions or problem.singular or problem.unknowns
    if not problem.may_have_shocks or has_more or domain.shapes or domain.map.stretches:
        return None
    forward = [int(each.argmax()) for each in marching_directions(problem) if each.max() > 0]
    jumps = [flux_jumps(equation) for equation in problem.equations]
    is_plain = all(
        given_field(each) is not None and all(abs(x) == 1 for x in each.fixed.values())
        for each in problem.conditions
    )
    if not (forward and is_plain and all(jumps) and len(jumps) == len(problem.fields)):
        return None
    law = ConservationLaw(problem, domain, forward[0], tuple(compiled(each[0]) for each in jumps))
    is_quasilinear = not any(jet.order for form in law.jumps for jet in form.jets)
    start = domain.spread(6).copy()
    start[:, law.time] = -1
    return law if is_quasilinear and np.isfinite(law.given(law.time, -1, start)).all() else None
