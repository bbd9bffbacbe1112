"""How a subnet's jets and their derivatives are computed: by the kernel, unless torch is asked."""

from functools import cache
from typing import Protocol

import numpy as np
from scipy.linalg.blas import dsyrk

from adaptive_dd.arrays import Array
from adaptive_dd.networks.channels import Channels
from adaptive_dd.networks.subnet import Subnet
from adaptive_dd.problem.schema import TrainingSettings

CHUNK = 496
"""Rows of the Jacobian held at a time. A power of two would collide in the cache."""


class Backend(Protocol):
    """`points` is (n, d) in unit coordinates; jets and `partials` are (fields * channels, n)."""

    chunk: int
    """The rows of the Jacobian that are best computed at a time."""

    def jets(self, subnet: Subnet, channels: Channels, points: Array) -> Array:
        """Return the derivatives of the scaled fields with respect to unit coordinates."""

    def jacobian(self, subnet: Subnet, channels: Channels, points: Array, partials: Array) -> Array:
        """Return d (partials . jets) / d weights for each point, shape (weights, n)."""

    def pullback(self, subnet: Subnet, channels: Channels, points: Array, partials: Array) -> Array:
        """Return the sum of the Jacobian's columns."""

    def add_gram(
        self, subnet: Subnet, channels: Channels, points: Array, partials: Array, matrix: Array
    ) -> Array:
        """Add J^T J to the lower triangle of the Fortran-ordered `matrix`; return the Jacobian."""


class Fused:
    """The Numba kernel and BLAS."""

    chunk = CHUNK

    def __init__(self) -> None:
        from adaptive_dd.networks.kernels import (
            kernel,  # Importing it compiles it, once for each machine.
        )

        self._kernel = kernel

    def _sweep(
        self, mode: int, subnet: Subnet, channels: Channels, points: Array, jets: Array, out: Array
    ) -> None:
        self._kernel.sweep(
            mode,
            subnet.weights,
            np.array(subnet.sizes),
            subnet.activation == "sine",
            subnet.frame.affine,
            channels.axes,
            channels.composition,
            channels.leibniz,
            points,
            jets,
            out,
        )

    def jets(self, subnet: Subnet, channels: Channels, points: Array) -> Array:
        jets = np.empty((subnet.sizes[-1] * len(channels), len(points)))
        self._sweep(self._kernel.JETS, subnet, channels, points, jets, jets)
        return jets

    def _padded(self, subnet: Subnet, channels: Channels, points: Array, partials: Array) -> Array:
        lanes = self._kernel.LANES
        size = len(subnet.weights) * -(-len(points) // lanes) * lanes
        raw = np.empty(size + 8)
        out = raw[-raw.ctypes.data % 64 // 8 :][:size].reshape(len(subnet.weights), -1)
        self._sweep(self._kernel.JACOBIAN, subnet, channels, points, partials, out)
        return out

    def jacobian(self, subnet: Subnet, channels: Channels, points: Array, partials: Array) -> Array:
        return self._padded(subnet, channels, points, partials)[:, : len(points)]

    def pullback(self, subnet: Subnet, channels: Channels, points: Array, partials: Array) -> Array:
        out = np.zeros((len(subnet.weights), self._kernel.LANES))
        self._sweep(self._kernel.PULLBACK, subnet, channels, points, partials, out)
        return out.sum(axis=1)

    def add_gram(
        self, subnet: Subnet, channels: Channels, points: Array, partials: Array, matrix: Array
    ) -> Array:
        padded = self._padded(subnet, channels, points, partials)
        dsyrk(1.0, padded.T, 1.0, matrix, trans=1, lower=1, overwrite_c=1)
        return padded[:, : len(points)]


@cache
def _backend(name: str, device: str) -> Backend:
    if (name, device) == ("numba", "cpu"):
        return Fused()
    from adaptive_dd.networks.kernels.in_torch import Torch

    return Torch(device)


def backend_for(settings: TrainingSettings) -> Backend:
    return _backend(settings.backend, settings.device)
