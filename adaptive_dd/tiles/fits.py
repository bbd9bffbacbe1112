"""The features that suit a problem's tiles, and a solution on tiles as a `Fit`."""

from math import log

import numpy as np

from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.fits.fit import Fit
from adaptive_dd.loss.residuals import Diverged
from adaptive_dd.loss.tally import Tally
from adaptive_dd.networks.shallow import Features, ShallowSubnets, features_for, width_of
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.tiles.solving.solution import TileSolution
from adaptive_dd.tiles.solving.window import has_meshed_solid

_DEGREES = {1: 14, 2: 12, 3: 7, 4: 6, 5: 5, 6: 5}


def usual_degree(problem: Problem) -> int:
    """Return the degree that suits tiles of this problem. Systems and volumes afford less.

    Each derivative takes one from the order of convergence, so high derivatives need more. A solid
    from CAD is singular along its inner edges, where many narrow subnets gain more than a few wide.
    """
    problem = problem.spectrum.pencil if problem.spectrum else problem
    fewer = round(
        log(len(problem.fields), 2) * (problem.dimension > 1) * (2 if problem.dimension == 2 else 1)
    )
    fewer += 2 * has_meshed_solid(problem)
    more = 3 * max(problem.order() - 2, 0) * (problem.dimension == 2)
    return max(_DEGREES[problem.dimension] - fewer + more, problem.order() + 2)


def features_of(problem: Problem, degree: int, bandwidth: float | None = None) -> Features:
    return features_for(problem.dimension, width_of(problem.dimension, degree), bandwidth)


def as_fit(problem: Problem, on_tiles: TileSolution, partition: Partition | None = None) -> Fit:
    """Return a solution on tiles as a fit, on its tiles unless a partition is given."""
    if not np.isfinite(on_tiles.subnets.weights).all() or not on_tiles.mean_residual < 1e12:
        raise Diverged("training diverged: the residuals on some tile are not finite")
    counts = np.maximum(on_tiles.counts, [2, 0]).astype(int)
    rows = zip(counts.tolist(), (counts * on_tiles.residuals).tolist(), strict=True)
    checkpoint = Checkpoint(
        on_tiles.subnets,
        problem.scales,
        seed=0,
        history=((0, {"all_terms": on_tiles.mean_residual**2}),),
        tallies=tuple(Tally(*count, *sums) for count, sums in rows),
        mean_residual=on_tiles.mean_residual,
        converged=on_tiles.converged,
        eigenvalues=tuple(on_tiles.eigenvalues),
    )
    return Fit(problem, partition or Tiling.of(problem, on_tiles.tiles).partition, checkpoint)


def on_tiles_of(fit: Fit) -> TileSolution:
    """Return a shallow fit with one subnet for each tile, to guide Newton's method."""
    subnets, tiling = fit.checkpoint.subnets, fit.tiling
    assert isinstance(subnets, ShallowSubnets)
    parts = (array[tiling.subdomains] for array in (subnets.lower, subnets.upper, subnets.weights))
    unknown = np.zeros((len(tiling.tiles), 2))
    return TileSolution(
        tiling.tiles,
        ShallowSubnets(subnets.features, *parts),
        unknown,
        unknown,
        eigenvalues=fit.checkpoint.eigenvalues,
    )
