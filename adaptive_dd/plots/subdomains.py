"""What each subdomain contributes to the error and to the theorem's bound, and where it lies."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from math import log

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.bounds.scores import SubnetBound
from adaptive_dd.bounds.theorem import theorem_bound
from adaptive_dd.fits.corrected import Corrected
from adaptive_dd.plots.slices import COMPLEXITY, MAX_NUMBERED, SHARE, Slice
from adaptive_dd.plots.views import views_of

NOTABLE = 5
"""Among many subdomains, so many are named for their error, and as many for their complexity."""

_POINTS_EACH, _LEAST_POINTS, _MOST_POINTS = 16, 4096, 60_000


@dataclass(frozen=True, eq=False)
class Subdomains:
    """Figures by subdomain, each of shape (subdomains,). They are of the networks alone."""

    solution: Corrected

    @cached_property
    def _sample(self) -> tuple[Array, Array, Array]:
        """Points (n, d), the subdomain of each, and weights."""
        tiling = self.solution.fit.tiling
        count = int(np.clip(_POINTS_EACH * len(tiling.tiles), _LEAST_POINTS, _MOST_POINTS))
        points, tiles, weights = tiling.sample(count)
        return points, tiling.subdomains[tiles], weights

    @cached_property
    def shares(self) -> Array:
        """Each one's share of the squared estimated error. All are zero if none is seen."""
        points, owners, weights = self._sample
        squares = np.square(np.nan_to_num(self.solution.correction(points))).sum(axis=1)
        sums = np.bincount(owners, weights * squares, self.solution.partition.count)
        return sums / (sums.sum() or 1)

    @cached_property
    def bounds(self) -> list[SubnetBound]:
        return list(theorem_bound(self.solution.fit)[1])

    @cached_property
    def complexities(self) -> Array:
        return np.array([subnet.log_complexity for subnet in self.bounds]) / log(10)

    @cached_property
    def middles(self) -> Array:
        """A point (subdomains, d) within each, near its centroid, in unit coordinates."""
        (points, owners, weights), count = self._sample, self.solution.partition.count
        sums = np.column_stack([np.bincount(owners, weights * each, count) for each in points.T])
        middles = sums / np.maximum(np.bincount(owners, weights, count), 1e-300)[:, None]
        farthest_first = np.argsort(-np.linalg.norm(points - middles[owners], axis=1))
        middles[owners[farthest_first]] = points[farthest_first]  # The last one written stays.
        return middles

    @property
    def worst(self) -> list[int]:
        return [k for k in np.argsort(-self.shares)[:NOTABLE].tolist() if self.shares[k]]

    @property
    def most_complex(self) -> list[int]:
        return np.argsort(-self.complexities)[:NOTABLE].tolist()

    @cached_property
    def named(self) -> dict[int, Array]:
        """The subdomains that a text may name, with their middles."""
        count = self.solution.partition.count
        if count == 1:
            return {}
        numbers = range(count) if count <= MAX_NUMBERED else {*self.worst, *self.most_complex}
        return {k: self.middles[k] for k in sorted(numbers)}

    @property
    def all_if_few(self) -> dict[int, Array]:
        """The same for a picture of the solution, on which a few numbers would mean nothing."""
        return self.named if self.solution.partition.count <= MAX_NUMBERED else {}

    def slices(self, titles: tuple[str, ...] = (SHARE, COMPLEXITY)) -> list[Slice]:
        """Return maps on which each subdomain has the colour of its own figure."""
        figures, partition = (
            {SHARE: self.shares, COMPLEXITY: self.complexities},
            self.solution.partition,
        )

        def sample(points: Array) -> dict[str, Array]:
            labels = partition.label(points)
            return {title: figures[title][labels] for title in titles}

        return views_of(
            self.solution.problem.domain,
            partition,
            sample,
            named=self.named,
            fields_at=self.solution.values,
        )


subdomains_of = lru_cache(maxsize=1)(Subdomains)
"""All the pictures of one solution share its figures."""
