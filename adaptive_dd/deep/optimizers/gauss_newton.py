"""The damped linear least-squares problem of one Gauss-Newton step, in either of two spaces."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from scipy.linalg import blas

from adaptive_dd.arrays import Array
from adaptive_dd.linalg.blocks import BlockMatrix
from adaptive_dd.linalg.cholesky import Factors
from adaptive_dd.linalg.ordering import Ordering
from adaptive_dd.loss.residuals import Group, Residuals
from adaptive_dd.networks.subnet import Subnet

KEPT_ENTRIES = 2_000_000
"""A Jacobian this small stays in the cache, and multiplying by it beats another sweep."""


def _side_jacobians(
    residuals: Residuals,
    subnets: Sequence[Subnet],
    partials: Array,
    free: list[int],
    group: Group,
    rows: slice,
) -> dict[int, Array]:
    """Return a group's Jacobian (weights, rows) for each free subnet, by its place in `free`."""
    found: dict[int, Array] = {}
    for side, (owner, points) in enumerate(zip(group.owners, group.points, strict=True)):
        if owner in free:
            own_partials = partials[side].take(group.rows[rows], axis=1)
            part = residuals.backend.jacobian(
                subnets[owner], residuals.channels, points[rows], own_partials
            )
            place = free.index(owner)
            found[place] = found[place] + part if place in found else part
    return found


class WeightSpace:
    """J^T J, built in chunks so that a large J is never held, and factored block by block."""

    def __init__(
        self,
        residuals: Residuals,
        subnets: Sequence[Subnet],
        free: list[int],
        partials: Array,
        values: Array,
    ) -> None:
        self._residuals, self._subnets, self._free, self._partials = (
            residuals,
            subnets,
            free,
            partials,
        )
        sizes = [len(subnets[k].weights) for k in free]
        self._matrix = BlockMatrix(sizes)
        self._gradient = [np.zeros(size) for size in sizes]
        self.flops, self._kept = 0.0, list[tuple[int, Array, Array]]()
        self.holds_jacobian = residuals.size * max(sizes) <= KEPT_ENTRIES
        chunk = residuals.backend.chunk
        for group in residuals.groups:
            places = {free.index(owner) for owner in group.owners if owner in free}
            self.flops += len(group.rows) * sum(sizes[place] for place in places) ** 2
            for start in range(0, len(group.rows) if places else 0, chunk):
                span = slice(start, start + chunk)
                add = self._add_across if len(group.owners) == 2 else self._add_within
                for place, part in add(group, span).items():
                    self._gradient[place] += part @ values[group.rows[span]]
                    if self.holds_jacobian:
                        self._kept.append((place, group.rows[span], part))

    def _add_within(self, group: Group, span: slice) -> dict[int, Array]:
        residuals, (owner,), (points,) = self._residuals, group.owners, group.points
        place, partials = self._free.index(owner), self._partials[0].take(group.rows[span], axis=1)
        subnet, block = self._subnets[owner], self._matrix.blocks[place, place]
        return {
            place: residuals.backend.add_gram(
                subnet, residuals.channels, points[span], partials, block
            )
        }

    def _add_across(self, group: Group, span: slice) -> dict[int, Array]:
        parts = _side_jacobians(
            self._residuals, self._subnets, self._partials, self._free, group, span
        )
        for i, part in parts.items():
            blas.dsyrk(1.0, part.T, 1.0, self._matrix.blocks[i, i], trans=1, lower=1, overwrite_c=1)
        if len(parts) == 2:
            j, i = sorted(parts)
            self._matrix.add_coupling(i, j, (parts[j] @ parts[i].T).T)
        return parts

    def damp(self, damping: float) -> None:
        ordering = Ordering(self._matrix.sizes, self._matrix.blocks)
        self._factors = Factors(ordering, self._matrix, damping=damping)
        self.flops += ordering.flops

    def _solve(self, parts: list[Array]) -> list[Array]:
        stops = list(accumulate(self._matrix.sizes))
        return np.split(self._factors.solve(np.concatenate(parts)), stops[:-1])

    def times(self, direction: list[Array]) -> Array:
        """Return J `direction`. This needs `holds_jacobian`."""
        product = np.zeros(self._residuals.size)
        for place, rows, part in self._kept:
            product[rows] += direction[place] @ part
        return product

    def step(self, vector: Array | None = None) -> list[Array]:
        """Return the damped solution of J x = `vector`, by default the residuals."""
        if vector is None:
            return self._solve(self._gradient)
        if not self.holds_jacobian:
            pulled = self._residuals.pullback(self._subnets, self._partials, vector, self._free)
            return self._solve(pulled)
        pulled = [np.zeros_like(part) for part in self._gradient]
        for place, rows, part in self._kept:
            pulled[place] += part @ vector[rows]
        return self._solve(pulled)


class ResidualSpace:
    """J J^T, for fewer rows than weights: (J^T J + mu)^-1 J^T = J^T (J J^T + mu)^-1."""

    holds_jacobian = True

    def __init__(
        self,
        residuals: Residuals,
        subnets: Sequence[Subnet],
        free: list[int],
        partials: Array,
        values: Array,
    ) -> None:
        self._values = values
        self._stops = stops = [0, *accumulate(len(subnets[k].weights) for k in free)]
        self._jacobian = np.zeros((stops[-1], residuals.size))
        for group in residuals.groups:
            for i, part in _side_jacobians(
                residuals, subnets, partials, free, group, slice(None)
            ).items():
                self._jacobian[stops[i] : stops[i + 1], group.rows] = part
        self._matrix = BlockMatrix([residuals.size])
        blas.dsyrk(1.0, self._jacobian.T, 1.0, self._matrix.blocks[0, 0], lower=1, overwrite_c=1)
        self.flops = float(stops[-1] * residuals.size**2)

    def damp(self, damping: float) -> None:
        ordering = Ordering(self._matrix.sizes, ())
        self._factors = Factors(ordering, self._matrix, damping=damping)
        self.flops += ordering.flops

    def times(self, direction: list[Array]) -> Array:
        return np.concatenate(direction) @ self._jacobian

    def step(self, vector: Array | None = None) -> list[Array]:
        dual = self._factors.solve(self._values if vector is None else vector)
        return np.split(self._jacobian @ dual, self._stops[1:-1])


def linearise(
    residuals: Residuals, subnets: Sequence[Subnet], free: list[int], partials: Array, values: Array
) -> WeightSpace | ResidualSpace:
    """Return the smaller of the two systems."""
    few_rows = residuals.size < max(len(subnets[k].weights) for k in free)
    return (ResidualSpace if few_rows else WeightSpace)(residuals, subnets, free, partials, values)
