"""How fast the residuals of a march fall as it is given more tiles, and so more work."""

from collections.abc import Sequence
from math import log

from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.networks.shallow import Features, ShallowSubnets

COARSE = 1e-4
"""Above this, residuals that fall slowly need smaller tiles before they need more features."""

_SLOWEST, _SMOOTH, _FASTEST = 0.9, 1.25, 1.5
"""Multiples of the usual rate. A smooth solution shows about the last."""

_LEAST_GROWTH, _TELLING_GROWTH = 1.3, 2.0


def usual_rate(features: Features) -> float:
    """Return the power of the work by which residuals fall, on a problem that is fairly smooth."""
    return 0.75 * features.degree / int(features.frequencies.shape[1])


def seen_rate(earlier: Sequence[Checkpoint], count: int, mean_residual: float) -> float:
    """Return the power of the count of tiles by which residuals fell from `earlier` passes.

    The work would mislead, since that of a coarse pass is nearly all overhead. Return 0 if no pass
    tells anything.
    """
    telling = [each for each in earlier if count >= _TELLING_GROWTH * len(each.subnets)]
    for base in telling[-1:] or earlier[:1]:
        if (
            growth := count / len(base.subnets)
        ) >= _LEAST_GROWTH and base.mean_residual > mean_residual > 0:
            return log(base.mean_residual / mean_residual, growth)
    return earlier[-1].rate if earlier else 0.0


def _usual_for(checkpoint: Checkpoint) -> float:
    assert isinstance(checkpoint.subnets, ShallowSubnets)
    return usual_rate(checkpoint.subnets.features)


def foreseen_rate(checkpoint: Checkpoint) -> float:
    """Return the rate at which to aim the next pass. A slow one rises as the tiles get smaller."""
    usual = _usual_for(checkpoint)
    return min(max(checkpoint.rate or usual, _SLOWEST * usual), _FASTEST * usual)


def is_slow(checkpoint: Checkpoint) -> bool:
    """Tell whether a march is held back by thin fronts or rough coefficients."""
    return (
        0 < checkpoint.rate < _SMOOTH * _usual_for(checkpoint) and checkpoint.mean_residual > COARSE
    )
