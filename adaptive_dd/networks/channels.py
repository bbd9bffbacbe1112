"""Which derivatives a network carries forward, and the tables of the chain rule for them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from math import comb, prod

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.scope import MAX_ORDER
from adaptive_dd.expressions.symbols import Jet, Orders


@dataclass(frozen=True)
class Channels:
    """Multi-indices, closed under lowering, with the value first. Get them from `channels_for`.

    An array of jets has one row for each field and channel: `field * len(channels) + channel`.
    """

    orders: tuple[Orders, ...]

    def __len__(self) -> int:
        return len(self.orders)

    def row(self, jet: Jet) -> int:
        return jet.field * len(self) + self.orders.index(jet.orders)

    @cached_property
    def axes(self) -> Array:
        """The axis of each first derivative, and -1 for the other channels."""
        return np.array([orders.index(1) if sum(orders) == 1 else -1 for orders in self.orders])

    @cached_property
    def composition(self) -> Array:
        """Faà di Bruno's formula for f(z), as rows (channel, count, k, k channels, padding).

        Each row adds count * (k-th derivative of f) * the product of those channels of z.
        """
        rows = []
        for channel, orders in enumerate(self.orders[1:], 1):
            steps = [axis for axis, n in enumerate(orders) for _ in range(n)]
            groupings = Counter(
                tuple(sorted(self._channel_of(block) for block in blocks))
                for blocks in _set_partitions(steps)
            )
            for parts, count in sorted(groupings.items()):
                rows.append([channel, count, len(parts), *parts, *[0] * (MAX_ORDER - len(parts))])
        return np.array(rows, np.int64).reshape(-1, 3 + MAX_ORDER)

    @cached_property
    def leibniz(self) -> Array:
        """Rows (b, a, a - b, binomial): d (channel a of f(z)) / d (channel b of z).

        That derivative is the binomial times channel a - b of f'(z).
        """
        rows = []
        for (b, lower), (a, upper) in product(enumerate(self.orders), repeat=2):
            rest = tuple(int(n) for n in np.subtract(upper, lower))
            if min(rest) >= 0:
                rows.append([b, a, self.orders.index(rest), prod(map(comb, upper, lower))])
        return np.array(rows, np.int64)

    def _channel_of(self, steps: list[int]) -> int:
        return self.orders.index(tuple(map(steps.count, range(len(self.orders[0])))))


def _set_partitions(items: list[int]) -> list[list[list[int]]]:
    if not items:
        return [[]]
    first, partitions = items[0], []
    for blocks in _set_partitions(items[1:]):
        partitions.append([[first], *blocks])
        partitions += [[*blocks[:k], [first, *b], *blocks[k + 1 :]] for k, b in enumerate(blocks)]
    return partitions


def channels_for(derivatives: Iterable[Orders]) -> Channels:
    """Return the fewest channels from which these derivatives can be computed."""
    return _closure(frozenset(derivatives))


@cache
def _closure(derivatives: frozenset[Orders]) -> Channels:
    lower = {below for orders in derivatives for below in product(*(range(n + 1) for n in orders))}
    return Channels(tuple(sorted(lower, key=lambda orders: (sum(orders), orders))))
