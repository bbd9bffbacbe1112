"""Integrals and means: two orders on each cell, and halving of the cells on which they differ."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.symbols import folds
from adaptive_dd.outputs.integrand import Integrand, Reading
from adaptive_dd.outputs.resolving import on_lattice
from adaptive_dd.quadrature.charts import Cells, Chart
from adaptive_dd.quadrature.flats import Flat

HIGHEST_ORDER, _HIGHEST_WHEN_PROBED = 12, 6
"""Cells that are clipped at unknown places gain more from halving than from a high order."""

TOLERANCE = 1e-10
"""Of the integral of the absolute value. Quadrature also stops far below the solution's error."""

UNCANCELLED = 0.05
"""The share of the change's absolute integral that is added to it, lest it cancel by chance."""

_CLOUD_ERROR = 0.75
"""N scattered points give a surface's measure to about N to minus this power."""

_ROUNDS, _CHUNK = 40, 200_000
_VALUE, _MEASURE, _LOWER_VALUE, _LOWER_MEASURE, _SIZE, _CHANGE, _CHANGE_SIZE = range(7)
_RESPONSE, _HIDDEN = 7, 8
_PLACED_TO = 1e-14


def order_within(charts: Sequence[Chart], points: float) -> int:
    """Return the highest even order at which the charts' first cells have so many points."""

    def cost(order: int) -> int:
        return sum(c.cost * len(c.cells.kinds) * order ** len(c.lower) for c in charts)

    highest = HIGHEST_ORDER if all(c.cost == 1 for c in charts) else _HIGHEST_WHEN_PROBED
    return next((n for n in range(highest, 2, -2) if cost(n) <= points), 2)


