"""An orthonormal basis of the features on each kind of tile, and tables of its derivatives.

The features are nearly dependent, so their normal equations could not be solved. A truncated SVD of
their values on a tile gives combinations that are orthonormal there. It does not involve the
equation, so all unclipped tiles share one.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

import numpy as np
from cachetools import LRUCache

from adaptive_dd.allowance import Allowance
from adaptive_dd.arrays import Array, bytes_in
from adaptive_dd.expressions.symbols import Orders
from adaptive_dd.networks.shallow import WORK_PER_SINE, Features
from adaptive_dd.partition.clipping import Rule
from adaptive_dd.threads import side_by_side

TRUNCATION = 3e-15
"""Singular values below this share of the largest are rounding, and their vectors are dropped."""

_PROJECTIONS = 4
_CACHE_BYTES, _CACHE_SHARE = 200e6, 1 / 8
"""What is kept for later systems: more than these bytes would seldom be used again."""

_SVD_FLOPS = 40
_Arrays = TypeVar("_Arrays", bound=tuple[Array, ...])


class Basis(NamedTuple):
    """A last layer is `coefficients @ to_weights`. Coefficients have the size of the function."""

    key: int
    rule: Rule
    to_weights: Array


class Bases:
    """Bases and tables for one set of features, kept while there is room and counted when made.

    `work_per_point` is what it takes to place each point of a new basis's rule in the domain.
    """

    def __init__(self, features: Features, meter: Allowance) -> None:
        self.features, self.meter, self.work_per_point = features, meter, 0.0
        self.cache_bytes = min(_CACHE_BYTES, _CACHE_SHARE * meter.memory)
        self._cache: LRUCache = LRUCache(self.cache_bytes, bytes_in)
        # A table that the last round's system still holds is not made twice. It is counted twice,
        # since counted work must not depend on when garbage is collected.
        self._in_use: WeakValueDictionary[Hashable, Array] = WeakValueDictionary()

    def remembered(self, key: Hashable, make: Callable[[], _Arrays]) -> _Arrays:
        found = self._cache.get(key)
        return self._kept(key, make()) if found is None else found

    def _kept(self, key: Hashable, made: _Arrays) -> _Arrays:
        if self._cache.getsizeof(made) < self.cache_bytes:
            self._cache[key] = made
        return made

    def all_remembered(
        self, keys: Mapping[int, Hashable], make: Callable[[list[int]], list[_Arrays]]
    ) -> list[_Arrays]:
        """Remember some numbered things. `make` gets the numbers of those that are new."""
        found: dict[Hashable, Any] = {key: self._cache.get(key) for key in keys.values()}
        new = {key: number for number, key in keys.items() if found[key] is None}
        for key, made in zip(new, make(list(new.values())) if new else [], strict=True):
            found[key] = self._kept(key, made)
        return [found[key] for key in keys.values()]

    def basis(self, rule: Rule) -> Basis:
        return self.bases([rule])[0]

    def bases(self, rules: Sequence[Rule]) -> list[Basis]:
        """Return the basis for each rule. Those that are new are made side by side."""
        distinct, width = list({id(rule): rule for rule in rules}.values()), self.features.width

        def make(numbers: list[int]) -> list[tuple[Array]]:
            points = sum(len(distinct[k].weights) for k in numbers)
            work = width**2 * (6 * points + _SVD_FLOPS * width * len(numbers))
            self.meter.add(work + self.work_per_point * points)
            return side_by_side([partial(self._orthonormal, distinct[k]) for k in numbers], work)

        keys = {k: hash(rule.points.tobytes()) for k, rule in enumerate(distinct)}
        made = zip(keys.values(), distinct, self.all_remembered(keys, make), strict=True)
        found = {id(rule): Basis(key, rule, *to_weights) for key, rule, to_weights in made}
        return [found[id(rule)] for rule in rules]

    def _orthonormal(self, rule: Rule) -> tuple[Array]:
        width, value = self.features.width, [(0,) * rule.points.shape[1]]
        values = self.features.derivatives(rule.points, value)[:, 0]
        values *= np.sqrt(rule.weights / rule.weights.sum())[:, None]
        # NumPy's routines let other threads run, and SciPy's do not.
        _, sizes, directions = np.linalg.svd(np.linalg.qr(values, mode="r"))
        rank = np.count_nonzero(sizes > TRUNCATION * sizes[0])
        to_weights = np.zeros((width, width))
        to_weights[:rank] = directions[:rank] / sizes[:rank, None]
        return (to_weights,)

    def table(self, basis: Basis, own: Array, orders: Sequence[Orders]) -> Array:
        """Return the basis's derivatives by own coordinates, shape (n, len(orders), width)."""

        key, width = (basis.key, hash(own.tobytes()), tuple(orders)), self.features.width

        def tabulated() -> tuple[Array]:
            size = len(own) * len(orders) * width
            self.meter.add(size * (2 * width + 60) + WORK_PER_SINE * len(own) * width + 4e6)
            if (table := self._in_use.get(key)) is None:
                plain = self.features.derivatives(own, orders)
                table = (plain.reshape(-1, width) @ basis.to_weights.T).reshape(plain.shape)
            return (self._in_use.setdefault(key, table),)

        return self.remembered(key, tabulated)[0]

    def projected(self, basis: Basis, values: Array) -> Array:
        """Return the coefficients (fields, width) that fit `values` (n, fields) on the rule."""
        points, weights, _ = basis.rule
        table = self.table(basis, points, [(0,) * points.shape[1]])[:, 0]
        # Rounding leaves the weakest functions a little short of orthonormal, so this iterates.
        coefficients, left = np.zeros((values.shape[1], table.shape[1])), values.T
        for _ in range(_PROJECTIONS):
            coefficients += (left * (weights / weights.sum())) @ table
            left = values.T - coefficients @ table.T
        return coefficients
