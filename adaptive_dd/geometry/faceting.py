"""What the doubt about a mesh's curved surfaces does to a solution on it.

Moving a wall by a share of the length that matters there changes the solution by a like share.
That length is the wall's radius of curvature, or the distance to the next wall if that is less.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.meshed import Doubts, Meshed
from adaptive_dd.geometry.simplices import Simplices

POWER = 1.5
"""Results go with powers of a length from 1, as a wall's heat, to 4, as the flow through a pipe.
Three error bars then cover them all."""

_TILT = 5.0
"""A polynomial that misses a surface by some share of its length misses its slope by this many."""

_PROBES = 2000
_STEPS = 2.0 ** -np.arange(11)
"""The shares of a radius at which another wall is looked for."""


class GeometryError(NamedTuple):
    """The relative error to expect of a result, and the `point` where its cause is largest.

    A derivative at one place feels the tilt of the wall besides, so its error is `slope`.
    """

    share: float
    slope: float = 0.0
    point: Array | None = None


@lru_cache(maxsize=16)
def geometry_error(domain: Domain, cells: Simplices | None = None) -> GeometryError:
    """Return the error that the most doubtful of the curved faces brings.

    The mesh of some `cells` has its own doubt, and does not go by the facets of a STEP file.
    """
    meshes = [shape for shape in domain.shapes.values() if isinstance(shape, Meshed)]
    found = [
        _of(domain, mesh, mesh.doubts)
        for mesh in meshes
        if mesh.doubts and len(mesh.doubts.points) and not (cells and mesh.exact)
    ]
    if cells and len(cells.curved):
        point = np.zeros(domain.dimension)
        point[list(cells.axes)] = cells.vertices[cells.corners[cells.curved[0]]].mean(axis=0)
        found.append(GeometryError(cells.doubt, _TILT * cells.doubt, point))
    return max(found, key=lambda error: error.share, default=GeometryError(0.0))


def _of(domain: Domain, mesh: Meshed, doubts: Doubts) -> GeometryError:
    points, reaches = np.zeros((2, len(doubts.points), domain.dimension))
    points[:, mesh.axes], reaches[:, mesh.axes] = doubts.points, doubts.reaches
    squares = doubts.weights * doubts.shares**2
    probed = np.argsort(-squares)[:_PROBES]
    if len(squares) > _PROBES:  # Their squares are alike on a circle, so probe all through them.
        probed = np.union1d(probed, np.linspace(0, len(squares) - 1, _PROBES).astype(int))
    nearness = _nearness(domain, points[probed], reaches[probed])
    count = doubts.sheets.max() + 1
    seen, raised = (
        np.bincount(doubts.sheets[probed], squares[probed] * factor, count)
        for factor in (1, nearness**2)
    )
    totals = np.bincount(doubts.sheets, squares) * np.divide(
        raised, seen, np.ones(count), where=seen > 0
    )
    worst = np.argmax(squares * (doubts.sheets == totals.argmax()))
    share = POWER * float(totals.max()) ** 0.5
    return GeometryError(share, max(share, doubts.slope), points[worst])


def _nearness(domain: Domain, points: Array, reaches: Array) -> Array:
    """Return each radius over the distance to the next wall, at least 1; or 0 off the domain."""
    nearness = np.zeros(len(points))
    for sign in (-1, 1):
        probes = (points + sign * _STEPS[:, None, None] * reaches).reshape(-1, points.shape[1])
        tests = [domain.contains, *(part.contains for part in domain.parts.values())]
        sides = np.array([test(probes) for test in tests]).reshape(len(tests), len(_STEPS), -1)
        is_beyond = (sides != sides[:, -1:]).any(axis=0)
        nearest = np.where(is_beyond, _STEPS[:, None], 1).min(axis=0)
        nearness = np.maximum(nearness, sides[0, -1] / nearest)
    return nearness
