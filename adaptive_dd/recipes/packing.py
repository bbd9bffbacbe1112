"""Lay the places of one stage out as the kernel's tables."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.symbols import Jet
from adaptive_dd.loss.terms import Term
from adaptive_dd.networks.kernels.lanes import HALF, LANES
from adaptive_dd.networks.subnet import Subnet
from adaptive_dd.partition.windows import Windows
from adaptive_dd.problem.model import Problem
from adaptive_dd.recipes import kernel
from adaptive_dd.recipes.kernel import Scratch, Tables
from adaptive_dd.recipes.places import Pool
from adaptive_dd.recipes.tape import Tape, tape_of

_CACHE_LINE = 64
_NO_RATES, _NO_DRAWS, _NO_MOMENTS = np.zeros(0), np.zeros((0, 0), np.int32), np.zeros((2, 0, 0))


def _stacked(arrays: Sequence[Any], dtype: type) -> Array:
    """Return arrays as one, each padded with zeros to the shape of the largest."""
    shapes = [np.shape(array) for array in arrays]
    stack = np.zeros((len(arrays), *np.maximum(np.max(shapes, axis=0), 1)), dtype)
    for row, array, shape in zip(stack, arrays, shapes, strict=True):
        row[tuple(map(slice, shape))] = array
    return stack


def _aligned(size: int, dtype: Any) -> Array:
    """Return zeros that start on a cache line, so that no load straddles two."""
    raw = np.zeros(size + _CACHE_LINE, dtype)
    return raw[-raw.ctypes.data % _CACHE_LINE // raw.itemsize :][:size]


@cache
def load_kernel(dtype: Any) -> None:
    """Load the kernel for one precision, or compile it if this machine has not yet."""

    def empty(dimensions: int, kind: Any = float) -> Array:
        return np.zeros((0,) * dimensions, kind)

    whole = [empty(2, int), empty(3, int), empty(4), *(empty(3, int) for _ in range(3))]
    rest = [empty(1), empty(1), empty(1, np.int32), empty(1, int), empty(1, bool)]
    tables = Tables(*whole, *(empty(2) for _ in range(4)), *rest, widest=0, sine=False)  # type: ignore[misc, arg-type]
    room = [empty(1, dtype), empty(2, dtype), *(empty(1) for _ in range(4))]
    scratch = Scratch(*room, empty(2, dtype), empty(2), empty(1), empty(3))  # type: ignore[call-arg]
    kernel.descend(
        tables, scratch, empty(2, dtype), _NO_DRAWS, _NO_MOMENTS, _NO_RATES, (0.0, 0.0), 0
    )


class Packed:
    """The loss on some pools, as a function of the weights of all subnets, (subnets, weights)."""

    def __init__(
        self,
        problem: Problem,
        pools: Sequence[Pool],
        subnets: Sequence[Subnet],
        free: Collection[int],
        windows: Windows | None,
        dtype: Any,
    ) -> None:
        self.problem, self.pools, self._subnets, self._windows = problem, pools, subnets, windows
        self.tapes = [tape_of(tuple(term.form for term in pool.place.terms)) for pool in pools]
        self.tables = self._tables(free)
        self.scratch = self._scratch(dtype)
        self.is_live = any(tape.live for tape in self.tapes)

    def _cells(self, pool: Pool, tape: Tape) -> Array:
        sites, live = pool.sites, tape.live
        sides = [self.problem.domain.to_user(side) for side in sites.points]
        cells = [
            np.zeros(pool.size) if k in live else compiled(node).at(sides, sites.normals).values()
            for k, node in enumerate(tape.columns)
        ]
        for side, points in enumerate(sites.read_at):
            windows = self._windows.jets(points, tape.channels.orders) if self._windows else None
            for k in pool.place.reads[side]:
                cells += list(self._subnets[k].frame.to_own(points).T)
                cells += [] if windows is None else list(windows[k])
        return np.column_stack(cells)

    def _tables(self, free: Collection[int]) -> Tables:
        fields, parts = range(len(self.problem.fields)), list[tuple[Any, ...]]()
        places, cells = np.zeros((len(self.pools), kernel.LENGTH + 1), np.int64), []
        slot = row = cell = 0
        for p, (pool, tape) in enumerate(zip(self.pools, self.tapes, strict=True)):
            channels, count = tape.channels, pool.place.count
            reads = [(k, side) for side, each in enumerate(pool.place.reads) for k in each]
            chain = channels.composition[channels.composition[:, 2] > 1]
            is_first = (channels.axes >= 0)[:, None]
            seeds = [self._subnets[k].frame.matrix.T[channels.axes] * is_first for k, _ in reads]
            jets = [Jet(field, orders) for field in fields for orders in channels.orders]
            offsets, factors = self.problem.scales.factors(jets)
            cells.append(self._cells(pool, tape))
            blends = len(channels.leibniz) if self._windows else 0
            places[p, :6] = slot, count, row, pool.size, cell, cells[-1].shape[1]
            places[p, 6:] = len(reads), len(channels), len(chain), blends, len(tape.code)
            slot, row = slot + -(-count // LANES) * LANES, row + pool.size
            cell += cells[-1].size
            whole = reads, seeds, chain, channels.leibniz, tape.code, tape.numbers
            parts.append((*whole, offsets[:, 0], factors[:, 0], pool.place.weights))
        by_place = list(zip(*parts, strict=True))
        drawn = np.zeros(slot, np.int32)
        for first, count in places[:, :2]:
            drawn[first : first + count] = np.arange(count)
        return Tables(
            places,
            reads=_stacked(by_place[0], np.int64),
            seeds=_stacked(by_place[1], float),
            chains=_stacked(by_place[2], np.int64),
            leibniz=_stacked(by_place[3], np.int64),
            code=_stacked(by_place[4], np.int64),
            numbers=_stacked(by_place[5], float),
            offsets=_stacked(by_place[6], float),
            factors=_stacked(by_place[7], float),
            term_weights=_stacked(by_place[8], float),
            pool=np.concatenate([each.ravel() for each in cells]),
            emphasis=np.ones(row),
            drawn=drawn,
            sizes=np.array(self._subnets[0].sizes),
            free=np.isin(np.arange(len(self._subnets)), list(free)),
            widest=max(self._subnets[0].sizes),
            sine=self._subnets[0].activation == "sine",
        )

    def _scratch(self, dtype: Any) -> Scratch:
        t, shape = self.tables, (len(self._subnets), len(self._subnets[0].weights))
        most, rows = t.places.max(axis=0), t.offsets.shape[1]
        jets = most[kernel.CHANNELS] * t.sizes.max() * LANES
        return Scratch(
            work=_aligned(2 * jets * (1 + most[kernel.READS] * (len(t.sizes) - 1)), dtype),
            sums=_aligned(shape[0] * shape[1] * HALF, dtype).reshape(shape[0], -1),
            registers=_aligned((most[kernel.LENGTH] + 3) * LANES, float),
            sides=_aligned(2 * rows * LANES, float),
            cotangents=_aligned(2 * rows * LANES, float),
            cells=_aligned(most[kernel.WIDTH] * LANES, float),
            gradient=np.zeros(shape, dtype),
            losses=np.zeros(t.term_weights.shape),
            squares=np.zeros(t.places[:, kernel.ROWS].sum()),
            jets=np.zeros((0, 0, 0)),
        )

    def gradient(self, weights: Array) -> tuple[float, Array]:
        """Return the loss at the points that are drawn, and its gradient."""
        self.refresh(weights)
        self._run(self.scratch, weights)
        return float(self.scratch.losses.sum()), self.scratch.gradient

    def _run(self, scratch: Scratch, weights: Array) -> None:
        kernel.descend(
            self.tables, scratch, weights, _NO_DRAWS, _NO_MOMENTS, _NO_RATES, (0.0, 0.0), 0
        )

    def descend(
        self, weights: Array, draws: Array, moments: Array, rates: Array,
        betas: tuple[float, float], taken: int,
    ) -> None:  # fmt: skip
        """Take steps of Adam, as `kernel.descend` does. Live columns allow one at a time."""
        if not self.is_live:
            kernel.descend(self.tables, self.scratch, weights, draws, moments, rates, betas, taken)
            return
        for step in range(len(rates)):
            if step < len(draws):
                self.tables.drawn[:] = draws[step]
            self.refresh(weights)
            rest = moments, rates[step : step + 1], betas, taken + step
            kernel.descend(self.tables, self.scratch, weights, _NO_DRAWS, *rest)

    def refresh(self, weights: Array) -> None:
        """Fill in the live columns at the points that are drawn."""
        if not self.is_live:
            return
        t = self.tables
        jets = np.zeros((2, t.offsets.shape[1], len(t.drawn)))
        self._run(self.scratch._replace(jets=jets), weights)
        for p, (pool, tape) in enumerate(zip(self.pools, self.tapes, strict=True)):
            first, count, _, _, cell, width = t.places[p, :6]
            slots, sites = slice(first, first + count), pool.sites
            state = t.offsets[p, :, None] + t.factors[p, :, None] * jets[..., slots]
            rows = t.drawn[slots]
            sides = [self.problem.domain.to_user(side[rows]) for side in sites.points]
            for k in tape.live:
                form = compiled(tape.columns[k])
                placed = form.at(sides, None if sites.normals is None else sites.normals[rows])
                own = [state[jet.side, tape.channels.row(jet)] for jet in form.jets]
                t.pool[cell + width * rows.astype(int) + k] = placed.values(own)

    def by_term(self) -> dict[str, float]:
        """Return each term's part of the loss, as it was last evaluated."""
        losses: dict[str, float] = {}
        for pool, row in zip(self.pools, self.scratch.losses.tolist(), strict=True):
            for term, loss in zip(pool.place.terms, row, strict=False):
                losses[term.name] = losses.get(term.name, 0.0) + loss
        return losses

    def worst_term(self) -> Term:
        """Return the term with the largest part of the loss, or the first that is not a number."""
        p, k = np.unravel_index(np.argmax(self.scratch.losses), self.scratch.losses.shape)
        return self.pools[int(p)].place.terms[int(k)]
