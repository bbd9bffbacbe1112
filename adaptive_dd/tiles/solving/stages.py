"""The order in time in which given tiles are solved, and the solve that leaves them as they are."""

from collections.abc import Iterator, Sequence

import numpy as np

from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.partition.tiles import TOUCHING, Tile, boxes_of, common_edges
from adaptive_dd.problem.model import Problem
from adaptive_dd.tiles.discretisation.system import TooLarge
from adaptive_dd.tiles.journal import Finished, Pass
from adaptive_dd.tiles.solving.newton import STEADY_STEPS
from adaptive_dd.tiles.solving.solution import TileSolution
from adaptive_dd.tiles.solving.window import WindowSolver, marching_axis


def stages_of(problem: Problem, lower: Array, upper: Array) -> list[list[Array]]:
    """Group boxes into stages that follow each other in time: one chain for each direction.

    An ODE whose conditions sit at an interior point has two chains, each leading away from it.
    """
    marching = marching_axis(problem)
    if marching is None:
        return [[np.arange(len(lower))]]
    axis, origin = marching
    edges = common_edges(lower[:, axis], upper[:, axis])
    middles = (lower[:, axis] + upper[:, axis]) / 2
    stages = [rows for _, rows in rows_by_label(np.searchsorted(edges, middles))]
    later = [rows for rows in stages if upper[rows, axis].max() > origin + TOUCHING]
    earlier = [rows for rows in stages[::-1] if lower[rows, axis].min() < origin - TOUCHING]
    return [chain for chain in (later, earlier) if chain]


def solve_as_given(
    solver: WindowSolver, tiles: Sequence[Tile], subdomains: Array, kept: Pass
) -> Iterator[tuple[Array, TileSolution]]:
    """Yield each window's subdomains and their solution, on tiles that stay as they are."""
    lower, upper = boxes_of(tiles)
    members = [rows for _, rows in rows_by_label(subdomains)]
    lower = np.array([lower[rows].min(axis=0) for rows in members])
    upper = np.array([upper[rows].max(axis=0) for rows in members])
    earlier = list(kept.earlier)
    for chain in stages_of(solver.problem, lower, upper):
        before = None
        for stage in chain:
            own = [tiles[row] for k in stage for row in members[k]]
            subnet_of = np.repeat(np.arange(len(stage)), [len(members[k]) for k in stage])
            if earlier:
                on_tiles = earlier.pop(0).on_tiles
                before = None if earlier else solver.restored(on_tiles, subnet_of)
                yield stage, on_tiles
                continue
            system = solver.system(own, before, subnet_of)
            if solver.work_for(system) == np.inf:
                raise TooLarge
            before = solver.solve(own, system, before, None, STEADY_STEPS, subnet_of)
            kept.add(Finished(before.on_tiles, work_so_far=kept.earlier_work + solver.meter.work))
            yield stage, before.on_tiles
