"""Solve the tiles of one window, and say of each how large its error is and along which axes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.polynomial import legendre

from adaptive_dd.allowance import Allowance, TooLarge
from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.fits.fit import Fit
from adaptive_dd.geometry.meshed import Polyhedron
from adaptive_dd.networks.shallow import Features, ShallowSubnets
from adaptive_dd.partition.clipping import box_rule, interior_rule
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.problem.model import Problem
from adaptive_dd.tiles.discretisation.bases import Bases, Basis
from adaptive_dd.tiles.discretisation.rows import Background
from adaptive_dd.tiles.discretisation.system import System
from adaptive_dd.tiles.solving.newton import Newton, Solved
from adaptive_dd.tiles.solving.solution import TileSolution

SHARE_POWER, MARCHING_SHARE_POWER = 0.25, 0.5
"""A tile's score is its residual times its share of space to this power.

A half measures its own part of the L2 error, and suits a march in a plane or a solid. A steady
singular corner, or a front on a line, also pollutes the rest.
"""

MISSES = 2.5
"""A tile this many times too wide for a peak may have no point within three of its widths."""

_PROBING_ORDER = 0.6
_LENIENCE = 2.0
_AGREEMENT = 0.1
_WORK_PER_GUESS, _WORK_PER_MESHED_POINT = 400, 2e6


def has_meshed_solid(problem: Problem) -> bool:
    return any(isinstance(shape, Polyhedron) for shape in problem.domain.shapes.values())


@dataclass(frozen=True, eq=False)
class Window:
    """Solved tiles. `subnet_of` says which subnet each belongs to, if some share one.

    `coarseness` (tiles, d) says how many times too wide each is for a narrow peak, along each axis.
    `magnification` (tiles,) is how much an error grows once its field has left a peak of a
    capacity. `responses` holds the coefficients of some responses to noise, if the window has been
    checked.
    """

    tiles: Sequence[Tile]
    system: System
    solved: Solved
    subnet_of: Array
    work: float
    coarseness: Array | None = None
    magnification: Array | float = 1.0
    responses: Array | None = None

    @cached_property
    def coefficients(self) -> Array:
        return self.solved.coefficients[: self.system.free]

    @cached_property
    def _squares(self) -> list[tuple[Array, Array, Array, bool]]:
        """Each group's owners, points and squared residuals, and whether it is a condition."""
        return [
            (rows.owners, rows.points, np.nan_to_num(squares, nan=1e30, posinf=1e30), is_condition)
            for rows, squares in self.system.squares_by_row(self.solved.residuals)
            for is_condition in [rows.terms[0].kind == "boundary"]
        ]

    @cached_property
    def on_tiles(self) -> TileSolution:
        system, free = self.system, self.system.free
        residuals, counts = np.zeros((2, len(system.bases), 2))
        for index, (owners, _, squares, is_condition) in enumerate(self._squares):
            first = owners.min(axis=0) if owners.max() >= free else owners[0]
            residuals[:, int(is_condition)] += np.bincount(first, squares, len(residuals))
            if is_condition or not index:
                counts[:, int(is_condition)] += np.bincount(first, None, len(residuals))
        subnets = self.subnets_of(self.coefficients)
        return TileSolution(
            self.tiles, subnets, residuals[:free], counts[:free], self.solved.converged
        )

    def subnets_of(self, coefficients: Array) -> ShallowSubnets:
        system, free = self.system, self.system.free
        weights = [
            own @ basis.to_weights for own, basis in zip(coefficients, system.bases, strict=False)
        ]
        center, half, turns = system.center[:free], system.half[:free], system.frames.turns
        return ShallowSubnets(
            system.tables.features,
            center - half,
            center + half,
            np.array(weights),
            None if turns is None else turns[:free],
        )

    @cached_property
    def scores(self) -> Array:
        """How much each tile's residuals matter, shape (tiles,)."""
        half, marching = self.system.half, self.system.problem.marching
        shares = np.delete(half, marching[0], axis=1) if marching else half
        power = MARCHING_SHARE_POWER if marching and shares.shape[1] > 1 else SHARE_POWER
        weights, totals = shares.prod(axis=1) ** (2 * power), np.zeros(len(half))
        for owners, _, squares, _ in self._squares:
            weighted = squares * weights[owners].min(axis=0) / len(owners)
            totals += sum(np.bincount(side, weighted, len(half)) for side in owners)
        # Points that miss a peak may be wholly wrong, whatever their residuals are.
        unseen = 0 if self.coarseness is None else np.square(self.coarseness.max(axis=1))
        return np.maximum(self.magnification * np.sqrt(totals[: self.system.free]), unseen)

    @cached_property
    def hottest(self) -> Array:
        """The point of each tile with the largest residual, shape (tiles, d)."""
        owners = np.concatenate([group[0].ravel() for group in self._squares])
        points = np.vstack([side for group in self._squares for side in group[1]])
        sizes = np.concatenate(
            [
                np.tile(group[2] / rows.measure, len(group[0]))
                for group, rows in zip(self._squares, self.system.rows, strict=True)
            ]
        )
        return np.array([points[rows[sizes[rows].argmax()]] for _, rows in rows_by_label(owners)])

    @cached_property
    def wavenumbers(self) -> Array:
        """How fast the solution varies along each own axis, against the fastest: (tiles, d).

        A wave exp(i k x) has the derivatives k^m. A high order shows the waves that are barely
        resolved, but the highest would show only the transient that each window's start sets off.
        The weight (1 - x^2)^m keeps the tile's ends from drowning them.
        """
        system, d = self.system, self.system.problem.dimension
        order = max(round(_PROBING_ORDER * system.tables.features.degree), 1)
        orders = [tuple(row) for row in (order * np.eye(d, dtype=int)).tolist()]
        sizes = np.ones((system.free, d))
        keys = np.array([basis.key for basis in system.bases[: system.free]])
        for _, rows in rows_by_label(keys) if d > 1 else ():
            basis = system.bases[rows[0]]
            points, weights, _ = basis.rule
            coefficients = self.coefficients[rows].reshape(-1, system.width)
            if system.has_cells or d > 3:  # Such tables would seldom be used again.
                table = system.tables.features.derivatives(points, orders)
                coefficients = coefficients @ basis.to_weights
            else:
                table = system.tables.table(basis, points, orders)
            values = coefficients @ table.reshape(-1, system.width).T
            squares = np.square(values).reshape(len(rows), -1, *table.shape[:2]).sum(axis=1)
            middle = points - (points.max(axis=0) + points.min(axis=0)) / 2
            middle /= np.abs(middle).max(axis=0) + 1e-300
            sizes[rows] = (squares * (weights[:, None] * (1 - middle**2) ** order)).sum(axis=1)
        sizes = np.nan_to_num(sizes, nan=1.0, posinf=1.0) + 1e-300
        waves = (sizes / sizes.max(axis=1, keepdims=True)) ** (0.5 / order)
        if self.coarseness is None:
            return waves
        return np.where(self._by_peaks[:, None], self.coarseness > 0, waves)

    @property
    def unseen_residuals(self) -> Array:
        """What to add to the squared residuals, so that a missed peak does not look solved."""
        assert self.coarseness is not None
        magnified = (np.square(self.magnification) - 1) * self.on_tiles.residuals.sum(axis=1)
        return np.outer(np.minimum(magnified + (self.coarseness.max(axis=1) > MISSES), 1), [1, 0])

    @property
    def is_blind(self) -> bool:
        return self.coarseness is not None and bool(self.coarseness.max() > 1)

    @cached_property
    def _by_peaks(self) -> Array:
        """Which tiles owe their score to what their points miss."""
        unseen = 0 if self.coarseness is None else np.square(self.coarseness.max(axis=1))
        return (unseen >= self.scores) & (unseen > 0)

    def time_share(self, axis: int) -> float:
        """Return the share of the error that is due to the window's length along `axis`."""
        parts = self.wavenumbers**self.system.tables.features.degree
        shares = parts[:, axis] / parts.sum(axis=1)
        if (
            not self._by_peaks.any()
            and self.system.problem.order(axis=axis) == 1
            and 1 < parts.shape[1] <= 3
        ):
            # In diffusion each window's start sets off a transient, which looks like a lack in
            # time. The residual tells them apart: a lack in space leaves it smooth in time.
            shares = np.fmin(shares, _LENIENCE * self._roughness(axis))
        weights = np.square(self.scores / (self.scores.max() + 1e-300)) + 1e-300
        return float(np.average(shares, weights=weights))

    def _roughness(self, axis: int) -> Array:
        """Return the mean Legendre degree of each tile's residual along an axis, over the subnets'.

        It is NaN on a clipped tile, which has no product rule.
        """
        rows, degree = self.system.rows[0], self.system.tables.features.degree
        d, found = self.system.problem.dimension, np.full(len(rows.runs), np.nan)
        whole = box_rule(d, degree).weights
        if runs := [k for k, run in enumerate(rows.runs) if run.weights is whole]:
            count = round(len(whole) ** (1 / d))
            (nodes, sizes), degrees = legendre.leggauss(count), np.arange(count)
            modes = legendre.legvander(nodes, count - 1) * np.sqrt(np.outer(sizes, degrees + 0.5))
            residuals = self.solved.residuals[: rows.weights.size].reshape(rows.weights.shape)
            own = residuals[rows.starts[runs, None] + np.arange(len(whole))]
            along = np.moveaxis(own.reshape(len(runs), *[count] * d, -1), axis + 1, -1)
            squares = np.square(np.nan_to_num(along) @ modes)
            energies = squares.reshape(len(runs), -1, count).sum(axis=1)
            found[runs] = energies @ degrees / (energies.sum(axis=1) + 1e-300) / degree
        return found


