"""Even samples of a surface of triangles, within a box however small."""

from functools import cached_property

import numpy as np

from adaptive_dd.arrays import Array, sobol
from adaptive_dd.geometry.patches import Cloud, evenly_chosen, unit_rows

_ROUNDING = 1e-13
"""A triangle this near to a face of a box lies in that face, and so in the box."""

_OFF_THE_EDGES = 1e-4


def area_vectors(corners: Array) -> Array:
    """Return each triangle's normal, as long as its area."""
    sides = corners[:, 1:, :3] - corners[:, :1, :3]
    return np.cross(sides[:, 0], sides[:, 1]) / 2


def areas_of(corners: Array) -> Array:
    return np.linalg.norm(area_vectors(corners), axis=1)


def _clipped(corners: Array, heights: Array) -> Array:
    """Return the parts of triangles (f, 3, k) in which the corners' `heights` are at most 0."""
    heights = np.where(np.abs(heights) < _ROUNDING, 0.0, heights)
    above = heights > 0
    counts = above.sum(axis=1)
    cut = np.flatnonzero((counts > 0) & (heights < 0).any(axis=1))
    if not len(cut):
        return corners[counts == 0]
    # Each cut triangle is turned so that the corner that is alone on its side comes first.
    loses_tip = counts[cut] == 1
    order = (np.argmax(above[cut] == loses_tip[:, None], axis=1)[:, None] + np.arange(3)) % 3
    (tip, left, right), (t, a, b) = (
        each[cut[:, None], order].swapaxes(0, 1) for each in (corners, heights[..., None])
    )
    on_left, on_right = tip + t / (t - a) * (left - tip), tip + t / (t - b) * (right - tip)
    return np.vstack(
        [
            corners[counts == 0],
            np.stack([tip, on_left, on_right], axis=1)[~loses_tip],
            np.stack([on_left, left, right], axis=1)[loses_tip],
            np.stack([on_left, right, on_right], axis=1)[loses_tip],
        ]
    )


class Triangles:
    """Triangles (f, 3, 3), with `normals` at their corners that are blended in between."""

    def __init__(self, corners: Array, normals: Array) -> None:
        self._corners = np.concatenate([corners, normals], axis=2)

    @cached_property
    def _boxes(self) -> tuple[Array, Array]:
        places = self._corners[..., :3]
        return places.min(axis=1).T - _ROUNDING, places.max(axis=1).T + _ROUNDING

    @property
    def area(self) -> float:
        return float(areas_of(self._corners).sum())

    def sample(self, count: int) -> Cloud:
        return _sample(self._corners, count)

    def within(self, lower: Array, upper: Array, count: int) -> Cloud | None:
        """Return a sample of the part in a box, if that has any area."""
        lows, highs = self._boxes
        corners = self._corners[((lows < upper[:, None]) & (highs > lower[:, None])).all(axis=0)]
        if not len(corners):
            return None
        for axis in range(3):
            corners = _clipped(corners, corners[..., axis] - upper[axis])
            corners = _clipped(corners, lower[axis] - corners[..., axis])
        has_area = areas_of(corners).sum() > 1e-9 * (upper - lower).min() ** 2
        return _sample(corners, count) if has_area else None


def _sample(corners: Array, count: int) -> Cloud:
    areas = areas_of(corners)
    chosen = corners[evenly_chosen(corners[..., :3].mean(axis=1), areas, count)]
    # A square is folded along its diagonal, and the points keep clear of the edges.
    shares = (sobol(2, count.bit_length())[:count] + 1) / 2
    shares = np.where(shares.sum(axis=1, keepdims=True) > 1, 1 - shares, shares)
    shares = shares * (1 - 3 * _OFF_THE_EDGES) + _OFF_THE_EDGES
    found = chosen[:, 0] + np.einsum("nj,njk->nk", shares, chosen[:, 1:] - chosen[:, :1])
    return Cloud(found[:, :3], unit_rows(found[:, 3:]), float(areas.sum()))
