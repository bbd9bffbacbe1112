"""The residuals on a set of tiles as a function of their coefficients, and their linearisation.

Each row is divided by its response to an error of size 1 that varies on the scale of its tile. So
every tile counts alike however small it is, and a row's value is about the local error that it
stands for. Least squares with these weights converge at singular corners too, if the tiles are
graded toward them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from adaptive_dd.allowance import TooLarge
from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.linalg.devices import device_for
from adaptive_dd.loss.terms import Term
from adaptive_dd.partition.clipping import Rule
from adaptive_dd.partition.tile_frames import Frames
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.problem.model import Problem
from adaptive_dd.problem.scaling.scales import WAVENUMBER
from adaptive_dd.threads import in_pieces
from adaptive_dd.tiles.discretisation.bases import Bases
from adaptive_dd.tiles.discretisation.collocation import Collocation, points_on
from adaptive_dd.tiles.discretisation.groups import Group, Run
from adaptive_dd.tiles.discretisation.moments import emphasis_of
from adaptive_dd.tiles.discretisation.sides import Side, Summed, Tabled

Background: TypeAlias = Callable[[Array, Array, Sequence[Orders]], Array]
"""What the tiles add to: from points, their tiles and orders to jets (fields, orders, n)."""

WORK_PER_RUN, _WORK_PER_PLACING = 1e6, 4e6
_WORK_PER_ENTRY, _WORK_PER_GROUP = 30, 8e5


class Rows:
    """One group's residuals (n, terms), and their partials (sides, n, terms, fields * orders)."""

    def __init__(self, system: "System", group: Group, background: Background | None) -> None:
        problem, runs = system.problem, group.runs
        self.terms, self.runs, self.between_tiles = group.terms, runs, group.between_tiles
        self._fields, self._problem = len(problem.fields), problem
        self.orders = _orders_in(group)
        counts = [len(run.weights) for run in runs]
        self.starts = np.cumsum([0, *counts])
        pairs = np.array([run.owners for run in runs]).T.copy()
        self.sites = sites = group.sites(problem.domain, system.frames)
        self.owners, self.measure, self.points = sites.owners, sites.measure, sites.read_at
        self.emphasis = emphasis_of(problem, group, system.tables.features.degree, system.has_cells)
        stretch = system.frames.stretch(self.orders)
        self._frames, self.stretch = system.frames, stretch.take(self.owners, axis=0)
        self.maps = [
            (Summed if system.has_cells else Tabled)(
                Side(owners, [run.own[side] for run in runs], self.orders, self._fields),
                system.tables,
                system.bases,
                system.frames,
            )
            for side, owners in enumerate(pairs)
        ]
        self._background = background and np.array(
            [
                background(points, owners, self.orders).transpose(2, 0, 1)
                for points, owners in zip(self.points, self.owners, strict=True)
            ]
        )
        self.place()
        entries = len(self.measure) * len(self.orders) * self._fields
        self._side_work = entries * _WORK_PER_ENTRY * (1 + len(self.terms))
        self.sweep_work = sum(side.work + self._side_work for side in self.maps)
        self.sweep_work += self.emphasis.work + _WORK_PER_GROUP

    def place(self) -> None:
        sites, problem = self.sites, self._problem
        self.sides = [problem.domain.to_user(side) for side in sites.points]
        self._placed = [term.form.at(self.sides, sites.normals) for term in self.terms]
        self._factors = [problem.scales.factors(term.form.jets) for term in self.terms]
        self._slots = [
            [(j.side, j.field, self.orders.index(j.orders)) for j in term.form.jets]
            for term in self.terms
        ]

    def own_jets(self, coefficients: Array) -> Array:
        """Return derivatives by own coordinates, shape (sides, n, fields, orders)."""
        return np.array([side.jets(coefficients) for side in self.maps])

    def states(self, coefficients: Array) -> list[Array]:
        """Return the jets that each term takes, in the user's units."""
        jets, states = [side.jets(coefficients) for side in self.maps], []
        for (offsets, factors), slots in zip(self._factors, self._slots, strict=True):
            state = np.empty((len(slots), len(self.measure)))
            for row, (side, field, order) in zip(state, slots, strict=True):
                np.multiply(jets[side][:, field, order], self.stretch[side, :, order], out=row)
                if self._background is not None:
                    row += self._background[side, :, field, order]
            state *= factors
            state += offsets
            states.append(state)
        return states

    def values(self, coefficients: Array) -> Array:
        return self._values(self.states(coefficients))

    def _values(self, states: list[Array]) -> Array:
        found = np.empty(self.weights.shape)
        for k, (placed, state) in enumerate(zip(self._placed, states, strict=True)):
            np.multiply(placed.values(state), self.weights[:, k], out=found[:, k])
        return self.emphasis.weigh(found)

    def balanced(self, values: Array) -> Array:
        """Weigh each run's mean residual more. This is symmetric, so it is its own transpose."""
        return self.emphasis.weigh(np.array(values, float, order="C"))

    def weighed(self, errors: Array) -> Array:
        """Return the residuals (n, terms) that stand for these local errors."""
        return self.balanced(errors * np.sqrt(self.measure)[:, None])

    def linearise(self, coefficients: Array, responses: Array | None) -> Array:
        """Set the partials and return the residuals. With `responses`, weigh the rows anew.

        `responses` (tiles, equations) is filled in by the equations' group, and read by the others.
        """
        states = self.states(coefficients)
        (sides, n), orders = self.owners.shape, len(self.orders)
        weights = self.weights if responses is None else np.empty((len(self.terms), n)).T
        partials = np.zeros((sides, n, len(self.terms), self._fields * orders))
        for k, (term, slots) in enumerate(zip(self.terms, self._slots, strict=True)):
            slopes, own = self._placed[k].slopes(states[k]), np.zeros((sides, n))
            slopes *= self._factors[k][1]
            for row, (side, _, order) in zip(slopes, slots, strict=True):
                row *= self.stretch[side, :, order]
                own[side] += np.abs(row) * WAVENUMBER ** sum(self.orders[order])
            if responses is not None:
                scale = self._scale(k, term, own.max(axis=0), responses)
                np.multiply(scale, np.sqrt(self.measure), out=weights[:, k])
            for row, (side, field, order) in zip(slopes, slots, strict=True):
                np.multiply(row, weights[:, k], out=partials[side, :, k, field * orders + order])
        self.weights, self.partials = weights, partials
        return self._values(states)

    def _scale(self, k: int, term: Term, own: Array, responses: Array) -> Array:
        if self.between_tiles and (equation := _equation_behind(term)) is not None:
            # A jump in the flux is a source on the face. On a characteristic it rightly fades.
            normals = self.sites.normals * self._problem.domain.half
            across = WAVENUMBER * np.linalg.norm(
                self._frames.steps_to_own(normals, self.owners), axis=2
            )
            scales = across / responses[self.owners, equation]
            return np.fmin(*scales)
        if not (own > 0).all():  # The present state gives no response, so take a typical one.
            typical = 1 / term.scale(self._placed[k], self.sides)
            own = np.where(own > 0, own, typical)
        if term.kind == "residual":
            totals = np.bincount(self.owners[0], own * self.measure)
            responses[: len(totals), k] = totals / np.bincount(self.owners[0], self.measure)
            own = np.maximum(own, 1e-2 * responses[self.owners[0], k])
        return 1 / own

    def times(self, step: Array) -> Array:
        from adaptive_dd.tiles.discretisation.sweeps import contract  # Importing it compiles it.

        values = np.zeros(self.weights.shape)
        for side, partials in zip(self.maps, self.partials, strict=True):
            jets = side.jets(step).reshape(len(values), -1)
            in_pieces(partial(contract, partials, jets, values), len(values), self._side_work)
        return self.emphasis.weigh(values)

    def add_pullback(self, values: Array, gradient: Array) -> None:
        from adaptive_dd.tiles.discretisation.sweeps import expand

        values, jets = self.balanced(values), np.empty(self.partials.shape[1::2])
        for side, partials in zip(self.maps, self.partials, strict=True):
            in_pieces(partial(expand, partials, jets, values), len(values), self._side_work)
            side.add_pullback(jets.reshape(len(values), self._fields, -1), gradient)


