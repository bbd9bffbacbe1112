"""Slices through a fit: its fields, its residual and its estimated error."""

from dataclasses import replace

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, quoted, suggestion
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.plots.outputs import mapped_outputs, output_slices
from adaptive_dd.plots.slices import ERROR, RESIDUAL, Slice
from adaptive_dd.plots.subdomains import subdomains_of
from adaptive_dd.plots.views import Sample, views_of

_ROUNDING = 1e-14
"""Of the scaled fields and their residuals."""


def error_magnitudes(solution: Corrected, points: Array) -> Array:
    """Return the size of the networks' estimated error in the user's units, shape (n,)."""
    errors = solution.correction(points) * solution.problem.scales.sizes
    return np.linalg.norm(errors[:, : len(solution.problem.shown)], axis=1)


def _quality(solution: Corrected) -> Sample:
    def sample(points: Array) -> dict[str, Array]:
        layers = {RESIDUAL: solution.fit.residuals(points)}
        return layers | ({ERROR: error_magnitudes(solution, points)} if solution.tiles else {})

    return sample


def quality_slice(solution: Corrected) -> Slice:
    """Return the small picture that the record keeps of each trial."""
    return quality_slices(solution, size=96, most=1)[0]


def quality_slices(solution: Corrected, size: int = 200, most: int = 3) -> list[Slice]:
    problem, named = solution.problem, subdomains_of(solution).named
    floors = {RESIDUAL: _ROUNDING, ERROR: _ROUNDING * float(problem.scales.sizes.max())}
    sample = _quality(solution)
    views = views_of(
        problem.domain,
        solution.partition,
        sample,
        None,
        size,
        most,
        named=named,
        fields_at=solution.values,
    )
    return [replace(view, floors=floors) for view in views]


def _titles_of_modes(solution: Corrected) -> dict[str, str]:
    """Return a title for each field of a mode, which names its eigenvalue."""
    spectrum, fields = solution.problem.spectrum, solution.problem.fields
    if not spectrum:
        return {}
    values = [spectrum.root(each.value) for each in solution.closest.checkpoint.eigenvalues]
    values = (
        np.repeat(values, len(spectrum.pencil.fields)).round(
            9 - int(np.log10(np.abs(values).max() + 1e-300))
        )
        + 0.0
    )
    return {
        name: f"{name}: {spectrum.name} = {x:.6g}" for name, x in zip(fields, values, strict=True)
    }


def solution_slices(
    solution: Corrected, field: str | None = None, time: float | None = None
) -> list[Slice]:
    """Return slices of all fields, or of one field or output, at a `time` if one is given."""
    names, outputs = solution.problem.shown, mapped_outputs(solution.problem)
    if field in outputs:
        return output_slices(solution, field, time)
    if field is not None and field not in names:
        raise InputError(f"{quoted(field)} is no field{suggestion(field, [*names, *outputs])}")

    titles = _titles_of_modes(solution)

    def sample(points: Array) -> dict[str, Array]:
        columns = zip(names, solution.values(points).T, strict=False)
        return {titles.get(name, name): x for name, x in columns if field in (None, name)}

    named = subdomains_of(solution).all_if_few
    return views_of(
        solution.problem.domain,
        solution.partition,
        sample,
        time,
        named=named,
        fields_at=solution.values,
    )
