"""Tiles that stay as they are: a discretisation that is built once, and may be solved again."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adaptive_dd.allowance import TooLarge
from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.partition.tiles import Tile, boxes_of
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.tiles.discretisation.system import System
from adaptive_dd.tiles.solving.newton import STEADY_STEPS
from adaptive_dd.tiles.solving.passes import Finished, Pass, stages_of
from adaptive_dd.tiles.solving.solution import TileSolution
from adaptive_dd.tiles.solving.window import Window, WindowSolver

_STILL_NEAR = 0.2
"""A window starts from its last solution while the window before has moved by less than this."""


class Stage(NamedTuple):
    """Subdomains that are solved together, their tiles, and the place of each tile's among them."""

    subdomains: Array
    tiles: list[Tile]
    subnet_of: Array
    follows: bool


class Discretisation:
    """One subnet for each subdomain of a tiling, stage after stage.

    If it `is_reused`, each stage's system is kept, and only its formulas are evaluated anew.
    """

    def __init__(self, solver: WindowSolver, tiling: Tiling, is_reused: bool = False) -> None:
        self.solver, self._is_reused, self._systems = solver, is_reused, dict[int, System]()
        lower, upper = boxes_of(tiling.tiles)
        members = [rows for _, rows in rows_by_label(tiling.subdomains)]
        lower = np.array([lower[rows].min(axis=0) for rows in members])
        upper = np.array([upper[rows].max(axis=0) for rows in members])
        self.stages = [
            Stage(
                stage,
                [tiling.tiles[row] for k in stage for row in members[k]],
                np.repeat(np.arange(len(stage)), [len(members[k]) for k in stage]),
                index > 0,
            )
            for chain in stages_of(solver.problem, lower, upper)
            for index, stage in enumerate(chain)
        ]

    def windows(
        self, attempts: Sequence[Window] = (), first: int = 0, before: Window | None = None
    ) -> Iterator[Window]:
        """Solve the stages from the `first`, each from an attempt at it if that is near."""
        for index, (_, tiles, subnet_of, follows) in enumerate(self.stages[first:], first):
            before, attempt = before if follows else None, None
            if attempts:
                moved = before.coefficients - attempts[index - 1].coefficients if before else 0
                attempt = attempts[index] if np.abs(moved).max() < _STILL_NEAR else None
            system = self._system(index, before)
            self.solver.work_for(system)
            before = self.solver.solve(tiles, system, before, attempt, STEADY_STEPS, subnet_of)
            yield before

    def _system(self, index: int, before: Window | None) -> System:
        if system := self._systems.get(index):
            system.place()
            return system
        system = self.solver.system(self.stages[index].tiles, before, self.stages[index].subnet_of)
        if self._is_reused:
            self._systems[index] = system
            if not self.solver.meter.has_room(sum(s.own_bytes for s in self._systems.values())):
                raise TooLarge
        return system

    def solution(self, kept: Pass | None = None) -> TileSolution:
        """Return the subnets in their subdomains' order, going on after the `kept` windows."""
        kept = kept or Pass()
        parts = [window.on_tiles for window in kept.earlier]
        done, meter = len(parts), self.solver.meter
        goes_on = 0 < done < len(self.stages)
        last = self.solver.restored(parts[-1], self.stages[done - 1].subnet_of) if goes_on else None
        for window in self.windows((), done, last):
            kept.add(Finished(window.on_tiles, work_so_far=kept.earlier_work + meter.work))
            parts.append(window.on_tiles)
        joined, numbers = TileSolution.joined(parts), [stage.subdomains for stage in self.stages]
        rows = np.unique(np.concatenate(numbers), return_index=True)[1]
        subnets = joined.subnets.only(rows)
        tiles = list(
            map(Tile, map(tuple, subnets.lower.tolist()), map(tuple, subnets.upper.tolist()))
        )
        return replace(
            joined,
            tiles=[joined.tiles[row] for row in rows] if joined.tiles[0].root else tiles,
            subnets=subnets,
            residuals=joined.residuals[rows],
            counts=joined.counts[rows],
        )
