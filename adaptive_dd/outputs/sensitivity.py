"""How each output changes with the fields, to first order. Refinement is steered by that."""

from collections.abc import Iterator

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.outputs.integrals import order_within
from adaptive_dd.outputs.integrand import Integrand
from adaptive_dd.outputs.places import charts_of
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.outputs import Reduction
from adaptive_dd.tiles.adaptivity.duals import Functional
from adaptive_dd.tiles.fits import as_fit
from adaptive_dd.tiles.solving.solution import TileSolution

_POINTS = 4000


def _rule(reduction: Reduction, integrand: Integrand, fit: Fit) -> tuple[Array, Array, Array]:
    """Return the points, normals and weights with which a reduction sums its integrand."""
    if reduction.point is not None:
        return reduction.point[None], 0 * reduction.point[None], np.ones(1)
    charts = charts_of(reduction, fit.problem.domain, fit)
    rules = [chart.nodes(chart.cells, order_within(charts, _POINTS))[-3:] for chart in charts]
    points, normals, weights = map(np.concatenate, zip(*rules, strict=True))
    if reduction.kind in ("integral", "mean") or not len(points):
        return points, normals, weights
    sign = 1 if reduction.kind == "maximum" else -1
    best = [np.nan_to_num(sign * integrand.values(points, normals), nan=-np.inf).argmax()]
    return points[best], normals[best], np.ones(1)


def functionals_of(problem: Problem, on_tiles: TileSolution) -> Iterator[Functional]:
    """Yield the linear part of each reduction in the outputs, up to a constant factor."""
    fit = as_fit(problem, on_tiles)
    for reduction in {r.symbol: r for each in problem.outputs for r in each.reductions}.values():
        integrand = Integrand(problem, compiled(reduction.integrand), Corrected(fit))
        with np.errstate(all="ignore"):
            points, normals, weights = _rule(reduction, integrand, fit)
            if not (integrand.form.jets and len(points)):
                continue
            inside, slopes = points - NUDGE * normals, weights * integrand.slopes(points, normals)
        yield Functional(inside, fit.partition.label(inside), integrand.form.jets, slopes)
