"""Slices through a fit: its fields, its residual and its estimated error."""

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, quoted, suggestion
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.fits.fit import Fit
from adaptive_dd.plots.slices import ERROR, RESIDUAL, Slice
from adaptive_dd.plots.views import Sample, views_of


def error_magnitudes(solution: Corrected, points: Array) -> Array:
    """Return the size of the networks' estimated error in the user's units, shape (n,)."""
    return np.linalg.norm(solution.correction(points) * solution.problem.scales.sizes, axis=1)


def _quality(solution: Corrected) -> Sample:
    def sample(points: Array) -> dict[str, Array]:
        layers = {RESIDUAL: solution.fit.residuals(points)}
        return layers | ({ERROR: error_magnitudes(solution, points)} if solution.tiles else {})

    return sample


def quality_slice(solution: Corrected) -> Slice:
    """Return the small picture that the record keeps of each trial."""
    return views_of(
        solution.problem.domain, solution.partition, _quality(solution), size=96, most=1
    )[0]


def quality_slices(solution: Corrected, time: float | None = None) -> list[Slice]:
    return views_of(solution.problem.domain, solution.partition, _quality(solution), time, size=200)


def solution_slices(
    fit: Fit | Corrected, field: str | None = None, time: float | None = None
) -> list[Slice]:
    """Return slices of one field or of all, at a `time` in the user's units if one is given."""
    names = fit.problem.fields
    if field is not None and field not in names:
        raise InputError(f"{quoted(field)} is no field{suggestion(field, names)}")

    def sample(points: Array) -> dict[str, Array]:
        columns = zip(names, fit.values(points).T, strict=True)
        return {name: values for name, values in columns if field in (None, name)}

    return views_of(fit.problem.domain, fit.partition, sample, time)
