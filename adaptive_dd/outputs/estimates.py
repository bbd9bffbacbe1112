"""Each output's error estimate, and a warning for one that does not converge.

An output's error is to its change between two solutions as the fields' error is to theirs. To that
change are added a share of what it could hide by cancellation, the error of quadrature or of
optimisation, and rounding.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from adaptive_dd.bounds.scores import Scores, finite
from adaptive_dd.bounds.sharp import SharpBound
from adaptive_dd.bounds.steps import NOISE_MARGIN
from adaptive_dd.bounds.warnings import LARGE_ERROR, remedy
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.outputs.curves import beyond_ranges, determined_functions, with_curves
from adaptive_dd.outputs.eigenvalues import eigenvalue_errors
from adaptive_dd.outputs.faceting import faceting_errors
from adaptive_dd.outputs.integrand import ROUNDING, Reading
from adaptive_dd.outputs.values import readings_of
from adaptive_dd.problem.data.reference import Reference
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.outputs import Output
from adaptive_dd.problem.statements.regions import place_of
from adaptive_dd.problem.statements.unknowns import Substitution

UNSETTLED = 0.05
"""A reduction has not converged if its estimate is above this share of its size."""


def _estimate(sharp: SharpBound, readings: Sequence[Reading], slopes: Sequence[float]) -> float:
    """Return the estimate for a sum of readings. Only their changes may cancel each other."""
    unseen = ROUNDING + sharp.hidden.squared + (sharp.last.on_tiles.magnified if sharp.last else 0)
    # The quadrature steps off a face to find its tiles, and so misplaces a shock by a few steps.
    unseen += 5 * NUDGE * sharp.fit.problem.may_have_shocks
    if sharp.check is None:
        unseen += float(np.linalg.norm(sharp.networks.bound))
    # A derivative in the corner of a cell gains less from a finer solution than its residuals do.
    gain = max(sharp.check_gain, 1.0 if sharp.fit.partition.mesh else 0.0)
    rest = [
        gain * r.cancelled + r.error + NOISE_MARGIN * r.noise + unseen * r.response + 1e-13 * r.size
        for r in readings
    ]
    return float(gain * abs(np.dot(slopes, [r.change for r in readings])) + np.abs(slopes) @ rest)


def _warning(sharp: SharpBound, output: Output, readings: Sequence[Reading]) -> str | None:
    for reading in readings:
        if reading.unseen is not None:
            return (
                f"the output `{output.name}` has a peak near "
                f"{place_of(reading.unseen, sharp.fit.problem.domain)} that is too narrow to be "
                "integrated; widen it, or take the value at a point or on a surface"
            )
        if reading.peak is not None:
            return (
                f"the output `{output.name}` does not converge: it grows without bound toward "
                f"{place_of(reading.peak, sharp.fit.problem.domain)}, as at a sharp inner corner "
                "or a point source; round the corner, or take a mean or a place away from it"
            )
        error = _estimate(sharp, [reading], [1.0])
        # A value that ought to be zero is judged by what the fields' own size would make of it.
        is_unsettled = error > UNSETTLED * max(reading.size, UNSETTLED * reading.response)
        # Where the fields themselves are that far off, a warning says so already.
        if is_unsettled and sharp.relative(errors=sharp.corrected)[1] <= LARGE_ERROR:
            return (
                f"the output `{output.name}` has not converged: a part of it is "
                f"{reading.value:.3g} ± {error:.2g}. It may be infinite, as at a sharp inner "
                f"corner; if not, {remedy(sharp)}"
            )
    return None


def _from_eigenvalues(
    sharp: SharpBound, problem: Problem, name: str, readings: Sequence[float]
) -> float:
    """Return what the errors of the eigenvalues do to an output that names them."""
    if not problem.spectrum:
        return 0.0
    output = next(each for each in problem.symbolic.outputs if each.name == name)

    def at(values: Mapping[str, Any]) -> float:
        return output.mapped(Substitution(problem.unknowns, values)).combined(readings)[0]

    pairs = zip(problem.unknowns, eigenvalue_errors(sharp), strict=True)
    used = [(u.name, error) for u, error in pairs if u.appears_in(output.expression)]
    moved = ({**problem.values, name: problem.values[name] + error} for name, error in used)
    return sum(abs(at(values) - at(problem.values)) for values in moved)


def _figures(
    sharp: SharpBound, truths: Mapping[str, float], problem: Problem
) -> tuple[dict[str, Any], list[str]]:
    """Return the JSON of each of a problem's outputs, and the warnings about them."""
    outputs, warnings = {}, []
    responses = sharp.last.responses if sharp.last else None
    found = readings_of(problem, sharp.solution, sharp.check, sharp.is_rough, responses)
    for output, readings in found.items():
        values = [reading.value for reading in readings]
        value, slopes = output.combined(values)
        estimate = _estimate(sharp, readings, slopes.tolist())
        estimate += float(np.abs(slopes) @ faceting_errors(sharp.solution, output, readings))
        estimate += _from_eigenvalues(sharp, problem, output.name, values)
        outputs[output.name] = {
            "value": None if output.of else finite(value),
            "error_estimate": finite(estimate),
            "error": finite(abs(value - truths.get(output.name, np.nan))),
            "scale": finite(np.abs(slopes) @ [max(r.size, r.response) for r in readings]),
        } | ({"of": [problem.coordinates[axis] for axis in output.of]} if output.of else {})
        if any(reading.is_outside for reading in readings):
            warnings.append(
                f"the output `{output.name}` is taken at a point outside the range that was found; "
                "move the point"
            )
        elif not np.isfinite(value + estimate):
            warnings.append(
                f"the output `{output.name}` is not a finite number; look for a division by zero, "
                "or a root or a logarithm of a negative value"
            )
        elif not sharp.is_rough and (warning := _warning(sharp, output, readings)):
            warnings.append(warning)
    return outputs, warnings


def with_outputs(scores: Scores, sharp: SharpBound, reference: Reference | None) -> Scores:
    """Add the outputs of the delivered solution, and the unknowns that conditions determine.

    The reference gives only their `error`.
    """
    problem = (sharp.solution.closest if sharp.fit.problem.spectrum else sharp.fit).problem
    outputs, warnings = _figures(sharp, reference.values if reference else {}, problem)
    if not sharp.is_rough:
        warnings += with_curves(outputs, problem, partial(_figures, sharp, {}))
    unknowns = {u.name: outputs.pop(u.name) for u in problem.determined if u.name in outputs}
    unknowns |= determined_functions(sharp, reference)
    warnings += beyond_ranges(sharp)
    return replace(
        scores,
        outputs=outputs,
        unknowns=unknowns,
        warnings=(*scores.warnings, *warnings),
        trusted=scores.trusted and not warnings,
    )
