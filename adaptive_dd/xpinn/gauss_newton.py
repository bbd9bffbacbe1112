"""The damped linear least-squares problem of one Gauss-Newton step, in either of two spaces."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from scipy.linalg import blas

from adaptive_dd.arrays import Array
from adaptive_dd.xpinn.backends import CHUNK
from adaptive_dd.xpinn.cholesky import BlockCholesky, Blocks
from adaptive_dd.xpinn.network import Subnet
from adaptive_dd.xpinn.residuals import Group, Residuals


def _side_jacobians(
    residuals: Residuals, subnets: Sequence[Subnet], seeds: Array, free: list[int],
    group: Group, rows: slice,
) -> dict[int, Array]:  # fmt: skip
    """Return a group's Jacobian (weights, rows) for each free subnet, by its place in `free`."""
    found: dict[int, Array] = {}
    for side, (owner, points) in enumerate(zip(group.owners, group.points, strict=True)):
        if owner in free:
            own_seeds = seeds[side].take(group.rows[rows], axis=1)
            part = residuals.backend.jacobian(subnets[owner], residuals.channels, points[rows], own_seeds)
            place = free.index(owner)
            found[place] = found[place] + part if place in found else part
    return found


class WeightSpace:
    """J^T J, built in chunks so that J is never held, and factored block by block."""

    def __init__(
        self, residuals: Residuals, subnets: Sequence[Subnet], free: list[int],
        seeds: Array, values: Array,
    ) -> None:  # fmt: skip
        self._residuals, self._subnets, self._free, self._seeds = residuals, subnets, free, seeds
        sizes = [len(subnets[k].weights) for k in free]
        self._blocks: Blocks = {(i, i): np.zeros((n, n), order="F") for i, n in enumerate(sizes)}
        self._gradient = [np.zeros(size) for size in sizes]
        self.flops = 0.0
        for group in residuals.groups:
            places = {free.index(owner) for owner in group.owners if owner in free}
            self.flops += len(group.rows) * sum(sizes[place] for place in places) ** 2
            if len(group.owners) == 2:
                for start in range(0, len(group.rows), CHUNK):
                    self._add_across(group, slice(start, start + CHUNK), values)
            elif places:
                (place,) = places
                residuals.backend.add_normal_equations(
                    subnets[group.owners[0]], residuals.channels, group.points[0],
                    seeds[0].take(group.rows, axis=1), values[group.rows],
                    self._blocks[place, place], self._gradient[place],
                )  # fmt: skip

    def _add_across(self, group: Group, rows: slice, values: Array) -> None:
        parts = _side_jacobians(self._residuals, self._subnets, self._seeds, self._free, group, rows)
        for i, part in parts.items():
            blas.dsyrk(1.0, part.T, 1.0, self._blocks[i, i], trans=1, lower=1, overwrite_c=1)
            self._gradient[i] += part @ values[group.rows[rows]]
        if len(parts) == 2:
            j, i = sorted(parts)
            block = (parts[j] @ parts[i].T).T
            self._blocks[i, j] = self._blocks[i, j] + block if (i, j) in self._blocks else block

    def damp(self, damping: float) -> None:
        self._factors = BlockCholesky(self._blocks, damping)
        self.flops += self._factors.flops

    def step(self, vector: Array | None = None) -> list[Array]:
        """Return the damped solution of J x = `vector`, by default the residuals."""
        if vector is None:
            return self._factors.solve(self._gradient)
        pulled = self._residuals.pullback(self._subnets, self._seeds, vector, self._free)
        return self._factors.solve(pulled)


class ResidualSpace:
    """J J^T, for fewer rows than weights: (J^T J + mu)^-1 J^T = J^T (J J^T + mu)^-1."""

    def __init__(
        self, residuals: Residuals, subnets: Sequence[Subnet], free: list[int],
        seeds: Array, values: Array,
    ) -> None:  # fmt: skip
        self._values = values
        self._stops = stops = [0, *accumulate(len(subnets[k].weights) for k in free)]
        self._jacobian = np.zeros((stops[-1], residuals.size))
        for group in residuals.groups:
            for i, part in _side_jacobians(residuals, subnets, seeds, free, group, slice(None)).items():
                self._jacobian[stops[i] : stops[i + 1], group.rows] = part
        self._gram = blas.dsyrk(1.0, self._jacobian.T, lower=1)
        self.flops = float(stops[-1] * residuals.size**2)

    def damp(self, damping: float) -> None:
        self._factors = BlockCholesky({(0, 0): self._gram}, damping)
        self.flops += self._factors.flops

    def step(self, vector: Array | None = None) -> list[Array]:
        (dual,) = self._factors.solve([self._values if vector is None else vector])
        return np.split(self._jacobian @ dual, self._stops[1:-1])


def linearise(
    residuals: Residuals, subnets: Sequence[Subnet], free: list[int], seeds: Array, values: Array
) -> WeightSpace | ResidualSpace:
    """Return the smaller of the two systems. `free` is in the order of elimination."""
    few_rows = residuals.size < max(len(subnets[k].weights) for k in free)
    return (ResidualSpace if few_rows else WeightSpace)(residuals, subnets, free, seeds, values)
