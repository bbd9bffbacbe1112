"""The paths of the shocks and of the fans' edges, for one conservation law on a line.

At each time the carried data may have several branches over a place. The entropy solution is the
one whose integrated density is least, or greatest if the folds rise, and a shock lies where two
tie. Time is cut into slabs wherever a front is born, meets another or leaves.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial, chebyshev

from adaptive_dd.arrays import Array
from adaptive_dd.hyperbolic.carried import NODES, TO_SERIES, Carried, carried
from adaptive_dd.hyperbolic.conservation import Flux, conservation_law
from adaptive_dd.hyperbolic.slabs import Slab, Tracked
from adaptive_dd.problem.model import Problem

_FINE, _ACROSS = np.linspace(-1, 1, 25), np.linspace(1e-6, 1 - 1e-6, 129)
_PROBES, _NEWTON_STEPS, _THINNEST, _SHARP = 24, 10, 1e-5, 1e-10
_FIT_NODES, _MOST_DEGREE, _ON_PATH, _HALVINGS = 16, 9, 1e-11, 4
_MOST_EVENTS, _MOST_TILES, _ADMISSIBLE, _FAR_OFF = 16, 150, 1e-8, 1e-2

Fronts = tuple[tuple[tuple[int, int], ...], Array]
"""The pieces of data on the two sides of each front, and the fronts' places."""


