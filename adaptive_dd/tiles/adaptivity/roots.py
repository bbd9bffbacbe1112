"""The first tiles of a problem: cut wherever its data, its conditions or its boundary break."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from adaptive_dd.expressions.symbols import switches
from adaptive_dd.geometry.jumps import cuts_along
from adaptive_dd.geometry.meshed import Polyhedron
from adaptive_dd.geometry.regions import Cut, Plane, Polygon
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.problem.model import Problem

MOST_ROOTS = 300
"""A table has a kink at every row. Past this many tiles, refinement finds those that matter."""

_MOST_CORNERS = 16
_LEAST_FACE = 0.01
_INSIDE = 1 - 1e-6


def _corners(problem: Problem) -> Iterator[tuple[int, float]]:
    """Yield the axis and the position of each inner corner, and of each end of a condition."""
    for surface in problem.domain.boundary:
        if surface.patch.box is not None:
            yield from (pair for end in surface.patch.box[:2] for pair in enumerate(end.tolist()))
    for shape in problem.domain.shapes.values():
        if isinstance(shape, Polygon) and len(shape.vertices) <= _MOST_CORNERS:
            for vertex in shape.vertices.tolist():
                yield from zip(shape.axes, vertex, strict=True)
        if isinstance(shape, Polyhedron):
            yield from shape.square_faces(_LEAST_FACE)[:_MOST_CORNERS]
    for condition in problem.conditions:
        yield from condition.fixed.items() if len(condition.fixed) == 1 else ()


@lru_cache(maxsize=16)
def data_cuts(problem: Problem) -> list[list[Cut]]:
    """Return the cuts that the problem draws, in groups, the most important first."""
    domain, places = problem.domain, {(k, round(x, 13)): x for k, x in _corners(problem)}
    groups = [
        [Plane.across(k, x, domain.dimension) for (k, _), x in places.items() if abs(x) < _INSIDE]
    ]
    residuals = [*problem.equations, *(condition.residual for condition in problem.conditions)]
    for kinks in (False, True):
        groups += [cuts_along(switches(each, kinks), domain) for each in residuals]  # type: ignore[misc]
    return [group for group in groups if group]  # type: ignore[misc]


def with_data_cuts(
    tiling: Tiling, axes: tuple[int, ...] | None = None, most: int = MOST_ROOTS
) -> list[Tile]:
    """Return the tiles, divided by each group of cuts along `axes` that leaves at most `most`."""
    for group in data_cuts(tiling.problem):
        if axes is not None and len(axes) < tiling.problem.dimension:
            group = [
                cut
                for cut in group
                if isinstance(cut, Plane) and set(np.flatnonzero(cut.normal)) <= set(axes)
            ]
        finer = tiling
        for cut in group:
            if len((finer := finer.divided_by([cut])).tiles) > most:
                break
        else:
            tiling = finer
    return list(tiling.tiles)


def pinned_tiling(problem: Problem) -> Tiling:
    return Tiling.of(problem, [Tile.whole(problem.dimension)]).divided_by(problem.pinned)