def _orders_in(group: Group) -> list[Orders]:
    return sorted({jet.orders for term in group.terms for jet in term.form.jets})


def _foreseen_bytes(
    system: "System", groups: Sequence[Group], rules: Sequence[Rule]
) -> tuple[int, int]:
    """Return the memory of a solve on these points, and the part that no other system shares.

    Whole boxes share their tables, clipped ones cannot, and cells have none. The largest table is
    copied while it is made, and its Jacobian has a part for each term and field. The rows are
    counted three times over, as those of the window before and of the last level are still held.
    """
    tables = scratch = rows = 0
    fields, width = len(system.problem.fields), system.width
    for group in groups:
        sides = [side for run in group.runs for side in zip(run.owners, run.own, strict=True)]
        distinct = {(id(rules[k]), id(own)): len(own) for k, own in sides}
        orders, terms, d = len(_orders_in(group)), len(group.terms), sides[0][1].shape[1]
        tables += 0 if system.has_cells else orders * width * sum(distinct.values())
        scratch = max(scratch, (orders + 4 * terms * fields) * width * max(distinct.values()))
        rows += sum(len(own) for _, own in sides) * ((terms + 1) * (fields * orders + 2) + 4 * d)
    bases = len({id(rule) for rule in rules}) * width**2
    copies = 2 if system.has_cells and not system.problem.marching else 3
    return 8 * (tables + scratch + bases + copies * rows), 8 * rows


