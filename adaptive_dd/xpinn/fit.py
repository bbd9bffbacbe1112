"""Trained subnets on their partition, as one function of position."""

from dataclasses import dataclass

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.partition.layout import Layout, lay_out
from adaptive_dd.partition.tree import Partition
from adaptive_dd.problem.model import Problem
from adaptive_dd.xpinn.checkpoint import Checkpoint
from adaptive_dd.xpinn.kernels.backends import backend_for
from adaptive_dd.xpinn.network.channels import Channels, channels_for


@dataclass(frozen=True, eq=False)
class Fit:
    """Methods take points (n, d) in unit coordinates."""

    problem: Problem
    partition: Partition
    checkpoint: Checkpoint

    @property
    def layout(self) -> Layout:
        return lay_out(self.problem, self.partition)

    def jets(self, points: Array, channels: Channels) -> Array:
        """Return derivatives of the scaled fields, shape (fields, channels, n)."""
        backend, labels = backend_for(self.problem.training), self.partition.label(points)
        jets = np.empty((len(self.problem.fields) * len(channels), len(points)))
        for k, subnet in enumerate(self.checkpoint.subnets):
            rows = np.flatnonzero(labels == k)
            jets[:, rows] = backend.jets(subnet, channels, points.take(rows, axis=0))
        return jets.reshape(len(self.problem.fields), len(channels), len(points))

    def scaled(self, points: Array) -> Array:
        """Return the scaled fields, shape (n, fields)."""
        return self.jets(points, channels_for([(0,) * self.problem.dimension]))[:, 0].T

    def values(self, points: Array) -> Array:
        """Return the fields in the user's units, shape (n, fields)."""
        return self.problem.scales.offsets + self.problem.scales.sizes * self.scaled(points)

    def gradients(self, points: Array) -> Array:
        """Return the scaled fields' gradients, shape (fields, d, n)."""
        channels = channels_for(map(tuple, np.eye(self.problem.dimension, dtype=int).tolist()))
        return self.jets(points, channels)[:, np.argsort(channels.axes)[1:]]
