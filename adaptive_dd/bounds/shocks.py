"""The error that a jump across a cut can hide, in first-order equations.

A cut that is off its characteristic or shock by an angle a leaves a flux jump of only a [F], but
puts a sliver of area a on the wrong side. The squared error is a [u]^2 with a = |[F].n| / |[F]|,
which is of first order in the residual. An expansion shock has no residual, and hides a fan.
"""

from dataclasses import dataclass, replace

import numpy as np

from adaptive_dd.expressions.symbols import Jet
from adaptive_dd.fits.fit import Fit
from adaptive_dd.hyperbolic.tracking import tracked_fronts
from adaptive_dd.hyperbolic.waves import marching_directions, wave_speeds
from adaptive_dd.loss.residuals import Residuals


@dataclass(frozen=True)
class HiddenError:
    """Squared L2 errors of the scaled fields, from misplaced jumps and from expansion shocks.

    A partition `is_tracked` if it is cut along all the fronts that characteristics foretell.
    """

    misplaced: float = 0.0
    expansion: float = 0.0
    is_tracked: bool = False

    @property
    def squared(self) -> float:
        return self.misplaced + self.expansion


def hidden_error(fit: Fit, residuals: Residuals) -> HiddenError:
    """Measure both errors at the interface points of `residuals`."""
    problem, d = fit.problem, fit.problem.dimension
    parts = [part for part in residuals.parts if part.term.name.startswith("interface_flux")]
    if problem.order() != 1 or not parts:
        return HiddenError()
    sites, terms = parts[0].sites, [part.term for part in parts]
    assert sites.normals is not None
    normals = sites.normals * problem.domain.half
    along_axes = [
        replace(sites, normals=axis / problem.domain.half + 0 * normals) for axis in np.eye(d)
    ]
    fluxes = Residuals(problem, [(terms, each) for each in along_axes])
    jets = fit.jets_for(fluxes)
    flux = fluxes.values(jets).reshape(d, len(terms), -1)
    across = np.linalg.norm(np.einsum("kin,nk->in", flux, normals), axis=0)
    angle = across / (np.linalg.norm(flux, axis=(0, 1)) + 1e-300)
    rows = [fluxes.channels.row(Jet(field, (0,) * d)) for field in range(len(problem.fields))]
    states = [jets[rows][:, side].T for side in fluxes.parts[0].columns]
    squared_jump = np.square(states[1] - states[0]).sum(axis=1)
    hidden = HiddenError(float(sites.measure @ (angle * squared_jump)))
    if (tracked := tracked_fronts(problem)) and tracked.is_followed_by(fit.partition.label):
        # The characteristics vouch for these cuts, whatever the subnets beside them still miss.
        hidden = HiddenError(min(hidden.misplaced, tracked.squared_error), is_tracked=True)
    sides = list(zip(sites.points, states, strict=True))
    for forward in () if problem.linear else marching_directions(problem):
        behind, ahead = (wave_speeds(problem, *side, forward, normals) for side in sides)
        if behind is not None and ahead is not None:
            # Lax: no family of waves may leave the cut on both sides.
            fan = np.clip(np.minimum(-behind, ahead).max(axis=1), 0, 1)
            return replace(hidden, expansion=float(sites.measure @ (fan * squared_jump)))
    return hidden
