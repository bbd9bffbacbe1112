"""The largest eigenvalues of an operator T that is known by inexact products.

A block of vectors finds repeated eigenvalues, which one vector cannot. Block Arnoldi extends it by
the residuals of the pairs that still lack accuracy. Those only correct, so their images need few
digits. Now and then the block's own images are formed afresh, so that such errors do not add up.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

import numpy as np

from adaptive_dd.arrays import Array

Product: TypeAlias = Callable[[Array, Array | None], tuple[Array, Array]]
"""From a vector and a guess at its image to the image, and something else linear in it."""

_DEPENDENT = 1e-7
"""A direction of which less is left beside the others is taken for rounding."""

_TRUSTED_GAIN, _FINAL_GAIN, _MOST_BLOCKS = 1e-5, 1e-2, 8
"""The images are formed afresh once a residual has shrunk by the first factor, at the end if one
has by the second, and once the basis has grown so much."""


class Ritz(NamedTuple):
    """Eigenvalues (p,) in falling size, with real `vectors` (p, n) that T has smoothed once more.

    A complex pair has the two parts of its vector. `residuals` (p,) are relative, and `beside`
    (p, m) is what the product returned beside the vectors.
    """

    values: Array
    vectors: Array
    residuals: Array
    beside: Array


def _orthonormal(vectors: Array, mass: Array, against: Array) -> tuple[Array, Array]:
    """Return a basis of what is new in `vectors`, and the matrix that makes it if all of it is."""
    mixing = np.eye(len(vectors))
    for _ in range(2):
        vectors = vectors - (vectors * mass) @ against.T @ against
        sizes = np.sqrt(np.square(vectors) @ mass) + 1e-300
        squares, directions = np.linalg.eigh((vectors * mass) @ vectors.T / np.outer(sizes, sizes))
        kept = squares > _DEPENDENT**2 * squares.max(initial=0)
        step = (directions[:, kept] / np.sqrt(squares[kept])).T / sizes
        vectors, mixing = step @ vectors, step @ mixing
    return vectors, mixing


def _largest(matrix: Array) -> tuple[Array, Array, Array]:
    """Return the eigenvalues in falling size, and their left vectors as rows: complex, and real."""
    values, vectors = np.linalg.eig(matrix.T)
    order = np.argsort(-np.abs(values), kind="stable")
    values, vectors = values[order], vectors.T[order]
    real = np.where(values.imag[:, None] < 0, vectors.imag, vectors.real)
    return values, vectors, real / np.linalg.norm(real, axis=1, keepdims=True)


def largest(
    product: Product, start: Array, guesses: Array, mass: Array, lacking: Callable[[Ritz], Array]
) -> Ritz:
    """Return as many eigenpairs as `start` (p, n) has vectors, once none is `lacking` any more.

    Those vectors have about the eigenvalues `guesses` (p,), or else zeros there. The inner product
    is the sum of `mass` (n,) times two vectors. `lacking` returns the numbers of those to improve.
    """
    count = len(start)
    while True:
        basis, mixing = _orthonormal(start, mass, start[:0])
        images, beside = _products(product, basis, mixing @ (guesses[:, None] * start))
        first = None
        while True:
            values, vectors, real = (each[:count] for each in _largest((images * mass) @ basis.T))
            left, sizes = (
                vectors @ images - values[:, None] * (vectors @ basis),
                abs(values) + 1e-300,
            )
            residuals, real = np.sqrt(np.abs(left) ** 2 @ mass) / sizes, real / sizes[:, None]
            ritz = Ritz(values, real @ images, residuals, real @ beside)
            first = residuals if first is None else first
            if (residuals < _TRUSTED_GAIN * first).any() or len(basis) > _MOST_BLOCKS * count:
                break
            if not len(rows := lacking(ritz)):
                if (residuals < _FINAL_GAIN * first).any():
                    break
                return ritz
            left = np.where(values.imag[:, None] < 0, left.imag, left.real)[rows]
            if not len(new := _orthonormal(left, mass, basis)[0]):
                return ritz
            more = _products(product, new, [None] * len(new))
            basis, images, beside = map(
                np.vstack, zip((basis, images, beside), (new, *more), strict=True)
            )
        start, guesses = ritz.vectors, values.real


def _products(
    product: Product, vectors: Array, guesses: Iterable[Array | None]
) -> tuple[Array, Array]:
    images, beside = zip(*map(product, vectors, guesses), strict=True)
    return np.array(images), np.array(beside)
