"""Divide a chart's cells until their nodes cannot miss a narrow peak of the integrand."""

from collections.abc import Iterator
from functools import partial
from itertools import product

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.intervals import Interval
from adaptive_dd.expressions.peaks import Peaks, peaks_along, steep_parts
from adaptive_dd.expressions.symbols import jets_in
from adaptive_dd.outputs.integrand import Integrand
from adaptive_dd.problem.data.peaks import (
    PlacedPeaks,
    Spans,
    coarseness_by_axis,
    peaks_of,
    ranges_of,
)
from adaptive_dd.quadrature.charts import Chart

_POINTS = 6
"""A cell is sure of about so many nodes along each parameter."""

_BULGE = 0.25
"""A smooth function passes its range on a cell's corners and middles by at most this share of
it."""

_ROUNDS = 80


def on_lattice(chart: Chart, lower: Array, upper: Array) -> tuple[Array, Array]:
    """Return the points and normals at the corners and middles of cells, shape (3^m, n, d) each."""
    shares = np.array(list(product((1e-9, 0.5, 1 - 1e-9), repeat=lower.shape[1])))[:, None]
    found = chart.locate((lower + shares * (upper - lower)).reshape(-1, lower.shape[1]))
    return found[0].reshape(len(shares), len(lower), -1), found[1].reshape(
        len(shares), len(lower), -1
    )


def _padded(values: Array, share: float) -> Interval:
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    return low - share * (high - low), high + share * (high - low)


def _by_position(chart: Chart, placed: PlacedPeaks, lower: Array, upper: Array) -> Interval:
    return placed.spans(*_padded(on_lattice(chart, lower, upper)[0], _BULGE * chart.is_curved))


def _by_solution(chart: Chart, argument: Integrand, lower: Array, upper: Array) -> Interval:
    points, normals = (each.reshape(-1, each.shape[2]) for each in on_lattice(chart, lower, upper))
    return _padded(argument.values(points, normals).reshape(-1, len(lower)), _BULGE)


def _peaks(chart: Chart, integrand: Integrand) -> Iterator[tuple[Peaks, Spans]]:
    expression, domain = integrand.form.expression, integrand.problem.domain
    for placed in peaks_of(expression, domain):
        yield placed.peaks, partial(_by_position, chart, placed)
    for z in filter(jets_in, steep_parts(expression)):
        spans = partial(
            _by_solution, chart, Integrand(integrand.problem, compiled(z), integrand.solution)
        )
        ends = _padded(np.concatenate(spans(*chart.cells[:2])), 2.0)
        if np.isfinite(ends).all():
            yield peaks_along(expression, z, ends, ranges_of(expression, domain)), spans


def resolve_peaks(chart: Chart, integrand: Integrand, most_cells: float) -> Array | None:
    """Divide the chart's cells. Return a point near which a peak is still too narrow for them."""
    for peaks, spans in _peaks(chart, integrand) if chart.cells.lower.size else ():
        for done in range(_ROUNDS + 1):
            cells = chart.cells
            is_wide = coarseness_by_axis(peaks, spans, cells.lower, cells.upper, _POINTS) > 0
            if not is_wide.any():
                break
            if chart.scattered or done == _ROUNDS or len(is_wide) > most_cells:
                middles = (cells.lower + cells.upper)[is_wide.any(axis=1)] / 2
                return chart.locate(middles[:1])[0][0]
            chart.cells = cells.halved(is_wide)
    return None
