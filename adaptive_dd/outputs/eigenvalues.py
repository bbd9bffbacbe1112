"""Each eigenvalue's error bar, and the reasons not to trust them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.bounds.scores import Scores, finite
from adaptive_dd.bounds.sharp import SharpBound
from adaptive_dd.bounds.warnings import remedy
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.geometry.faceting import geometry_error
from adaptive_dd.problem.data.reference import Reference
from adaptive_dd.tiles.modes.dispersion import dispersion_of

_UNCANCELLED = 0.5
"""This share of a mode's own error is added, lest two solves agree on its eigenvalue by chance."""

_ROUNDING, _UNSETTLED, _STALLED = 1e-13, 0.05, 10.0


def _figures(solution: Corrected) -> Array:
    """Return the delivered eigenvalues, their imaginary parts and their doubts: (3, count)."""
    return np.array(solution.closest.checkpoint.eigenvalues).T


def eigenvalue_errors(sharp: SharpBound) -> Array:
    """Return the estimated errors of the pencil's eigenvalues, shape (count,)."""
    problem, (values, _, doubts) = sharp.fit.problem, _figures(sharp.solution)
    assert problem.spectrum is not None
    sizes = np.maximum(np.abs(values), max(np.ptp(values), 0.0) / len(values))
    sizes = np.maximum(
        sizes, min(dispersion_of(problem.spectrum.pencil).gap, np.ptp(values) or np.inf) / 10
    )
    by_field = (sharp.corrected or sharp.networks).estimate * problem.scales.sizes
    of_modes, norms = (
        np.linalg.norm(each.reshape(len(values), -1), axis=1) for each in (by_field, sharp.sizes)
    )
    # An eigenvalue goes as a length to the order of its equation.
    faceting = problem.order() * geometry_error(problem.domain).share
    errors = doubts + sizes * (_UNCANCELLED * of_modes / norms + faceting + _ROUNDING)
    # Levels that have stalled at rounding may drift together, and only the networks show it.
    own, first = sharp.solution.closest.checkpoint, sharp.fit.checkpoint
    share = min(_STALLED * own.mean_residual / (first.mean_residual + 1e-300), 1.0)
    errors += share * np.abs(values - np.array(first.eigenvalues)[:, 0])
    if sharp.check is None:
        return errors + sizes * of_modes / norms
    return errors + sharp.check_gain * np.abs(values - _figures(sharp.check)[0])


def _warnings(sharp: SharpBound, errors: Array) -> Iterator[str]:
    spectrum, (values, imaginary, _) = sharp.fit.problem.spectrum, _figures(sharp.solution)
    assert spectrum is not None
    name, dispersion = spectrum.name, dispersion_of(spectrum.pencil)
    if (edge := dispersion.continuum) is not None:
        reach = (
            errors if sharp.is_settled else np.minimum(errors, 0.02 * np.abs(values - edge).max())
        )
        if beyond := int((dispersion.direction * (values - edge) > -reach).sum()):
            edge = 0.0 if abs(edge) < 1e-6 * np.abs(values).max() else spectrum.root(edge)
            yield (
                f"{beyond} of the {len(values)} values of `{name}` lie in the continuous spectrum, "
                f"which begins at {edge:.4g} and has no modes of finite norm; lower `count`, or "
                "end the range at a finite distance"
            )
    if (imaginary > 3 * np.minimum(errors, _UNSETTLED * np.abs(values))).any():
        k = int(np.argmax(imaginary))
        yield (
            f"`{name}` has complex eigenvalues, such as {values[k]:.6g} ± {imaginary[k]:.6g}i, of "
            "which only the real parts are reported; ask for fewer, or `near` a real one"
        )
    if spectrum.power % 2 == 0 and (values < -3 * errors).any():
        yield (
            f"{name}^{spectrum.power} is negative for some mode, so that `{name}` is not real, and "
            f"the negative root of its size is reported; name {name}^{spectrum.power} itself as "
            "the eigenvalue"
        )
    if not sharp.solution.closest.checkpoint.converged:
        yield f"the search for `{name}` did not converge, so one may be missing; {remedy(sharp)}"


def with_eigenvalues(scores: Scores, sharp: SharpBound, reference: Reference | None) -> Scores:
    """Add the eigenvalues of the delivered solution. The reference gives only their `error`."""
    problem = sharp.fit.problem
    if not (spectrum := problem.spectrum):
        return scores
    errors, truths, entries = eigenvalue_errors(sharp), reference.values if reference else {}, []
    for name, own, error in zip(
        problem.scope.unknowns, _figures(sharp.solution)[0], errors, strict=True
    ):
        value = spectrum.root(own)
        estimate = max(abs(spectrum.root(own + way * error) - value) for way in (-1, 1))
        figures = value, estimate, abs(value - truths.get(name, np.nan))
        entries.append(
            dict(zip(("value", "error_estimate", "error"), map(finite, figures), strict=True))
        )
    warnings, notes = () if sharp.is_rough else tuple(_warnings(sharp, errors)), scores.notes
    if spectrum.near is None and (direction := dispersion_of(spectrum.pencil).direction) < 1:
        which = "highest" if direction else "nearest to zero"
        notes += (f"`{spectrum.name}` may have no lowest value, so these are the {which}",) * bool(
            direction or entries[0]["value"] < -errors[0]
        )
    return replace(
        scores,
        eigenvalues={spectrum.name: entries},
        warnings=(*warnings, *scores.warnings),
        trusted=scores.trusted and not warnings,
        notes=notes,
    )
