"""Deep subnets taken together, with the methods that `ShallowSubnets` has too."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.networks.channels import channels_for
from adaptive_dd.networks.kernels.backends import backend_for
from adaptive_dd.networks.norms import LayerNorms
from adaptive_dd.networks.subnet import Subnet
from adaptive_dd.problem.schema import TrainingSettings


@dataclass(frozen=True, eq=False)
class DeepSubnets:
    each: Sequence[Subnet]
    settings: TrainingSettings
    features = None

    @property
    def notes(self) -> tuple[str, ...]:
        """What the theorem, or a stored copy, does not cover."""
        return ()

    def jets(self, points: Array, owners: Array, orders: Sequence[Orders]) -> Array:
        """Return derivatives by unit coordinates, shape (fields, len(orders), n)."""
        backend, channels = backend_for(self.settings), channels_for(orders)
        jets = np.empty((self.each[0].sizes[-1] * len(channels), len(points)))
        for k, rows in rows_by_label(owners):
            jets[:, rows] = backend.jets(self.each[k], channels, points.take(rows, axis=0))
        wanted = [channels.orders.index(each) for each in orders]
        return jets.reshape(self.each[0].sizes[-1], len(channels), len(points))[:, wanted]

    def norms_and_widths(self) -> list[tuple[tuple[LayerNorms, ...], int]]:
        return [(subnet.norms, max(subnet.sizes)) for subnet in self.each]

    def largest_in_own(self, slopes: Array, owners: Array, orders: Sequence[Orders]) -> Array:
        """Return each subnet's largest slope (m, orders, n), taken by its own coordinates."""
        largest = np.zeros(len(self.each))
        for k, rows in rows_by_label(owners):
            _, to_own = self.each[k].frame.chain_rule(orders)
            largest[k] = np.abs(np.einsum("co,mcn->mon", to_own, slopes[..., rows])).max()
        return largest
