"""Values at points, and extremes: the best nodes of a rule, and then a local search from each."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from adaptive_dd.arrays import Array, rms, sobol
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.outputs.integrals import order_within
from adaptive_dd.outputs.integrand import Integrand, Reading
from adaptive_dd.problem.model import Problem
from adaptive_dd.quadrature.charts import Chart

UNCANCELLED = 0.5
"""The share of the typical change around a point that is added, lest it vanish there by chance."""

_ELITE, _LOG2_TRIES, _WIDENING, _TOLERANCE = 10, 7, 2.2, 1e-11
_NEAR_A_SOURCE = 1e-5, 1e-4


class Summit(NamedTuple):
    """The best value found, how far the next best lie below it, and where it is."""

    value: float
    spread: float
    chart: Chart
    parameters: Array
    reach: Array


class _Landscape(Protocol):
    def values(self, points: Array, normals: Array) -> Array: ...


class _SingularSize(NamedTuple):
    """The size of the fields' singular parts, whose summits are the point sources."""

    problem: Problem

    def values(self, points: Array, normals: Array) -> Array:
        return np.abs(self.problem.singular_values(points)).sum(axis=1)


def _heights(integrand: _Landscape, chart: Chart, parameters: Array) -> Array:
    """Return the integrand, or minus infinity outside the place."""
    points, normals, kept = chart.locate(parameters)
    heights = np.full(len(points), -np.inf)
    heights[kept] = integrand.values(points[kept], normals[kept])
    return np.where(np.isnan(heights), -np.inf, heights)


def _around(chart: Chart, parameters: Array, steps: Array) -> Array:
    return np.clip(parameters + steps, chart.lower, chart.upper)


def _climbed(integrand: _Landscape, start: Summit, rounds: int, enough: float) -> Summit:
    """Try points around the best so far, in a cloud that takes the shape of the best steps.

    That is the cross-entropy method. It needs no derivative, and follows ridges and curved walls.
    """
    best, m = start, len(start.parameters)
    shape = np.diag(start.reach)
    for done in range(rounds if m and not start.chart.scattered else 0):
        tried = _around(best.chart, best.parameters, sobol(m, _LOG2_TRIES, done % 8) @ shape)
        heights = _heights(integrand, best.chart, tried)
        elite = np.argsort(-heights)[:_ELITE]
        steps = np.vstack([tried[elite] - best.parameters, 0.2 * shape])
        shape = _WIDENING * np.linalg.qr(steps).R / np.sqrt(_ELITE)
        if heights[elite[0]] > best.value:
            best = best._replace(value=heights[elite[0]], parameters=tried[elite[0]])
        if np.isfinite(heights[elite[-1]]):
            best = best._replace(spread=best.value - heights[elite[-1]])
            if best.spread <= enough:
                break
    return best


def _starts(
    integrand: _Landscape, charts: Sequence[Chart], points: float, count: int
) -> tuple[list[Summit], float]:
    """Return the best node of each of the best cells, and the range of all the values."""
    order, starts, lowest = order_within(charts, points), [], np.inf
    for chart in charts:
        nodes = chart.nodes(chart.cells, order)
        values = integrand.values(nodes.points, nodes.normals)
        ranked = np.argsort(-values)[: np.count_nonzero(~np.isnan(values))]
        if len(ranked):
            lowest = min(lowest, values[ranked[-1]])
            spread = values[ranked[0]] - values[ranked[:_ELITE][-1]]
            firsts = np.sort(np.unique(nodes.cells[ranked], return_index=True)[1])
            sizes = 3 / order * (chart.cells.upper - chart.cells.lower)
            starts += [
                Summit(values[k], spread, chart, nodes.parameters[k], sizes[nodes.cells[k]])
                for k in ranked[firsts[:count]]
            ]
    starts.sort(key=lambda start: -start.value)
    return starts[:count], starts[0].value - lowest if starts else np.nan


