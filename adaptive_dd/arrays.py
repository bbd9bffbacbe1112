"""Array types, and the seeded point sets that every package shares."""

from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
_ENTRY_BYTES = 200

_BITS = 30
_POLYNOMIALS = (
    (0b11, (1,)),
    (0b111, (1, 3)),
    (0b1011, (1, 3, 1)),
    (0b1101, (1, 1, 1)),
    (0b10011, (1, 1, 3, 3)),
    (0b11001, (1, 3, 5, 13)),
    (0b100101, (1, 1, 5, 5, 17)),
)
"""Joe and Kuo's primitive polynomials and first direction numbers, from the second axis on."""


def _direction_numbers(dimension: int) -> Array:
    """Return the digits of each axis's direction numbers, highest first: (d, number, digit)."""
    axes = [[1] * _BITS]
    for polynomial, first in _POLYNOMIALS[: dimension - 1]:
        m, degree = list(first), len(first)
        while len(m) < _BITS:
            m.append(m[-degree])
            for back in range(1, degree + 1):
                m[-1] ^= (polynomial >> (degree - back) & 1) * m[-1 - back] << back
        axes.append(m)
    places = np.arange(_BITS)[::-1]
    return (np.array(axes) << places)[:dimension, :, None] >> places & 1


def _scrambled_sobol(dimension: int, log2_count: int, seed: int) -> Array:
    """Return SciPy's points in the unit cube, bit for bit.

    Every process needs some, and importing `scipy.stats` for them would take it 0.4 s.
    """
    if dimension > len(_POLYNOMIALS) + 1:
        from scipy.stats import qmc

        return qmc.Sobol(dimension, seed=seed).random_base2(log2_count)
    draw, values = np.random.default_rng(seed).integers, 1 << np.arange(_BITS)
    points = (draw(2, size=(dimension, _BITS), dtype=np.uint32) @ values)[None]
    mixing = np.tril(draw(2, size=(dimension, _BITS, _BITS), dtype=np.uint32), -1)
    mixing += np.eye(_BITS, dtype=np.uint32)
    directions = (_direction_numbers(dimension) @ mixing.transpose(0, 2, 1) % 2) @ values[::-1]
    for direction in directions.T[:log2_count]:  # A Gray code is its first half, reflected.
        points = np.vstack([points, points[::-1] ^ direction])
    return points / 2.0**_BITS


@lru_cache(maxsize=32)
def sobol(dimension: int, log2_count: int, seed: int = 0) -> Array:
    """Return scrambled Sobol points in [-1, 1]^dimension, read-only, shape (2^log2_count, d)."""
    points = 2 * _scrambled_sobol(dimension, log2_count, seed) - 1
    points.flags.writeable = False
    return points


@lru_cache(maxsize=64)
def gauss(order: int, dimension: int = 1) -> tuple[Array, Array]:
    """Return the product rule on [0, 1]^dimension: nodes (n, dimension), and weights (n,)."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    index = np.indices([order] * dimension).reshape(dimension, order**dimension).T
    return (nodes[index] + 1) / 2, (weights[index] / 2).prod(axis=1)


def ranges(starts: Array, stops: Array) -> Array:
    """Return the whole numbers from each start up to its stop, one range after another."""
    counts = stops - starts
    return np.arange(counts.sum()) + np.repeat(stops - np.cumsum(counts), counts)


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
