"""Whether each sensor's own misfit looks like noise.

One sensor that is off by about its noise hardly shows in the misfit of all, yet its many readings
pull the unknowns by many standard errors. A sensor is a field's readings at one place.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.special import chdtrc

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.positions import positions_of
from adaptive_dd.inverse.linearised import Linearised
from adaptive_dd.inverse.misfit import FAR_ABOVE, NEGLIGIBLE

FALSE_ALARMS = 1e-3
"""Sound sensors raise an alarm in this share of fits, however many they are."""

_MOST_FAULTS = 20
_ABSORBED = 1e-3
"""If the unknowns can take up all but this share of a pattern, the misfits say nothing of it."""


class Fault(NamedTuple):
    """A `warning`, and the `errors` that it stands for in each of the fit's readings."""

    warning: str
    errors: Array


def sensor_faults(fit: Linearised, misfits: Array) -> list[Fault]:
    """Test each sensor for an offset, a drift and more scatter. The clearest fault comes first."""
    model = fit.response.tiling.model
    domain, count = model.problem.domain, len(model.rows)
    if not count:
        return []
    points, noise, misfits = (
        model.observations.points[model.rows],
        fit.noise[model.fields],
        misfits[:count],
    )
    keys = np.column_stack([model.fields, points[:, list(domain.space)].round(9)])
    _, first, sensors, sizes = np.unique(keys, True, True, True, axis=0)
    times = np.zeros(count) if domain.time is None else points[:, domain.time]
    ages = times - (np.bincount(sensors, times) / sizes)[sensors]
    scaled, explained = misfits / noise, fit.explained[:count]
    spreads = np.array(
        [model.observed[:count][model.fields == k].std() for k in model.fields[first]]
    )
    squares = np.bincount(sensors, scaled**2)
    is_plain = noise[first] * np.sqrt(squares / sizes) > NEGLIGIBLE * spreads
    is_plain |= np.isfinite(model.observations.noise[model.fields[first]])

    def described(sensor: int, what: str, errors: Array) -> Fault:
        position = positions_of(points[first[sensor]][None], domain)[0]
        place = ", ".join(f"{domain.names[k]} = {position[k]:.4g}" for k in domain.space)
        return Fault(
            f"the sensor of {model.problem.fields[model.fields[first[sensor]]]}"
            f"{f' at {place}' * bool(place)} {what}, which its noise cannot explain. It may be "
            "biased, faulty or misplaced, or the model is wrong there. The intervals were widened "
            "for it; calibrate it, or leave its rows out",
            np.pad(errors * (sensors == sensor), (0, len(model.groups) - count)),
        )

    found, least = [], FALSE_ALARMS / (3 * len(sizes))
    for pattern in (np.ones(count), ages):
        # A pattern's sum of misfits has the variance of its noise, less what the fit takes up.
        rows = coo_array((pattern, (sensors, np.arange(count)))).tocsr()
        whole = np.bincount(sensors, pattern**2)
        left, sums = whole - np.square(rows @ explained).sum(axis=1), rows @ scaled
        is_seen = is_plain & (left > _ABSORBED * whole) & (whole > 1e-20)
        scores = np.divide(sums**2, left, np.zeros(len(sizes)), where=is_seen)
        for k in _worst(scores, chdtrc(1, scores) < least):
            size = sums[k] / left[k] * noise[first[k]]
            what = f"reads {abs(size):.2g} too {'high' if size > 0 else 'low'}"
            if pattern is ages:
                what = f"drifts by {size * np.ptp(times[sensors == k]):.2g} over its record"
            found.append((scores[k], described(k, what, size * pattern)))
    is_wide = is_plain & (squares > FAR_ABOVE**2 * sizes) & (chdtrc(sizes, squares) < least)
    for k in _worst(squares, is_wide):
        what = f"scatters by {noise[first[k]] * (squares[k] / sizes[k]) ** 0.5:.2g}"
        found.append((0.0, described(k, what, noise * (squares[k] / sizes[k] ** 2) ** 0.5)))
    return [fault for _, fault in sorted(found, key=lambda pair: -pair[0])]


def _worst(scores: Array, failed: Array) -> list[int]:
    return sorted(np.flatnonzero(failed).tolist(), key=lambda k: -scores[k])[:_MOST_FAULTS]
