"""What all places have in common: boxes of parameters, and a rule of any order on each box."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.quadrature.searches import between, pieces


class Cells(NamedTuple):
    """Boxes (n, m) of a chart's parameters. A chart may note the `kinds` (n,) of its cells."""

    lower: Array
    upper: Array
    kinds: Array

    @classmethod
    def whole(cls, dimension: int) -> "Cells":
        return cls(np.zeros((1, dimension)), np.ones((1, dimension)), np.zeros(1, int))

    def only(self, rows: Array) -> "Cells":
        return Cells(*(part[rows] for part in self))

    def divided(self, axis: int, owners: Array, positions: Array) -> "Cells":
        """Return the cells, each divided at the positions that it owns."""
        rows, low, high = pieces(owners, positions, self.lower[:, axis], self.upper[:, axis])
        parts = self.only(rows)
        parts.lower[:, axis], parts.upper[:, axis] = low, high
        return parts

    def divided_at(self, axis: int, positions: Array) -> "Cells":
        owners, which = between(self.lower[:, axis], self.upper[:, axis], positions)
        return self.divided(axis, owners, positions[which])

    def halved(self, along: Array | None = None) -> "Cells":
        """Return the cells, each halved along all parameters or those that `along` (n, m) marks."""
        along = np.ones(self.lower.shape, bool) if along is None else along
        cells = self._replace(kinds=np.arange(len(along)))
        for axis in range(self.lower.shape[1]):
            rows = np.flatnonzero(along[cells.kinds, axis])
            cells = cells.divided(axis, rows, (cells.lower + cells.upper)[rows, axis] / 2)
        return cells._replace(kinds=self.kinds[cells.kinds])

    def spread(self, nodes: Array, weights: Array) -> tuple[Array, Array, Array]:
        """Put a rule for [0, 1]^m on each cell: return the cells by number, nodes and weights."""
        size, count = self.upper - self.lower, len(self.lower) * len(nodes)
        placed = (self.lower[:, None] + size[:, None] * nodes).reshape(count, size.shape[1])
        rows = np.repeat(np.arange(len(size)), len(nodes))
        return rows, placed, np.outer(size.prod(axis=1), weights).ravel()


class Nodes(NamedTuple):
    """A rule: each node's cell, parameters, unit point and normal, and weight in users' units."""

    cells: Array
    parameters: Array
    points: Array
    normals: Array
    weights: Array

    def only(self, rows: Array) -> "Nodes":
        return Nodes(*(part[rows] for part in self))


class Chart(ABC):
    """A part of a place, as a function of parameters in the box from `lower` to `upper`.

    The solution is smooth, or nearly so, on each of the first `cells`. A chart whose nodes are
    `scattered` cannot be refined, and a node counts as `cost` points against a budget.
    """

    lower: Array
    upper: Array
    cells: Cells
    scattered = False
    is_curved = False
    cost = 1

    @abstractmethod
    def locate(self, parameters: Array) -> tuple[Array, Array, Array]:
        """Return the points, their normals, and whether each belongs to the place."""

    @abstractmethod
    def nodes(self, cells: Cells, order: int) -> Nodes:
        """Return a rule with about `order` nodes along each parameter of each cell."""