def _equation_behind(term: Term) -> int | None:
    """Return the equation whose flux a term between tiles is, if it is one."""
    _, name, *numbers = term.name.split("_")
    return int(numbers[0]) - 1 if name == "flux" else 0 if name == "entropy" else None


class System:
    """Coefficients are (tiles, fields, width). The first `free` tiles are the unknown ones.

    With `frames`, each tile is part of the subnet in `subnet_of`, and a frame is its subnet's box.
    J^T J would take `dense_work` if no two runs were alike, and takes about `gram_work`.
    It takes `bytes` of memory, and raises `TooLarge` rather than allocate what would not fit.
    """

    def __init__(
        self,
        problem: Problem,
        tiles: Sequence[Tile],
        free: int,
        tables: Bases,
        background: Background | None = None,
        subnet_of: Array | None = None,
    ) -> None:
        self.problem, self.tables, self.width = problem, tables, tables.features.width
        self.device = device_for(problem.training.backend, problem.training.device)
        began = tables.meter.work
        points = points_on(problem, tiles, free, tables.features.degree)
        self.free, self.frames, self.has_cells = free, points.frames, bool(tiles[0].root)
        groups, rules = points.groups, points.rules
        if subnet_of is not None and len(set(subnet_of)) < len(tiles):
            assert isinstance(points, Collocation)
            groups, rules = self._joined(points, subnet_of)
        self.center, self.half = self.frames.center, self.frames.half
        self.bytes, self.own_bytes = _foreseen_bytes(self, groups, rules)
        if not tables.meter.has_room(self.bytes + tables.cache_bytes):
            raise TooLarge
        self.bases = tables.bases(rules)
        self.rows = [Rows(self, group, background) for group in groups]
        self.sweep_work = sum(rows.sweep_work for rows in self.rows)
        size, runs = len(problem.fields) * self.width, sum(len(rows.runs) for rows in self.rows)
        self.dense_work = (
            1.5 * size**2 * sum(rows.owners.size * len(rows.terms) for rows in self.rows)
        )
        self.gram_work = self.dense_work * self.has_cells
        tables.meter.add(2 * self.sweep_work + WORK_PER_RUN * (runs + 40))
        self.setup_work = tables.meter.work - began

    def _joined(self, points: Collocation, subnet_of: Array) -> tuple[list[Group], list[Rule]]:
        """Make one owner of the tiles that share a subnet, whose frame is the box around them."""
        members = [rows for _, rows in rows_by_label(subnet_of)]
        lower = np.array([points.lower[rows].min(axis=0) for rows in members])
        upper = np.array([points.upper[rows].max(axis=0) for rows in members])
        self.frames = Frames.between(lower, upper)
        self.free = int(subnet_of[: self.free].max()) + 1

        def moved(k: int, own: Array) -> Array:
            return self.frames.to_own(points.frames.to_unit(own, k), subnet_of[k])

        def joined(run: Run) -> Run:
            owners = tuple(int(subnet_of[k]) for k in run.owners)
            return run._replace(owners=owners, own=tuple(map(moved, run.owners, run.own)))

        groups = [
            Group(group.terms, list(map(joined, group.runs)), group.between_tiles)
            for group in points.groups
        ]
        rules = [
            Rule(
                np.vstack([moved(k, points.rules[k].points) for k in rows]),
                np.concatenate([points.rules[k].weights for k in rows]) / len(rows),
            )
            for rows in members
        ]
        return groups, rules

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The pairs of unknown tiles that some row couples."""
        owners = (run.owners for rows in self.rows for run in rows.runs)
        return [(pair[0], pair[1]) for pair in owners if len(pair) == 2 and max(pair) < self.free]

    def place(self) -> None:
        """Evaluate the problem's formulas anew, after a number that they read has changed."""
        self.tables.meter.add(self.sweep_work + _WORK_PER_PLACING * len(self.rows))
        for rows in self.rows:
            rows.place()

    def _split(self, vector: Array) -> list[Array]:
        parts, start = [], 0
        for rows in self.rows:
            parts.append(vector[start : (start := start + rows.weights.size)])
        return [part.reshape(r.weights.shape) for part, r in zip(parts, self.rows, strict=True)]

    def values(self, coefficients: Array) -> Array:
        self.tables.meter.add(self.sweep_work)
        return np.concatenate([rows.values(coefficients).ravel() for rows in self.rows])

    def linearise(self, coefficients: Array, reweigh: bool = True) -> Array:
        """Return the residuals, and make `times`, `pullback` and the partials those here."""
        self.tables.meter.add(3 * self.sweep_work)
        shape = (len(self.bases), len(self.problem.equations))
        responses = np.full(shape, np.nan) if reweigh else None
        return np.concatenate([r.linearise(coefficients, responses).ravel() for r in self.rows])

    def is_finite(self, residuals: Array) -> bool:
        """Tell whether these residuals, and the partials that were set last, are all finite."""
        slopes = sum(rows.partials.sum() for rows in self.rows)
        return bool(np.isfinite(residuals @ residuals + slopes))

    def times(self, step: Array) -> Array:
        """Return J `step`, for a step (tiles, fields, width) of the unknown tiles or of all."""
        self.tables.meter.add(self.sweep_work)
        padded = np.zeros((len(self.bases), *step.shape[1:]))
        padded[: len(step)] = step
        return np.concatenate([rows.times(padded).ravel() for rows in self.rows])

    def pullback(self, vector: Array) -> Array:
        """Return J^T `vector`, shape (free, fields, width)."""
        self.tables.meter.add(self.sweep_work)
        gradient = np.zeros((len(self.bases), len(self.problem.fields), self.width))
        for rows, values in zip(self.rows, self._split(vector), strict=True):
            rows.add_pullback(values, gradient)
        return gradient[: self.free]

    def squares_by_row(self, vector: Array) -> list[tuple[Rows, Array]]:
        """Return each group with the sum of its squared residuals at each point."""
        parts = zip(self.rows, self._split(vector), strict=True)
        return [(rows, np.square(values).sum(axis=1)) for rows, values in parts]
