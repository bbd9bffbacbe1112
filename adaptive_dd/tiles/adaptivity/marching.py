"""Solve a whole problem on tiles: window after window, refining each until it is accurate enough.

A problem without time is a single window.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from adaptive_dd.allowance import TooLarge
from adaptive_dd.partition.cells.shapes import extents_of, is_solid
from adaptive_dd.partition.tiles import TOUCHING, Tile, boxes_of
from adaptive_dd.tiles.adaptivity.goal import Goal, Pace
from adaptive_dd.tiles.adaptivity.growth import GrowthWatch
from adaptive_dd.tiles.adaptivity.loop import AdaptiveLoop, MeshLevel
from adaptive_dd.tiles.adaptivity.peaks import FieldPeaks, along_own_axes, coarseness
from adaptive_dd.tiles.adaptivity.refinement import NARROWEST, Mesh, finest_tolerance, growth
from adaptive_dd.tiles.checking.response import checked
from adaptive_dd.tiles.solving.passes import Finished, Pass, stages_of
from adaptive_dd.tiles.solving.solution import TileSolution
from adaptive_dd.tiles.solving.window import Window, WindowSolver

ACCEPTED = 3.0
"""A window stands if no score is this many times the tolerance. Higher ones split the next."""

_PATIENCE = 6
"""Refinement of a window ends after this many rounds that have not halved its worst score."""

_NEAR_ROUNDING = 1e-8
"""A score below this that refinement does not lower is taken to be rounding error."""

_SOLVED_ALL_THE_SAME = 1e-5

_RESOLVED = 0.02
_TIME_DOMINATES = 0.35
"""With more than this share of the error due to its length, a window is shortened, not refined."""

_FIRST_WINDOW, _FEW_ROOTS = 1 / 16, 20
_WORK_PER_TILE, _MOST_POWERS = 3e7, 60

_BYTES_PER_TILE, _COPIES, _LARGEST_WEIGHTS = 16_000, 16, 9e8
"""A finished tile has figures and copies of its weights, which a database must take as one
value."""


@dataclass(frozen=True)
class Adapted:
    """The solution, the worst score in it, and whether a limit or rounding ended refinement.

    `kept_work` went into the solves that stand, and is about what another pass would take.
    """

    on_tiles: TileSolution
    worst: float
    cut_short: bool
    at_rounding: bool
    kept_work: float


def adapt(
    solver: WindowSolver,
    roots: Sequence[Tile],
    goal: Goal,
    pace: Pace | None = None,
    kept: Pass | None = None,
) -> Adapted:
    """Make one pass over the domain from the tiles `roots`, after any windows that are `kept`."""
    return (kept or Pass()).in_legs(
        solver, lambda own, rest: _Stepper(own, goal, (pace or Pace()).afresh(), rest).run(roots)
    )


def _rate(earlier: MeshLevel, later: MeshLevel) -> float:
    """Return the power of the count of tiles by which the worst score fell."""
    gain = earlier.window.scores.max() / later.window.scores.max()
    return float(np.log(gain) / np.log(len(later.tiles) / len(earlier.tiles)))


class _Stepper:
    """Chooses the windows, and carries the mesh and the solution from each to the next."""

    def __init__(self, solver: WindowSolver, goal: Goal, pace: Pace, kept: Pass) -> None:
        self._solver, self._goal, self._pace, self._kept = solver, goal, pace, kept
        self._problem, self._degree = solver.problem, solver.features.degree
        self._whole, marching = Tile.whole(solver.problem.dimension), solver.problem.marching
        self._axis, self._origin = marching or (-1, 0.0)
        allowed = range(self._problem.dimension) if goal.axes is None else goal.axes
        self._space = [axis for axis in allowed if axis != self._axis]
        self._may_shorten = self._axis in allowed
        weights = 8 * solver.features.width * len(self._problem.fields)
        fitting = solver.meter.memory / (_BYTES_PER_TILE + _COPIES * weights)
        self._most_tiles = int(min(goal.most_tiles, fitting, _LARGEST_WEIGHTS / weights))
        self._mesh, self._field_peaks = Mesh(()), FieldPeaks(self._problem)
        self._before: Window | None = None
        self._watch, self._unfollowed = GrowthWatch(self._degree), 0.0
        self._finished: list[Finished] = []
        self._tolerance, self._cut_short = pace.aim(goal.tolerance), False
        self._done, self._count, self._roots_ahead = 0.0, 0, 0
        self._rounding, self._fitting, self._rejected = 0.0, 0.0, np.inf

    def run(self, roots: Sequence[Tile]) -> Adapted:
        for window in self._kept.earlier:
            self._count_in(window, None)
            self._cut_short, self._rounding, self._fitting = window.lowered
        if self._kept.earlier:
            self._set_tolerance()
        if self._problem.marching:
            self._march(roots)
        elif not self._finished:
            self._mesh = Mesh(roots)
            level = self._solve(self._whole)
            assert level is not None
            if self._goal.checks and self._space:
                level = self._loop.with_weakest_mode(level)
            self._keep(level.window)
        if self._cut_short and self._count > self._most_tiles / 2:
            is_asked = self._most_tiles == self._goal.most_tiles
            self._solver.meter.limits_met.add("subdomains" if is_asked else "memory")
        return Adapted(
            TileSolution.joined([window.on_tiles for window in self._finished]),
            max(window.worst for window in self._finished),
            self._cut_short,
            self._rounding > 0,
            sum(window.work for window in self._finished),
        )

    def _span(self, tiles: Sequence[Tile]) -> tuple[float, float]:
        return min(t.lower[self._axis] for t in tiles), max(t.upper[self._axis] for t in tiles)

    def _is_forward(self, tiles: Sequence[Tile]) -> bool:
        return self._span(tiles)[1] > self._origin + TOUCHING

    def _march(self, roots: Sequence[Tile]) -> None:
        self._length = _FIRST_WINDOW if len(roots) < _FEW_ROOTS else 2.0
        if self._may_shorten:
            ends = (-1.0, self._origin), (self._origin, 1.0)
            halves = [self._whole.spanning(self._axis, *each) for each in ends]
            parts = (root.within(half) for root in roots for half in halves)
            roots = [part for part in parts if not part.is_flat]
        self._roots_ahead = len(roots)
        for chain in stages_of(self._problem, *boxes_of(roots)):
            self._chain([[roots[k] for k in stage] for stage in chain])

    def _chain(self, stages: list[list[Tile]]) -> None:
        """March through stages that follow each other, after any windows that are finished."""
        self._mesh, self._before, forward = Mesh(()), None, self._is_forward(stages[-1])
        earlier = [window.on_tiles for window in self._kept.earlier]
        earlier = [each for each in earlier if self._is_forward(each.tiles) == forward]
        for stage in stages:
            (start, stop), self._roots_ahead = self._span(stage), self._roots_ahead - len(stage)
            roots = [self._through_time(tile, start, stop) for tile in stage]
            if set(roots) != set(self._mesh.roots):
                self._mesh = Mesh(roots)
            if earlier and self._before is None:
                low, high = self._span(earlier[-1].tiles)
                start, stop = (max(start, high), stop) if forward else (start, min(stop, low))
                if stop - start <= TOUCHING:
                    continue
                self._before, self._length = self._solver.restored(earlier[-1]), high - low
                self._mesh.follow(earlier[-1].tiles, self._space)
            self._stage(*((start, stop) if stop > self._origin + TOUCHING else (stop, start)))

    def _through_time(self, tile: Tile, start: float, stop: float) -> Tile:
        """Stretch a tile that lasts its whole stage, so that the next stage can take it over."""
        lasts = tile.upper[self._axis] - tile.lower[self._axis] >= stop - start - TOUCHING
        return tile.spanning(self._axis, -1.0, 1.0) if lasts else tile

    def _stage(self, first: float, last: float) -> None:
        """March through one stage in windows, each as long as its own error allows."""
        # Newton's method is dear on a window that is too long, while a short one soon grows.
        is_cautious = not self._problem.linear and self._may_shorten and self._tolerance < np.inf
        done, step = 0.0, min(self._length / abs(last - first), 1.0) if is_cautious else 1.0
        while done < 1:
            left, shortest = 1 - done, (1 - done) * self._shortest_share()
            step = max(step, shortest)
            reached = 1.0 if left < 1.15 * step else done + min(step, max(left / 2, left - step))
            step = reached - done
            ends = sorted(first * (1 - s) + last * s for s in (done, reached))
            slab = self._whole.spanning(self._axis, *ends)
            level = self._solve(slab, step / 2 > shortest, reached < 1)
            if level is None:
                step /= 2
                continue
            self._keep(level.window)
            done, self._rejected = reached, np.inf
            self._set_tolerance()
            step *= self._prepare_next(level, slab)
            self._length = max(step, 4.0 * (step >= 1)) * abs(last - first)

    @property
    def _spare_tiles(self) -> int:
        return self._most_tiles - self._count - self._roots_ahead

    def _shortest_share(self) -> float:
        """Return how much of a stage's rest the next window must take, to keep within the tiles.

        Windows that double would then just reach its end. With no room for one more, the mesh
        goes back toward its roots, which every stage is sure of.
        """
        mesh = self._mesh
        while len(mesh.tiles) > max(self._spare_tiles, len(mesh.roots)):
            mesh.coarsen({}, 0.0)
            self._cut_short = True
        return 2.0 ** -max((self._spare_tiles - len(mesh.roots)) // len(mesh.tiles), 0)

    def _keep(self, window: Window) -> None:
        on_tiles = window.on_tiles
        if self._goal.checks and window.system.is_finite(window.solved.residuals):
            # Growth that a limit kept the window from following is taken to be real.
            gain = np.exp(min(self._unfollowed, _MOST_POWERS))
            window, on_tiles = checked(self._solver.newton, window, self._before, gain)
            if self._problem.marching:
                self._watch.passed(window, float(np.ptp(self._span(window.tiles))))
        if window.is_blind or np.max(window.magnification) > 1:
            on_tiles = replace(on_tiles, residuals=on_tiles.residuals + window.unseen_residuals)
        self._before = window
        work_so_far = self._kept.earlier_work + self._solver.meter.work
        lowered = bool(self._cut_short), float(self._rounding), self._fitting
        finished = Finished(on_tiles, float(window.scores.max()), window.work, work_so_far, lowered)
        self._kept.add(finished)
        self._count_in(finished, self._tolerance)

    def _count_in(self, window: Finished, tolerance: float | None) -> None:
        self._finished.append(window)
        span = self._span(window.on_tiles.tiles)
        self._count += len(window.on_tiles.tiles)
        self._done += (span[1] - span[0]) / 2
        self._pace.after_window(span, tolerance, self._done, self._count / self._most_tiles)

    def _set_tolerance(self) -> None:
        """Aim no lower than rounding and the memory have been seen to allow."""
        loosening = self._pace.loosening(self._done, self._count / self._most_tiles)
        aim = max(self._pace.aim(self._goal.tolerance), self._rounding, self._fitting)
        self._tolerance = aim * loosening
        self._cut_short |= loosening > ACCEPTED and self._done < 1 - TOUCHING

    def _see_peaks(self, slab: Tile, may_halve: bool) -> bool:
        """Split the tiles whose points could miss a peak; tell whether the window could too.

        This only saves the solves after which the adaptive loop would split them.
        """
        mesh, meter, width = self._mesh, self._solver.meter, self._solver.features.width
        work = _WORK_PER_TILE + 30 * (width * len(self._problem.fields)) ** 3
        pending, most = (
            list(mesh.tiles),
            min(self._spare_tiles / 4, meter.memory / (200 * width**2)),
        )
        while pending and len(mesh.tiles) < most and meter.affords(4 * work * len(mesh.tiles)):
            inside = [tile.within(slab) for tile in pending]
            lower, upper = extents_of(inside)
            is_wide = (
                along_own_axes(coarseness(self._problem, lower, upper, self._degree), inside) > 0
            )
            is_wide &= (upper - lower > TOUCHING).all(axis=1, keepdims=True)
            if may_halve and is_wide[:, self._axis].any() and self._can_shorten(slab):
                return True
            pairs = zip(pending, is_wide[:, self._space], strict=True)
            parts = [mesh.split(t, np.compress(axes, self._space).tolist()) for t, axes in pairs]
            pending = [part for each in parts if len(each) > 1 for part in each]
        return False

    def _can_shorten(self, slab: Tile) -> bool:
        is_long = slab.upper[self._axis] - slab.lower[self._axis] > NARROWEST
        return self._may_shorten and is_long and self._solver.meter.affords()

    def _solve(
        self, slab: Tile, may_halve: bool = False, has_more: bool = False
    ) -> MeshLevel | None:
        """Solve and refine one window, or return None if it is too long."""
        if self._see_peaks(slab, may_halve):
            return None
        most = self._spare_tiles - has_more * len(self._mesh.roots)
        self._loop = AdaptiveLoop(
            self._solver, self._goal, slab, self._before, self._space, most, self._field_peaks
        )
        try:
            return self._refine(slab, may_halve)
        except TooLarge:  # A mesh that was split for this window may outgrow the memory.
            if len(self._mesh.tiles) == len(self._mesh.roots):
                raise
            self._mesh.coarsen({}, 0.0)
            self._cut_short = True
            return self._refine(slab, may_halve)

    def _refine(self, slab: Tile, may_halve: bool) -> MeshLevel | None:
        loop, marches, history = self._loop, bool(self._problem.marching), [np.inf] * _PATIENCE
        accepted, earlier = ACCEPTED if marches else 1, None
        for level in loop.levels(self._mesh, lambda: min(self._tolerance, 0.5), self._pace):
            self._mesh, window, worst = level.mesh, level.window, level.window.scores.max()
            if marches and self._goal.checks:
                self._unfollowed = self._watch.unfollowed(window, 2 * slab.half[self._axis])
                if self._unfollowed and may_halve and self._can_shorten(slab):
                    return None
            if marches and worst > accepted * self._tolerance:
                self._set_tolerance()  # One hard window must not take the whole budget.
            # However low the aim, a window must not pass over a peak or stall at its foot.
            is_stuck = not window.solved.converged and worst > _SOLVED_ALL_THE_SAME
            is_blind = window.is_blind or (is_stuck and self._field_peaks.exist)
            is_blind &= self._tolerance < np.inf
            if (worst <= accepted * self._tolerance and not is_blind) or (marches and loop.is_full):
                break
            if is_solid(level.tiles) and not (marches or self._goal.checks or is_blind):
                # A check will raise the degree, which gains more than splitting a smooth solid.
                if earlier and worst < _RESOLVED and (rate := _rate(earlier, level)) < 1:
                    return earlier if rate < 0.5 else level
                earlier = level
            last = min(history[-1], self._rejected)
            history.append(min(worst, history[-1]))
            has_stalled = last / 1.5 < worst and max(worst, last) < _NEAR_ROUNDING
            if has_stalled and self._is_noise(window):
                self._tolerance = self._rounding = worst
                break
            if history[-1] > history[-1 - _PATIENCE] / 2:
                break
            if may_halve and self._can_shorten(slab) and self._lacks_time(window):
                self._coarsen(level)
                self._rejected = worst if window.solved.converged else np.inf
                return None
            self._rejected = np.inf
        self._cut_short |= loop.cut_short
        # At rounding, or where a coefficient jumps with a field, Newton's steps go to and fro.
        is_small = worst < _SOLVED_ALL_THE_SAME * np.max(window.magnification)
        if marches and is_small and not self._problem.linear:
            solved = replace(window.solved, converged=True)
            level = level._replace(window=replace(window, solved=solved))
        if loop.is_full:  # Later windows would only strain for the same.
            self._fitting = float(worst) / 2
        return level

    def _lacks_time(self, window: Window) -> bool:
        """Tell whether a shorter window would help. If halving has just gained little, it won't."""
        if not (window.solved.converged and self._space):
            return True
        has_gained = window.scores.max() < self._rejected / 2
        return has_gained and window.time_share(self._axis) > _TIME_DOMINATES

    def _is_noise(self, window: Window) -> bool:
        """Tell whether the worst residual is as small as rounding lets so large a last layer be."""
        worst = window.scores.argmax()
        weights = np.abs(window.on_tiles.subnets.weights[worst]).max()
        residual = np.sqrt(window.on_tiles.residuals[worst].sum())
        return bool(residual < 10 * finest_tolerance(self._problem) * max(weights, 1))

    def _coarsen(self, level: MeshLevel) -> None:
        window, axes = level.window, range(self._problem.dimension)
        growths = np.column_stack([growth(window.wavenumbers, k, self._degree) for k in axes])
        errors = window.scores[:, None] * growths
        self._mesh.coarsen(dict(zip(level.tiles, errors, strict=True)), self._tolerance)

    def _may_keep_factors(self, level: MeshLevel) -> bool:
        """Tell whether the next window should be like this one, so that its factors serve again.

        On cells those cost more than the rest of a linear solve, so only a doubling is worth new
        ones.
        """
        window, scores = level.window, level.window.scores
        doubled = scores * growth(window.wavenumbers, self._axis, self._degree)
        is_dear = is_solid(level.tiles) and self._problem.linear
        return is_dear and scores.max() <= ACCEPTED * self._tolerance < ACCEPTED * doubled.max()

    def _prepare_next(self, level: MeshLevel, slab: Tile) -> float:
        """Adapt the mesh to what this window showed, and return the next one's relative length."""
        window, scores, tolerance = level.window, level.window.scores, self._tolerance
        if self._may_keep_factors(level):
            return 1.0
        self._coarsen(level)
        marked = np.flatnonzero((scores > tolerance) & (scores <= ACCEPTED * tolerance))
        share = window.time_share(self._axis)
        if len(marked) and share > _TIME_DOMINATES and self._can_shorten(slab):
            return 0.8
        larger = 1 + 2 ** len(self._space) * len(marked) / len(level.tiles)
        if len(marked) and self._solver.newton.has_room(window.system, larger):
            self._loop.split(self._mesh, level, marked)
        for factor in (2.0, 1.4, 1.2):
            longer = growth(window.wavenumbers, self._axis, self._degree, factor)
            if (scores * longer).max() < tolerance:
                return factor
        return 1.4 if share < _TIME_DOMINATES / 5 else 1.0
