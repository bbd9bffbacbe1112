"""Array types, and the seeded point sets that every package shares."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
_ENTRY_BYTES = 200


@lru_cache(maxsize=32)
def sobol(dimension: int, log2_count: int, seed: int = 0) -> Array:
    """Return scrambled Sobol points in [-1, 1]^dimension, read-only, shape (2^log2_count, d)."""
    from scipy.stats import qmc

    points = 2 * qmc.Sobol(dimension, seed=seed).random_base2(log2_count) - 1
    points.flags.writeable = False
    return points


def rms(values: Array) -> float:
    """Return the root mean square, or 0 for no values."""
    return float(np.sqrt(np.mean(np.square(values)))) if values.size else 0.0


def components(count: int, pairs: Array) -> Array:
    """Number `count` things from 0, alike where a chain of `pairs` (n, 2) joins them."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    return connected_components(coo_array((np.ones(len(pairs)), pairs.T), (count, count)), False)[1]


def rows_by_label(labels: Array) -> list[tuple[int, Array]]:
    """Return each distinct label with the rows that have it, in rising order."""
    order = np.argsort(labels, kind="stable")
    starts = np.flatnonzero(np.diff(labels[order])) + 1
    return [(int(labels[rows[0]]), rows) for rows in np.split(order, starts) if len(rows)]


def bytes_in(kept: object) -> int:
    """Return about the memory of a cache's entry: arrays, in any nesting of tuples and lists."""
    if isinstance(kept, tuple | list):
        return _ENTRY_BYTES + sum(map(bytes_in, kept))
    return getattr(kept, "nbytes", _ENTRY_BYTES)
