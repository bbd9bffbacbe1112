"""Rough inverses of a system's normal equations, each of which knows what it will cost."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Protocol

import numpy as np

from adaptive_dd.allowance import release_freed_memory
from adaptive_dd.arrays import Array
from adaptive_dd.linalg.blocks import BlockMatrix
from adaptive_dd.linalg.border import Bordered
from adaptive_dd.linalg.cholesky import WORK_PER_ENTRY, Factors
from adaptive_dd.linalg.krylov import LeastSquares, least_squares
from adaptive_dd.linalg.ordering import Ordering
from adaptive_dd.linalg.schwarz import MODE_FLOPS, TwoLevel
from adaptive_dd.tiles.discretisation.coarsening import coarsened
from adaptive_dd.tiles.discretisation.gram import gram
from adaptive_dd.tiles.discretisation.system import System
from adaptive_dd.tiles.links.system import LinkedSystem

RIDGE = 2e-14
SETTLED = 1e-4
"""A linear solve ends when the next iteration would take less than this share off the loss."""

_WORK_PER_FRONT, _MARGIN = 5e4, 1.4
_LARGE_BYTES, _SLACK = 1e8, 1.15
"""Before factors so large, freed memory is handed back. Scratch arrays and gaps add that slack."""

_SLOWING = 3
"""With too few coarse modes, the iterations grow as this power of the shortfall."""

_USUAL_SHARE, _FEWEST_MODES = 0.47, 36
"""About this share of a tile's modes is coarse. With fewer than so many for each field, the coarse
problem could not conserve what crosses the faces."""


class _Inverse(Protocol):
    def solve(self, right: Array) -> Array: ...


class Preconditioner(ABC):
    """It takes `bytes`, and `factor_work` to make. One application takes `solve_work`.

    A solve usually takes `iterations`, and `rough_iterations` give a digit or two.
    """

    bytes: float
    factor_work: float
    solve_work: float
    iterations, rough_iterations, most_iterations, settled = 3, 3, 40, SETTLED
    factors: _Inverse | None = None

    @abstractmethod
    def factor(self, system: System) -> None: ...

    def work(self, system: System, solves: int) -> float:
        return self.factor_work + solves * self.iterations * (
            self.solve_work + 2 * system.sweep_work
        )

    def fits(self, system: System) -> bool:
        return self.bytes_with(system) <= system.tables.meter.memory

    def bytes_with(self, system: System, growth: float = 1.0) -> float:
        return growth * _SLACK * (self.bytes + system.bytes) + system.tables.cache_bytes

    def solve(self, system: System, gradient: Array) -> Array:
        assert self.factors is not None
        system.tables.meter.add(self.solve_work)
        return self.factors.solve(gradient)

    def iterate(
        self, system: System, start: LeastSquares, enough: float, most: float
    ) -> LeastSquares:
        return least_squares(
            system, partial(self.solve, system), start, self.settled, enough, int(most)
        )


def _solve_work(ordering: Ordering) -> float:
    return WORK_PER_ENTRY * ordering.entries + _WORK_PER_FRONT * len(ordering.fronts)


def _factored(system: System, ordering: Ordering, matrix: BlockMatrix) -> Factors:
    if ordering.bytes > _LARGE_BYTES:
        release_freed_memory()
    for ridge in RIDGE * 100.0 ** np.arange(7):
        system.tables.meter.add(ordering.flops + 6 * _solve_work(ordering))
        try:
            return Factors(ordering, matrix, ridge, device=system.device)
        except np.linalg.LinAlgError:
            continue
    raise np.linalg.LinAlgError("the normal equations are not finite")


class Direct(Preconditioner):
    """The factors of all of J^T J or, without `pairs`, those of each tile's own block."""

    def __init__(self, system: System, pairs: list[tuple[int, int]]) -> None:
        self.ordering = Ordering([system.width * len(system.problem.fields)] * system.free, pairs)
        self._is_whole, self.bytes = bool(pairs) or system.free == 1, self.ordering.bytes
        self.solve_work = _solve_work(self.ordering)
        self.factor_work = self.ordering.flops + 6 * self.solve_work + system.gram_work
        if not self._is_whole:
            self.rough_iterations, self.settled = 12, 3 * SETTLED

    def factor(self, system: System) -> None:
        self.factors = None
        matrix, border = gram(system, self._is_whole), np.zeros((0, 0))
        if isinstance(system, LinkedSystem):
            system.add_links(matrix, self._is_whole)
            border = system.border()
        self.factors = factors = _factored(system, self.ordering, matrix)
        if len(border):
            system.tables.meter.add(len(border) * self.solve_work)
            self.factors = Bordered(factors.solve, border)


class Schwarz(Preconditioner):
    """Each tile's own modes, and a coarse problem as large as the memory and the work allow."""

    iterations, rough_iterations, most_iterations = 10, 5, 400

    def __init__(self, system: System, whole: Ordering) -> None:
        self._whole, size, count = whole, whole.sizes[0], system.free
        modes, local = 8.0 * count * size**2, MODE_FLOPS * count * size**3 + system.dense_work
        usable = (system.tables.meter.memory - system.tables.cache_bytes) / _SLACK
        self._room = usable - system.bytes - modes
        # Beyond this, the coarse factors would cost more than the iterations that they save.
        affordable = (10 * self.iterations * system.sweep_work + local) / whole.flops
        self._fewest = max(min(_FEWEST_MODES * len(system.problem.fields), size // 2), 1)
        self._most = max(int(size * affordable ** (1 / 3)), self._fewest)
        fitting = size * 0.95 * (max(self._room, 0) / whole.bytes) ** 0.5
        modes_each = int(min(max(fitting, self._fewest), self._most, _USUAL_SHARE * size + 1))
        usual = whole.resized([modes_each] * count)
        self.bytes = modes + usual.bytes
        self.solve_work = _solve_work(usual) + WORK_PER_ENTRY * modes / 8
        self.factor_work = local + usual.flops + 6 * _solve_work(usual)
        self.iterations = round(
            self.iterations * max(_USUAL_SHARE * size / modes_each, 1) ** _SLOWING
        )
        self.rough_iterations = self.iterations // 2

    def factor(self, system: System) -> None:
        self.factors = None
        modes, matrix = coarsened(system, self._most, RIDGE)
        while (ordering := self._whole.resized(matrix.sizes)).bytes > self._room:
            if (most := int(0.95 * max(matrix.sizes))) < self._fewest:
                break
            matrix.truncate(most)
        self.factors = TwoLevel(modes, matrix.sizes, _factored(system, ordering, matrix))


def coupling(system: System, solves: int) -> Preconditioner:
    """Return the cheapest preconditioner that couples the tiles, of those that fit if any does."""
    direct = Direct(system, system.pairs)
    if system.free == 1 or isinstance(system, LinkedSystem):
        return direct
    schwarz = Schwarz(system, direct.ordering)
    if direct.fits(system):  # Its cost is the better known.
        gain = direct.work(system, solves) / schwarz.work(system, solves)
        return schwarz if schwarz.fits(system) and gain > _MARGIN else direct
    return min(direct, schwarz, key=lambda each: each.bytes)
