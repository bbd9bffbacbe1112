"""Slices through a fit: its fields, its residual and its estimated error."""

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.correction.sharp import SharpBound
from adaptive_dd.errors import InputError, quoted, suggestion
from adaptive_dd.plots.slices import ERROR, RESIDUAL, Slice
from adaptive_dd.plots.views import Sample, views_of
from adaptive_dd.xpinn.fit import Fit
from adaptive_dd.xpinn.loss.points import residual_magnitudes


def error_magnitudes(sharp: SharpBound, points: Array) -> Array:
    """Return the size of the estimated error in the user's units, shape (n,)."""
    return np.linalg.norm(sharp.correction(points) * sharp.fit.problem.scales.sizes, axis=1)


def _quality(fit: Fit, sharp: SharpBound | None) -> Sample:
    def sample(points: Array) -> dict[str, Array]:
        layers = {RESIDUAL: residual_magnitudes(fit.layout, fit.checkpoint.subnets, points)}
        return layers | ({ERROR: error_magnitudes(sharp, points)} if sharp else {})

    return sample


def quality_slice(fit: Fit, sharp: SharpBound | None) -> Slice:
    """Return the small picture that the record keeps of each trial."""
    return views_of(fit.problem.domain, fit.partition, _quality(fit, sharp), size=96, most=1)[0]


def quality_slices(sharp: SharpBound, time: float | None = None) -> list[Slice]:
    fit = sharp.fit
    return views_of(fit.problem.domain, fit.partition, _quality(fit, sharp), time, size=200)


def solution_slices(fit: Fit, field: str | None = None, time: float | None = None) -> list[Slice]:
    """Return slices of one field or of all, at a `time` in the user's units if one is given."""
    names = fit.problem.fields
    if field is not None and field not in names:
        raise InputError(f"{quoted(field)} is no field{suggestion(field, names)}")

    def sample(points: Array) -> dict[str, Array]:
        columns = zip(names, fit.values(points).T, strict=True)
        return {name: values for name, values in columns if field in (None, name)}

    return views_of(fit.problem.domain, fit.partition, sample, time)
