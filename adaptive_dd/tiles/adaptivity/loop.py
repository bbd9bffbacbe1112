"""The adaptive loop on one window: solve, estimate, mark, refine."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from adaptive_dd.allowance import TooLarge
from adaptive_dd.arrays import Array
from adaptive_dd.networks.shallow import width_of
from adaptive_dd.partition.cells.shapes import extents_of, is_solid
from adaptive_dd.partition.clipping import in_domain
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.tiles.adaptivity.duals import scores_for
from adaptive_dd.tiles.adaptivity.goal import Goal, Pace
from adaptive_dd.tiles.adaptivity.peaks import FieldPeaks, along_own_axes, coarseness
from adaptive_dd.tiles.adaptivity.refinement import (
    Mesh,
    axes_of,
    finest_tolerance,
    hot_cluster,
    is_at_singular_apex,
    worth_splitting,
)
from adaptive_dd.tiles.checking.frozen import layers_too_thin
from adaptive_dd.tiles.checking.roughness import blamed, rough_and_whole
from adaptive_dd.tiles.discretisation.system import System
from adaptive_dd.tiles.solving.newton import STEADY_STEPS, WINDOW_STEPS, Solved
from adaptive_dd.tiles.solving.window import Window, WindowSolver

_PAST_THE_AIM, _GRADING_IN_SOLIDS = 8.0, 5.0
"""A layer at an apex is cheap, so grading aims this far past the tolerance. In a solid, one round
gains at most the second."""

_GUIDES = 0.05
"""A window with a worse score than this is no start for Newton's method on its refinement."""

_WEAK, _FREE, _FALLS, _ROUGH = 0.1, 1e-10, 4.0, 0.05
"""A mode between these singular values is followed while that falls so many times in a round, and
its residual has this rough share. Halving the tiles of a resolved mode changes its value by
less."""


