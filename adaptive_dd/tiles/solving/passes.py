"""A pass over the domain: the order of its stages, and the windows that it has finished."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np

from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.partition.tiles import TOUCHING, common_edges
from adaptive_dd.problem.model import Problem
from adaptive_dd.tiles.solving.solution import TileSolution
from adaptive_dd.tiles.solving.window import WindowSolver

_T = TypeVar("_T")


class Finished(NamedTuple):
    """A window that stands: its worst score, its last solve's work, and the pass's work so far.

    `lowered` is how the pass had lowered its aim by then: whether a limit had cut it short, and the
    scores that rounding and the memory allow.
    """

    on_tiles: TileSolution
    worst: float = 0.0
    work: float = 0.0
    work_so_far: float = 0.0
    lowered: tuple[bool, float, float] = (False, 0.0, 0.0)


@dataclass
class Pass:
    """The windows that an `earlier` call finished, and the way to `add` one."""

    earlier: Sequence[Finished] = ()
    add: Callable[[Finished], None] = field(default=lambda window: None)

    @property
    def earlier_work(self) -> float:
        return self.earlier[-1].work_so_far if self.earlier else 0.0

    def in_legs(self, solver: WindowSolver, leg: Callable[[WindowSolver, "Pass"], _T]) -> _T:
        """Make the pass by `leg`. A journal may stop that, and call it again for the rest."""
        return leg(solver, self)


def stages_of(problem: Problem, lower: Array, upper: Array) -> list[list[Array]]:
    """Group boxes into stages that follow each other in time: one chain for each direction.

    An ODE whose conditions sit at an interior point has two chains, each leading away from it.
    """
    marching = problem.marching
    if marching is None:
        return [[np.arange(len(lower))]]
    axis, origin = marching
    edges = common_edges(lower[:, axis], upper[:, axis])
    middles = (lower[:, axis] + upper[:, axis]) / 2
    stages = [rows for _, rows in rows_by_label(np.searchsorted(edges, middles))]
    later = [rows for rows in stages if upper[rows, axis].max() > origin + TOUCHING]
    earlier = [rows for rows in stages[::-1] if lower[rows, axis].min() < origin - TOUCHING]
    return [chain for chain in (later, earlier) if chain]
