"""Subnets that overlap, as one function: the sum of each subnet times its window."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.networks.channels import channels_for
from adaptive_dd.networks.deep import DeepSubnets
from adaptive_dd.networks.norms import LayerNorms
from adaptive_dd.partition.windows import Windows, multiplied


@dataclass(frozen=True, eq=False)
class BlendedSubnets(DeepSubnets):
    apart: DeepSubnets
    windows: Windows

    @property
    def notes(self) -> tuple[str, ...]:
        return (*self.apart.notes, "the theorem is for subnets that do not overlap")

    def jets(self, points: Array, owners: Array, orders: Sequence[Orders]) -> Array:
        """Return derivatives of the blend, which are the same whoever the `owners` are."""
        lower = channels_for(orders).orders
        jets = np.zeros((self.each[0].sizes[-1], len(lower), len(points)))
        for k, window in enumerate(self.windows.jets(points, lower)):
            rows = np.flatnonzero(window[0])
            own = self.apart.jets(points[rows], np.full(len(rows), k), lower)
            jets[..., rows] += multiplied(own, window[:, rows], lower)
        return jets[:, [lower.index(each) for each in orders]]

    def norms_and_widths(self) -> list[tuple[tuple[LayerNorms, ...], int]]:
        return self.apart.norms_and_widths()
