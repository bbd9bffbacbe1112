"""What a check reports, and the coefficients that the checks reason from."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import quoted
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import Jet, jets_in
from adaptive_dd.geometry.domain import Surface
from adaptive_dd.geometry.positions import positions_of
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.conditions import Condition


@dataclass(frozen=True)
class Finding:
    """A sentence that names the place and the remedy. If it is not `proven`, it is a suspicion.

    Where conditions are missing, `bare` is the part of the boundary that lacks them.
    """

    text: str
    proven: bool
    bare: tuple[Surface, ...] = field(default=(), compare=False)


class Coefficients:
    """The slopes of the equations along each scaled jet, at some points in unit coordinates."""

    def __init__(self, problem: Problem, points: Array) -> None:
        self.count, self.fields = len(points), len(problem.fields)
        self.slopes: list[tuple[int, Jet, Array]] = []
        self.varying: set[Jet] = set()
        """The jets whose coefficients depend on the solution, and are taken at a typical state."""
        for row, form in enumerate(map(compiled, problem.equations)):
            offsets, factors = problem.scales.factors(form.jets)
            state = offsets + factors * np.array([[0.3 / (1 + jet.order)] for jet in form.jets])
            slopes = form.at([problem.domain.to_user(points)]).slopes(state) * factors
            self.slopes += [(row, *pair) for pair in zip(form.jets, slopes, strict=True)]
            self.varying |= {
                jet
                for jet in form.jets
                if not form.linear and jets_in(form.expression.diff(jet.symbol))
            }

    def symbol(self, jets: Sequence[Jet], directions: Array) -> Array:
        """Return the part of these jets, with each derivative replaced by a component of
        `directions` (n, d) or (d,): shape (n, equations, fields)."""
        matrix = np.zeros((self.count, self.fields, self.fields))
        with np.errstate(all="ignore"):
            for row, jet, slope in self.slopes:
                if jet in jets:
                    matrix[:, row, jet.field] += slope * np.prod(directions**jet.orders, axis=-1)
        return matrix

    def size(self, jets: Sequence[Jet]) -> Array:
        """Return the largest coefficient of these jets in each equation, shape (n, equations)."""
        sizes = np.zeros((self.count, self.fields))
        for row, jet, slope in self.slopes:
            if jet in jets:
                sizes[:, row] = np.maximum(sizes[:, row], np.abs(slope))
        return sizes


def jacobi_bound(problem: Problem, axis: int) -> int:
    """Return the most that the orders along an axis add up to, pairing equations with fields.

    That bounds the number of conditions which the system takes along the axis.
    """
    from scipy.optimize import linear_sum_assignment

    orders = np.full((len(problem.fields),) * 2, -1000)
    for row, equation in zip(orders, problem.equations, strict=True):
        for jet in compiled(equation).jets:
            row[jet.field] = max(row[jet.field], jet.orders[axis])
    return max(int(orders[linear_sum_assignment(-orders)].sum()), 0)


def extent(points: Array, problem: Problem) -> str:
    """Describe where some points in unit coordinates lie, leaving out axes that they fill."""
    domain, parts = problem.domain, []
    for axis, name in enumerate(domain.names):
        span = np.array([points[:, axis].min(), points[:, axis].max()])
        digits = 6 if np.ptp(span) < 1e-6 else 2
        ends = np.tile(points.mean(axis=0), (2, 1))
        ends[:, axis] = span.round(digits)
        low, high = positions_of(ends, domain)[:, axis]
        if np.ptp(span) < 1e-6:
            parts.append(f"{name} = {low if abs(low) > 1e-6 * domain.half[axis] else 0:.4g}")
        elif np.ptp(span) < 1.9:
            parts.append(f"{name} from about {low:.3g} to {high:.3g}")
    return ", ".join(parts)


def listed(conditions: Sequence[Condition]) -> str:
    return " and ".join(dict.fromkeys(quoted(condition.text) for condition in conditions))
