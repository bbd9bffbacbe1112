"""How each output changes with the fields, to first order. Refinement is steered by that."""

from collections.abc import Iterator, Sequence

import numpy as np

from adaptive_dd.arrays import Array, rms
from adaptive_dd.expressions.form import compiled
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.outputs.integrals import order_within
from adaptive_dd.outputs.integrand import Integrand
from adaptive_dd.outputs.resolving import resolve_peaks
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.outputs import Reduction
from adaptive_dd.quadrature.charts import Chart
from adaptive_dd.quadrature.places import charts_of
from adaptive_dd.tiles.adaptivity.duals import Functional
from adaptive_dd.tiles.fits import as_fit
from adaptive_dd.tiles.solving.solution import TileSolution

_POINTS = 4000


def _linear_part(
    reduction: Reduction, integrand: Integrand, charts: Sequence[Chart]
) -> tuple[Array, Array]:
    """Return points (n, d), and the weights (jets, n) of the scaled jets there in a reduction."""
    if reduction.point is not None:
        points, normals, weights = reduction.point[None], 0 * reduction.point[None], np.ones(1)
    else:
        rules = [chart.nodes(chart.cells, order_within(charts, _POINTS))[-3:] for chart in charts]
        points, normals, weights = map(np.concatenate, zip(*rules, strict=True))
    if reduction.kind in ("maximum", "minimum") and len(points):
        best = [np.nan_to_num(integrand.values(points, normals), nan=-np.inf).argmax()]
        points, normals, weights = points[best], normals[best], np.ones(1)
    weights = weights / (weights.sum() if reduction.kind == "mean" else 1)
    return points - NUDGE * normals, weights * integrand.slopes(points, normals)


def noise_in(
    reduction: Reduction, integrand: Integrand, charts: Sequence[Chart], responses: Fit | None
) -> float:
    """Return the root mean square of what the `responses` to noise would do to a reduction."""
    jets = integrand.form.jets
    if responses is None or not jets:
        return 0.0
    points, weights = _linear_part(reduction, integrand, charts)
    table = responses.jets(points, [jet.orders for jet in jets])
    table = table.reshape(-1, len(integrand.problem.fields), len(jets), len(points))
    return rms(
        np.einsum("pjn,jn->p", table[:, [jet.field for jet in jets], range(len(jets))], weights)
    )


def functionals_of(problem: Problem, on_tiles: TileSolution) -> Iterator[Functional]:
    """Yield the linear part of each reduction in the outputs."""
    fit = as_fit(problem, on_tiles)
    for reduction in {r.symbol: r for each in problem.outputs for r in each.reductions}.values():
        form = compiled(reduction.integrand * (-1 if reduction.kind == "minimum" else 1))
        integrand = Integrand(problem, form, Corrected(fit))
        if not form.jets:
            continue
        with np.errstate(all="ignore"):
            charts = charts_of(reduction, problem.domain, fit) if reduction.point is None else []
            for chart in charts:
                resolve_peaks(chart, integrand, _POINTS / 8)
            points, weights = _linear_part(reduction, integrand, charts)
        if len(points):
            yield Functional(points, fit.partition.label(points), form.jets, weights)
