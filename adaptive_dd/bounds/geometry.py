"""The error that comes of a mesh's facets, which no finer solution on the same facets can show."""

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.geometry.faceting import geometry_error
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.statements.regions import place_of

TOO_COARSE = 0.1
"""Past this share, an error that is only estimated to first order may be anything."""


def field_errors(solution: Corrected) -> tuple[Array, float]:
    """Return the error in each scaled field's norm, and the largest at any one place."""
    domain = solution.problem.domain
    share, _, point = geometry_error(domain, solution.partition.mesh)
    if point is None:
        return np.zeros(len(solution.problem.fields)), 0.0
    values = np.nan_to_num(solution.scaled(np.vstack([domain.spread(9), point])))
    return share * np.sqrt(np.square(values[:-1]).mean(axis=0)), share * np.abs(values).max()


def coarse_facets(problem: Problem) -> list[str]:
    share, _, point = geometry_error(problem.domain)
    if point is None or share <= TOO_COARSE:
        return []
    return [
        f"the facets near {place_of(point, problem.domain)} are too coarse to tell the surface, "
        f"which may change the results by {share:.0%}. Export the mesh more finely, or set "
        "`smooth = true` (they are a curve) or `smooth = false` (the edges are real) beside `file`"
    ]