def _rank(tile: Tile) -> tuple[object, ...]:
    return tile.root and tile.root.number, tile.lower, tile.upper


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
        field_peaks: FieldPeaks,
    ) -> None:
        self._field_peaks = field_peaks
        self._solver, self._goal, self._slab, self._before = solver, goal, slab, before
        self._axes, self._most_tiles, self._problem = axes, most_tiles, solver.problem
        self._steps = WINDOW_STEPS if solver.problem.marching else STEADY_STEPS
        self.cut_short = self.is_full = False

    def levels(self, mesh: Mesh, tolerance: Callable[[], float], pace: Pace) -> Iterator[MeshLevel]:
        """Yield ever closer solutions while tiles can be split. The caller says when to stop."""
        level: MeshLevel | None = self._first(mesh, pace)
        while level:
            yield level
            level = self._refined(
                level, self._mark(level, self._estimate(level.window), tolerance())
            )

    def with_weakest_mode(self, level: MeshLevel) -> MeshLevel:
        """Refine a steady level for as long as its tiles overstate the least singular value.

        That value says how far residuals are amplified. It is too large while the tiles cannot
        follow a layer at a wall, or leave a rough residual of the weakest mode.
        """
        last = np.inf
        while level.window.solved.converged:
            window, system = level.window, level.window.system
            if (is_wide := layers_too_thin(window)).any():
                guide = replace(window, coarseness=2.0 * is_wide)
                marked = np.flatnonzero(is_wide.any(axis=1))
            else:
                stability, mode = self._solver.newton.weakest_mode(system)
                if not _FREE < stability < min(last / _FALLS, _WEAK):
                    break
                last, left = stability, system.times(mode)
                if (rough := rough_and_whole(system, left)[0]).sum() < (_ROUGH * stability) ** 2:
                    break
                guide = replace(window, solved=Solved(mode, left, True), coarseness=None)
                marked = np.flatnonzero(rough > rough.max() / 100)
            if (finer := self._refined(level, marked, guide)) is None:
                break
            level = finer
        return level

    def parts_of(self, mesh: Mesh) -> dict[Tile, Tile]:
        """Return the mesh's tiles that reach into the window, each with its part in there."""
        parts = {tile: tile.within(self._slab) for tile in sorted(mesh.tiles, key=_rank)}
        return {tile: part for tile, part in parts.items() if in_domain(self._problem.domain, part)}

    def _first(self, mesh: Mesh, pace: Pace) -> MeshLevel:
        solver, parts = self._solver, self.parts_of(mesh)
        system = solver.system(list(parts.values()), self._before)
        pace.before_window(solver.work_for(system))
        return MeshLevel(mesh, list(parts), self._solve(list(parts.values()), system, None))

    def _solve(self, tiles: list[Tile], system: System, attempt: Window | None) -> Window:
        window = self._solver.solve(tiles, system, self._before, attempt, self._steps)
        known = coarseness(self._problem, *extents_of(tiles), system.tables.features.degree)
        met, known = self._field_peaks.coarseness(window), along_own_axes(known, tiles)
        magnification = self._field_peaks.magnification(system)
        return replace(window, coarseness=np.maximum(known, met), magnification=magnification)

    def _estimate(self, window: Window) -> Array:
        """Return how much each tile's residuals matter: to the fields, or to any output."""
        scores = window.scores
        if self._problem.marching or not window.solved.converged:
            return scores
        if len(self._problem.domain.space) > 1 and not window.is_blind:
            scores = blamed(window)
        if self._goal.outputs:
            can_gain = scores > finest_tolerance(self._problem)
            for functional in self._goal.outputs(window.on_tiles):
                for_it = scores_for(functional, self._solver.newton, window)
                if is_solid(window.tiles):  # Rounds are few, so each must serve the fields too.
                    for_it *= min(scores.max() / (for_it.max() + 1e-300), 1)
                scores = np.maximum(scores, can_gain * for_it)
        return scores

    def _mark(self, level: MeshLevel, scores: Array, tolerance: float) -> Array:
        """Return the tiles to split, the most urgent first."""
        is_hot = hot_cluster(scores, self._goal.marking.clusters)
        if is_solid(level.tiles):
            axes = (
                axes_of(tile, self._axes_for(level.window, k)) for k, tile in enumerate(level.tiles)
            )
            is_hot = worth_splitting(scores, np.array([2 ** len(each) - 1 for each in axes]))
        marked = np.flatnonzero(is_hot & (scores > tolerance))
        return marked[np.argsort(-scores[marked], kind="stable")]

    def _axes_for(self, window: Window, k: int) -> list[int]:
        waves = window.wavenumbers[k, self._axes]
        return np.compress(
            waves >= self._goal.marking.isotropy * waves.max(initial=0), self._axes
        ).tolist()

    def split(self, mesh: Mesh, level: MeshLevel, marked: Array) -> None:
        """Split the marked tiles along the axes in which the solution varies fastest."""
        window = level.window
        deepest = _GRADING_IN_SOLIDS if is_solid(level.tiles) else np.inf
        for k in marked:
            if is_at_singular_apex(tile := level.tiles[k]):
                gain = min(
                    _PAST_THE_AIM * window.scores.max() / max(self._goal.tolerance, 1e-300), deepest
                )
                mesh.grade(tile, self._axes_for(window, k), gain)
                continue
            # A singularity is in a few tiles. If many are marked, they are just too large.
            hottest = window.hottest[k] if 3 * len(marked) < len(level.tiles) else None
            mesh.refine(level.tiles[k], self._axes_for(window, k), window.scores[k], hottest)

    def _growth_in_check(self, tiles: list[Tile]) -> float:
        """Return by what factor a steady solid's memory grows when its check adds two degrees."""
        if self._goal.checks or self._problem.marching or not is_solid(tiles):
            return 1.0
        features = self._solver.features
        return (width_of(self._problem.dimension, features.degree + 2) / features.width) ** 2

    def _refined(
        self, level: MeshLevel, marked: Array, guide: Window | None = None
    ) -> MeshLevel | None:
        """Split as many of the marked tiles as the limits allow, and solve on the result.

        They are split along the axes that the `guide` needs, by default the level's own solution.
        """
        solver, window = self._solver, level.window
        while len(marked) and solver.meter.affords():
            self.split(mesh := level.mesh.copy(), level._replace(window=guide or window), marked)
            parts = self.parts_of(mesh)
            if list(parts) == level.tiles:
                return None
            if len(parts) <= self._most_tiles:
                has_room, tiles = False, list(parts.values())
                with suppress(TooLarge):
                    system = solver.system(tiles, self._before)
                    work = solver.work_for(system)
                    has_room = solver.newton.has_room(system, self._growth_in_check(tiles))
                self.is_full |= not has_room
                if has_room and solver.meter.affords(work):
                    is_near = window.solved.converged and window.scores.max() < _GUIDES
                    attempt = window if is_near or not self._problem.marching else None
                    return MeshLevel(mesh, list(parts), self._solve(tiles, system, attempt))
            self.cut_short, marked = True, marked[: len(marked) // 3]
        self.cut_short = True
        return None
