"""Solve for the wanted modes on a window, which the adaptive loop then takes like any other.

The modes share their tiles and one factorisation. Beyond them a few more are sought, of which one
starts at random in every solve. A solve has converged only once the first of those is known to lie
further off than all that are wanted, so that none is skipped.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from adaptive_dd.allowance import Allowance
from adaptive_dd.arrays import Array
from adaptive_dd.fits.checkpoint import Eigenvalue
from adaptive_dd.fits.fit import Fit
from adaptive_dd.networks.shallow import Features
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.problem.model import Problem
from adaptive_dd.tiles.discretisation.system import System
from adaptive_dd.tiles.modes.basis import chosen_modes, is_complex
from adaptive_dd.tiles.modes.dispersion import dispersion_of
from adaptive_dd.tiles.modes.pencil import Block, Pencil, shiftable
from adaptive_dd.tiles.solving.newton import Solved
from adaptive_dd.tiles.solving.solution import TileSolution
from adaptive_dd.tiles.solving.window import Guide, Window, WindowSolver

_GUARDS = 3
_PROBING_STEPS, _LOCATING_STEPS, _FEWEST_STEPS, _MOST_STEPS, _MOST_SHIFTS = 2, 4, 12, 80, 14
_BELOW_RESIDUAL, _ENOUGH, _ROUNDING = 0.1, 3.0, 1e-13
"""The search aims at a doubt of the first share of the tiles' own residual, or at rounding. If it
runs out of steps, it has converged all the same within the second."""

_SAME = 1e-10
"""Eigenvalues that differ by less than this, or than the tiles' residual, count as repeated."""

_APART = 0.4
"""The first mode that is not wanted must be known to this share of its distance from those."""

_FAR, _CLOSE, _RUNG = 4.0, 0.03, 8.0
"""A shift lies between these multiples of the wanted eigenvalues' spread from the nearest. From
further off it draws nearer by the last factor at a time, so that it passes over no eigenvalue."""

_OFF_CENTRE = 0.137
"""A shift on an eigenvalue would hide it, and users do ask for those near one."""

_WAVES, _UNSEEN = 0.6, 1e-2
"""A tile follows wavenumbers up to this share of its degree. One too wide gets this residual."""

_SOLVES_PER_MODE = 10


@dataclass(frozen=True, eq=False)
class ModeWindow(Window):
    """It has the fields of all the modes, and on each tile the residuals of the worst."""

    eigenvalues: tuple[Eigenvalue, ...] = ()
    block: Block | None = None

    @cached_property
    def on_tiles(self) -> TileSolution:
        return replace(super().on_tiles, eigenvalues=self.eigenvalues)


