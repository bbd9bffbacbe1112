"""The gaps of Theorem 3.2, as measured: the loss on fresh points less the training loss."""

from collections.abc import Sequence

import numpy as np

from adaptive_dd.fits.fit import Fit
from adaptive_dd.loss.residuals import Residuals
from adaptive_dd.loss.tally import Tally, tally
from adaptive_dd.recipes.places import INTERFACE, places_of, sites_on

_INSIDE, _ON_A_FACE, _FEWEST = 2048, 256, 16


def measured_gaps(fit: Fit, trained: Sequence[Tally]) -> list[tuple[float | None, float | None]]:
    """Return each deep subnet's gap of the residual, and that of its conditions if it has any."""
    layout, rng, placed = fit.layout, np.random.default_rng(5), []
    for place in (place for place in places_of(layout) if place.name != INTERFACE):
        measure = sum(layout.own_measure(piece, place.owners[0]) for piece in place.pieces)
        count = max(round(_ON_A_FACE * measure), _FEWEST) if place.pieces else _INSIDE
        placed.append((place.terms, sites_on(layout, place, count, rng)))
    fresh = tally(Residuals(fit.problem, placed), layout.count, fit.jets_for)
    return [
        (
            new.residual_sum / new.n_residual - old.residual_sum / old.n_residual,
            new.boundary_sum / new.n_boundary - old.boundary_sum / old.n_boundary
            if new.n_boundary and old.n_boundary
            else None,
        )
        for new, old in zip(fresh, trained, strict=True)
    ]
