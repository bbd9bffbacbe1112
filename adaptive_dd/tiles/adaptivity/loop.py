"""The adaptive loop on one window: solve, estimate, mark, refine."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from adaptive_dd.allowance import TooLarge
from adaptive_dd.arrays import Array
from adaptive_dd.partition.clipping import in_domain
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.tiles.adaptivity.duals import scores_for
from adaptive_dd.tiles.adaptivity.goal import Goal, Pace
from adaptive_dd.tiles.adaptivity.refinement import Mesh, finest_tolerance, hot_cluster
from adaptive_dd.tiles.solving.newton import STEADY_STEPS, WINDOW_STEPS
from adaptive_dd.tiles.solving.window import Window, WindowSolver

_GUIDES = 0.05
"""A window with a worse score than this is no start for Newton's method on its refinement."""


class MeshLevel(NamedTuple):
    """A mesh, those of its `tiles` that reach into the window, and the solution on their parts."""

    mesh: Mesh
    tiles: list[Tile]
    window: Window


class AdaptiveLoop:
    """Refines the window `slab`, which follows `before`, along `axes` and up to `most_tiles`.

    Afterwards `cut_short` tells whether a limit held it back, and `is_full` whether that was
    memory.
    """

    def __init__(
        self,
        solver: WindowSolver,
        goal: Goal,
        slab: Tile,
        before: Window | None,
        axes: list[int],
        most_tiles: int,
    ) -> None:
        self._solver, self._goal, self._slab, self._before = solver, goal, slab, before
        self._axes, self._most_tiles, self._problem = axes, most_tiles, solver.problem
        self._steps = WINDOW_STEPS if solver.problem.marching else STEADY_STEPS
        self.cut_short = self.is_full = False

    def levels(self, mesh: Mesh, tolerance: Callable[[], float], pace: Pace) -> Iterator[MeshLevel]:
        """Yield ever closer solutions while tiles can be split. The caller says when to stop."""
        level: MeshLevel | None = self._first(mesh, pace)
        while level:
            yield level
            level = self._refined(level, self._mark(self._estimate(level.window), tolerance()))

    def parts_of(self, mesh: Mesh) -> dict[Tile, Tile]:
        """Return the mesh's tiles that reach into the window, each with its part in there."""
        parts = {tile: tile.within(self._slab) for tile in sorted(mesh.tiles, key=lambda t: t[:2])}
        return {tile: part for tile, part in parts.items() if in_domain(self._problem.domain, part)}

    def _first(self, mesh: Mesh, pace: Pace) -> MeshLevel:
        solver, parts = self._solver, self.parts_of(mesh)
        system = solver.system(list(parts.values()), self._before)
        pace.before_window(solver.work_for(system))
        window = solver.solve(list(parts.values()), system, self._before, None, self._steps)
        return MeshLevel(mesh, list(parts), window)

    def _estimate(self, window: Window) -> Array:
        """Return how much each tile's residuals matter: to the fields, or to any output."""
        scores = window.scores
        if self._goal.outputs and not self._problem.marching and window.solved.converged:
            can_gain = scores > finest_tolerance(self._problem)
            for functional in self._goal.outputs(window.on_tiles):
                for_it = scores_for(functional, self._solver.newton, window)
                scores = np.maximum(scores, can_gain * for_it)
        return scores

    def _mark(self, scores: Array, tolerance: float) -> Array:
        """Return the tiles to split, the most urgent first."""
        is_hot = hot_cluster(scores, self._goal.marking.clusters)
        marked = np.flatnonzero(is_hot & (scores > tolerance))
        return marked[np.argsort(-scores[marked], kind="stable")]

    def split(self, mesh: Mesh, level: MeshLevel, marked: Array) -> None:
        """Split the marked tiles along the axes in which the solution varies fastest."""
        window = level.window
        for k in marked:
            waves = window.wavenumbers[k, self._axes]
            chosen = waves >= self._goal.marking.isotropy * waves.max(initial=0)
            # A singularity is in a few tiles. If many are marked, they are just too large.
            hottest = window.hottest[k] if 3 * len(marked) < len(level.tiles) else None
            axes = np.compress(chosen, self._axes).tolist()
            mesh.refine(level.tiles[k], axes, window.scores[k], hottest)

    def _refined(self, level: MeshLevel, marked: Array) -> MeshLevel | None:
        """Split as many of the marked tiles as the limits allow, and solve on the result."""
        solver, window = self._solver, level.window
        while len(marked) and solver.meter.affords():
            self.split(mesh := level.mesh.copy(), level, marked)
            parts = self.parts_of(mesh)
            if list(parts) == level.tiles:
                return None
            if len(parts) <= self._most_tiles:
                has_room, tiles = False, list(parts.values())
                with suppress(TooLarge):
                    system = solver.system(tiles, self._before)
                    work, has_room = solver.work_for(system), solver.newton.has_room(system)
                self.is_full |= not has_room
                if has_room and solver.meter.affords(work):
                    is_near = window.solved.converged and window.scores.max() < _GUIDES
                    attempt = window if is_near or not self._problem.marching else None
                    finer = solver.solve(tiles, system, self._before, attempt, self._steps)
                    return MeshLevel(mesh, list(parts), finer)
            self.cut_short, marked = True, marked[: len(marked) // 3]
        self.cut_short = True
        return None
