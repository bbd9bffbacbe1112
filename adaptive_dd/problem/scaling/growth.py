"""Scales for a solution that grows far from where it starts, as a population or a reaction does.

Its data say nothing of its size, so the smoothest mode is integrated roughly as an ODE.
"""

from dataclasses import replace
from itertools import accumulate

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import Jet, has_normal
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.scaling.scales import Scales

GROWTH = 3.0
"""A field is scaled anew only if it ranges this many times as far as its data suggest."""

_MAX_STEPS, _SEED = 600, 1e-4


def grown_scales(problem: Problem) -> Scales:
    scales, orders = problem.scales, _orders(problem)
    if problem.hidden or problem.domain.map or problem.links:
        return scales
    if problem.evolution is None or min(orders) == 0 or (problem.linear and problem.dimension > 1):
        return scales
    with np.errstate(all="ignore"):
        try:
            values = _course(problem, orders)
        except (np.linalg.LinAlgError, ValueError):
            return scales
    low, high = values.min(axis=0), values.max(axis=0)
    grew = np.isfinite(high - low) & (high - low > 2 * GROWTH) & ~scales.given
    offsets = np.where(grew, scales.offsets + scales.sizes * (high + low) / 2, scales.offsets)
    return replace(
        scales, offsets=offsets, sizes=scales.sizes * np.where(grew, (high - low) / 2, 1)
    )


def with_seeds_kept(problem: Problem) -> Problem:
    """Drop the offset of each field that starts from a tiny seed, which it would round away."""
    scales, orders = problem.scales, _orders(problem)
    if problem.evolution is None or min(orders) == 0 or problem.links or not scales.offsets.any():
        return problem
    plain = replace(problem, scales=replace(scales, offsets=0 * scales.offsets))
    firsts = [0, *accumulate(orders)]
    with np.errstate(all="ignore"):
        starts = np.abs(_start(plain, orders, firsts)[1][firsts[:-1]])
    is_seed = (starts > 0) & (starts < _SEED) & ~scales.given
    kept = replace(scales, offsets=scales.offsets * ~is_seed)
    return replace(problem, scales=kept) if is_seed.any() else problem


def _orders(problem: Problem) -> list[int]:
    axis = problem.evolution[0] if problem.evolution else 0
    return [problem.order(field, axis) for field in range(len(problem.fields))]


def _course(problem: Problem, orders: list[int]) -> Array:
    """Return the scaled fields along the way, shape (steps, fields)."""
    from scipy.integrate import LSODA

    assert problem.evolution is not None
    (axis, origin), firsts = problem.evolution, [0, *accumulate(orders)]
    point, state = _start(problem, orders, firsts)
    forms = [
        (form, *problem.scales.factors(form.jets)) for form in map(compiled, problem.equations)
    ]

    def slope(position: float, y: Array) -> Array:
        point[0, axis] = position
        matrix, residuals = np.zeros((len(orders), len(orders))), np.zeros(len(orders))
        for row, (form, offsets, factors) in enumerate(forms):
            tops = [jet.orders[axis] == orders[jet.field] for jet in form.jets]
            modes = np.array([_in_space(jet, axis) for jet in form.jets])
            lower = [
                0 if top else y[firsts[j.field] + j.orders[axis]]
                for j, top in zip(form.jets, tops, strict=True)
            ]
            placed, jets = (
                form.at([problem.domain.to_user(point)]),
                offsets + factors * (modes * lower)[:, None],
            )
            residuals[row] = placed.values(jets)[0]
            slopes = (placed.slopes(jets) * factors)[:, 0] * modes * tops
            np.add.at(matrix[row], [jet.field for jet in form.jets], slopes)
        change = np.roll(y, -1)
        change[np.array(firsts[1:]) - 1] = -np.linalg.solve(matrix, residuals)
        if not np.abs(change).max() < 1e30:
            raise ValueError("it blows up")
        return change

    course = [state]
    for end in {-1.0, 1.0} - {origin}:
        solver = LSODA(slope, origin, state, end, rtol=1e-3, atol=1e-6)
        while solver.status == "running" and len(course) < _MAX_STEPS:
            solver.step()
            course.append(solver.y)
    return np.array(course)[:, firsts[:-1]]


def _in_space(jet: Jet, axis: int) -> float:
    """Return what a jet's spatial derivatives do to the smoothest mode, at its crest."""
    return float(
        np.prod([((0.5j * np.pi) ** n).real for k, n in enumerate(jet.orders) if k != axis])
    )


def _start(problem: Problem, orders: list[int], firsts: list[int]) -> tuple[Array, Array]:
    """Return the point where the starting values are largest, and those values, scaled."""
    assert problem.evolution is not None
    (axis, origin), points = problem.evolution, problem.domain.spread(8).copy()
    points[:, axis] = origin
    states = np.zeros((firsts[-1], len(points)))
    for condition in problem.conditions:
        form = compiled(condition.residual)
        jet, plain = form.jets[0], len(form.jets) == 1 and not has_normal(condition.residual)
        if plain and condition.fixed == {axis: origin} and jet.orders[axis] < orders[jet.field]:
            offsets, factors = problem.scales.factors(form.jets)
            placed = form.at([problem.domain.to_user(points)])
            found = -placed.values(offsets) / (placed.slopes(offsets) * factors)[0]
            states[firsts[jet.field] + jet.orders[axis]] = found
    largest = np.argmax(states.sum(axis=0))
    return points[largest : largest + 1], states[:, largest]
