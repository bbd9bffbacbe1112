"""Proposals from earlier trials: cluster where a magnitude is large, and fit cuts to that."""

import warnings
from collections.abc import Iterator

import numpy as np
from numpy.polynomial import Polynomial

from adaptive_dd.arrays import Array
from adaptive_dd.geometry.regions import Box, Curve, Cut, Ellipsoid, Plane, numbers

NEIGHBOURS = 8
COORDINATE_WEIGHT = 0.35
"""How much position counts in the clustering, against a magnitude of unit spread."""

MARGIN = 0.25
"""Room around a cluster, as a share of its size: a cut through a feature's flank gains little."""

MAX_SPOTS = 4
_NEAR_EDGE, _NEARLY_ALIGNED = 0.08, 0.06
_THIN, _LONG = 0.3, 0.2


def hot_spots(points: Array, log_magnitudes: Array, seed: int) -> list[Array]:
    """Return a mask for each connected cluster of large magnitudes, the weightiest first."""
    if len(points) <= 4 * NEIGHBOURS:
        return []
    from sklearn.cluster import DBSCAN, KMeans  # Slow to load, and a search of tiles needs none.
    from sklearn.neighbors import NearestNeighbors

    distances, near = NearestNeighbors(n_neighbors=NEIGHBOURS).fit(points).kneighbors(points)
    # A trained residual changes sign every few points; its envelope is what matters.
    envelope = np.sqrt(np.mean(10.0 ** (log_magnitudes - log_magnitudes.max())[near], axis=1))
    if not envelope.std() > 1e-6:
        return []
    features = np.column_stack([envelope / envelope.std(), COORDINATE_WEIGHT * points])
    with warnings.catch_warnings(action="ignore"):
        clusters = KMeans(3, n_init=1, random_state=seed).fit(features)
    levels = clusters.cluster_centers_[:, 0]
    hot = np.flatnonzero((levels > (levels.min() + 0.4 * np.ptp(levels)))[clusters.labels_])
    if not len(hot):
        return []
    spots = DBSCAN(2.5 * float(np.median(distances[:, -1])) + 0.02, min_samples=3).fit_predict(
        points[hot]
    )
    masks = [np.isin(np.arange(len(points)), hot[spots == k]) for k in range(spots.max() + 1)]
    masks.sort(key=lambda mask: -envelope[mask].sum())
    return [m for m in masks[:MAX_SPOTS] if envelope[m].sum() > 0.3 * envelope[masks[0]].sum()]


def fitted_cuts(points: Array, spot: Array, axes: list[int]) -> list[list[Cut]]:
    """Return ways to cut out a cluster, those that enclose it best first, and its ridge if thin."""
    hot, d = points[spot], points.shape[1]
    enclosures = [*_boxes(hot, axes), *_plane(points, spot, axes)]
    ridges: list[list[Cut]] = []
    if len(axes) > 1 and len(hot) > 2 * d:
        spreads, directions = np.linalg.eigh(np.cov(hot[:, axes].T))
        normal = np.zeros(d)
        normal[axes] = directions[:, 0]
        normal = _snapped(normal)
        low, high = _widened(hot @ normal)
        enclosures += [
            [Plane.through(edge * normal, normal) for edge in (low, high)],
            _ellipsoid(hot, axes),
        ]
        if spreads[0] < _THIN**2 * spreads[1] and spreads[1] > _LONG**2:
            ridges.append([Plane.through(hot.mean(axis=0), normal)])
        if d == 2 and spreads[1] > _LONG**2:
            ridges += _curve(hot, int(np.argmax(np.abs(normal))))
    enclosures.sort(key=lambda cuts: -_agreement(cuts, points, spot))
    return [*enclosures[:1], *ridges, *enclosures[1:]]


def _agreement(cuts: list[Cut], points: Array, spot: Array) -> float:
    """Return the F2 score of the part that holds most of the cluster: missing some costs more."""
    parts = sum(cut.contains(points) << k for k, cut in enumerate(cuts)) + np.zeros(
        len(points), int
    )
    chosen = parts == np.bincount(parts[spot]).argmax()
    return float(5 * (chosen & spot).sum() / (4 * spot.sum() + chosen.sum()))


def _widened(values: Array) -> tuple[float, float]:
    low, high = np.quantile(values, [0.01, 0.99])
    room = MARGIN * (high - low) + 0.01
    return float(low - room), float(high + room)


def _snapped(normal: Array) -> Array:
    normal = np.where(np.abs(normal) < _NEARLY_ALIGNED * np.abs(normal).max(), 0, normal)
    return normal / np.linalg.norm(normal)


def _boxes(hot: Array, axes: list[int]) -> Iterator[list[Cut]]:
    lower, upper = np.full(hot.shape[1], -np.inf), np.full(hot.shape[1], np.inf)
    for axis in axes:
        low, high = _widened(hot[:, axis])
        lower[axis] = low if low > _NEAR_EDGE - 1 else -np.inf
        upper[axis] = high if high < 1 - _NEAR_EDGE else np.inf
    closed = np.flatnonzero(np.isfinite(lower) | np.isfinite(upper)).tolist()
    if len(closed) > 1:
        yield [Box(numbers(lower), numbers(upper))]
    for axis in closed:
        ends = (end for end in (lower[axis], upper[axis]) if np.isfinite(end))
        yield [Plane.across(axis, end, hot.shape[1]) for end in ends]


def _ellipsoid(hot: Array, axes: list[int]) -> list[Cut]:
    center, radii = np.zeros(hot.shape[1]), np.full(hot.shape[1], np.inf)
    center[axes], radii[axes] = hot[:, axes].mean(axis=0), hot[:, axes].std(axis=0) + 0.005
    reach = np.quantile(np.linalg.norm((hot - center) / radii, axis=1), 0.98)
    return [Ellipsoid(numbers(center), numbers(radii * reach * (1 + 2 * MARGIN)))]


def _plane(points: Array, spot: Array, axes: list[int]) -> Iterator[list[Cut]]:
    """Separate the cluster from the rest by logistic regression."""
    if len(axes) > 1 and not spot.all():
        from sklearn.linear_model import LogisticRegression

        model = LogisticRegression(C=100, class_weight="balanced", solver="newton-cholesky")
        with warnings.catch_warnings(action="ignore"):
            model.fit(points[:, axes], spot)
        normal = np.zeros(points.shape[1])
        normal[axes] = model.coef_[0]
        if length := np.linalg.norm(normal):
            yield [Plane.through(-model.intercept_[0] * normal / length**2, _snapped(normal))]


def _curve(hot: Array, axis: int) -> Iterator[list[Cut]]:
    """Follow the cluster by a parabola, if that fits it clearly better than a line."""
    x, y = hot[:, 1 - axis], hot[:, axis]
    line, parabola = (Polynomial.fit(x, y, degree).convert() for degree in (1, 2))
    if np.std(y - parabola(x)) < min(0.7 * np.std(y - line(x)), _THIN * np.std(x)):
        yield [Curve(axis, 1 - axis, numbers(parabola.coef))]
