"""Numbers as functions: outputs along a swept parameter, and unknowns that conditions determine."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np

from adaptive_dd.arrays import Array, rms
from adaptive_dd.bounds.scores import finite
from adaptive_dd.bounds.sharp import SharpBound
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.geometry.positions import positions_of
from adaptive_dd.problem.data.reference import Reference
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.outputs import Output
from adaptive_dd.problem.statements.point_sources import with_singular
from adaptive_dd.problem.statements.unknowns import Substitution

Json = dict[str, Any]

STATIONS = 11
"""An output is taken at so many values of each swept parameter. Each costs as much as an output."""

_DECADE, _BAND_POINTS = 10.0, {1: 41, 2: 11}


def _stations(problem: Problem, axis: int) -> list[float]:
    """Return values from end to end, at equal ratios if they span a decade."""
    low, high = problem.domain.lower[axis], problem.domain.upper[axis]
    spaced = np.geomspace if 0 < _DECADE * low <= high else np.linspace
    return spaced(low, high, STATIONS).tolist()


@lru_cache(maxsize=4 * STATIONS)
def _outputs_at(problem: Problem, axis: int, value: float) -> tuple[Output, ...]:
    assert problem.outputs_at is not None
    regular = partial(with_singular, singular_part=problem.symbolic.singular_part)
    at_values = Substitution(problem.unknowns, problem.values)
    return tuple(
        replace(each.mapped(regular).mapped(at_values), of=())
        for each in problem.outputs_at({axis: value})
    )


def with_curves(
    entries: Json, problem: Problem, figures_of: Callable[[Problem], tuple[Json, list[str]]]
) -> list[str]:
    """Add each output's `curves`, and return the warnings about them."""
    warnings = []
    for axis in problem.domain.sweep if entries else ():
        name, values, found = problem.coordinates[axis], _stations(problem, axis), []
        for value in values:
            figures, doubts = figures_of(
                replace(problem, outputs=_outputs_at(problem, axis, value))
            )
            found.append(figures)
            warnings += [f"at {name} = {value:.4g}, {doubt}" for doubt in doubts]
        for output, entry in entries.items():
            curve = {
                key: [each[output][key] for each in found] for key in ("value", "error_estimate")
            }
            entry.setdefault("curves", {})[name] = {"at": values, **curve}
            if entry.get("of"):
                entry["error_estimate"] = max(
                    x or 0.0 for x in (entry["error_estimate"], *curve["error_estimate"])
                )
    return warnings[:1]


def _band(sharp: SharpBound, field: int, axes: Sequence[int]) -> tuple[Array, Json]:
    """Return the user's positions on a grid along some axes, and a hidden field's band there."""
    domain, count = sharp.fit.problem.domain, _BAND_POINTS.get(len(axes), 3)
    lines = [np.linspace(-1, 1, count) for _ in axes]
    for line, axis in zip(lines, axes, strict=True):  # Infinity is left out.
        for sign in (sign for k, sign in domain.map.far_ends if k == axis):
            line[-(sign > 0)] = sign * (1 - 1 / count)
    points = np.tile(domain.spread(4)[0], (count ** len(axes), 1))
    points[:, list(axes)] = np.reshape(np.meshgrid(*lines, indexing="ij"), (len(axes), -1)).T
    values = sharp.solution.values(points)[:, field]
    other = sharp.check.values(points)[:, field] if sharp.check else values
    least = (sharp.corrected or sharp.networks).bound[field] * sharp.fit.problem.scales.sizes[field]
    errors = sharp.check_gain * np.abs(values - other) + least
    positions, shape = positions_of(points, domain, sharp.solution.values), (count,) * len(axes)
    steps = count ** np.arange(len(axes))[::-1]
    at = {
        domain.names[k]: positions[: count * n : n, k].tolist()
        for k, n in zip(axes, steps, strict=True)
    }
    figures = {
        "value": values,
        "error_estimate": errors,
        "lower": values - errors,
        "upper": values + errors,
    }
    return positions, {"at": at} | {key: x.reshape(shape).tolist() for key, x in figures.items()}


def determined_functions(sharp: SharpBound, reference: Reference | None) -> Json:
    """Return the entry of each unknown function. The reference gives only its `error`."""
    problem, found = sharp.fit.problem, {}
    for unknown in problem.determined:
        field = problem.fields.index(unknown.name)
        if not set(axes := problem.domain.map.arguments[field]) <= set(problem.domain.sweep):
            positions, band = _band(sharp, field, axes)
            truth = reference.functions.get(unknown.name) if reference else None
            misses = np.ravel(band["value"]) - (
                np.nan if truth is None else evaluate(truth, positions)
            )
            found[unknown.name] = {
                "value": None,
                "of": list(band["at"]),
                "error_estimate": finite(np.max(band["error_estimate"])),
                "error": finite(rms(misses)),
                "band": band,
            }
    return found


def beyond_ranges(sharp: SharpBound) -> Iterator[str]:
    """Yield a warning for each determined unknown that has left its `range`, or closed one."""
    problem, domain = sharp.fit.problem, sharp.fit.problem.domain
    points = domain.spread(9) if problem.determined else np.zeros((0, domain.dimension))
    for unknown in problem.determined:
        values = sharp.solution.values(points)[:, problem.fields.index(unknown.name)]
        room = 1e-6 * np.abs(values).max()
        if values.min() < unknown.lower - room or values.max() > unknown.upper + room:
            yield (
                f"`{unknown.name}` is outside its range [{unknown.lower:g}, {unknown.upper:g}], so "
                "this is another solution than the one meant; give a closer guess"
            )
    for axis in domain.map.stretches if domain.map.is_unknown else ():
        ends = np.tile(points, (2, 1, 1))
        ends[..., axis] = [[-1], [1]]
        low, high = (positions_of(each, domain, sharp.solution.values)[:, axis] for each in ends)
        if not (low < high).all():
            yield (
                f"the range of {domain.names[axis]} closes, or is reversed; end the time before "
                "that, or give a closer guess"
            )