class ModeSolver(WindowSolver):
    """Its `problem` is that of one mode, but its solutions are of the problem it is given."""

    def __init__(
        self,
        problem: Problem,
        features: Features,
        meter: Allowance,
        background: Fit | None = None,
        guide: Guide | None = None,
    ) -> None:
        assert problem.spectrum is not None and background is None
        self._whole, self._spectrum = problem, problem.spectrum
        sizes = tuple(problem.scales.sizes[: len(problem.spectrum.pencil.fields)].tolist())
        pencil, self._reading = shiftable(problem.spectrum.pencil, sizes)
        super().__init__(pencil, features, meter, None, guide)
        self._dispersion = dispersion = dispersion_of(problem.spectrum.pencil)
        self._count = problem.spectrum.count * (1 + is_complex(pencil))
        self.newton.solves = _SOLVES_PER_MODE * (self._count + _GUARDS)
        near = problem.spectrum.near
        self._near = 0.0 if near is None and not dispersion.direction else near
        self._depth, self._has_converged = 0.0, False

    def afresh(self) -> "ModeSolver":
        return ModeSolver(self._whole, self.features, self.meter, None, self._guide)

    def work_for(self, system: System) -> float:
        products = _SOLVES_PER_MODE * (self._count + _GUARDS) * system.sweep_work
        return super().work_for(system) + 3 * products

    def solve(
        self,
        tiles: Sequence[Tile],
        system: System,
        before: Window | None,
        attempt: Window | None = None,
        most_steps: int = 12,
        subnet_of: Array | None = None,
    ) -> Window:
        began, dispersion = self.meter.work, self._dispersion
        subnet_of = np.arange(len(tiles)) if subnet_of is None else subnet_of
        self._frame = Window(tiles, system, Solved(np.zeros(0), np.zeros(0), False), subnet_of, 0.0)
        self.newton.prepare(system)
        pencil = Pencil(system, self.newton, self._reading, dispersion.gap)
        block = self._located(pencil, self._start(pencil, attempt))
        for _ in range(_GUARDS):  # A repeated eigenvalue may reach past the block.
            block = pencil.search(block, partial(self._lacking, pencil))
            if len(np.concatenate(self._clusters(pencil, block))) < len(block.vectors) - 1:
                break
            block = self._with_guards(pencil, block, len(block.vectors) + _GUARDS)
        else:
            block = pencil.search(block, partial(self._lacking, pencil))
        window = self._window(pencil, block)
        return replace(window, work=self.meter.work - began + system.setup_work)

    def _start(self, pencil: Pencil, attempt: Window | None) -> Block:
        """Return the modes of the last attempt or of the guide on these tiles, and some more."""
        system, frame, fields = pencil.system, self._frame, len(self.problem.fields)
        source, values, same = self._guide, np.zeros(0), {}
        if isinstance(attempt, ModeWindow) and attempt.block:
            vectors, values = attempt.block.vectors[:-1], attempt.block.eigenvalues[:-1]
            same = dict(zip(attempt.tiles, np.hstack(list(vectors)), strict=True))
            source = replace(attempt.on_tiles, subnets=attempt.subnets_of(np.hstack(list(vectors))))
        elif isinstance(source, TileSolution):
            values = np.array([each.value for each in source.eigenvalues])
        stacked = np.zeros((system.free, len(values) * fields, system.width))
        for k, tile in dict(zip(frame.subnet_of.tolist(), frame.tiles, strict=True)).items():
            if len(values) and source:
                stacked[k] = same[tile] if tile in same else self._guess(system, k, tile, source)
        vectors = stacked.reshape(system.free, len(values), fields, system.width).swapaxes(0, 1)
        wanted = max(self._count + _GUARDS + self._count // 4, len(values) + 1)
        return self._with_guards(pencil, Block(vectors, values), wanted)

    def _with_guards(self, pencil: Pencil, block: Block, count: int) -> Block:
        """Fill a block with random functions, in which a tile's low degrees are the largest."""
        mass, more = pencil.mass, count - len(block.vectors)
        rng = np.random.default_rng([len(mass), count])
        noise = rng.standard_normal((more, *mass.shape)) / np.arange(1, mass.shape[2] + 1)
        values = np.r_[block.eigenvalues, np.full(more, np.nan)]
        return Block(np.concatenate([block.vectors, noise * (mass > 0)]), values)

    def _located(self, pencil: Pencil, block: Block) -> Block:
        """Move the shift to where the wanted eigenvalues are the nearest, and none is on it."""
        known = block.eigenvalues[np.isfinite(block.eigenvalues)].real
        shift, is_trusted = self._first_shift(pencil.system, known)
        for _ in range(_MOST_SHIFTS):
            pencil.shift_to(shift)
            if is_trusted:
                break
            block = pencil.search(
                block, lambda found, step: np.arange(len(found.vectors) * (step < _LOCATING_STEPS))
            )
            if (shift := self._better_shift(shift, block.eigenvalues.real)) == pencil.shift:
                break
        return block

    def _first_shift(self, system: System, known: Array) -> tuple[float, bool]:
        """Return a shift, and whether the `known` eigenvalues show that it can stay.

        They do not if the spectrum may begin far before them, until this solver has looked there.
        """
        dispersion, near, points = self._dispersion, self._near, system.rows[0].points[0]
        if near is not None:
            shift = near - _OFF_CENTRE * dispersion.gap
            return (self._better_shift(shift, known), True) if len(known) else (shift, False)
        start, direction = (
            dispersion.start(points[:: 1 + len(points) // 2000]),
            dispersion.direction,
        )
        if len(known):
            first, spread = direction * (direction * known).min(), self._spread(known)
            if abs(first - start) <= max(_FAR * spread, 2 * self._depth):
                return float(first - direction * spread / 4), True
            self._depth = abs(first - start)
        return start, False

    def _spread(self, values: Array) -> float:
        values = values[: self._count + 1]
        spread = float(np.ptp(values))
        is_one = spread < 1e-3 * max(self._dispersion.gap, 1e-3 * np.abs(values).max())
        return self._dispersion.gap if is_one else spread

    def _better_shift(self, shift: float, values: Array) -> float:
        direction, spread = self._dispersion.direction, self._spread(values)
        if self._near is None:
            first = direction * (direction * values[: self._count + 1]).min()
            distance = direction * (first - shift)
            if _CLOSE * spread <= distance <= _FAR * spread:
                return shift
            return float(first - direction * max(distance / _RUNG, spread / 2))
        spacing = spread / (self._count + 1)
        if np.abs(values - shift).min() > _CLOSE * spacing and abs(shift - self._near) < spacing:
            return shift
        trials = self._near + spacing * np.array([-0.137, 0.23, -0.41, 0.59])
        return float(max(trials, key=lambda x: min(np.abs(values - x).min(), spacing / 5)))

    def _residual(self, pencil: Pencil, block: Block, rows: Array) -> float:
        """Return about the relative error that the tiles leave in these modes."""
        return float(np.linalg.norm(self._worst(pencil, block, rows).scores))

    def _worst(
        self, pencil: Pencil, block: Block, rows: Array, mixing: Array | None = None
    ) -> Window:
        """Return a window with, on each tile, the residuals of the mode that is worst there."""
        assert block.residuals is not None
        system, vectors, residuals = pencil.system, block.vectors[rows], block.residuals[rows]
        if mixing is not None:
            vectors, residuals = np.tensordot(mixing, vectors, 1), mixing @ residuals
        owners = np.concatenate([np.repeat(r.owners[0], len(r.terms)) for r in system.rows])
        worst = np.argmax([np.bincount(owners, each**2, system.free) for each in residuals], axis=0)
        left = residuals[worst[owners], np.arange(len(owners))]
        return replace(self._frame, solved=Solved(np.hstack(list(vectors)), left, True))

    def _ranked(self, block: Block) -> tuple[Array, Array]:
        """Return how far off each eigenvalue is from what is wanted, and their order by that."""
        values, direction = block.eigenvalues, self._dispersion.direction
        distances = direction * values.real if self._near is None else np.abs(values - self._near)
        return distances, np.argsort(distances, kind="stable")

    def _clusters(self, pencil: Pencil, block: Block) -> list[Array]:
        """Return the wanted modes, with all that repeat the last, grouped by eigenvalue."""
        values, order = block.eigenvalues.real, self._ranked(block)[1]
        residual = min(max(self._residual(pencil, block, order[: self._count]), _SAME), 1e-3)
        rising = np.argsort(values, kind="stable")
        is_apart = np.diff(values[rising]) > residual * np.abs(values[rising][1:] - pencil.shift)
        groups = np.split(rising, np.flatnonzero(is_apart) + 1)
        wanted = [rows for rows in groups if np.isin(rows, order[: self._count]).any()]
        return sorted(wanted, key=lambda rows: np.isin(order, rows).argmax())

    def _lacking(self, pencil: Pencil, block: Block, step: int) -> Array:
        """Return the modes to improve: wanted ones that lack digits, and guards in doubt."""
        assert block.doubts is not None
        rows, (distances, order) = (
            np.concatenate(self._clusters(pencil, block)),
            self._ranked(block),
        )
        mean = self._worst(pencil, block, rows).on_tiles.mean_residual
        sizes, others = np.abs(block.eigenvalues - pencil.shift), order[~np.isin(order, rows)]
        rounding = _ROUNDING * sizes**2 / sizes.min()
        rough = rows[(block.doubts > np.maximum(_BELOW_RESIDUAL * mean * sizes, rounding))[rows]]
        # Around a value, one as near on the other side is as good an answer.
        room = np.maximum(
            distances - distances[rows].max(), 1e-3 * sizes * (self._near is not None)
        )
        is_open = (block.doubts > _APART * room)[others[:1]].any()
        self._has_converged = not (
            is_open or (block.doubts > _ENOUGH * mean * sizes + 30 * rounding)[rows].any()
        )
        if step >= (_MOST_STEPS if self.meter.affords() else _FEWEST_STEPS):
            return rows[:0]
        guards = others if step < _PROBING_STEPS else others[: 2 * is_open]
        return np.r_[rough, guards].astype(int)

    def _window(self, pencil: Pencil, block: Block) -> ModeWindow:
        assert block.doubts is not None
        system, frame, clusters = pencil.system, self._frame, self._clusters(pencil, block)
        rows, tiling = np.concatenate(clusters), Tiling(self.problem, frame.tiles, frame.subnet_of)
        modes = frame.subnets_of(np.hstack(list(block.vectors[rows])))
        places = np.split(np.arange(len(rows)), np.cumsum([len(each) for each in clusters])[:-1])
        found = []
        for own, columns, mixings in zip(
            clusters, places, chosen_modes(system, tiling, modes, places), strict=True
        ):
            values = block.eigenvalues[own]
            doubt = float(block.doubts[own].max() + np.ptp(values.real))
            for value, mixing in zip(
                values[:: 1 + is_complex(self.problem)], mixings, strict=False
            ):
                whole = np.zeros(len(rows))
                whole[columns] = mixing
                found.append((Eigenvalue(float(value.real), abs(float(value.imag)), doubt), whole))
        found = sorted(
            (found * self._count)[: self._spectrum.count], key=lambda each: each[0].value
        )
        eigenvalues, mixing = zip(*found, strict=True)
        solved = self._worst(pencil, block, rows, np.array(mixing)).solved
        solved.converged = bool(self._has_converged)
        self._mark_too_wide(system, solved.residuals, [each.value for each in eigenvalues])
        return ModeWindow(
            frame.tiles,
            system,
            solved,
            frame.subnet_of,
            0.0,
            eigenvalues=eigenvalues,
            block=block._replace(residuals=None),
        )

    def _mark_too_wide(self, system: System, residuals: Array, values: Sequence[float]) -> None:
        """Give a residual to each tile that could hide a mode, because its waves are too short."""
        inside, direction = system.rows[0], self._dispersion.direction
        rows = inside.starts[:-1] + np.diff(inside.starts) * np.array([[1], [4], [6]]) // 7
        limits = _WAVES * self.features.degree / system.frames.reach[inside.owners[0][rows.ravel()]]
        last = max(values) if direction > 0 else min(values)
        is_wide = self._dispersion.are_too_short(inside.points[0][rows.ravel()], limits, last)
        residuals[rows.ravel()[is_wide] * len(inside.terms)] += _UNSEEN
