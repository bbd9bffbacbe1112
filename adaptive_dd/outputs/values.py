"""The values of a problem's outputs on a solution."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.lookups import lookups_in
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.geometry.positions import unit_points
from adaptive_dd.outputs.extremes import at_point, maximum
from adaptive_dd.outputs.integrals import integral
from adaptive_dd.outputs.integrand import Integrand, Reading
from adaptive_dd.outputs.resolving import resolve_peaks
from adaptive_dd.outputs.sensitivity import noise_in
from adaptive_dd.partition.tiles import TOUCHING, boxes_of
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.outputs import Output, Reduction
from adaptive_dd.problem.statements.places import NEAR
from adaptive_dd.quadrature.on_cells import OnCells
from adaptive_dd.quadrature.places import charts_of


class _Effort(NamedTuple):
    """The points that one reduction may take, and the places from which an extreme is sought."""

    points: int
    starts: int


_FULL, _ROUGH = _Effort(600_000, 5), _Effort(20_000, 1)


def _reach(tiles: Fit, point: Array) -> Array:
    """Return about the distance between two zeros of the error, on the tile that holds a point."""
    if cells := tiles.tiling.cells:
        return cells.frames.reach[tiles.partition.label(point[None])[0]] / 3
    lower, upper = boxes_of(tiles.tiling.tiles)
    holds = ((lower - TOUCHING <= point) & (point <= upper + TOUCHING)).all(axis=1)
    return (upper - lower)[holds.argmax()] / 6


def _reading(
    reduction: Reduction, integrand: Integrand, effort: _Effort, responses: Fit | None
) -> Reading:
    solution, is_outside = integrand.solution, False
    tiles = solution.closest
    if reduction.position is not None:
        point = unit_points(reduction.position[None], solution.problem.domain, solution.values)[0]
        reduction = replace(reduction, point=np.clip(np.nan_to_num(point), -1, 1))
        is_outside = not np.abs(point).max() < 1 + NEAR
    if reduction.point is not None:
        found = at_point(integrand, reduction.point, _reach(tiles, reduction.point))
        found = found._replace(value=np.nan if is_outside else found.value, is_outside=is_outside)
        return found._replace(noise=noise_in(reduction, integrand, [], responses))
    charts = charts_of(reduction, integrand.problem.domain, tiles)
    most_cells = effort.points / 4 ** len(charts[0].lower) / 8 / len(charts)
    missed = [resolve_peaks(chart, integrand, most_cells) for chart in charts]
    if reduction.kind in ("integral", "mean"):
        found = integral(integrand, charts, effort.points, reduction.kind == "mean")
    else:
        found, sign = maximum(integrand, charts, *effort), 1 if reduction.kind == "maximum" else -1
        found = found._replace(value=sign * found.value, change=sign * found.change)
    unseen = next((point for point in missed if point is not None), None)
    reads_a_shape = lookups_in(sp.Tuple(reduction.indicator, reduction.integrand)) or any(
        p.inside for p in reduction.places
    )
    is_faceted = bool(reads_a_shape) or not isinstance(charts[0], OnCells)
    return found._replace(
        unseen=unseen,
        is_faceted=is_faceted,
        noise=noise_in(reduction, integrand, charts, responses),
    )


def readings_of(
    problem: Problem,
    solution: Corrected,
    check: Corrected | None,
    rough: bool,
    responses: Fit | None = None,
) -> dict[Output, list[Reading]]:
    """Return the reading of each reduction of each output. One that they share is taken once."""
    found = {}
    for reduction in (each for output in problem.outputs for each in output.reductions):
        if reduction.symbol not in found:
            form = compiled(reduction.integrand * (-1 if reduction.kind == "minimum" else 1))
            integrand = Integrand(problem, form, solution, check)
            with np.errstate(all="ignore"):
                found[reduction.symbol] = _reading(
                    reduction, integrand, _ROUGH if rough else _FULL, responses
                )
    return {output: [found[r.symbol] for r in output.reductions] for output in problem.outputs}


def output_values(
    problem: Problem, solution: Fit | Corrected, rough: bool = False
) -> dict[str, float]:
    """Return the outputs of `problem`, on what `solution` delivers. `rough` takes fewer points."""
    corrected = Corrected(solution) if isinstance(solution, Fit) else solution
    return {
        output.name: output.combined([reading.value for reading in readings])[0]
        for output, readings in readings_of(problem, corrected, None, rough).items()
    }