@dataclass
class _Sums:
    """The cells of one chart, and each one's sums (cells, 9)."""

    chart: Chart
    integrand: Integrand
    order: int

    def __post_init__(self) -> None:
        self.spent = 0
        self.cells, self.sums = self.chart.cells, self._of(self.chart.cells)

    def _of(self, cells: Cells) -> Array:
        count = len(cells.kinds)
        parts = min(1 + count * self.order ** len(self.chart.lower) // _CHUNK, count)
        chunks = np.array_split(np.arange(count), parts) if count else []
        return np.vstack([np.zeros((0, 9)), *(self._of_few(cells.only(rows)) for rows in chunks)])

    def _of_few(self, cells: Cells) -> Array:
        integrand, count = self.integrand, len(cells.kinds)
        high = self.chart.nodes(cells, self.order)
        low = self.chart.nodes(cells, self.order - (3 if self.order > 6 else 1))
        values, lower = (integrand.values(each.points, each.normals) for each in (high, low))
        changes = integrand.changes(low.points, low.normals, lower)
        self.spent += self.chart.cost * len(values) + count
        columns = (
            *((high, values), (high, 1), (low, lower), (low, 1), (high, np.abs(values))),
            *((low, changes), (low, np.abs(changes))),
        )
        sums = [np.bincount(nodes.cells, nodes.weights * each, count) for nodes, each in columns]
        few = low.only(np.arange(0, len(lower), 7))
        responses = integrand.responses(few.points, few.normals)
        typical = responses @ few.weights / (few.weights.sum() or 1)
        return np.column_stack([*sums, typical * sums[_MEASURE], self._hidden(cells)])

    def _hidden(self, cells: Cells) -> Array:
        """Return how far the integrand ranges on each cell that a kink or a jump crosses.

        Both rules miss one that lies beyond their last nodes. A flat chart's cells end there.
        """
        levels, found = folds(self.integrand.form.expression), np.zeros(len(cells.kinds))
        if (
            not (levels and cells.lower.size)
            or isinstance(self.chart, Flat)
            or self.chart.scattered
        ):
            return found
        points, normals = on_lattice(self.chart, cells.lower, cells.upper)
        listed = [each.reshape(-1, points.shape[2]) for each in (points, normals)]
        places = self.integrand.problem.domain.to_user(listed[0])
        signs = np.array([evaluate(level, places) > 0 for level in levels], int)
        is_crossed = np.ptp(signs.reshape(len(levels), len(points), -1), axis=1).any(axis=0)
        values = self.integrand.values(*listed).reshape(len(points), -1)
        return np.where(is_crossed, np.nan_to_num(np.ptp(values, axis=0)), found)

    def errors(self, mean: float) -> Array:
        """Return each cell's error in the integral of the integrand less `mean`."""
        value, measure, lower_value, lower_measure = self.sums.T[:4]
        hidden = self.sums[:, _HIDDEN] * measure / (4 * self.order**2)
        return np.abs(value - lower_value - mean * (measure - lower_measure)) + hidden

    @property
    def is_far(self) -> Array:
        """Which cells reach to infinity. Halving them would only magnify the solution's error."""
        found, domain = np.zeros(len(self.sums), bool), self.integrand.problem.domain
        for axis, sign in domain.map.far_ends if not self.chart.is_curved else ():
            found |= sign * self.chart.locate(self.cells[sign > 0])[0][:, axis] >= 1
        return found

    @property
    def misplaced(self) -> float:
        """The edge of a tiny place, or a narrow weight, is only as sharp as its coordinates."""
        chart, extent = self.chart, 2 * self.integrand.problem.domain.half.min()
        across = self.sums[:, _MEASURE].sum() ** (1 / max(len(chart.lower), 1)) / extent
        shares = (self.cells.upper - self.cells.lower) / (chart.upper - chart.lower)
        narrowest = shares.min(axis=1, initial=across) + 1e-300
        return float(self.sums[:, _SIZE] @ np.minimum(_PLACED_TO / narrowest, 1e-4))

    def halve(self, chosen: Array) -> None:
        halves, kept = self.cells.only(chosen).halved(), self.cells.only(~chosen)
        self.cells = Cells(*map(np.concatenate, zip(kept, halves, strict=True)))
        self.sums = np.vstack([self.sums[~chosen], self._of(halves)])


def integral(
    integrand: Integrand, charts: Sequence[Chart], points: float, is_mean: bool = False
) -> Reading:
    """Return the integral or the mean, from about so many `points` at most."""
    order = order_within(charts, points / 2)
    parts = [_Sums(chart, integrand, order) for chart in charts]
    refinable = [part for part in parts if not part.chart.scattered]
    for done in range(_ROUNDS + 1):
        totals = np.vstack([part.sums for part in parts]).sum(axis=0)
        mean = is_mean * totals[_VALUE] / totals[_MEASURE]
        errors = np.concatenate([[0], *(part.errors(mean) * ~part.is_far for part in refinable)])
        enough = max(TOLERANCE * totals[_SIZE], 0.2 * UNCANCELLED * totals[_CHANGE_SIZE])
        spent = sum(part.spent for part in parts)
        cost = spent / sum(len(part.sums) for part in parts) * 2 ** len(charts[0].lower)
        affordable = int((points - spent) / cost / 2)
        if not errors.sum() > enough or affordable < 1 or done == _ROUNDS:
            break
        least = max(errors.max() / 30, np.sort(errors)[-affordable:][0])
        for part in refinable:
            part.halve(part.errors(mean) * ~part.is_far >= least)
    error = errors.sum() + sum(part.misplaced for part in parts)
    for part in parts:
        error += part.errors(mean) @ part.is_far
        if part.chart.scattered:
            bias = abs(part.sums[:, _VALUE] - mean * part.sums[:, _MEASURE]).sum()
            error += np.linalg.norm(part.errors(mean)) + bias / part.spent**_CLOUD_ERROR
    sums = totals[_VALUE], totals[_CHANGE], UNCANCELLED * totals[_CHANGE_SIZE], error
    figures = np.array([*sums, totals[_RESPONSE], totals[_SIZE]])
    return Reading(*(figures / (totals[_MEASURE] if is_mean else 1)).tolist())
