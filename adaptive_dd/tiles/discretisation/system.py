"""The residuals of all the groups on a set of tiles, as one function of their coefficients."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from threading import Event
from typing import TypeVar

import numpy as np

from adaptive_dd.allowance import TooLarge
from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.linalg.devices import device_for
from adaptive_dd.partition.clipping import Rule
from adaptive_dd.partition.tile_frames import Frames
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.problem.model import Problem
from adaptive_dd.threads import cores_for, side_by_side
from adaptive_dd.tiles.discretisation.bases import Bases
from adaptive_dd.tiles.discretisation.collocation import Collocation, points_on
from adaptive_dd.tiles.discretisation.groups import Group, Run
from adaptive_dd.tiles.discretisation.rows import Background, Responses, Rows, orders_in

WORK_PER_RUN, _WORK_PER_POINT = 8e5, 2e3
_WORK_PER_PLACING, _WORK_PER_SET_UP = 4e6, 2.5e7
"""These two are for each group."""

_IMBALANCE = 1.3
"""A thread may have this many times its share, which loses less than waking them more often."""

_T = TypeVar("_T")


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
        orders, terms, d = len(orders_in(group)), len(group.terms), sides[0][1].shape[1]
        tables += 0 if system.has_cells else orders * width * sum(distinct.values())
        scratch = max(scratch, (orders + 4 * terms * fields) * width * max(distinct.values()))
        rows += sum(len(own) for _, own in sides) * ((terms + 1) * (fields * orders + 2) + 4 * d)
    bases = len({id(rule) for rule in rules}) * width**2
    copies = 2 if system.has_cells and not system.problem.marching else 3
    return 8 * (tables + scratch + bases + copies * rows), 8 * rows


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
        count = sum(len(run.weights) * len(run.owners) for group in groups for run in group.runs)
        self._point_work = _WORK_PER_POINT * count
        make = partial(Rows, problem, self.frames, tables.features.degree, self.has_cells)
        self.rows = side_by_side([partial(make, group) for group in groups], self._point_work)
        for rows in self.rows:
            rows.connect(tables, self.bases, background)
        self.sweep_work = sum(rows.sweep_work for rows in self.rows)
        size, runs = len(problem.fields) * self.width, sum(len(rows.runs) for rows in self.rows)
        self.dense_work = (
            1.5 * size**2 * sum(rows.owners.size * len(rows.terms) for rows in self.rows)
        )
        self.gram_work = self.dense_work * self.has_cells
        tables.meter.add(
            2 * self._point_work + _WORK_PER_SET_UP * len(groups) + WORK_PER_RUN * runs
        )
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

    def _with_jets(self, coefficients: Array) -> Iterator[tuple[Rows, list[Array]]]:
        jobs = [partial(rows.own_jets, coefficients) for rows in self.rows]
        return zip(self.rows, self._swept(jobs), strict=True)

    def values(self, coefficients: Array) -> Array:
        work = self._point_work / 2
        self.tables.meter.add(self.sweep_work + work + _WORK_PER_PLACING / 2 * len(self.rows))
        jobs = [partial(rows.values, jets) for rows, jets in self._with_jets(coefficients)]
        return np.concatenate([part.ravel() for part in side_by_side(jobs, work)])

    def linearise(self, coefficients: Array, reweigh: bool = True) -> Array:
        """Return the residuals, and make `times`, `pullback` and the partials those here."""
        work = 1.5 * self._point_work
        self.tables.meter.add(self.sweep_work + work + 2 * _WORK_PER_PLACING * len(self.rows))
        shape = (len(self.bases), len(self.problem.equations))
        responses = Responses(np.full(shape, np.nan), Event())

        def linearised(rows: Rows, jets: list[Array]) -> Array:
            try:
                return rows.linearise(jets, responses if reweigh else None).ravel()
            finally:
                if rows is self.rows[0]:
                    responses.are_known.set()

        jobs = [partial(linearised, *pair) for pair in self._with_jets(coefficients)]
        return np.concatenate(side_by_side(jobs, work))

    def is_finite(self, residuals: Array) -> bool:
        """Tell whether these residuals, and the partials that were set last, are all finite."""
        slopes = sum(rows.partials.sum() for rows in self.rows)
        return bool(np.isfinite(residuals @ residuals + slopes))

    def times(self, step: Array) -> Array:
        """Return J `step`, for a step (tiles, fields, width) of the unknown tiles or of all."""
        self.tables.meter.add(self.sweep_work)
        padded = np.zeros((len(self.bases), *step.shape[1:]))
        padded[: len(step)] = step
        parts = self._swept([partial(rows.times, padded) for rows in self.rows])
        return np.concatenate([part.ravel() for part in parts])

    def pullback(self, vector: Array) -> Array:
        """Return J^T `vector`, shape (free, fields, width)."""
        from adaptive_dd.linalg.batches import add_at  # Importing it compiles it.

        self.tables.meter.add(self.sweep_work)
        pairs = zip(self.rows, self._split(vector), strict=True)
        gradient = np.zeros((len(self.bases), len(self.problem.fields), self.width))
        for parts in self._swept([partial(rows.pullback, values) for rows, values in pairs]):
            for owners, part in parts:
                add_at(gradient, owners, part)
        return gradient[: self.free]

    def _swept(self, jobs: Sequence[Callable[[], _T]]) -> list[_T]:
        """Do a job for each group. Few cores take whole groups, and more share out each in turn."""
        share = self.sweep_work / cores_for(self.sweep_work)
        if max(rows.sweep_work for rows in self.rows) > _IMBALANCE * share:
            return [job() for job in jobs]
        return side_by_side(jobs, self.sweep_work)

    def squares_by_row(self, vector: Array) -> list[tuple[Rows, Array]]:
        """Return each group with the sum of its squared residuals at each point."""
        parts = zip(self.rows, self._split(vector), strict=True)
        return [(rows, np.square(values).sum(axis=1)) for rows, values in parts]
