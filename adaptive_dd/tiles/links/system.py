"""A system with links. Their rows follow its own, and its normal equations stay sparse if they can.

A link with few rows, such as a mean over space, would join every tile to every other. It becomes a
border of low rank instead. One with many rows, a kernel, joins the tiles that it reads.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.sparse import csr_array, vstack

from adaptive_dd.arrays import Array
from adaptive_dd.linalg.blocks import BlockMatrix
from adaptive_dd.networks.shallow import ShallowSubnets
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.tiles.discretisation.rows import Rows
from adaptive_dd.tiles.discretisation.system import System
from adaptive_dd.tiles.links.rows import LinkRows, Reader

MOST_IN_BORDER = 160
"""Each row of the border costs a substitution whenever the system is factored."""

_HOLD = 1e-3
"""Without the border the system is singular, so each tile keeps this share of its own part of it.

Less would leave Woodbury's identity to cancel too many digits, and more would slow the iterations.
"""

_ENTRIES_AT_ONCE, _WORK_PER_ENTRY, _WORK_PER_BLOCK = 4_000_000, 40, 2e5


class LinkedSystem(System):
    """Nothing but the system itself, until it is told to `link`."""

    def link(self, tiling: Tiling, frames: ShallowSubnets) -> None:
        reader = Reader(self, tiling, frames)
        self.links = [LinkRows(reader, link) for link in self.problem.links]
        self._size = len(self.problem.fields) * self.width
        self._count = sum(len(each.owners) for each in self.links)
        self._border, self._kernels = list[LinkRows](), list[LinkRows]()
        for each in sorted(self.links, key=lambda each: len(each.owners)):
            rows = sum(len(other.owners) for other in (*self._border, each))
            is_thin = rows <= MOST_IN_BORDER and not each.link.is_everywhere(self.problem.domain)
            (self._border if is_thin else self._kernels).append(each)
        reader.reserve(0, reader.size * sum(len(each.owners) for each in self._border) // 2)
        self.bytes += int(reader.bytes)
        self.own_bytes += int(reader.bytes)
        self._link_work = sum(each.work for each in self.links)
        self._joined_tiles = self._tiles_read_together()

    def _tiles_read_together(self) -> set[tuple[int, int]]:
        patterns = [each.tiles.T @ each.tiles for each in self._kernels]
        pairs = (zip(*(k.tolist() for k in p.nonzero()), strict=True) for p in patterns)
        return {(i, j) for each in pairs for i, j in each if i > j}

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return [*super().pairs, *sorted(self._joined_tiles)]

    def _flat(self, coefficients: Array) -> Array:
        return coefficients[: self.free].ravel()

    def values(self, coefficients: Array) -> Array:
        self.tables.meter.add(self._link_work)
        own = (each.weights * each.unweighted(self._flat(coefficients)) for each in self.links)
        return np.concatenate([super().values(coefficients), *own])

    def linearise(self, coefficients: Array, reweigh: bool = True) -> Array:
        self.tables.meter.add(6 * self._link_work)
        own = [each.linearise(self._flat(coefficients), reweigh) for each in self.links]
        self._jacobian = vstack([each.jacobian for each in self.links], format="csr")
        return np.concatenate([super().linearise(coefficients, reweigh), *own])

    def is_finite(self, residuals: Array) -> bool:
        return super().is_finite(residuals) and bool(np.isfinite(self._jacobian.data.sum()))

    def times(self, step: Array) -> Array:
        self.tables.meter.add(_WORK_PER_ENTRY * self._jacobian.nnz)
        return np.r_[super().times(step), self._jacobian @ self._flat(step)]

    def pullback(self, vector: Array) -> Array:
        self.tables.meter.add(_WORK_PER_ENTRY * self._jacobian.nnz)
        gradient = super().pullback(vector[: -self._count])
        return gradient + (vector[-self._count :] @ self._jacobian).reshape(gradient.shape)

    def squares_by_row(self, vector: Array) -> list[tuple[Rows, Array]]:
        """A link's residuals are counted inside the tiles in which they are imposed."""
        (inside, squares), *others = super().squares_by_row(vector[: -self._count])
        owners = np.concatenate([each.owners for each in self.links])
        unresolved = np.concatenate([each.unresolved for each in self.links])
        totals = np.bincount(owners, vector[-self._count :] ** 2 + unresolved**2, self.free)
        shares = inside.measure / np.bincount(inside.owners[0], inside.measure)[inside.owners[0]]
        return [(inside, squares + shares * totals[inside.owners[0]]), *others]

    def border(self) -> Array:
        """Return the rows (r, unknowns) that `add_links` leaves out."""
        rows = [each.jacobian.toarray() for each in self._border]
        return np.vstack([np.zeros((0, self.free * self._size)), *rows])

    def add_links(self, matrix: BlockMatrix, coupled: bool) -> None:
        """Add the links to the normal equations, but for the border."""
        for k, own in enumerate(np.split(self.border(), self.free, axis=1)):
            matrix.add_diagonal(k, _HOLD * own.T @ own)
        for each in self._kernels:
            count = len(each.owners)
            at_once = max(_ENTRIES_AT_ONCE // (self._size * self.free), 256)
            for rows in np.array_split(np.arange(count), -(-count // at_once)):
                tiles = np.unique(each.tiles[rows].indices).tolist()
                self._add_blocks(matrix, each.jacobian[rows], tiles, coupled)

    def _add_blocks(
        self, matrix: BlockMatrix, rows: csr_array, tiles: Sequence[int], coupled: bool
    ) -> None:
        columns = (self._size * np.array(tiles)[:, None] + np.arange(self._size)).ravel()
        parts = dict(zip(tiles, np.hsplit(rows[:, columns].toarray(), len(tiles)), strict=True))
        for i, j in product(tiles, tiles):
            if i == j or (coupled and (i, j) in self._joined_tiles):
                block = parts[i].T @ parts[j]
                matrix.add_diagonal(i, block) if i == j else matrix.add_coupling(i, j, block)
                self.tables.meter.add(_WORK_PER_BLOCK + 2 * block.size * len(parts[i]))
