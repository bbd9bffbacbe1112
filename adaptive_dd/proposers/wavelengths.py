"""How many waves the sources and the data have along each axis."""

from functools import lru_cache

import numpy as np

from adaptive_dd.arrays import Array, rms
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.scaling.at_rest import Datum, data_at_rest

_LINES, _ALONG = 9, 1024


def _waves(values: Array) -> float:
    """Count half the swings from one side of the mean to the other, leaving out small ripples."""
    values = values[np.isfinite(values)]
    if len(values) < 3 or np.ptp(values) <= 1e-9 * np.abs(values).max():
        return 0.0
    values = values - values.mean()
    if rms(np.diff(values, 2)) > rms(values) / 2:  # Rounding errors are rough, and waves are not.
        return 0.0
    sides = np.sign(values[np.abs(values) > np.abs(values).max() / 10])
    return np.count_nonzero(np.diff(sides)) / 2


def _waves_along(datum: Datum, axis: int) -> float:
    lines = np.repeat(datum.points[:_LINES, None], _ALONG, axis=1)
    lines[..., axis] = np.linspace(-1, 1, _ALONG)
    values = datum.at(lines.reshape(-1, lines.shape[-1])).reshape(-1, _ALONG)
    return float(np.median([_waves(line) for line in values]))


@lru_cache(maxsize=16)
def waves_of(problem: Problem) -> list[float]:
    """Return, for each axis, the most waves that any source or condition has across the domain."""
    data = list(data_at_rest(problem))
    return [
        max((_waves_along(datum, axis) for datum in data if datum.free[axis]), default=0.0)
        for axis in range(problem.dimension)
    ]
