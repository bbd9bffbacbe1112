"""The space in which the error is sought: tensor B-splines on a subdomain's own coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod

import numpy as np
from scipy import sparse

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.partition.frame import Frame


def basis(knots: Array, degree: int, x: Array, order: int) -> tuple[Array, Array]:
    """Return each point's first live B-spline, and derivatives (order + 1, degree + 1, n).

    This is the Cox-de Boor recursion, carried with its derivatives.
    """
    cell = np.clip(np.searchsorted(knots, x, side="right") - 1, degree, len(knots) - degree - 2)
    near = knots[cell + np.arange(-degree, degree + 2)[:, None]]
    table = np.zeros((order + 1, 1, len(x)))
    table[0] = 1.0
    for p in range(1, degree + 1):
        left, right = near[degree - p + 1 : degree + 1], near[degree + 1 : degree + p + 1]
        scaled = table / (right - left)
        table = np.zeros((order + 1, p + 1, len(x)))
        table[0, 1:] = (x - left) * scaled[0]
        table[0, :-1] += (right - x) * scaled[0]
        table[1:, 1:] = p * scaled[:-1]
        table[1:, :-1] -= p * scaled[:-1]
    return cell - degree, table


@dataclass(frozen=True, eq=False)
class SplineSpace:
    """`breaks` holds, for each own axis, the cell edges from -1 to 1."""

    frame: Frame
    breaks: tuple[Array, ...]
    degree: int

    @cached_property
    def knots(self) -> list[Array]:
        return [np.pad(edges, self.degree, mode="edge") for edges in self.breaks]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(edges) - 1 + self.degree for edges in self.breaks)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def rows(
        self, points: Array, derivatives: Sequence[Orders], partials: Array
    ) -> tuple[Array, Array]:
        """Apply `partials` (fields, derivatives, n) to the basis at `points` in unit coordinates.

        Returns the columns and values of a sparse matrix, both (n, fields * live splines).
        """
        owns, to_own = self.frame.chain_rule(derivatives)
        weights, own = np.einsum("cj,fcn->jfn", to_own, partials), self.frame.to_own(points)
        firsts, tables = zip(
            *(
                basis(knots, self.degree, own[:, axis], max(orders[axis] for orders in owns))
                for axis, knots in enumerate(self.knots)
            ),
            strict=True,
        )
        live = np.indices([self.degree + 1] * len(self.shape)).reshape(len(self.shape), -1)
        offsets = np.add.outer(
            np.arange(len(partials)) * self.size, np.ravel_multi_index(live, self.shape)
        )
        values = np.zeros((*offsets.shape, len(points)))
        for orders, weight in zip(owns, weights, strict=True):
            factors = [table[order] for table, order in zip(tables, orders, strict=True)]
            for field in np.flatnonzero(weight.any(axis=1)):
                values[field] += reduce(_outer, factors, weight[field][None])
        columns = np.add.outer(np.ravel_multi_index(firsts, self.shape), offsets.ravel())
        return columns, values.reshape(offsets.size, -1).T

    def roughness(self) -> sparse.csr_array:
        """Return rows of unit length that vanish on polynomials: jumps of the top derivative."""
        rows = []
        for axis, knots in enumerate(self.knots):
            jumps = np.eye(self.shape[axis])
            for p in range(self.degree, 0, -1):
                inner = knots[self.degree - p + 1 : len(knots) - self.degree + p - 1]
                jumps = np.diff(jumps, axis=0) / (inner[p:] - inner[:-p])[:, None]
            jumps = np.diff(jumps, axis=0)
            jumps /= np.linalg.norm(jumps, axis=1, keepdims=True)
            before, after = prod(self.shape[:axis]), prod(self.shape[axis + 1 :])
            repeated = sparse.kron(sparse.eye_array(before), sparse.csr_array(jumps), "csr")
            rows.append(sparse.kron(repeated, sparse.eye_array(after), "csr"))
        return sparse.vstack(rows, "csr")

    def spread(self, cube: Array) -> tuple[Array, Array]:
        """Map points of [-1, 1]^d so that all cells get as many; return them and their weights."""
        own, weights = np.empty_like(cube), np.ones(len(cube))
        for axis, edges in enumerate(self.breaks):
            position = (cube[:, axis] + 1) / 2 * (len(edges) - 1)
            own[:, axis] = np.interp(position, np.arange(len(edges)), edges)
            weights *= np.diff(edges)[np.minimum(position.astype(int), len(edges) - 2)]
        return self.frame.to_unit(own), weights


def _outer(left: Array, right: Array) -> Array:
    return (left[:, None] * right[None]).reshape(len(left) * len(right), -1)
