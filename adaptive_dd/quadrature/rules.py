"""One fixed rule for an integral, which serves for any solution on the same tiles."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled, evaluate
from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.fits.fit import Fit
from adaptive_dd.geometry.domain import Domain, Surface
from adaptive_dd.geometry.patches import NUDGE, flat
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.reductions import Reduction
from adaptive_dd.quadrature.charts import Cells, Chart, Nodes
from adaptive_dd.quadrature.places import charts_of

_TOLERANCE, _HALVINGS, _GROWTH = 1e-12, 24, 3
"""Cells are halved for the integrand's own factors, until they are this many times as many."""

_SLOW_GAIN = 3.0
"""Within a curved solid's outline a rule converges so slowly that two orders differ by a third."""


class Rule(NamedTuple):
    """Points (n, d) just inside the domain, their normals, and weights in the user's units.

    `error` is about what it misses of the integral, for fields of their usual size.
    """

    points: Array
    normals: Array
    weights: Array
    error: float


def held_at(reduction: Reduction, domain: Domain, held: Mapping[int, float]) -> Reduction:
    """Return a reduction over the slice of its place in which some axes are `held`."""
    if not (held := {axis: x for axis, x in held.items() if axis not in reduction.fixed}):
        return reduction

    def is_inside(points: Array, _: Array) -> Array:
        return domain.contains(points) & (
            evaluate(reduction.indicator, domain.to_user(points)) != 0
        )

    ones = np.ones(domain.dimension)
    whole = reduction.surfaces or [Surface(flat(-ones, ones, 0 * ones), is_inside)]
    return replace(reduction, surfaces=tuple(Surface(s.patch.held(held), s.keeps) for s in whole))


def rule_over(
    reduction: Reduction, problem: Problem, partition: Partition, order: int, most: float
) -> Rule:
    """Each cell has about `order` nodes along each axis, or fewer if those would exceed `most`."""
    fit = Fit(problem, partition, Checkpoint((), problem.scales, 0))
    charts = charts_of(reduction, problem.domain, fit)
    while order > 3 and most < sum(
        each.cost * len(each.cells.kinds) * order ** len(each.lower) for each in charts
    ):
        order -= 1
    found = [_resolved(chart, reduction, problem, order + order % 2, most) for chart in charts]
    points, normals, weights = map(np.concatenate, zip(*(r[-3:] for r, _ in found), strict=True))
    return Rule(points - NUDGE * normals * 1e-3, normals, weights, sum(x for _, x in found))


def _resolved(
    chart: Chart, reduction: Reduction, problem: Problem, order: int, most_nodes: float
) -> tuple[Nodes, float]:
    """Halve the cells on which two orders differ for constant fields, as under a steep weight."""
    form, domain, cells = compiled(reduction.plain), problem.domain, chart.cells
    offsets, factors = problem.scales.factors(form.jets)
    most, error = _GROWTH * len(cells.kinds) + 100, 0.0
    if is_clipped := len(domain.space) > 2 and bool(domain.shapes):  # Its outline is not followed.
        most = min(most, most_nodes / (chart.cost * (2 * order) ** len(chart.lower)))

    def sums(nodes: Nodes) -> Sequence[Array]:
        placed = form.at([domain.to_user(nodes.points)], domain.normals_to_user(nodes.normals))
        values = nodes.weights * np.nan_to_num(placed.values(offsets + 0.7 * factors))
        return [np.bincount(nodes.cells, each, len(cells.kinds)) for each in (values, abs(values))]

    is_weighted = any(symbol.name.startswith("x_") for symbol in reduction.plain.free_symbols)
    is_in_doubt = is_clipped or (is_weighted and not chart.scattered)
    for _ in range(_HALVINGS if is_in_doubt and len(chart.lower) else 0):
        (high, size), (low, _) = (sums(chart.nodes(cells, n)) for n in (order, order * 2 // 3 + 1))
        errors = np.abs(high - low)
        is_rough = errors > max(_TOLERANCE * size.sum(), errors.max(initial=0) / 1e4)
        error = _SLOW_GAIN * float(errors.sum()) * is_clipped
        if not is_rough.any() or len(cells.kinds) > most or chart.scattered:
            break
        halves = cells.only(is_rough).halved()
        cells = Cells(*map(np.concatenate, zip(cells.only(~is_rough), halves, strict=True)))
    return chart.nodes(cells, order), error
