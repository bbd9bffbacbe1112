"""A reduction's integrand on a solution, and what is known of its error at each point."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import Form, PlacedForm
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.scaling.scales import WAVENUMBER

ROUNDING = 1e-9
"""The error of the scaled fields that two solutions may share, as both step this far off walls."""


class Reading(NamedTuple):
    """One number taken from a solution.

    `change` is what it differs by on the solution that checks it, with its sign. `cancelled` is
    what that change could hide by cancellation, and `error` is that of quadrature or optimisation.
    `response` is what an error of size 1 in the scaled fields would do to it, and `size` is its own
    size without cancellation. `peak` is the point at which it seems to grow without bound, `place`
    that at which an extreme lies, and `unseen` one at which a peak of the integrand was too narrow
    for the nodes. `noise` is how far residuals of the size that is left would move it. A point
    `is_outside` if a range that was unknown has turned out not to hold it.
    A reading `is_faceted` if it goes by the domain's own surfaces, and not by those of cells.
    """

    value: float
    change: float
    cancelled: float
    error: float
    response: float
    size: float
    peak: Array | None = None
    place: Array | None = None
    unseen: Array | None = None
    noise: float = 0.0
    is_outside: bool = False
    is_faceted: bool = False


@dataclass(frozen=True, eq=False)
class Integrand:
    """Methods take unit points and normals (n, d); a zero normal marks a point of a volume."""

    problem: Problem
    form: Form
    solution: Corrected
    check: Corrected | None = None

    def _placed(self, points: Array, normals: Array) -> PlacedForm:
        domain = self.problem.domain
        return self.form.at([domain.to_user(points)], domain.normals_to_user(normals))

    def _state(self, solution: Corrected, points: Array) -> Array:
        """Return the jets that the form reads, in the user's units: shape (jets, n)."""
        jets = self.form.jets
        if not jets or not len(points):
            return np.zeros((len(jets), len(points)))
        orders = sorted({jet.orders for jet in jets})
        table = solution.jets(points, orders)
        offsets, factors = solution.problem.scales.factors(jets)
        return offsets + factors * [table[jet.field, orders.index(jet.orders)] for jet in jets]

    def _on(self, solution: Corrected, points: Array, normals: Array) -> Array:
        """A surface is approached from inside, in two steps whose error is extrapolated away."""

        def at(inside: Array) -> Array:
            return self._placed(inside, normals).values(self._state(solution, inside))

        near = at(points - NUDGE * normals)
        return 2 * near - at(points - 2 * NUDGE * normals) if normals.any() else near

    def values(self, points: Array, normals: Array) -> Array:
        return self._on(self.solution, points, normals)

    def changes(self, points: Array, normals: Array, values: Array) -> Array:
        """Return the `values` less those on the check."""
        return values - self._on(self.check, points, normals) if self.check else 0 * values

    def slopes(self, points: Array, normals: Array) -> Array:
        """Return the values' derivatives by the jets of the scaled fields, shape (jets, n)."""
        inside = points - NUDGE * normals
        slopes = self._placed(inside, normals).slopes(self._state(self.solution, inside))
        factors = self.solution.problem.scales.factors(self.form.jets)[1]
        return np.nan_to_num(factors * slopes, posinf=0, neginf=0)

    def responses(self, points: Array, normals: Array) -> Array:
        """Return what a smooth error of size 1 in the scaled fields would do to the values."""
        sizes = WAVENUMBER ** np.array([jet.order for jet in self.form.jets])
        return sizes @ np.abs(self.slopes(points, normals))
