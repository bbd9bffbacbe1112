"""Find the zeros of a function that a grid has missed, by interval arithmetic."""

from collections.abc import Callable
from itertools import product

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.intervals import enclose
from adaptive_dd.expressions.symbols import coordinate

_MOST_BOXES, _FINEST = 20_000, 1e-11


def hidden_zeros(
    level: sp.Expr, lower: Array, upper: Array, spacing: float, is_known: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Return the centres (n, d) and half-widths (n,) of boxes in which the level changes its sign.

    A box is halved while its bounds hold zero. Once it is under `spacing`, it is dropped if it
    `is_known` to lie on a surface that has been found, and returned if its corners differ in sign.
    """
    corners = np.array(list(product((-1, 1), repeat=len(lower))))
    centers, half = ((upper + lower) / 2)[None], (upper - lower) / 2
    found, widths, rng = [centers[:0]], [np.zeros(0)], np.random.default_rng(0)
    while len(centers) and half.max() > _FINEST:
        ranges = {coordinate(k): (x - half[k], x + half[k]) for k, x in enumerate(centers.T)}
        low, high = np.broadcast_arrays(*enclose(level, ranges), centers[:, 0])[:2]
        centers = centers[~((low > 0) | (high <= 0))]
        if half.max() < spacing and len(centers):
            centers = centers[~is_known(centers)]
            points = centers + half * np.vstack([corners, 0 * half])[:, None]
            inside = evaluate(level, points.reshape(-1, len(half))).reshape(points.shape[:2]) <= 0
            changes = inside.any(axis=0) & ~inside.all(axis=0)
            found.append(centers[changes])
            widths.append(np.full(changes.sum(), half.max()))
            centers = centers[~changes]
        # Along a surface that only touches zero, the boxes would double for ever.
        most = _MOST_BOXES // (1 if half.max() >= spacing else 10)
        centers, half = (
            rng.permutation(centers)[:most] if len(centers) > most else centers,
            half / 2,
        )
        centers = (centers + half * corners[:, None]).reshape(-1, len(half))
    return np.vstack(found), np.concatenate(widths)
