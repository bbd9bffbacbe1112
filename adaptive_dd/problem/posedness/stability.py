"""Whether the equations amplify short waves without limit, in the direction that they are marched.

With the coefficients frozen at a point, a wave exp(lambda t + i xi . x) solves the leading terms.
If the real part of lambda grows with the wavenumber, no solution is stable (Petrovsky's condition).
"""

from collections.abc import Iterator

import numpy as np

from adaptive_dd.arrays import Array, sobol
from adaptive_dd.expressions.symbols import Jet
from adaptive_dd.geometry.regions import unit_rows
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.posedness.findings import Coefficients, Finding, extent

_GROWTH = 1e-2
"""A growth rate below this share of the largest coefficient may be rounding in the eigenvalues."""


def directions_in_space(problem: Problem) -> Array:
    """Return unit vectors along each spatial axis, and many between them."""
    d, space = problem.dimension, list(problem.domain.space)
    vectors = np.zeros((32, d))
    vectors[:, space] = sobol(len(space), 5)
    return np.vstack([np.eye(d)[space], unit_rows(vectors)])


def unstable_evolution(problem: Problem) -> Iterator[Finding]:
    if problem.dimension == 1 or problem.evolution is None:
        return
    time, origin = problem.evolution
    order = problem.order(axis=time)
    timed = [jet for jet in problem.jets if jet.orders[time]]
    if order not in (1, 2) or any(jet.order != jet.orders[time] for jet in timed):
        return
    spatial = [jet for jet in problem.jets if not jet.orders[time] and jet.order]
    if order == 1 and len(problem.fields) == 1:  # Odd derivatives only turn the phase.
        spatial = [jet for jet in spatial if jet.order % 2 == 0]
    top = max((jet.order for jet in spatial), default=0)
    rates = [jet for jet in timed if jet.order == order]
    leading = [jet for jet in spatial if jet.order == top]
    points = problem.domain.spread(8)
    coefficients = Coefficients(problem, points)
    if not top or coefficients.varying.intersection([*rates, *leading]):
        return
    growing = _growing(problem, coefficients, rates, leading, -origin)
    if not growing.any():
        return
    t, place = problem.coordinates[time], extent(points[growing], problem)
    where = f" (at {place})" * bool(place and not growing.all())
    if order == 2 or top == 1:
        cause = f"the problem is elliptic in {t} and space{where}, but is given starting values"
        remedy = f'give conditions at both ends of {t} and set time = ""'
    else:
        cause = f"diffusion runs backward in {t}{where}"
        other = "end" if origin < 0 else "start"
        remedy = f"give the condition at the {other} of {t} instead"
    yield Finding(
        f"{cause}, so short waves grow without limit and no solution is stable; check the sign "
        f"of the derivative of order {top} in space, or {remedy}",
        proven=not problem.unknowns,
    )


def _growing(
    problem: Problem, coefficients: Coefficients, rates: list[Jet], leading: list[Jet], sense: float
) -> Array:
    """Tell at which of the points some direction of wave grows."""
    mass = coefficients.symbol(rates, np.full(problem.dimension, sense))
    growing = np.zeros(len(mass), bool)
    sizes = coefficients.size(leading)
    usable: Array = np.isfinite(mass.sum(axis=(1, 2)) + sizes.sum(axis=1))
    usable[usable] = np.linalg.det(mass[usable]) != 0
    for direction in directions_in_space(problem) if usable.any() else ():
        stiffness = 1j ** leading[0].order * coefficients.symbol(leading, direction)
        matrix = -np.linalg.solve(mass[usable], stiffness[usable])
        largest = np.abs(matrix).max(axis=(1, 2)) ** (1 / rates[0].order)
        growth = (np.linalg.eigvals(matrix) ** (1 / rates[0].order)).real.max(axis=1)
        # A degenerate operator leaves only rounding along some directions.
        floor = 1e-9 * np.abs(np.linalg.inv(mass[usable])).max(axis=(1, 2)) * sizes[usable].max(1)
        growing[usable] |= growth > np.maximum(_GROWTH * largest, floor ** (1 / rates[0].order))
    return growing
