"""What is assumed of the unknowns before the data: functions are smooth, and constants are free.

A function is a Gaussian process about an unknown level. Its kernel is a squared exponential, plus a
share of Matérn's with smoothness 3/2, which allows for corners. The amplitude, that share and a
length along each argument are its smoothing, and the data choose them.
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag, cholesky

from adaptive_dd.arrays import Array
from adaptive_dd.inverse.parameters import Block, Parameters

LEVEL = 10.0
"""How far, in its parameter, the mean level of a function may lie from its guess."""

_JITTER = 1e-12
_FIRST_SHARE = -6.0
_WIDTHS = (4.0, 4.0, 1.5)
_LIMITS = ((-9.0, 25.0), (-14.0, 2.0), (-4.0, 2.5))
"""For the logarithms of the amplitude, the rough share and a length: how far from their first
values they are expected, and where a search for them ends."""


def _for_each(parameters: Parameters, figures: Sequence) -> Array:
    amplitude, share, length = figures
    functions = (block for block in parameters.blocks if block.axes)
    return np.array([x for f in functions for x in (amplitude, share, *[length] * len(f.axes))])


def first_smoothing(parameters: Parameters, amplitude: float = 0, length: float = 0) -> Array:
    return _for_each(parameters, (amplitude, _FIRST_SHARE, length))


def smoothing_limits(parameters: Parameters) -> Array:
    return _for_each(parameters, _LIMITS)


def places_of_shares(parameters: Parameters) -> list[int]:
    return np.flatnonzero(_for_each(parameters, (0, 1, 0))).tolist()


def implausibility(parameters: Parameters, smoothing: Array) -> float:
    """Return -2 log of a broad density for the smoothing. It decides only where the data do not."""
    distances = (smoothing - first_smoothing(parameters)) / _for_each(parameters, _WIDTHS)
    return float(distances @ distances)


def by_block(parameters: Parameters, smoothing: Array) -> list[Array]:
    """Return each block's amplitude, rough share, and lengths in halves of the axes' ranges."""
    counts = [2 + len(block.axes) if block.axes else 0 for block in parameters.blocks]
    return np.split(np.exp(smoothing), np.cumsum(counts, dtype=int))[:-1]


def _factor(block: Block, smoothing: Array) -> Array:
    amplitude, share, *lengths = smoothing
    smooth = rough = np.ones((1, 1))
    for axis, length in zip(block.axes, lengths, strict=True):
        nodes = axis.positions() / ((axis.upper - axis.lower) / 2 * length)
        distances = np.abs(nodes - nodes[:, None])
        smooth = np.kron(smooth, np.exp(-(distances**2) / 2))
        rough = np.kron(rough, (1 + 3**0.5 * distances) * np.exp(-(3**0.5) * distances))
    covariance = LEVEL**2 + amplitude**2 * (smooth + share * rough)
    return cholesky(covariance + _JITTER * covariance[0, 0] * np.eye(block.size), lower=True)


def prior_factor(parameters: Parameters, smoothing: Array, widths: Array) -> Array:
    """Return a lower triangle L with L L^T as the covariance. Constants have their `widths`."""
    pairs = zip(parameters.each(), by_block(parameters, smoothing), strict=True)
    parts = [_factor(b, own) if b.axes else widths[place] for (b, place), own in pairs]
    return block_diag(np.zeros((0, 0)), *parts)
