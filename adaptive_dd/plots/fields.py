"""Slices through a fit: its fields, its residual and its estimated error."""

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.correction.sharp import SharpBound
from adaptive_dd.plots.slices import ERROR, RESIDUAL, Slice, planes_of, take_slice
from adaptive_dd.xpinn.fit import Fit
from adaptive_dd.xpinn.loss.points import residual_magnitudes


def error_magnitudes(sharp: SharpBound, points: Array) -> Array:
    """Return the size of the estimated error in the user's units, shape (n,)."""
    return np.linalg.norm(sharp.correction(points) * sharp.fit.problem.scales.sizes, axis=1)


def _focus(fit: Fit) -> Array:
    """Return the point that slices pass through: the middle of where the solution is steepest."""
    points = fit.problem.domain.spread(12)
    slopes = np.linalg.norm(fit.gradients(points), axis=(0, 1))
    return points[np.argsort(slopes)[-16:]].mean(axis=0)


def _quality(
    fit: Fit, sharp: SharpBound | None, planes: list[tuple[int, ...]], size: int
) -> list[Slice]:
    def sample(points: Array) -> dict[str, Array]:
        layers = {RESIDUAL: residual_magnitudes(fit.layout, fit.checkpoint.subnets, points)}
        return layers | ({ERROR: error_magnitudes(sharp, points)} if sharp else {})

    focus = _focus(fit)
    return [
        take_slice(fit.problem.domain, fit.partition, sample, axes, focus, size) for axes in planes
    ]


def quality_slice(fit: Fit, sharp: SharpBound | None) -> Slice:
    """Return the small picture that the record keeps of each trial."""
    return _quality(fit, sharp, planes_of(fit.problem.domain)[:1], 96)[0]


def quality_slices(sharp: SharpBound) -> list[Slice]:
    return _quality(sharp.fit, sharp, planes_of(sharp.fit.problem.domain), 200)


def solution_slices(fit: Fit) -> list[Slice]:
    def sample(points: Array) -> dict[str, Array]:
        return dict(zip(fit.problem.fields, fit.values(points).T, strict=True))

    domain, focus = fit.problem.domain, _focus(fit)
    return [
        take_slice(domain, fit.partition, sample, axes, focus, 200) for axes in planes_of(domain)
    ]
