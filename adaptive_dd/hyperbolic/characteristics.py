"""The characteristics and shocks that leave jumps in the data and contradictory corners."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import Polynomial

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.symbols import coordinate, switches
from adaptive_dd.geometry.jumps import cuts_along
from adaptive_dd.geometry.regions import Curve, Cut, Numbers, Plane, numbers
from adaptive_dd.hyperbolic.riemann import riemann_waves
from adaptive_dd.hyperbolic.waves import marching_directions, wave_speeds
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.corners import contradictions, given_field, given_values
from adaptive_dd.problem.statements.conditions import NEAR

_BESIDE = 1e-6
_PATH_STEPS, _CURVE_DEGREE = 64, 8
_MAX_CROSSINGS = 6


@dataclass(frozen=True)
class Front:
    """A cut through `anchor`. A shock's place is only a first guess, to be fitted."""

    cut: Cut
    anchor: Numbers
    is_shock: bool


@dataclass(frozen=True, eq=False)
class _Break:
    """A place where the data break: they differ on the two sides of `across`."""

    point: Array
    across: Array


def anchor_points(problem: Problem) -> list[Array]:
    """Return the points from which a front may start."""
    return [
        origin.point
        for forward in marching_directions(problem)[:1]
        for origin in _breaks(problem, forward)
    ]


def fronts(problem: Problem) -> list[list[Front]]:
    """Return sets of cuts to try: all fronts together, then each family of waves alone."""
    if problem.dimension < 2:
        return []
    for forward in marching_directions(problem):
        families = [_fronts_from(problem, origin, forward) for origin in _breaks(problem, forward)]
        together = [front for family in families for wave in family for front in wave]
        if together:
            count = max(map(len, families))
            alone = [
                [f for family in families if k < len(family) for f in family[k]]
                for k in range(count)
            ]
            return [together, *alone] if count > 1 and not problem.linear else [together]
    return []


def _breaks(problem: Problem, forward: Array) -> Iterator[_Break]:
    d, domain = problem.dimension, problem.domain
    found: list[_Break] = []
    for condition in problem.conditions:
        if len(condition.fixed) != 1:
            continue
        ((axis, position),) = condition.fixed.items()
        on_face = {coordinate(axis): float(domain.to_user(np.full(d, position))[axis])}
        for cut in cuts_along((s.xreplace(on_face) for s in switches(condition.residual)), domain):
            if isinstance(cut, Plane):
                point, across = cut.offset * np.array(cut.normal), np.array(cut.normal)
                point[axis] = position
                found.append(_Break(point, across if forward[axis] else np.eye(d)[axis]))
    for axis in problem.periodic:
        across = np.eye(d)[axis]
        ends = [side * across - forward for side in (-1, 1)]
        if np.ptp([_state(problem, end, forward) for end in ends], axis=0).max() > _BESIDE:
            found += [_Break(end, across) for end in ends]
    for clash in contradictions(problem):
        walls = [k for c in (clash.first, clash.second) for k in c.fixed if not forward[k]]
        for axis in walls or np.flatnonzero((np.abs(clash.point) == 1) & (forward == 0)).tolist():
            found.append(_Break(clash.point, np.eye(d)[axis]))
    yield from {
        numbers(np.r_[origin.point, origin.across].round(9)): origin for origin in found
    }.values()


def _state(problem: Problem, point: Array, forward: Array) -> Array:
    """Return the scaled fields that the conditions give near `point`."""
    state = np.zeros(len(problem.fields))
    wraps = np.isin(np.arange(len(point)), problem.periodic) & (np.abs(point) > 1)
    point = np.where(wraps, point - 2 * np.sign(point), point)
    outside = np.flatnonzero(np.abs(point) > 1)
    point = np.clip(point, -1, 1)
    # Past a wall the wall's own condition has the last word; elsewhere the inflow has.
    for condition in sorted(
        problem.conditions,
        key=lambda c: (any(k in outside for k in c.fixed), any(forward[k] for k in c.fixed)),
    ):
        here = all(abs(point[k] - position) < NEAR for k, position in condition.fixed.items())
        if (
            here
            and (condition.fixed or len(outside))
            and (field := given_field(condition)) is not None
        ):
            state[field] = np.nan_to_num(given_values(problem, condition, point[None])[0])
    return state


