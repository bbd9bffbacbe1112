"""Solve a whole problem on tiles: window after window, refining each until it is accurate enough.

A problem without time is a single window, and the march is then the usual adaptive loop: solve,
estimate, mark, refine.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.budget import OutOfBudget
from adaptive_dd.partition.clipping import in_domain
from adaptive_dd.partition.tiles import TOUCHING, Tile, boxes_of
from adaptive_dd.problem.schema import MAX_SUBDOMAINS
from adaptive_dd.tiles.adaptivity.duals import Sensitivity, scores_for
from adaptive_dd.tiles.adaptivity.peaks import peaks_of
from adaptive_dd.tiles.adaptivity.refinement import (
    NARROWEST,
    Marking,
    Mesh,
    finest_tolerance,
    growth,
    hot_cluster,
)
from adaptive_dd.tiles.discretisation.system import System, TooLarge
from adaptive_dd.tiles.journal import Finished, Pass
from adaptive_dd.tiles.pacing import Pacer
from adaptive_dd.tiles.solving.newton import STEADY_STEPS, WINDOW_STEPS
from adaptive_dd.tiles.solving.solution import TileSolution
from adaptive_dd.tiles.solving.stages import stages_of
from adaptive_dd.tiles.solving.window import Window, WindowSolver, marching_axis

ACCEPTED = 3.0
"""A window stands if no score is this many times the tolerance. Higher ones split the next."""

_PATIENCE = 6
"""Refinement of a window ends after this many rounds that have not halved its worst score."""

_NEAR_ROUNDING = 1e-8
"""A score below this that refinement does not lower is taken to be rounding error."""

_HEAD_START = 0.3
"""The share of its budget that a march may be ahead of its progress before it lowers its aim."""

_TIME_DOMINATES = 0.35
"""With more than this share of the error due to its length, a window is shortened, not refined."""

_LATE, _TOO_LATE = 1.02, 1.12
"""The shares of its budget at which a march may give up: between windows, and anywhere at all."""

_FIRST_WINDOW, _FEW_ROOTS = 1 / 16, 20


@dataclass(frozen=True)
class Goal:
    """Refine until scores are under `tolerance`, along `axes` only, and up to `most_tiles`.

    A problem that is not marched is also refined where its `outputs` need it.
    """

    tolerance: float
    marking: Marking = field(default_factory=Marking)
    axes: tuple[int, ...] | None = None
    most_tiles: int = MAX_SUBDOMAINS
    outputs: Sensitivity | None = None


@dataclass(frozen=True)
class Marched:
    """The solution, the worst score in it, and whether the budget or rounding ended refinement.

    `kept_work` went into the solves that stand, and is about what another pass would take.
    """

    on_tiles: TileSolution
    worst: float
    cut_short: bool
    at_rounding: bool
    kept_work: float


class March:
    """One pass over the domain, from the tiles `roots`, within the solver's budget.

    `reserve` is the share of the budget that a pass would take without any refinement. The pass
    goes on after the windows that are `kept` from an earlier call. A `pacer` may aim below the
    goal's tolerance.
    """

    def __init__(
        self,
        solver: WindowSolver,
        roots: Sequence[Tile],
        goal: Goal,
        with_stability: bool = False,
        may_give_up: bool = False,
        reserve: float = 0.0,
        kept: Pass | None = None,
        pacer: Pacer | None = None,
    ) -> None:
        self._kept, self._pacer = kept or Pass(), pacer
        self._solver, self._goal, self._may_give_up = solver, goal, may_give_up
        self._floor, self._kept_work, self._reserve = 0.0, 0.0, reserve
        self._length = _FIRST_WINDOW if len(roots) < _FEW_ROOTS else 2.0
        self._problem, self._meter = solver.problem, solver.meter
        self._with_stability, self._degree = with_stability, solver.features.degree
        marching = marching_axis(self._problem)
        self._axis: int | None = marching[0] if marching else None
        self._origin = marching[1] if marching else 0.0
        if marching and may_give_up:  # One window can take far longer than was foreseen.
            self._meter.abandon_at = _TOO_LATE
        allowed = range(self._problem.dimension) if goal.axes is None else goal.axes
        self._space = [axis for axis in allowed if axis != self._axis]
        self._may_shorten = self._axis in allowed
        if self._axis is not None and self._may_shorten:
            halves = [Tile.whole(self._problem.dimension).spanning(self._axis, *ends) for ends in
                      ((-1.0, self._origin), (self._origin, 1.0))]  # fmt: skip
            parts = (root.within(half) for root in roots for half in halves)
            roots = [part for part in parts if not part.is_flat]
        self._roots, self._parts = roots, list[TileSolution]()
        self._tolerance, self._worst, self._cut_short = self._aim, 0.0, False
        self._done, self._count, self._rejected = 0.0, 0, np.inf
        self._is_full, self._affordable = False, 0.0

    def run(self) -> Marched:
        lower, upper = boxes_of(self._roots)
        for window in self._kept.earlier:
            self._count_in(window)
            if self._pacer:
                self._pacer.skip(*self._span(window.on_tiles.tiles))
        if self._axis is not None:
            for chain in stages_of(self._problem, lower, upper):
                self._chain([[self._roots[k] for k in stage] for stage in chain])
        elif not self._parts:
            mesh = Mesh(self._roots)
            self._keep(self._refined(mesh, Tile.whole(self._problem.dimension), None)[0])
        return Marched(
            TileSolution.joined(self._parts),
            self._worst,
            self._cut_short,
            self._floor > 0,
            self._kept_work,
        )

    @property
    def _aim(self) -> float:
        return min(self._goal.tolerance, self._pacer.tolerance if self._pacer else np.inf)

    def _span(self, tiles: Sequence[Tile]) -> tuple[float, float]:
        axis = self._axis or 0
        return min(tile.lower[axis] for tile in tiles), max(tile.upper[axis] for tile in tiles)

    def _chain(self, stages: list[list[Tile]]) -> None:
        """March through stages that follow each other, after any windows that are finished."""
        before, mesh, last = None, Mesh(()), None
        forward, (low, high) = self._span(stages[-1])[1] > self._origin + TOUCHING, (0.0, 0.0)
        for window in self._kept.earlier:
            if (self._span(window.on_tiles.tiles)[1] > self._origin + TOUCHING) == forward:
                last, (low, high) = window.on_tiles, self._span(window.on_tiles.tiles)
                self._done += (high - low) / 2
        for stage in stages:
            start, stop = self._span(stage)
            roots = [self._through_time(tile, start, stop) for tile in stage]
            mesh = mesh if set(roots) == set(mesh.roots) else Mesh(roots)
            if last and before is None:
                start, stop = (max(start, high), stop) if forward else (start, min(stop, low))
                if stop - start <= TOUCHING:
                    continue
                before, self._length = self._solver.restored(last), high - low
                mesh.follow(last.tiles, self._space)
            before, mesh = self._stage(mesh, start, stop, before)

    def _through_time(self, tile: Tile, start: float, stop: float) -> Tile:
        """Stretch a tile that lasts its whole stage, so that the next stage can take it over."""
        assert self._axis is not None
        lasts = tile.upper[self._axis] - tile.lower[self._axis] >= stop - start - TOUCHING
        return tile.spanning(self._axis, -1.0, 1.0) if lasts else tile

    def _stage(
        self, mesh: Mesh, start: float, stop: float, before: Window | None
    ) -> tuple[Window, Mesh]:
        """March through one stage in windows, each as long as its own error allows."""
        assert self._axis is not None
        first, last = (start, stop) if stop > self._origin + TOUCHING else (stop, start)
        # Newton's method is dear on a window that is too long, while a short one soon grows.
        is_cautious = not self._problem.linear and self._may_shorten and self._tolerance < np.inf
        done, step = 0.0, min(self._length / (stop - start), 1.0) if is_cautious else 1.0
        while done < 1:
            left = 1 - done
            reached = 1.0 if left < 1.15 * step else done + min(step, max(left / 2, left - step))
            step = reached - done
            ends = sorted(first * (1 - s) + last * s for s in (done, reached))
            slab = Tile.whole(self._problem.dimension).spanning(self._axis, *ends)
            window, mesh, too_long = self._refined(mesh, slab, before)
            if too_long:
                step /= 2
                continue
            self._keep(window)
            before, done, self._rejected = window, reached, np.inf
            self._done += (ends[1] - ends[0]) / 2
            if self._may_give_up and self._meter.used > _LATE and self._done <= 0.9:
                raise OutOfBudget
            if self._pacer:
                self._pacer.passed(ends[0], ends[1], self._tolerance, self._used)
            self._pace()
            step *= self._prepare_next(mesh, slab, window)
            self._length = max(step, 4.0 * (step >= 1)) * (stop - start)
        assert before is not None
        return before, mesh

    def _keep(self, window: Window) -> None:
        wanted = self._with_stability and np.isfinite(window.solved.residuals).all()
        on_tiles = self._solver.with_stability(window) if wanted else window.on_tiles
        work_so_far = self._kept.earlier_work + self._meter.work
        finished = Finished(on_tiles, float(window.scores.max()), window.work, work_so_far)
        self._kept.add(finished)
        self._count_in(finished)

    def _count_in(self, window: Finished) -> None:
        self._parts.append(window.on_tiles)
        self._worst = max(self._worst, window.worst)
        self._count += len(window.on_tiles.tiles)
        self._kept_work += window.work

    @property
    def _used(self) -> float:
        return max(self._meter.used, self._count / self._goal.most_tiles)

    def _pace(self) -> None:
        """Aim lower while the budget goes faster than the march, and as before once it does not."""
        progress = max(self._done**0.5, 1 - self._pacer.remaining if self._pacer else 0)
        ahead = self._used - _HEAD_START - (0.95 - _HEAD_START) * progress
        ahead = max(ahead, self._used + 1.15 * self._reserve * (1 - self._done) - 0.95)
        least = max(self._aim, self._floor, self._affordable)
        self._tolerance = least * 10 ** min(max(ahead, 0) / 0.06, 20)
        self._cut_short |= ahead > 0.03 and self._done < 1 - TOUCHING

    def _within(self, mesh: Mesh, slab: Tile) -> dict[Tile, Tile]:
        """Return the mesh's tiles that reach into a window, each with its part in there."""
        domain = self._problem.domain
        parts = {tile: tile.within(slab) for tile in sorted(mesh.tiles, key=lambda t: t[:2])}
        return {tile: part for tile, part in parts.items() if in_domain(domain, part)}

    def _see_peaks(self, mesh: Mesh, slab: Tile) -> bool:
        """Split the tiles whose points could miss a peak; tell whether the window could too."""
        for peaks in peaks_of(self._problem):
            pending = list(mesh.tiles)
            while pending and self._count + len(mesh.tiles) < self._goal.most_tiles / 4:
                tile = pending.pop()
                part = tile.within(slab)
                axes = [] if part.is_flat else peaks.unseen_axes(part, self._degree)
                if self._axis in axes and self._can_shorten(slab):
                    return True
                if len(parts := mesh.split(tile, [k for k in axes if k in self._space])) > 1:
                    pending += parts
        return False

    def _can_shorten(self, slab: Tile) -> bool:
        return (
            self._axis is not None
            and self._may_shorten
            and slab.upper[self._axis] - slab.lower[self._axis] > NARROWEST
            and self._used < 1
        )

    def _refined(self, mesh: Mesh, slab: Tile, before: Window | None) -> tuple[Window, Mesh, bool]:
        """Solve and refine one window, changing `mesh`; or say that the window is too long."""
        solver, steady = self._solver, self._axis is None
        if self._see_peaks(mesh, slab):
            return before, mesh, True  # type: ignore[return-value]
        parts = self._within(mesh, slab)
        tiles, steps = list(parts.values()), STEADY_STEPS if steady else WINDOW_STEPS
        system = solver.system(tiles, before, optional=self._may_give_up)
        work = solver.work_for(system)
        if self._may_give_up and self._meter.used + self._meter.share_of(work) > 1.3:
            raise OutOfBudget
        if work == np.inf:
            raise TooLarge
        window = solver.solve(tiles, system, before, None, steps)
        history = [np.inf] * _PATIENCE
        while (worst := window.scores.max()) > self._tolerance * (1 if steady else ACCEPTED):
            history.append(min(worst, history[-1]))
            if not steady and self._used > _HEAD_START and not self._floor:
                self._pace()  # One hard window must not take the whole budget.
                if worst <= ACCEPTED * self._tolerance:
                    break
            last = min(history[-2], self._rejected)
            if (
                last / 1.5 < worst < _NEAR_ROUNDING
                and last < _NEAR_ROUNDING
                and self._is_noise(window)
            ):
                self._tolerance = self._floor = worst
                break
            if history[-1] > history[-1 - _PATIENCE] / 2:
                break
            # If halving the window has just gained little, time was not what it lacked.
            in_time = worst < self._rejected / 2 and self._time_share(window) > _TIME_DOMINATES
            if self._can_shorten(slab) and (
                in_time or not window.solved.converged or not self._space
            ):
                self._coarsen(mesh, list(parts), window)
                self._rejected = worst if window.solved.converged else np.inf
                return window, mesh, True
            self._rejected = np.inf
            finer = self._finer(mesh, slab, before, window, list(parts), self._marked(window))
            if finer:
                mesh, parts, system = finer
                is_guide = steady or (window.solved.converged and worst < 0.05)
                window = solver.solve(
                    list(parts.values()), system, before, window if is_guide else None, steps
                )
            if self._is_full and not steady:  # Later windows would only strain for the same.
                self._is_full, self._affordable = False, float(window.scores.max()) / 2
                break
            if finer is None:
                break
        return window, mesh, False

    def _marked(self, window: Window) -> Array:
        """Return the tiles to split, the most urgent first."""
        scores = window.scores
        if self._goal.outputs and self._axis is None and window.solved.converged:
            can_gain = scores > finest_tolerance(self._problem)
            for functional in self._goal.outputs(window.on_tiles):
                for_it = scores_for(functional, self._solver.newton, window)
                scores = np.maximum(scores, can_gain * for_it)
        is_hot = hot_cluster(scores, self._goal.marking.clusters)
        marked = np.flatnonzero(is_hot & (scores > self._tolerance))
        return marked[np.argsort(-scores[marked], kind="stable")]

    def _is_noise(self, window: Window) -> bool:
        """Tell whether the worst residual is as small as rounding lets so large a last layer be."""
        worst = window.scores.argmax()
        weights = np.abs(window.on_tiles.subnets.weights[worst]).max()
        residual = np.sqrt(window.on_tiles.residuals[worst].sum())
        return bool(residual < 10 * finest_tolerance(self._problem) * max(weights, 1))

    def _time_share(self, window: Window) -> float:
        return 0.0 if self._axis is None else window.time_share(self._axis)

    def _split(self, mesh: Mesh, window: Window, tiles: list[Tile], marked: Array) -> None:
        for k in marked:
            waves = window.wavenumbers[k, self._space]
            chosen = waves >= self._goal.marking.isotropy * waves.max(initial=0)
            axes = np.compress(chosen, self._space).tolist()
            # A singularity is in a few tiles. If many are marked, they are just too large.
            hottest = window.hottest[k] if 3 * len(marked) < len(tiles) else None
            mesh.refine(tiles[k], axes, window.scores[k], hottest)

    def _finer(
        self,
        mesh: Mesh,
        slab: Tile,
        before: Window | None,
        window: Window,
        tiles: list[Tile],
        marked: Array,
    ) -> tuple[Mesh, dict[Tile, Tile], System] | None:
        """Split as many of the marked tiles as the budget allows, and return the new system."""
        while len(marked) and self._used < 1:
            finer = mesh.copy()
            self._split(finer, window, tiles, marked)
            parts = self._within(finer, slab)
            if list(parts) == tiles:
                return None
            if self._count + len(parts) <= self._goal.most_tiles:
                with suppress(TooLarge):
                    system = self._solver.system(list(parts.values()), before, optional=True)
                    share = self._meter.share_of(self._solver.work_for(system))
                    if not self._solver.newton.has_room():
                        self._is_full = True
                    elif self._meter.used + share < 1:
                        return finer, parts, system
            self._cut_short, marked = True, marked[: len(marked) // 3]
        self._cut_short = True
        return None

    def _coarsen(self, mesh: Mesh, tiles: list[Tile], window: Window) -> None:
        axes = range(self._problem.dimension)
        growths = np.column_stack([growth(window.wavenumbers, k, self._degree) for k in axes])
        errors = window.scores[:, None] * growths
        mesh.coarsen(dict(zip(tiles, errors, strict=True)), self._tolerance)

    def _prepare_next(self, mesh: Mesh, slab: Tile, window: Window) -> float:
        """Adapt the mesh to what this window showed, and return the next one's relative length."""
        assert self._axis is not None
        tiles, scores, waves = list(self._within(mesh, slab)), window.scores, window.wavenumbers
        tolerance = self._tolerance
        self._coarsen(mesh, tiles, window)
        marked = np.flatnonzero((scores > tolerance) & (scores <= ACCEPTED * tolerance))
        share = self._time_share(window)
        if len(marked) and share > _TIME_DOMINATES and self._can_shorten(slab):
            return 0.8
        if self._solver.newton.has_room(1 + 2 ** len(self._space) * len(marked) / len(tiles)):
            self._split(mesh, window, tiles, marked)
        for factor in (2.0, 1.4, 1.2):
            if (scores * growth(waves, self._axis, self._degree, factor)).max() < tolerance:
                return factor
        return 1.4 if share < _TIME_DOMINATES / 5 else 1.0
