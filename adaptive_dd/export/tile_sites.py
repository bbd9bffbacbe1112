"""The points at which the loss is imposed on shallow subnets, for use in other code."""

from dataclasses import replace

import numpy as np

from adaptive_dd.fits.fit import Fit
from adaptive_dd.loss.residuals import Placed
from adaptive_dd.networks.shallow import ShallowSubnets
from adaptive_dd.partition.clipping import box_rule
from adaptive_dd.tiles.discretisation.collocation import points_on


def placed_on_tiles(fit: Fit, most_points: float) -> Placed:
    """Return the terms with their sites, which subdomains own. Small tiles have a small measure.

    The points are those of training, or fewer if more than `most_points` would lie inside tiles.
    """
    problem, tiling, subnets = fit.problem, fit.tiling, fit.checkpoint.subnets
    assert isinstance(subnets, ShallowSubnets)
    count, degree, d = len(tiling.tiles), subnets.features.degree, problem.dimension
    while degree > 1 and count * len(box_rule(d, degree).weights) > most_points:
        degree -= 1
    collocation, placed = points_on(problem, tiling.tiles, count, degree), []
    for group in collocation.groups:
        if group.terms[0].kind == "interface":
            runs = [run for run in group.runs if np.ptp(tiling.subdomains[list(run.owners)])]
            group = replace(group, runs=runs)
        if group.runs:
            sites = group.sites(problem.domain, collocation.frames)
            volumes = collocation.frames.half.prod(axis=1)[sites.owners].min(axis=0)
            measure = sites.measure * volumes ** (1 - (group.terms[0].kind != "residual") / d)
            owners = tiling.subdomains[sites.owners]
            placed.append((group.terms, replace(sites, owners=owners, measure=measure)))
    return placed