class _Profile:
    """The carried curve at one time. A number of panels, with its fraction, is a point of it."""

    def __init__(self, data: Carried, time: float) -> None:
        self.piece, places, densities, values = data.at(time)
        count, x = len(NODES), places @ TO_SERIES
        slopes = np.pad(chebyshev.chebder(x, axis=1), ((0, 0), (0, 1)))
        products = densities * (slopes @ chebyshev.chebvander(NODES, count - 1).T)
        mass = chebyshev.chebint(products @ TO_SERIES, lbnd=-1, axis=1)
        mass[:, 0] += np.r_[0, np.cumsum(mass.sum(axis=1))[:-1]]
        self._field = values @ TO_SERIES
        others = np.pad([x, slopes, densities @ TO_SERIES], ((0, 0), (0, 0), (0, 1)))
        self._series = np.concatenate([others, mass[None]])
        fine = (self._series @ chebyshev.chebvander(_FINE[:-1], count).T).reshape(4, -1)
        self._fine = np.column_stack([fine, self._series[:, -1].sum(axis=1)])
        self._along = np.arange(self._fine.shape[1]) / (len(_FINE) - 1)

    def _at(self, along: Array) -> Array:
        """Return the place, its slope, the density and its integral at points of the curve."""
        panels = np.minimum(along.astype(int), len(self.piece) - 1)
        basis = chebyshev.chebvander(2 * (along - panels) - 1, len(NODES))
        return (self._series[:, panels] * basis).sum(axis=-1)

    def _values(self, along: Array) -> Array:
        panels = np.minimum(along.astype(int), len(self.piece) - 1)
        return chebyshev.chebval(2 * (along - panels) - 1, self._field[panels].T, tensor=False)

    def _branches(self) -> list[slice]:
        """Return the runs of the curve that go forward, and that the entropy solution takes."""
        x, _, density, mass = self._fine
        is_forward = np.diff(x) > 1e-14
        ends = np.flatnonzero(np.diff(np.r_[0, is_forward, 0])).reshape(-1, 2)
        runs = [slice(a, b + 1) for a, b in ends.tolist()]
        sign = -1 if np.diff(density)[np.diff(x) < -1e-14].sum() > 0 else 1
        edges = np.unique(np.clip(np.r_[x[ends.ravel()], np.linspace(-1, 1, 257)], -1, 1))
        # Fronts just outside are found too, since only the polished place tells which are.
        grid = np.r_[-1.002, (edges[1:] + edges[:-1]) / 2, 1.002]
        masses = np.array([np.interp(grid, x[r], sign * mass[r], np.inf, np.inf) for r in runs])
        is_covered = np.isfinite(masses).any(axis=0)
        if not runs or not is_covered.any():
            return []
        return [runs[k] for k in np.unique(masses.argmin(axis=0)[is_covered])]

    def _shock(self, left: slice, right: slice) -> tuple[float, Array]:
        """Return where two branches tie, and the points of the curve that lie there."""
        x, runs = self._fine[0], (left, right)
        low, high = sorted((x[right][0], x[left][-1]))
        place = (max(low, -1.1) + min(high, 1.1)) / 2
        first, last = np.array([self._along[r][[0, -1]] + [1e-13, -1e-13] for r in runs]).T
        for step in range(2 * _NEWTON_STEPS):
            if step < _NEWTON_STEPS // 2:
                along = np.clip([np.interp(place, x[r], self._along[r]) for r in runs], first, last)
            places, slopes, densities, masses = self._at(along)
            gap = np.diff(masses + densities * (place - places))[0]
            change = -gap / (np.diff(densities)[0] or np.inf)
            place = float(np.clip(place + change, low, high))
            along = np.clip(along + (place - places) / np.maximum(2 * slopes, 1e-14), first, last)
            if step > _NEWTON_STEPS // 2 and np.abs(place - places).max() < 1e-14:
                break
        return place, along

    def _is_smooth(self, panel: int) -> bool:
        """Tell whether the density goes on from the panel before, with two derivatives."""
        sides = []
        for series, end in ((self._series[:, panel - 1], 1), (self._series[:, panel], -1)):
            (dx, ddx), (dq, ddq) = (
                [chebyshev.chebval(end, chebyshev.chebder(series[k], m)) for m in (1, 2)]
                for k in (0, 2)
            )
            sides.append([dq / dx, (ddq * dx - dq * ddx) / dx**3] if dx else [np.nan] * 2)
        return np.allclose(sides[0], sides[1], rtol=1e-3, atol=1e-3 * np.ptp(self._fine[2]))

    def smooth_joints(self) -> set[tuple[int, int]]:
        joints = np.flatnonzero(np.diff(self.piece)) + 1
        return {(self.piece[k - 1], self.piece[k]) for k in joints if self._is_smooth(int(k))}

    def fronts(self, smooth: set[tuple[int, int]]) -> Fronts:
        """Return the shocks, and the joints between pieces that remain and are not `smooth`."""
        branches, found, ends = self._branches(), [], []
        self._taken = branches, (ties := list[float]())
        self.shocks: dict[float, Array] = {}
        for left, right in pairwise(branches):
            place, along = self._shock(left, right)
            ends += along.tolist()
            ties.append(place)
            if abs(np.diff(self._at(along)[2])[0]) > 1e-9 * np.ptp(self._fine[2]):
                found.append((place, tuple(self.piece[along.astype(int)].tolist())))
                self.shocks[place] = self._values(along)
        if branches:
            ends = [self._along[branches[0]][0], *ends, self._along[branches[-1]][-1]]
        for k in np.flatnonzero(np.diff(self.piece)) + 1:
            pair = tuple(self.piece[k - 1 : k + 1].tolist())
            is_kept = any(
                a + 1e-9 < k < b - 1e-9 for a, b in zip(ends[::2], ends[1::2], strict=True)
            )
            if is_kept and pair not in smooth:
                found.append((float(self._at(np.array([k]))[0, 0]), pair))
        found = sorted(each for each in found if abs(each[0]) < 1 - 1e-12)
        return tuple(pair for _, pair in found), np.array([place for place, _ in found])

    def between(self, fronts: Array) -> Array:
        """Return the scaled field across each strip between the `fronts` that were found."""
        edges, (branches, ties) = np.r_[-1, fronts, 1], self._taken
        places = edges[:-1, None] + np.diff(edges)[:, None] * _ACROSS
        found, owners = np.zeros(places.shape), np.searchsorted(ties, places)
        for k, run in enumerate(branches):
            found[owners == k] = np.interp(
                places, self._fine[0, run], self._values(self._along[run])
            )[owners == k]
        return found


