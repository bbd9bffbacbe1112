"""Whether what the fit leaves of the observations looks like noise."""

from collections.abc import Iterator

import numpy as np
from scipy.special import chdtrc

from adaptive_dd.arrays import Array, rms
from adaptive_dd.inverse.linearised import Linearised

FAR_ABOVE, CHANCE = 1.3, 1e-4
"""A misfit is far above the noise at this ratio, if noise alone gives it as rarely as this."""

ALIKE, SIGNIFICANT = 0.4, 4.0
"""Neighbouring misfits are alike from this correlation, at so many of its standard errors."""

NEGLIGIBLE = 2e-3
"""A misfit below this share of the data's spread may have any pattern, as computed data leave."""

_UNMET = 10.0


def _likeness(points: Array, misfits: Array) -> float:
    """Return the correlation between each misfit and that of the nearest other observation."""
    from scipy.spatial import KDTree

    found = KDTree(points).query(points, 2)[1]
    nearest = np.where(found[:, 1] == np.arange(len(points)), found[:, 0], found[:, 1])
    others = misfits[nearest]
    return float(misfits @ others / (np.linalg.norm(misfits) * np.linalg.norm(others) + 1e-300))


def misfit_warnings(fit: Linearised) -> Iterator[str]:
    """Yield a warning for each field that the model does not explain, and for the constraints."""
    model, misfits = fit.response.tiling.model, fit.response.misfits
    squares, freedom = fit.leftovers(0 * fit.response.vector)
    remedy = "check the equations, the conditions, the units and the guesses"
    for field in np.unique(model.fields).tolist():
        own, name = model.groups == field, model.problem.fields[field]
        noise, count = model.observations.noise[field], max(freedom[field], 1)
        size, ratio = rms(misfits[own]), (squares[field] / count) ** 0.5 / noise
        if ratio > FAR_ABOVE and chdtrc(count, count * ratio**2) < CHANCE:
            yield (
                f"the misfit of {name} is {size:.3g}, which is {ratio:.3g} times its noise of "
                f"{noise:.3g}, so the model does not explain the data and the intervals are too "
                f"narrow; {remedy}, or leave `noise` out to have it estimated"
            )
        elif np.isnan(noise) and own.sum() > 2 and size > NEGLIGIBLE * model.observed[own].std():
            points = model.observations.points[model.rows[model.fields == field]]
            likeness = _likeness(points, misfits[own])
            if likeness > max(ALIKE, SIGNIFICANT * (1.5 / own.sum()) ** 0.5):
                yield (
                    f"the misfit of {name}, {size:.3g}, is not noise: neighbouring observations "
                    f"miss alike, with a correlation of {likeness:.2f}. The model leaves something "
                    f"out, or the sensors drift, and the intervals are too narrow; {remedy}"
                )
    constraints = misfits[len(model.rows) :]
    if len(constraints) and rms(constraints) > _UNMET:
        yield (
            "the conditions on the unknowns could not be met; they contradict each other, a range "
            "or the data, or ask for a function that is not smooth"
        )
