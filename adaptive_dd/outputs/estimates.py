"""Each output's error estimate, and a warning for one that does not converge.

An output's error is to its change between two solutions as the fields' error is to theirs. To that
change are added a share of what it could hide by cancellation, the error of quadrature or of
optimisation, and rounding.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from adaptive_dd.bounds.scores import Scores, finite
from adaptive_dd.bounds.sharp import SharpBound
from adaptive_dd.bounds.steps import NOISE_MARGIN
from adaptive_dd.bounds.warnings import LARGE_ERROR, remedy
from adaptive_dd.outputs.faceting import faceting_errors
from adaptive_dd.outputs.integrand import ROUNDING, Reading
from adaptive_dd.outputs.values import readings_of
from adaptive_dd.problem.data.reference import Reference
from adaptive_dd.problem.statements.outputs import Output
from adaptive_dd.problem.statements.regions import place_of

UNSETTLED = 0.05
"""A reduction has not converged if its estimate is above this share of its size."""


def _estimate(sharp: SharpBound, readings: Sequence[Reading], slopes: Sequence[float]) -> float:
    """Return the estimate for a sum of readings. Only their changes may cancel each other."""
    unseen = ROUNDING + sharp.hidden.squared + (sharp.last.on_tiles.magnified if sharp.last else 0)
    if sharp.check is None:
        unseen += float(np.linalg.norm(sharp.networks.bound))
    gain = sharp.check_gain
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


def with_outputs(scores: Scores, sharp: SharpBound, reference: Reference | None) -> Scores:
    """Add the outputs of the delivered solution. The reference gives only their `error`."""
    problem, outputs, warnings = sharp.fit.problem, {}, []
    truths = reference.values if reference else {}
    for output, readings in readings_of(
        problem,
        sharp.solution,
        sharp.check,
        sharp.is_rough,
        sharp.last.responses if sharp.last else None,
    ).items():
        value, slopes = output.combined([reading.value for reading in readings])
        estimate = _estimate(sharp, readings, slopes.tolist())
        estimate += float(np.abs(slopes) @ faceting_errors(sharp.solution, output, readings))
        outputs[output.name] = {
            "value": finite(value),
            "error_estimate": finite(estimate),
            "error": finite(abs(value - truths.get(output.name, np.nan))),
            "scale": finite(np.abs(slopes) @ [max(r.size, r.response) for r in readings]),
        }
        if not np.isfinite(value + estimate):
            warnings.append(
                f"the output `{output.name}` is not a finite number; look for a division by zero, "
                "or a root or a logarithm of a negative value"
            )
        elif not sharp.is_rough and (warning := _warning(sharp, output, readings)):
            warnings.append(warning)
    trusted = scores.trusted and not warnings
    return replace(scores, outputs=outputs, warnings=(*scores.warnings, *warnings), trusted=trusted)