class _Tracker:
    def __init__(self, data: Carried) -> None:
        self._data, self._time = data, data.law.time
        self._smooth = _Profile(data, -0.9).smooth_joints()

    def at(self, time: float) -> Fronts:
        return _Profile(self._data, time).fronts(self._smooth)

    def events(self) -> Iterator[float]:
        """Yield the times at which the fronts change, in order."""
        times = np.linspace(-1 + _THINNEST, 1 - _THINNEST, _PROBES + 1).tolist()
        start, now = times[0], self.at(times[0])[0]
        for probe in times[1:]:
            at_probe = self.at(probe)[0]
            while now != at_probe and start < probe:
                stop = probe
                while stop - start > _SHARP:
                    middle = (start + stop) / 2
                    start, stop = (middle, stop) if self.at(middle)[0] == now else (start, middle)
                yield stop
                start = stop + _THINNEST
                now = self.at(min(start, 1.0))[0]
            start = max(start, probe)

    def slabs(self, start: float, stop: float, halvings: int = _HALVINGS) -> Iterator[Slab]:
        """Yield a slab, or else its halves if no polynomial keeps to a front throughout."""
        times = start + (stop - start) * (chebyshev.chebpts1(_FIT_NODES) + 1) / 2
        profiles = [_Profile(self._data, time) for time in times]
        seen = [profile.fronts(self._smooth) for profile in profiles]
        rows = [k for k, each in enumerate(seen) if each[0] == seen[_FIT_NODES // 2][0]]
        paths = [_fitted(times[rows], x) for x in np.array([seen[k][1] for k in rows]).T]
        if halvings and any(miss > _ON_PATH for miss, _ in paths):
            for half in pairwise((start, (start + stop) / 2, stop)):
                yield from self.slabs(*half, halvings - 1)
        else:
            values = np.array([profiles[k].between(seen[k][1]) for k in rows])
            own, misses = tuple(path for _, path in paths), [0.0]
            for k in rows:
                for path, place in zip(own, seen[k][1].tolist(), strict=True):
                    if (states := profiles[k].shocks.get(place)) is not None:
                        speed = Polynomial(path).deriv()(times[k])
                        misses.append(self._miss(times[k], place, speed, states))
            miss = len(own) * (max(misses) + max((each for each, _ in paths), default=0))
            yield Slab(self._time, start, stop, own, times[rows], values, miss)

    def _miss(self, time: float, place: float, speed: float, states: Array) -> float:
        """Return by how much a shock is off Rankine-Hugoniot's speed, times its squared jump.

        That is infinite if it breaks Oleinik's condition: a part of its jump would be slower.
        """
        law, shares = self._data.law, np.linspace(0, 1, 9)[None, 1:]
        scales, points = law.problem.scales, np.full((shares.size, 2), place)
        points[:, law.time] = time
        left, right = scales.offsets[0] + scales.sizes[0] * states
        pair = left + 0 * shares, left + shares * (right - left)
        flux, density = (Flux(law, k, points).jump(*pair)[0] for k in (*law.space, law.time))
        speeds, squared = flux / density, float(np.ptp(states)) ** 2
        if (speeds[-1] - speeds.min()) * squared > _ADMISSIBLE:
            return np.inf
        return abs(speeds[-1] - speed) * squared


def _fitted(times: Array, places: Array) -> tuple[float, Array]:
    """Return the miss and the coefficients of the plainest polynomial that keeps to a path."""
    tried = []
    for degree in range(min(_MOST_DEGREE, len(times) - 1) + 1):
        series = Chebyshev.fit(times, places, degree, [-1, 1] if len(times) < 2 else None)
        path = series.convert(kind=Polynomial)
        tried.append((float(np.abs(path(times) - places).max()), path.coef))
        if tried[-1][0] <= _ON_PATH / 10:
            break
    return min(tried, key=lambda each: each[0])


@lru_cache(maxsize=4)
def tracked_fronts(problem: Problem) -> Tracked | None:
    """Return slabs that fill the domain, unless there is no front or it cannot be tracked."""
    law = conservation_law(problem) if problem.dimension == 2 else None
    with np.errstate(all="ignore"):
        if law is None or len(problem.fields) > 1 or (data := carried(law)) is None:
            return None
        tracker, edges = _Tracker(data), [-1.0]
        for time in tracker.events():
            if len(edges) > _MOST_EVENTS:
                return None
            edges.append(time)
        slabs = tuple(slab for span in pairwise([*edges, 1.0]) for slab in tracker.slabs(*span))
    count = sum(len(slab.paths) for slab in slabs)
    is_right = Tracked(slabs).squared_error < _FAR_OFF**2
    return Tracked(slabs) if is_right and 0 < count <= _MOST_TILES - len(slabs) else None
