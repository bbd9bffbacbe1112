"""The features that suit a problem's tiles, and a solution on tiles as a `Fit`."""

from math import log

import numpy as np

from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.fits.fit import Fit
from adaptive_dd.geometry.simplices import Simplices
from adaptive_dd.loss.residuals import Diverged
from adaptive_dd.loss.tally import Tally
from adaptive_dd.networks.shallow import (
    LAST_TERM,
    Features,
    ShallowSubnets,
    default_bandwidth,
    degree_of,
    features_for,
    width_of,
)
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.tiles.discretisation.moments import may_bend
from adaptive_dd.tiles.solving.solution import TileSolution
from adaptive_dd.tiles.solving.window import has_meshed_solid

_DEGREES = {1: 14, 2: 12, 3: 7, 4: 6, 5: 5, 6: 5}
_LAST_TERM_OF_PARTS = 1e-8
_FIRST_CUBES = 8e8
"""A first solve on cells costs about 40 flops for each cube of each one's weights."""


def usual_degree(problem: Problem, mesh: Simplices | None = None) -> int:
    """Return the degree that suits tiles of this problem. Systems and volumes afford less.

    Each derivative takes one from the order of convergence, so high derivatives need more. A solid
    from CAD is singular along its inner edges, where many narrow boxes gain more than a few wide.
    The cells of a `mesh` follow those edges, and get the highest degree that a trial can afford.
    """
    problem = problem.spectrum.pencil if problem.spectrum else problem
    if mesh and problem.dimension > 2:
        size = (_FIRST_CUBES / len(mesh)) ** (1 / 3) / len(problem.fields)
        affordable = degree_of(problem.dimension, int(size) + 1) - 1
        return max(min(affordable, _DEGREES[problem.dimension] - 1), problem.order() + 2)
    fewer = round(
        log(len(problem.fields), 2) * (problem.dimension > 1) * (2 if problem.dimension == 2 else 1)
    )
    fewer += 2 * has_meshed_solid(problem)
    more = 3 * max(problem.order() - 2, 0) * (problem.dimension == 2)
    return max(_DEGREES[problem.dimension] - fewer + more, problem.order() + 2)


def usual_bandwidth(problem: Problem, degree: int) -> float:
    """The heavy moments of a loaded solid would magnify the rounding of sines too much alike."""
    return default_bandwidth(degree, _LAST_TERM_OF_PARTS if may_bend(problem) else LAST_TERM)


def features_of(problem: Problem, degree: int, bandwidth: float | None = None) -> Features:
    width = width_of(problem.dimension, degree)
    return features_for(problem.dimension, width, bandwidth or usual_bandwidth(problem, degree))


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
    unknown = np.zeros((len(tiling.tiles), 2))
    return TileSolution(
        tiling.tiles,
        subnets.only(tiling.subdomains),
        unknown,
        unknown,
        eigenvalues=fit.checkpoint.eigenvalues,
    )
