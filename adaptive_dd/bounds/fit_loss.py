"""A loss that compares partitions: shared uniform points, fixed weights, jumps included."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from adaptive_dd.bounds.shocks import HiddenError, hidden_error
from adaptive_dd.fits.fit import Fit
from adaptive_dd.loss.points import Counts, inside, on_surfaces
from adaptive_dd.loss.residuals import Placed, Residuals, Sites
from adaptive_dd.loss.terms import derived_loss
from adaptive_dd.tiles.discretisation.collocation import points_on

_LOG2_POINTS = 13
_PER_FACE, _MOST_ON_FACES = 512, 4096


def _on_tiles(fit: Fit) -> Placed:
    """Place the conditions and the interface terms on a random choice of the tiles' faces."""
    problem, tiling, rng = fit.problem, fit.tiling, np.random.default_rng(2)
    # Few faces get many points each, and many faces few.
    each = _PER_FACE / len(tiling.tiles) ** 0.5
    degree = int(
        np.clip(each ** (1 / max(problem.dimension - 1, 1)), 3, 40 if problem.dimension < 4 else 3)
    )
    points, placed = points_on(problem, tiling.tiles, len(tiling.tiles), degree, inside=4), []
    for group in points.groups[1:]:
        chosen = [group.runs[k] for k in rng.permutation(len(group.runs))[:_MOST_ON_FACES]]
        sites = replace(group, runs=chosen).sites(problem.domain, points.frames)
        assert sites.normals is not None
        half, normals = points.frames.reach[sites.owners], sites.normals * problem.domain.half
        normals = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300)
        depth = np.linalg.norm(normals * half, axis=2)
        areas = half.prod(axis=2) / np.where(depth > 0, depth, half[..., problem.domain.time or 0])
        rows = rng.permutation(len(sites.measure))[:_MOST_ON_FACES]
        measure = (sites.measure * areas.min(axis=0))[rows] * len(sites.measure) / len(rows)
        measure *= len(group.runs) / len(chosen)
        nudges = None if sites.nudges is None else sites.nudges[:, rows]
        owners = tiling.subdomains[sites.owners[:, rows]]
        placed.append(
            (
                group.terms,
                Sites(sites.points[:, rows], owners, measure, sites.normals[rows], nudges),
            )
        )
    return placed


@lru_cache(maxsize=2)
def loss_and_hidden_error(fit: Fit) -> tuple[float, HiddenError]:
    """Return the derived loss on fresh points, and the error that its jumps hide.

    Raises `Diverged` if the loss is not a number.
    """
    problem = fit.problem
    loss, points = derived_loss(problem), problem.domain.spread(_LOG2_POINTS, seed=2)
    if fit.is_shallow:
        surfaces = _on_tiles(fit)
    else:
        counts = Counts(len(points) * fit.layout.shares, _PER_FACE, _PER_FACE)
        surfaces = on_surfaces(fit.layout, loss, counts, np.random.default_rng(2))
    interior = inside(points, fit.partition.label(points), 1 / len(points))
    residuals = Residuals(problem, [(loss.equations, interior), *surfaces])
    values = residuals.values(fit.jets_for(residuals))
    residuals.require_finite(values)
    return float(values @ values), hidden_error(fit, residuals)


def fit_loss(fit: Fit) -> float:
    loss, hidden = loss_and_hidden_error(fit)
    return loss + hidden.squared