def _fronts_from(problem: Problem, origin: _Break, forward: Array) -> list[list[Front]]:
    """Return the fronts of each family of waves that enters the domain."""
    found: list[list[Front]] = []
    last: Numbers = ()
    for family, speeds in enumerate(_waves(problem, origin, forward)):
        if len(speeds) == len(last) and np.allclose(speeds, last):
            continue
        cuts: list[Cut] = []
        for speed in speeds:
            if problem.domain.is_near(
                (origin.point + 1e-3 * (forward + speed * origin.across))[None], 0
            )[0]:
                cuts += _followed(problem, origin, forward, family, speed)
        is_shock, last = not problem.linear and len(speeds) == 1, speeds
        if cuts:
            found.append(
                [Front(cut, numbers(origin.point), is_shock and cut == cuts[0]) for cut in cuts]
            )
    return found


def _waves(problem: Problem, origin: _Break, forward: Array) -> list[Numbers]:
    """Return each family's speeds: one for a jump, and two for the edges of a fan."""
    left, right = (
        _state(problem, origin.point + s * _BESIDE * origin.across, forward) for s in (-1, 1)
    )
    is_system = len(problem.fields) > 1
    # Past a wall only part of the state is given, so there is no Riemann problem to solve.
    at_wall = (
        abs(origin.point @ origin.across) > 1 - NEAR
        and not origin.across[[*problem.periodic]].any()
    )
    if is_system and problem.order() == 1 and not problem.linear and not at_wall:
        solved = riemann_waves(problem, origin.point, forward, origin.across, left, right)
        if solved is not None:
            return solved
    # The mean speed along the path between the two states is Rankine-Hugoniot's, for one field.
    states = np.linspace(left, right, 33)
    points, normals = (
        np.tile(vector, (len(states), 1)) for vector in (origin.point, origin.across)
    )
    speeds = wave_speeds(problem, points, states, forward, normals)
    return [
        (along[0], along[-1])
        if not is_system and along[0] < along[-1] - 1e-9
        else (np.trapezoid(along) / (len(along) - 1),)
        for along in (() if speeds is None else speeds.T)
    ]


def _followed(
    problem: Problem, origin: _Break, forward: Array, family: int, speed: float
) -> list[Cut]:
    """Return the front as a curve if it bends, else as a plane and its periodic images."""
    normal = origin.across - speed * forward
    if (
        problem.linear
        and problem.dimension == 2
        and (curve := _bent(problem, origin, forward, family))
    ):
        return [curve]
    steps = [
        2 * np.sign(-speed * origin.across[k]) * np.eye(len(normal))[k] for k in problem.periodic
    ]
    images = [
        origin.point + n * step for step in steps if step.any() for n in range(1, _MAX_CROSSINGS)
    ]
    planes = [Plane.through(point, normal) for point in [origin.point, *images]]
    return [plane for plane in planes if abs(plane.offset) < np.abs(plane.normal).sum() - NEAR]


def _bent(problem: Problem, origin: _Break, forward: Array, family: int) -> Curve | None:
    """Integrate a characteristic of a linear problem by Runge-Kutta, and fit it."""
    along = int(np.argmax(np.abs(forward)))
    state = np.zeros((1, len(problem.fields)))

    def direction(point: Array) -> Array:
        speeds = wave_speeds(
            problem, np.clip(point, -1, 1)[None], state, forward, origin.across[None]
        )
        return forward + (np.nan if speeds is None else speeds[0, family]) * origin.across

    path, step = [origin.point], 2 / _PATH_STEPS
    while len(path) <= _PATH_STEPS and np.abs(path[-1]).max() <= 1 + NEAR:
        slopes = [direction(path[-1])]
        for share in (0.5, 0.5, 1.0):
            slopes.append(direction(path[-1] + share * step * slopes[-1]))
        path.append(path[-1] + step * np.average(slopes, axis=0, weights=[1, 2, 2, 1]))
    points = np.array(path[: None if np.abs(path[-1]).max() <= 1 + NEAR else -1])
    if (
        len(points) < 4
        or not np.isfinite(points).all()
        or np.abs(np.diff(points, 2, 0)).max() < 1e-12
    ):
        return None
    degree = min(_CURVE_DEGREE, len(points) // 3)
    fitted = Polynomial.fit(points[:, along], points[:, 1 - along], degree).convert()
    fitted += origin.point[1 - along] - fitted(origin.point[along])
    return Curve(1 - along, along, numbers(fitted.coef))
