"""Trained subnets on their partition, as one function of position."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.fits.checkpoint import Checkpoint
from adaptive_dd.fits.last_pass import LastPass
from adaptive_dd.loss.points import residual_magnitudes
from adaptive_dd.loss.residuals import Residuals
from adaptive_dd.networks.blended import BlendedSubnets
from adaptive_dd.networks.deep import DeepSubnets
from adaptive_dd.networks.shallow import ShallowSubnets
from adaptive_dd.partition.layout import Layout, lay_out
from adaptive_dd.partition.tiling import Tiling, tiling_of
from adaptive_dd.partition.tree import Partition
from adaptive_dd.partition.windows import Windows
from adaptive_dd.problem.model import Problem


@dataclass(frozen=True, eq=False)
class Fit:
    """Methods take points (n, d) in unit coordinates.

    Where the user has trained their own `modules`, the checkpoint holds copies of them.
    """

    problem: Problem
    partition: Partition
    checkpoint: Checkpoint
    last_pass: LastPass = field(default_factory=LastPass)
    modules: DeepSubnets | None = None

    def __post_init__(self) -> None:
        """The problem of some modes stands at their eigenvalues."""
        found = (each.value for each in self.checkpoint.eigenvalues)
        values = dict(zip(self.problem.values, found, strict=False))
        if values and values != self.problem.values:
            object.__setattr__(self, "problem", self.problem.with_unknowns(values))

    @property
    def layout(self) -> Layout:
        return lay_out(self.problem, self.partition)

    @property
    def tiling(self) -> Tiling:
        return tiling_of(self.problem, self.partition)

    @cached_property
    def subnets(self) -> ShallowSubnets | DeepSubnets:
        """The subnets, behind the methods that both kinds have."""
        subnets = self.checkpoint.subnets
        if isinstance(subnets, ShallowSubnets):
            return subnets
        apart = self.modules or DeepSubnets(subnets, self.problem.training)
        if given := (self.checkpoint.recipe or {}).get("windows"):
            windows = Windows.from_json(given, self.problem.domain)
            return BlendedSubnets(subnets, self.problem.training, apart, windows)
        return apart

    @property
    def is_shallow(self) -> bool:
        return self.subnets.features is not None

    def jets_of(self, points: Array, owners: Array, orders: Sequence[Orders]) -> Array:
        """Return derivatives of the subnets `owners` (n,), shape (fields, len(orders), n)."""
        return self.subnets.jets(points, owners, orders)

    def jets_for(self, residuals: Residuals) -> Array:
        """Return the jets that these residuals read."""
        jets = self.jets_of(residuals.points, residuals.owners, residuals.channels.orders)
        return jets.reshape(-1, len(residuals.points))

    def jets(self, points: Array, orders: Sequence[Orders]) -> Array:
        """Return derivatives of the scaled fields, shape (fields, len(orders), n)."""
        return self.jets_of(points, self.partition.label(points), orders)

    def work_per_point(self, orders: int) -> float:
        return 5.0 * (orders + 2) * len(self.checkpoint.subnets[0].weights)

    def scaled(self, points: Array) -> Array:
        """Return the scaled fields, shape (n, fields)."""
        return self.jets(points, [(0,) * self.problem.dimension])[:, 0].T

    def values(self, points: Array) -> Array:
        """Return the fields in the user's units, shape (n, fields)."""
        return in_users_units(self.problem, points, self.scaled(points))

    def gradients(self, points: Array) -> Array:
        """Return the scaled fields' gradients, shape (fields, d, n)."""
        axes = np.eye(self.problem.dimension, dtype=int).tolist()
        return self.jets(points, [tuple(axis) for axis in axes])

    def residuals(self, points: Array) -> Array:
        """Return the size of the scaled equations' residual, shape (n,)."""
        return residual_magnitudes(self.problem, self.partition, self.jets_for, points)


def in_users_units(problem: Problem, points: Array, scaled: Array) -> Array:
    """Return the fields (n, fields) that scaled values at `points` stand for.

    A point source's singular part is added back, and a field is NaN where it does not exist.
    """
    values = problem.scales.offsets + problem.scales.sizes * scaled
    if problem.singular:
        values = values + problem.singular_values(points)
    return np.where(problem.exists(points), values, np.nan)
