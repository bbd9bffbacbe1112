"""Weigh the smooth part of each run's residuals more than the rest.

An error reaches far only through the residual's moments, as the Green's function is smooth there.
Plain least squares conserve nothing: between materials of high contrast they leak, and a beam
loses its bending moment from tile to tile. So the residual's part of each low degree has its own
weight, which makes the loss a negative Sobolev norm.
"""

from collections.abc import Sequence
from functools import partial
from math import comb

import numpy as np

from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.geometry.simplices import powers_of
from adaptive_dd.problem.model import Problem
from adaptive_dd.threads import in_pieces
from adaptive_dd.tiles.discretisation.groups import Group, Run

BALANCE = 300.0
"""How much more the mean residual of a tile or a face weighs than the rest of it.

The weight slows Newton's method down, so a nonlinear problem gets it only if it has materials.
"""

ROUGH_BALANCE = 30.0
"""The same on a clipped tile or face, whose rule gives the mean only roughly."""

_ON_CELLS, _OF_SYSTEMS, _NONLINEAR = (300.0, 30.0, 30.0, 30.0), (3e4, 3e4, 300.0, 30.0), (30.0,) * 4
"""The weights of the moments of degree 0 to 3. A slender solid has stresses far above its load, and
would rather leak the load, or its bending moment, than bear their residuals."""

_WORK_PER_MOMENT = 60


def _modes(runs: Sequence[Run], dimension: int, degree: int) -> tuple[Array, Array]:
    """Return orthonormal polynomials (runs, n, m) on runs of one length, and their degrees (m,)."""
    weights = np.array([run.weights for run in runs])
    if not (degree and dimension):
        means = np.array(
            [run.weights if run.means is None else run.means for run in runs]
        ) / np.sqrt(weights)
        return (means / np.linalg.norm(means, axis=1, keepdims=True))[..., None], np.zeros(1, int)
    weights /= weights.sum(axis=1, keepdims=True)
    own = np.array([run.own[0] for run in runs])
    own -= weights[:, None] @ own
    spreads, axes = np.linalg.eigh((own * weights[..., None]).swapaxes(1, 2) @ own)
    along = own @ (axes / np.sqrt(np.maximum(spreads, 1e-30))[:, None])[..., -dimension:]
    powers = powers_of(dimension, degree)
    powers = powers[np.argsort(powers.sum(axis=1), kind="stable")]
    table = np.polynomial.hermite_e.hermevander(along, degree)
    values = np.sqrt(weights)[..., None] * np.prod(
        [table[:, :, k, p] for k, p in enumerate(powers.T)], axis=0
    )
    gram = values.swapaxes(1, 2) @ values
    gram += 1e-10 * np.eye(len(powers))
    return values @ np.linalg.inv(np.linalg.cholesky(gram)).swapaxes(1, 2), powers.sum(axis=1)


class Emphasis:
    """`weights` (runs, degrees, terms) are those of the residuals' parts of degree 0, 1, and so on.

    The runs span this `dimension`.
    """

    def __init__(self, runs: Sequence[Run], weights: Array, dimension: int) -> None:
        counts = np.array([len(run.weights) for run in runs])
        self._starts, self._places = np.append(0, np.cumsum(counts)), np.zeros(len(runs), int)
        degree, parts, used = weights.shape[1] - 1, [np.zeros(0)], 0
        most = comb(degree + dimension, dimension) if (weights != 1).any() else 0
        self._gains = np.zeros((len(runs), most, weights.shape[2]))
        for count, own in rows_by_label(counts) if most else ():
            modes, degrees = _modes([runs[k] for k in own], dimension * (count > 1), degree)
            padded = np.zeros((len(own), most, count))
            padded[:, : len(degrees)] = modes.swapaxes(1, 2)
            self._gains[own, : len(degrees)] = weights[own][:, degrees] - 1
            self._places[own] = used + most * count * np.arange(len(own))
            parts.append(padded.ravel())
            used += padded.size
        self._modes = np.concatenate(parts)
        self.work = _WORK_PER_MOMENT * float(counts @ (self._gains != 0).sum(axis=(1, 2)))

    def weigh(self, values: Array) -> Array:
        """Weigh contiguous residuals (n, terms) in place. This is its own transpose."""
        from adaptive_dd.tiles.discretisation.sweeps import emphasise  # Importing it compiles it.

        if self.work:
            moments = self._starts, self._places, self._modes, self._gains
            in_pieces(partial(emphasise, *moments, values), len(self._places), self.work)
        return values

    def of_runs(self, runs: Array) -> tuple[Array, Array]:
        """Return the modes (runs, m, n) and the gains (runs, m, terms) of runs of one length."""
        count, most = self._starts[runs[0] + 1] - self._starts[runs[0]], self._gains.shape[1]
        modes = self._modes[self._places[runs, None] + np.arange(most * count)]
        return modes.reshape(len(runs), most, count), self._gains[runs]


def _is_exact(run: Run) -> bool:
    """Tell whether a run is a whole Gauss rule, whose mean is the true one."""
    return (
        run.weights[0] != run.weights[len(run.weights) // 2] and abs(run.weights.sum() - 1) < 1e-9
    )


def may_bend(problem: Problem) -> bool:
    """Tell whether this is a linear system on a part, as elasticity is."""
    is_a_part = len(problem.domain.space) > 2 and bool(problem.domain.shapes)
    return is_a_part and len(problem.fields) > 1 and problem.linear


def emphasis_of(problem: Problem, group: Group, degree: int, on_cells: bool) -> Emphasis:
    """Return the weights of a group's moments. Only terms with derivatives conserve anything.

    Cells have whole Gauss rules, and so know their higher moments too. Too many of those would
    leave subnets of this `degree` no freedom.
    """
    conserved = np.array([any(jet.order for jet in term.form.jets) for term in group.terms])
    balance = BALANCE if problem.linear or problem.pinned else 1.0
    if not on_cells:
        rules = {id(run.weights): run for run in group.runs}
        limits = {key: balance if _is_exact(run) else ROUGH_BALANCE for key, run in rules.items()}
        balances = np.minimum([limits[id(run.weights)] for run in group.runs], balance)
        return Emphasis(group.runs, np.where(conserved, balances[:, None, None], 1), 0)
    weights = _NONLINEAR if balance == 1 else _OF_SYSTEMS if may_bend(problem) else _ON_CELLS
    is_inside = group.terms[0].kind == "residual"
    count = min(degree - 1, 4) if is_inside else min((degree + 1) // 2, 3)
    weighed = np.where(conserved, np.array(weights[: max(count, 1)])[:, None], 1)
    shape = len(group.runs), *weighed.shape
    return Emphasis(
        group.runs, np.broadcast_to(weighed, shape), problem.dimension - (not is_inside)
    )