def _keeps_growing(integrand: Integrand, summit: Summit, reach: Array) -> bool:
    """Tell whether the rise over each fourfold approach stays as large as over the one before.

    It falls 16-fold toward a smooth summit, 4-fold toward an edge, and not toward a logarithm.
    """
    ways = sobol(len(reach), 6) / np.abs(sobol(len(reach), 6)).max(axis=1, keepdims=True)
    levels = []
    for factor in (1, 4, 16, 64):
        tried = summit.parameters + factor * reach * ways
        tried = tried[((tried > summit.chart.lower) & (tried < summit.chart.upper)).all(axis=1)]
        heights = _heights(integrand, summit.chart, tried) if len(tried) else tried[:, 0]
        if not np.isfinite(heights).any():
            return False
        levels.append(heights[np.isfinite(heights)].mean())
    rises = -np.diff(levels)
    return bool(rises.min() > 1e-3 * abs(levels[0]) and (rises[:-1] > 0.8 * rises[1:]).all())


def _unbounded_at_a_source(
    integrand: Integrand, charts: Sequence[Chart], points: float, effort: int
) -> Array | None:
    """Return a point source toward which the integrand grows, even if no node has shown that."""
    size = _SingularSize(integrand.problem)
    for start in _starts(size, charts, points, effort)[0] if integrand.problem.singular else ():
        source, m = _climbed(size, start, 15 + 8 * effort, 0.0), len(start.parameters)
        if m and any(_keeps_growing(integrand, source, np.full(m, r)) for r in _NEAR_A_SOURCE):
            return source.chart.locate(source.parameters[None])[0][0]
    return None


def maximum(integrand: Integrand, charts: Sequence[Chart], points: float, effort: int) -> Reading:
    """Return the largest value. `effort` is the number of places from which it is sought."""
    starts, span = _starts(integrand, charts, points / 2, effort)
    if not starts:
        return Reading(np.nan, np.nan, np.nan, np.nan, np.nan, np.nan)
    rounds, enough = 15 + 8 * effort, _TOLERANCE * span
    best = max((_climbed(integrand, start, rounds, enough) for start in starts), key=lambda s: s[0])
    chart, m = best.chart, len(best.parameters)
    steps = np.vstack([np.zeros(m), best.reach * sobol(m, 6)]) if m else np.zeros((1, 0))
    near, normals, kept = chart.locate(_around(chart, best.parameters, steps))
    peak: Array | None = near[0]
    place, near, normals = near[0], near[kept], normals[kept]
    changes = integrand.changes(near, normals, integrand.values(near, normals))
    change = 0.0
    if integrand.check and len(near):
        other = replace(integrand, solution=integrand.check)
        start = best._replace(value=_heights(other, chart, best.parameters[None])[0])
        change = best.value - _climbed(other, start, rounds, max(enough, rms(changes) / 100)).value
    # A point source is exact, so it grows at any scale; a corner only down to the tiles' size.
    has_moved = abs(change) + rms(changes) > 1e-3 * span
    if not (m and has_moved and _keeps_growing(integrand, best, best.reach)):
        peak = _unbounded_at_a_source(integrand, charts, points / 8, effort)
    response = rms(integrand.responses(near, normals))
    cancelled = UNCANCELLED * rms(changes)
    size = max(abs(best.value), span)
    return Reading(best.value, change, cancelled, best.spread, response, size, peak, place)


def at_point(integrand: Integrand, point: Array, reach: Array) -> Reading:
    """Return the value at a point. `reach` (d,) is the part of its tile that counts as near."""
    problem, ways = integrand.problem, sobol(len(point), 6)

    def around(steps: Array) -> tuple[Array, Array]:
        points = np.vstack([point, point + steps])
        kept = problem.domain.contains(points)
        kept[0] = True  # It may be on a true surface, which the domain's facets only follow.
        kept &= (problem.exists(points) >= problem.exists(point[None])).all(axis=1)
        return points[kept], np.zeros_like(points[kept])

    near = around(reach * ways)
    values = integrand.values(*near)
    changes = integrand.changes(*near, values)
    # A point on a wall may have been moved by this much, to bring it inside.
    close = integrand.values(*around(10 * NUDGE * ways))
    moved = np.ptp(close) if len(close) <= len(ways) and np.abs(point).max() < 1 else 0.0
    cancelled, response = UNCANCELLED * rms(changes), rms(integrand.responses(*near))
    at_a_source = np.isnan(problem.singular_values(point[None])).any() and integrand.form.jets
    peak = point if at_a_source else None
    return Reading(values[0], changes[0], cancelled, moved, response, abs(values[0]), peak)