class Guide(Protocol):
    def values_near(self, tile: Tile, points: Array) -> Array:
        """Return the scaled fields (n, fields) of an earlier solution at points of a tile."""


class WindowSolver:
    """Solves windows with one set of features, adding to the networks `background` if given.

    A nonlinear problem, or an iterative solve, starts from an earlier solution, the `guide`, or
    else from the state that the last window left.
    """

    system_type = System

    def __init__(
        self,
        problem: Problem,
        features: Features,
        meter: Allowance,
        background: Fit | None = None,
        guide: Guide | None = None,
    ) -> None:
        self.problem, self.features, self.meter = problem, features, meter
        self._background, self._guide = background, guide
        self._tables = Bases(features, meter)
        self.newton = Newton(bool(problem.marching))

    def afresh(self) -> "WindowSolver":
        """Return a solver like this one, without the tables and factors that this has kept."""
        return type(self)(self.problem, self.features, self.meter, self._background, self._guide)

    def _background_on(self, tiles: Sequence[Tile]) -> Background | None:
        fit, degree = self._background, self.features.degree
        if fit is None:
            return None
        rules = [interior_rule(self.problem.domain, tile, degree) for tile in tiles]
        inner = [
            tile.center + tile.half * (rule.points[0] if rule else 0)
            for tile, rule in zip(tiles, rules, strict=True)
        ]
        subdomains = fit.partition.label(np.array(inner))

        def jets(points: Array, owners: Array, orders: Sequence[Orders]) -> Array:
            self.meter.add(fit.work_per_point(len(orders)) * len(points))
            return fit.jets_of(points, subdomains[owners], orders)

        return jets

    def system(
        self,
        tiles: Sequence[Tile],
        before: Window | None,
        subnet_of: Array | None = None,
    ) -> System:
        """Return the system of these tiles, which follow the window `before`."""
        everything = [*tiles, *(before.tiles if before else ())]
        if subnet_of is not None and before:
            subnet_of = np.r_[subnet_of, before.subnet_of + subnet_of.max() + 1]
        background, is_clipped = self._background_on(everything), not tiles[0].root
        self._tables.work_per_point = (
            _WORK_PER_MESHED_POINT * is_clipped * has_meshed_solid(self.problem)
        )
        return self.system_type(
            self.problem, everything, len(tiles), self._tables, background, subnet_of
        )

    def work_for(self, system: System) -> float:
        """Return about what solving the system will take. Raises `TooLarge` if it cannot fit."""
        if (work := self.newton.prepare(system)) == np.inf:
            self.meter.limits_met.add("memory")
            raise TooLarge
        return work * (1 if self.problem.linear else 2.5)

    def solve(
        self,
        tiles: Sequence[Tile],
        system: System,
        before: Window | None,
        attempt: Window | None = None,
        most_steps: int = 12,
        subnet_of: Array | None = None,
    ) -> Window:
        """Solve a system, starting from an earlier `attempt` at the same window if there is one."""
        began = self.meter.work
        coefficients = np.zeros((len(system.bases), len(self.problem.fields), self.features.width))
        if before:
            coefficients[system.free :] = before.coefficients
        subnet_of = np.arange(len(tiles)) if subnet_of is None else subnet_of
        if not self.problem.linear or self.newton.gains_from_a_start(system):
            same = dict(zip(attempt.tiles, attempt.coefficients, strict=True)) if attempt else {}
            source = attempt.on_tiles if attempt else self._source(before)
            for k, tile in dict(zip(subnet_of.tolist(), tiles, strict=True)).items():
                if tile in same:
                    coefficients[k] = same[tile]
                elif source:
                    coefficients[k] = self._guess(system, k, tile, source)
        solved = self.newton.solve(system, coefficients, most_steps)
        return Window(tiles, system, solved, subnet_of, self.meter.work - began + system.setup_work)

    def restored(self, on_tiles: TileSolution, subnet_of: Array | None = None) -> Window:
        """Return the window that a solution on tiles came from, as far as the next one needs it."""
        system = self.system(on_tiles.tiles, None, subnet_of)

        def projected(basis: Basis, weights: Array) -> Array:
            """The rows of `to_weights` are orthogonal. Fitting values would add their rounding."""
            squares = np.square(basis.to_weights).sum(axis=1)
            return weights @ basis.to_weights.T / np.where(squares, squares, 1)

        coefficients = np.array(list(map(projected, system.bases, on_tiles.subnets.weights)))
        solved = Solved(coefficients, system.linearise(coefficients), on_tiles.converged)
        subnet_of = np.arange(len(on_tiles.tiles)) if subnet_of is None else subnet_of
        window = Window(on_tiles.tiles, system, solved, subnet_of, 0.0)
        if on_tiles.responses is None:
            return window
        stacked = np.array(list(map(projected, system.bases, on_tiles.responses)))
        return replace(
            window,
            responses=np.array(
                np.split(stacked, stacked.shape[1] // len(self.problem.fields), axis=1)
            ),
        )

    def _source(self, before: Window | None) -> Guide | None:
        """Return the guide if it still agrees with the last window, and else that window."""
        # Within a peak of a capacity, solutions that seem to agree may store different amounts.
        if before is None or self._guide is None or np.max(before.magnification) > 2:
            return before.on_tiles if before else self._guide
        for k in np.argsort(before.scores)[-4:]:
            tile = before.tiles[k]
            points = before.system.frames.to_unit(before.system.bases[k].rule.points[::7], k)
            gaps = self._guide.values_near(tile, points) - before.on_tiles.values_near(tile, points)
            if not np.abs(gaps).max() < _AGREEMENT:
                return before.on_tiles
        return self._guide

    def _guess(self, system: System, k: int, tile: Tile, source: Guide) -> Array:
        basis = system.bases[k]
        points = system.frames.to_unit(basis.rule.points, k)
        self.meter.add(_WORK_PER_GUESS * len(points) * self.features.width + 6e6)
        return self._tables.projected(basis, source.values_near(tile, points))
