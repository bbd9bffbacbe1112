"""Make a problem well posed where observations stand in for its missing conditions.

Each missing starting or boundary value becomes one more unknown, with a condition that sets the
field to it. These unknowns are called stand-ins.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import permutations

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.expressions.lookups import Supplied
from adaptive_dd.expressions.symbols import Jet, coordinate, jets_in, unknown_constant
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.boundary import boundary_counts, conditions_needed
from adaptive_dd.problem.posedness.corners import given_field
from adaptive_dd.problem.posedness.ordinary import ordinary_counts
from adaptive_dd.problem.posedness.start import starting_values
from adaptive_dd.problem.scaling.scales import WAVENUMBER
from adaptive_dd.problem.statements.conditions import Condition
from adaptive_dd.problem.statements.places import NEAR, Place
from adaptive_dd.problem.statements.point_sources import with_singular
from adaptive_dd.problem.statements.unknowns import Unknown

_RIM_POINTS = 24
_BESIDE = 1 - 1e-4
"""A point on a face, times this, is just off the face."""


@dataclass(frozen=True, eq=False)
class StandIn(Unknown):
    """A missing value of a field, which `text` describes. It is expected to vary by `size`."""

    text: str = ""
    size: float = 1.0


@dataclass
class _Open(Place):
    """The part of a place where `lacks(points, normals)` holds."""

    lacks: Callable[[Array, Array], Array] | None = None

    def holds(self, points: Array, normals: Array) -> Array:
        kept = super().holds(points, normals)
        return kept & self.lacks(points, normals) if self.lacks and len(points) else kept


@lru_cache(maxsize=16)
def completed(problem: Problem) -> Problem:
    """Return the problem with a stand-in wherever it has too few conditions."""
    if problem.dimension == 1:
        return _with_point_values(problem)
    return _with_boundary_values(_with_starting_values(problem))


def _unobserved(problem: Problem) -> Problem:
    """Return the problem as the counts of conditions would see it without its observations."""
    return replace(problem, observations=None)


def _along(problem: Problem, field: int, axis: int, order: int) -> Jet:
    return Jet(field, (0,) * problem.dimension).along(axis, order)


def _with_point_values(problem: Problem) -> Problem:
    """Complete an ODE: all at one point if it is marched from there, and else at both ends."""
    orders = [problem.order(field) for field in range(len(problem.fields))]
    is_marched = problem.domain.time is not None or max(orders) == 1
    start = problem.evolution[1] if problem.evolution else -1.0
    for order in range(max(orders)):
        for end in (start,) if is_marched else (-1.0, 1.0):
            for field in (field for field, most in enumerate(orders) if order < most):
                jet = _along(problem, field, 0, order)
                here = (c for c in problem.conditions if c.fixed.get(0) == end or c.places[1:])
                stated = any(
                    jet == max(jets_in(c.residual), key=lambda each: each.order)
                    and c.covers(np.array([[end]]), np.array([[end]]))[0]
                    for c in here
                )
                if not stated and any(ordinary_counts(_unobserved(problem))):
                    place = _Open(problem.regions, {0: end})
                    problem = _with_stand_in(problem, jet, place, "end" if end > start else "start")
    return problem


def _with_starting_values(problem: Problem) -> Problem:
    time = problem.domain.time
    if time is None or not any(starting_values(_unobserved(problem))):
        return problem
    start, given = problem.evolution[1] if problem.evolution else -1.0, problem.conditions

    def lacks(jet: Jet, points: Array, normals: Array) -> Array:
        lacking = problem.exists(points)[:, jet.field]
        for condition in (c for c in given if c.fixed.get(time) == start):
            if jet in jets_in(condition.residual):
                lacking = lacking & ~condition.covers(points, 0 * normals)
        return lacking

    for field in range(len(problem.fields)):
        for order in range(problem.order(field, time)):
            jet = _along(problem, field, time, order)
            place = _Open(problem.regions, {time: start}, lacks=partial(lacks, jet))
            problem = _with_stand_in(problem, jet, place, "start")
    return problem


def _with_boundary_values(problem: Problem) -> Problem:
    """Give a value to the fields that the conditions at a point speak of least."""
    if not any(boundary_counts(_unobserved(problem))):
        return problem
    given, space, fields = problem, problem.domain.space, range(len(problem.fields))
    spatial = [jet for jet in given.jets if sum(jet.orders[k] for k in space) == jet.order]
    leading = [jet for jet in spatial if jet.order == max(each.order for each in spatial)]
    on_walls = [c for c in given.conditions if given.domain.time not in c.fixed]

    def lacks(field: int, points: Array, normals: Array) -> Array:
        missing = conditions_needed(given, leading, points, normals)[0].copy()
        mentions = np.where(given.exists(points - 10 * NUDGE * normals), 0.0, np.inf)
        mentions[:, sorted(set(fields) - {jet.field for jet in leading})] = np.inf
        for condition in on_walls:
            covered = condition.covers(points, normals)
            if condition.shift is not None:
                covered = covered | condition.covers(points - condition.shift, -normals)
            missing -= covered
            for mentioned in {jet.field for jet in jets_in(condition.residual)}:
                mentions[covered, mentioned] += np.inf if given_field(condition) is not None else 1
        ranks = mentions.argsort(axis=1, kind="stable").argsort(axis=1)
        return (ranks[:, field] < missing) & np.isfinite(mentions[:, field])

    sides: dict[str, dict] = {"boundary": {"named": ["boundary"]}}
    if len(space) == 1:
        sides = {"left": {"fixed": {space[0]: -1.0}}, "right": {"fixed": {space[0]: 1.0}}}
    for field in fields:
        for side, where in sides.items():
            place = _Open(given.regions, **where, lacks=partial(lacks, field))
            problem = _with_stand_in(problem, _along(given, field, 0, 0), place, side)
    return problem


def _with_stand_in(problem: Problem, jet: Jet, place: Place, side: str) -> Problem:
    """Set a jet equal to a new unknown on a place, unless the place is empty."""
    try:
        surfaces = tuple(place.surfaces(problem.periodic, needs_normal=False))
    except InputError:
        return problem
    condition = Condition("", sp.S.Zero, surfaces, place.fixed, None, (place,))
    points, domain = condition.sample(256)[0], problem.domain
    axes = np.flatnonzero(np.ptp(points, axis=0) > NEAR).tolist()
    letters = "".join(name * n for name, n in zip(domain.names, jet.orders, strict=True))
    quantity = problem.fields[jet.field] + f"_{letters}" * bool(letters)
    name, user = f"{quantity}_{side}", domain.to_user(points)[0]
    while name in problem.values:
        name += "_"
    at = " and ".join(f"{domain.names[k]} = {user[k]:g}" for k in place.fixed)
    text = f"{quantity} at {at}" if at else f"{quantity} on the boundary"
    symbol = (
        Supplied(name)(*map(coordinate, axes)) if axes else unknown_constant(len(problem.unknowns))
    )
    (guess,), (size,) = (part[0] for part in problem.scales.factors([jet]))
    if not axes and not jet.order:
        guess = _nearest_observed(problem, jet.field, points[0], guess + size / 2)
    of, size = tuple(domain.names[k] for k in axes), size * WAVENUMBER**jet.order
    unknown = StandIn(name, symbol, of, float(guess), text=text, size=float(size))
    residual = with_singular(jet.symbol - symbol, problem.symbolic.singular_part)
    condition = replace(condition, text=f"{text}, as fitted", residual=residual)
    return replace(
        problem,
        unknowns=(*problem.unknowns, unknown),
        values={**problem.values, name: unknown.guess},
        symbolic=replace(problem.symbolic, conditions=(*problem.symbolic.conditions, condition)),
    ).with_unknowns({})


def _nearest_observed(problem: Problem, field: int, point: Array, default: float) -> float:
    assert problem.observations is not None
    values = problem.observations.values[:, field]
    distances = np.linalg.norm(problem.observations.points - point, axis=1)
    observed = np.isfinite(values)
    return float(values[observed][distances[observed].argmin()]) if observed.any() else default


def continuity_at_rims(problem: Problem) -> Iterator[tuple[sp.Expr, Array]]:
    """Yield a difference that must vanish where a stand-in meets another value of its field.

    Each comes with its points (n, d). A jump there would make the solution singular.
    """
    stand_ins = [unknown for unknown in problem.unknowns if isinstance(unknown, StandIn)]
    values = []
    for condition, symbolic in zip(problem.conditions, problem.symbolic.conditions, strict=True):
        if (field := given_field(condition)) is not None and condition.shift is None:
            value, residual = _along(problem, field, 0, 0).symbol, symbolic.residual
            values.append((condition, field, -residual.subs(value, 0) / residual.diff(value)))
    for (first, field, one), (second, other_field, other) in permutations(values, 2):
        is_fitted = any(unknown.of and unknown.appears_in(one - other) for unknown in stand_ins)
        if field != other_field or not is_fitted:
            continue
        for fixed in (place.fixed for place in second.places if len(place.fixed) == 1):
            ((axis, position),) = fixed.items()
            points, normals = first.sample(_RIM_POINTS)
            points[:, axis] = position * _BESIDE
            kept = first.covers(points, normals) & (normals[:, axis] == 0)
            kept &= problem.domain.faces_out(points, normals) | ~normals.any(axis=1)
            points[:, axis], across = position, np.arange(problem.dimension) == axis
            outward = np.tile(across * position * (axis != problem.domain.time), (len(points), 1))
            kept &= second.covers(points * np.where(across, 1, _BESIDE), outward)
            if kept.any():
                yield one - other, np.unique(points[kept].round(12), axis=0)
