"""The error that a jump across a cut can hide, in first-order equations.

A cut that is off its characteristic or shock by an angle e leaves a flux jump of only e [u], but
puts a sliver of area e on the wrong side. The squared error is e [u]^2 = |flux jump| |[u]|, which
is of first order in the residual. An expansion shock has no residual at all, and hides a fan.
"""

from dataclasses import dataclass, replace

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.problem.symbols import Jet
from adaptive_dd.problem.waves import marching_directions, wave_speeds
from adaptive_dd.xpinn.residuals import Residuals


@dataclass(frozen=True)
class HiddenError:
    """Squared L2 errors of the scaled fields, from misplaced jumps and from expansion shocks."""

    misplaced: float = 0.0
    expansion: float = 0.0

    @property
    def squared(self) -> float:
        return self.misplaced + self.expansion


def hidden_error(residuals: Residuals, jets: Array, values: Array) -> HiddenError:
    """Measure both errors on the interface rows of `residuals`."""
    problem = residuals.problem
    fluxes = [part for part in residuals.parts if part.term.name.startswith("interface_flux")]
    if problem.order() != 1 or not fluxes:
        return HiddenError()
    sites, columns = fluxes[0].sites, fluxes[0].columns
    assert sites.normals is not None
    value = (0,) * problem.dimension
    rows = [residuals.channels.row(Jet(field, value)) for field in range(len(problem.fields))]
    states = [jets[rows][:, side].T for side in columns]
    jump = np.linalg.norm(states[1] - states[0], axis=1)
    flux = np.linalg.norm([values[part.span] for part in fluxes], axis=0) / np.sqrt(sites.measure)
    hidden = HiddenError(float(sites.measure @ (flux * jump)))
    if problem.linear:
        return hidden
    normals = sites.normals * problem.domain.half
    sides = list(zip(sites.points, states, strict=True))
    for forward in marching_directions(problem):
        behind, ahead = (wave_speeds(problem, *side, forward, normals) for side in sides)
        if behind is not None and ahead is not None:
            # Lax: no family of waves may leave the cut on both sides.
            fan = np.clip(np.minimum(-behind, ahead).max(axis=1), 0, 1)
            return replace(hidden, expansion=float(sites.measure @ (fan * jump**2)))
    return hidden
