"""Solved tiles, as one function of position."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.fits.checkpoint import Eigenvalue
from adaptive_dd.networks.shallow import ShallowSubnets
from adaptive_dd.partition.tiles import TOUCHING, Tile, boxes_of, partition_of
from adaptive_dd.partition.tree import Partition


@dataclass(frozen=True, eq=False)
class TileSolution:
    """One shallow subnet on each tile.

    `residuals` (tiles, 2) holds each tile's squared residuals: of the equations and the interfaces,
    and of the conditions. `counts` (tiles, 2) holds its points of these two kinds.

    The rest is known if the solution was checked. `stability` is the least singular value that was
    met, and `free_mode` the function that belongs to it. `responses` (tiles, probes * fields,
    width) holds the last layers of what noise of the residuals' size does to it. `unseen` is a
    point near a peak that the tiles are too wide for. `magnified` is the error that residuals
    within a peak of a capacity leave behind it. `is_unstable` says that a disturbance would grow,
    and `is_unbalanced` that a source has nowhere to go. Modes come with their `eigenvalues`.
    """

    tiles: Sequence[Tile]
    subnets: ShallowSubnets
    residuals: Array
    counts: Array
    converged: bool = True
    stability: float = np.inf
    free_mode: "TileSolution | None" = None
    responses: Array | None = None
    unseen: Sequence[float] | None = None
    magnified: float = 0.0
    is_unstable: bool = False
    is_unbalanced: bool = False
    eigenvalues: Sequence[Eigenvalue] = ()

    @classmethod
    def joined(cls, parts: Sequence["TileSolution"]) -> "TileSolution":
        weakest = min(parts, key=lambda part: part.stability)
        responses = [part.responses for part in parts if part.responses is not None]
        return cls(
            [tile for part in parts for tile in part.tiles],
            ShallowSubnets.joined([part.subnets for part in parts]),
            np.concatenate([part.residuals for part in parts]),
            np.concatenate([part.counts for part in parts]),
            all(part.converged for part in parts),
            weakest.stability,
            weakest.free_mode,
            np.concatenate(responses) if len(responses) == len(parts) else None,
            next((part.unseen for part in parts if part.unseen), None),
            sum(part.magnified for part in parts),
            any(part.is_unstable for part in parts),
            any(part.is_unbalanced for part in parts),
            parts[0].eigenvalues,
        )

    @cached_property
    def mean_residual(self) -> float:
        """The root mean square of the residuals over the domain: about the local error."""
        volumes = self.subnets.half.prod(axis=1)
        return float(np.sqrt(volumes @ self.residuals.sum(axis=1) / volumes.sum()))

    def values_near(self, tile: Tile, points: Array) -> Array:
        """Return the scaled fields (n, fields) at points of `tile`, from its side of any cut.

        A point beyond the tiles takes the value at the nearest point within them.
        """
        lower, upper = self.subnets.lower, self.subnets.upper
        points, value = np.clip(points, *self._extent), [(0,) * points.shape[1]]
        if self.tiles[0].root:
            return self.subnets.jets(points, self._partition.label(points), value)[:, 0].T
        low, high = points.min(axis=0) - TOUCHING, points.max(axis=0) + TOUCHING
        near = np.flatnonzero(((upper >= low) & (lower <= high)).all(axis=1))
        if tile.sides:
            barred = {(cut, not inside) for cut, inside in tile.sides}
            near = np.array([k for k in near.tolist() if barred.isdisjoint(self.tiles[k].sides)])
        if not len(near):
            return np.zeros((len(points), self.subnets.weights.shape[1]))
        outside = np.maximum(lower[near] - points[:, None], points[:, None] - upper[near])
        owners = near[outside.max(axis=2).argmin(axis=1)]
        points = np.clip(points, lower[owners], upper[owners])
        return self.subnets.jets(points, owners, value)[:, 0].T

    @cached_property
    def _extent(self) -> tuple[Array, Array]:
        lower, upper = (
            boxes_of(self.tiles) if self.tiles[0].root else (self.subnets.lower, self.subnets.upper)
        )
        return lower.min(axis=0), upper.max(axis=0)

    @cached_property
    def _partition(self) -> Partition:
        return partition_of(self.tiles)
