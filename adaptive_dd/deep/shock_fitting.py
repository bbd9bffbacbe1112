"""Move cuts onto the shocks that they follow, by the jump condition.

The cuts' numbers join the weights in one Gauss-Newton step. With G = d residuals / d numbers and P
the projection off what the weights can absorb, the numbers move by -(G^T P G)^-1 G^T P r.
Moving them with the weights frozen would crawl, as the networks take up most of the misfit.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.polynomial import Polynomial

from adaptive_dd.allowance import Allowance
from adaptive_dd.arrays import Array
from adaptive_dd.deep.optimizers.gauss_newton import linearise
from adaptive_dd.deep.training import advance, points_of
from adaptive_dd.errors import InputError
from adaptive_dd.fits.fit import Fit
from adaptive_dd.geometry.domain import lies_on
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.geometry.regions import Curve, Cut, Numbers, Plane, numbers, unit_rows
from adaptive_dd.loss.residuals import Residuals, Sites
from adaptive_dd.partition.layout import lay_out

ROUNDS = 10
MAX_MOVE = 0.1
_PROBE = 1e-6


@dataclass(frozen=True)
class AnchoredCut:
    """Cut number `cut` may move; with an `anchor`, only so that it still passes through there."""

    cut: int
    anchor: Numbers | None = None


def _freedoms(cut: Cut, anchored_cut: AnchoredCut) -> int:
    count = len(cut.normal) if isinstance(cut, Plane) else 0
    count = len(cut.coefficients) if isinstance(cut, Curve) else count
    return max(count - (anchored_cut.anchor is not None), 0)


def _moved(cut: Cut, anchored_cut: AnchoredCut, move: Array) -> Cut:
    """Return the cut shifted by `move[0]`, unless it has an anchor, and bent by the rest."""
    move = move if anchored_cut.anchor is None else np.r_[0.0, move]
    if isinstance(cut, Curve):
        start = anchored_cut.anchor[cut.along] if anchored_cut.anchor else 0.0
        change = Polynomial(move)(Polynomial([-start, 1]) / 2).coef
        change = np.pad(change, (0, len(move) - len(change)))
        return replace(cut, coefficients=numbers(np.add(change, cut.coefficients)))
    if isinstance(cut, Plane):
        normal = np.array(cut.normal)
        anchor = np.array(anchored_cut.anchor) if anchored_cut.anchor else normal * cut.offset
        turned = unit_rows(normal + move[1:] @ np.linalg.svd(normal[None])[2][1:])
        return Plane(numbers(turned), float(turned @ anchor + move[0]))
    return cut


def _projected(cut: Cut, points: Array) -> tuple[Array, Array]:
    """Return the points brought onto the cut, and its normals there."""
    normals = np.zeros_like(points)
    if isinstance(cut, Curve):
        height, points = Polynomial(cut.coefficients), points.copy()
        points[:, cut.axis] = height(points[:, cut.along])
        normals[:, cut.axis], normals[:, cut.along] = 1, -height.deriv()(points[:, cut.along])
        return points, unit_rows(normals)
    assert isinstance(cut, Plane)
    normals += cut.normal
    return points - (points @ cut.normal - cut.offset)[:, None] * normals, normals


def _interface_moved(residuals: Residuals, old: Cut, new: Cut) -> Residuals:
    half = residuals.problem.domain.half

    def moved(sites: Sites) -> Sites:
        assert sites.normals is not None
        middle, normals = sites.points.mean(axis=0), sites.normals * half
        rows = lies_on(old, middle, normals)
        middle[rows], normals[rows] = _projected(new, middle[rows])
        nudges = np.multiply.outer([-NUDGE, NUDGE], normals)
        return replace(sites, points=middle + nudges, normals=normals / half, nudges=nudges)

    placed = [(t, moved(s) if t[0].kind == "interface" else s) for t, s in residuals.placed]
    return Residuals(residuals.problem, placed)


def _step(fit: Fit, anchored: Sequence[AnchoredCut]) -> dict[Cut, Cut]:
    """Return where each anchored cut should go."""
    subnets, free = fit.checkpoint.subnets, list(range(fit.partition.count))
    residuals = points_of(fit.layout, fit.checkpoint)
    jets = residuals.jets(subnets)
    values, partials = residuals.values(jets), residuals.partials(jets)
    cuts = [fit.partition.cuts[anchored_cut.cut] for anchored_cut in anchored]
    sizes = list(map(_freedoms, cuts, anchored))
    columns = []
    for cut, anchored_cut, size in zip(cuts, anchored, sizes, strict=True):
        for probe in _PROBE * np.eye(size):
            nearby = _interface_moved(residuals, cut, _moved(cut, anchored_cut, probe))
            columns.append((nearby.values(nearby.jets(subnets)) - values) / _PROBE)
    system = linearise(residuals, subnets, free, partials, values)
    system.damp(max(float(fit.checkpoint.optimizer.get("damping", 0)), 1e-8))
    G = np.array(columns)
    pulled = np.array([np.concatenate(residuals.pullback(subnets, partials, g, free)) for g in G])
    absorbed = np.array([np.concatenate(system.step(g)) for g in G])
    move = -np.linalg.lstsq(
        G @ G.T - pulled @ absorbed.T, G @ values - pulled @ np.concatenate(system.step()), 1e-10
    )[0]
    move *= MAX_MOVE / max(MAX_MOVE, np.abs(move).max())
    moves = np.split(move, np.cumsum(sizes)[:-1])
    return {
        cut: _moved(cut, anchored_cut, part)
        for cut, anchored_cut, part in zip(cuts, anchored, moves, strict=True)
    }


def advance_with_cuts(fit: Fit, anchored: Sequence[AnchoredCut], meter: Allowance) -> Fit:
    """Train on for as long as `meter` allows, moving the anchored cuts between rounds."""
    problem, rounds = fit.problem, ROUNDS if anchored else 1
    for done in range(rounds):
        if done:
            try:
                targets = _step(fit, anchored)
                partition = fit.partition.with_cuts(lambda cut, to=targets: to.get(cut, cut))  # type: ignore[misc]
                frames = lay_out(problem, partition).frames
            except (np.linalg.LinAlgError, InputError):
                pass  # A cut that would leave the domain stays where it is.
            else:
                subnets = tuple(
                    s.reframed(f) for s, f in zip(fit.checkpoint.subnets, frames, strict=True)
                )
                fit = Fit(problem, partition, replace(fit.checkpoint, subnets=subnets))
        share = meter.part(1 / (rounds - done))
        fit = replace(fit, checkpoint=advance(problem, fit.partition, fit.checkpoint, share))
    return fit
