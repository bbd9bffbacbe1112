"""The data of one conservation law on a line, carried along its characteristics.

The data form one curve: back in time along the left wall, along the start, and up the right wall,
with each jump filled in. It is cut into panels that hold Chebyshev series. Where characteristics
have crossed, the curve has folded over, and a shock cuts the fold so that no density is lost.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np
import sympy as sp
from numpy.polynomial import chebyshev

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.symbols import coordinate, switches
from adaptive_dd.geometry.jumps import cuts_along
from adaptive_dd.geometry.regions import Plane
from adaptive_dd.hyperbolic.conservation import ConservationLaw, Flux

_NODES, _AGES, _PANEL, _MOST_PIECES = 14, 28, 0.07, 60
_STEPS_PER_AGE, _MOST_LAPS = 6, 6

NODES = chebyshev.chebpts1(_NODES)
TO_SERIES = np.linalg.inv(chebyshev.chebvander(NODES, _NODES - 1)).T
"""Values at the `NODES`, times this, are the coefficients of their series."""

_ENDS = TO_SERIES @ chebyshev.chebvander(np.array([-1.0, 1.0]), _NODES - 1).T
_SHARES = (NODES + 1) / 2


@dataclass(frozen=True, eq=False)
class Carried:
    """Each panel's `piece` of smooth data, and the times (panels, 2) at which its ends set out.

    `series` (2, panels, along, age) are those of the place and of the field, for an age that runs
    from that time to the last.
    """

    law: ConservationLaw
    piece: Array
    born: Array
    series: Array

    def at(self, time: float) -> tuple[Array, Array, Array, Array]:
        """Return the pieces of the panels that have set out, their places, densities and values.

        Those are at the `NODES` of as much of each panel as has, and have the shape (panels, n).
        """
        rows = np.flatnonzero(self.born.min(axis=1) < time - 1e-13)
        first, last = self.born[rows].T[..., None]
        reach = np.clip((time - first) / np.where(first == last, 1e-300, last - first), 0, 1)
        shares = np.where(last >= first, reach * _SHARES, reach + (1 - reach) * _SHARES)
        born = first + shares * (last - first)
        along = chebyshev.chebvander(2 * shares - 1, _NODES - 1)
        ages = chebyshev.chebvander(2 * (time - born) / (1 - born) - 1, _AGES - 1)
        places, values = ((along @ self.series[:, rows]) * ages).sum(axis=-1)
        state = values.reshape(1, -1)
        density = Flux(self.law, self.law.time, _points(self.law, places.ravel(), time))
        scales = self.law.problem.scales
        densities = density.jump(0 * state + scales.offsets[0], state).reshape(places.shape)
        return self.piece[rows], places, densities, (values - scales.offsets[0]) / scales.sizes[0]


def _points(law: ConservationLaw, places: Array, times: Array | float) -> Array:
    points = np.empty((len(places), 2))
    points[:, law.time] = times
    points[:, 1 - law.time] = (places + 1) % 2 - 1 if law.problem.periodic else places
    return points


def _breaks(law: ConservationLaw, axis: int, side: float) -> list[float]:
    """Return the ends of a face, and where its data jump, kink, begin or end."""
    domain, found = law.problem.domain, [-1.0, 1.0]
    on_face = {coordinate(axis): sp.Float(domain.to_user(np.full(2, side))[axis])}
    for condition in law.on_face(axis, side):
        levels = (each.xreplace(on_face) for each in switches(condition.residual, True))
        for cut in cuts_along(levels, domain):
            if isinstance(cut, Plane) and cut.normal[1 - axis]:
                found.append(cut.offset / cut.normal[1 - axis])
        for stratum in (each for surface in condition.surfaces for each in surface.strata()):
            ends = np.vstack([stratum.starts, stratum.starts + stratum.steps])
            found += stratum.patch.locate(ends)[0][:, 1 - axis].tolist()
    return sorted({round(x, 9): x for x in found[::-1] if abs(x) <= 1}.values())


def _pieces(law: ConservationLaw) -> Iterator[Array]:
    """Yield the place, time and value (3, panels, nodes) of each smooth piece of the data."""
    time, space = law.time, 1 - law.time
    faces = [(time, -1)] if law.problem.periodic else [(space, -1), (time, -1), (space, 1)]
    for axis, side in faces:
        for first, last in pairwise(_breaks(law, axis, side)[:: side if axis == space else 1]):
            edges = np.linspace(first, last, max(ceil(abs(last - first) / _PANEL), 4) + 1)
            points = np.full((len(edges) - 1, _NODES, 2), float(side))
            points[..., 1 - axis] = edges[:-1, None] + np.diff(edges)[:, None] * _SHARES
            values = law.given(axis, side, points.reshape(-1, 2)).reshape(-1, _NODES)
            if np.isfinite(values).all():
                yield np.array([points[..., space], points[..., time], values])


def _joined(law: ConservationLaw, pieces: list[Array]) -> Iterator[Array]:
    """Yield the pieces, and after each that ends in a jump one that fills it."""
    size, panels = law.problem.scales.sizes[0], 12
    following = [*pieces[1:], pieces[0] if law.problem.periodic else None]
    for piece, after in zip(pieces, following, strict=True):
        yield piece
        end = piece[:, -1] @ _ENDS[:, 1]
        if after is not None and abs(jump := after[2, 0] @ _ENDS[:, 0] - end[2]) > 1e-8 * size:
            shares = (np.arange(panels)[:, None] + _SHARES) / panels
            yield end[:, None, None] + np.array([0, 0, jump])[:, None, None] * shares


def _followed(law: ConservationLaw, places: Array, born: Array, values: Array) -> Array:
    """Return the series in age (2, n, ages) of the characteristics, by Runge-Kutta."""

    def rates(age: float, state: Array) -> Array:
        points, field = _points(law, state[0], born + age * (1 - born)), state[1:]
        density, flux = (
            Flux(law, k, points).slopes(field)[:, 0, 0] for k in (law.time, *law.space)
        )
        return np.nan_to_num([flux, -law.rest(points, field)[0]] / density * (1 - born))

    ages, state = chebyshev.chebpts2(_AGES), np.array([places, values])
    start, found = rates(0.0, state), [state]
    is_straight = all(np.array_equal(rates(age, state + age * start), start) for age in (0.37, 1))
    for first, last in pairwise((ages + 1) / 2):
        steps = 0 if is_straight else _STEPS_PER_AGE
        state = state + is_straight * (last - first) * start
        for age, end in pairwise(np.linspace(first, last, steps + 1)):
            slopes = [rates(age, state)]
            for share in np.array([0.5, 0.5, 1.0]) * (end - age):
                slopes.append(rates(age + share, state + share * slopes[-1]))
            state = state + (end - age) * np.average(slopes, axis=0, weights=[1, 2, 2, 1])
        found.append(state)
    return np.stack(found, axis=-1) @ np.linalg.inv(chebyshev.chebvander(ages, _AGES - 1)).T


def carried(law: ConservationLaw) -> Carried | None:
    """Return the carried data, unless they are in too many pieces or go round too often."""
    pieces = list(_pieces(law))
    if not 0 < len(pieces) <= _MOST_PIECES:
        return None
    pieces = list(_joined(law, pieces))
    piece = np.repeat(np.arange(len(pieces)), [each.shape[1] for each in pieces])
    data = np.concatenate(pieces, axis=1)
    in_age = _followed(law, *data.reshape(3, -1)).reshape(2, len(piece), _NODES, _AGES)
    series, born = np.einsum("cpna,nk->cpka", in_age, TO_SERIES), (data[1] @ _ENDS).round(13)
    if not np.isfinite(series).all():
        return None
    if not law.problem.periodic:
        return Carried(law, piece, born, series)
    if not (laps := ceil(np.abs(in_age[0, ..., 1:]).sum(axis=-1).max())) <= _MOST_LAPS:
        return None
    turns = np.repeat(np.arange(-laps, laps + 1), len(piece))
    rows = np.tile(np.arange(len(piece)), 2 * laps + 1)
    series = series[:, rows]
    series[0, :, 0, 0] += 2 * turns
    return Carried(law, piece[rows] + (turns + laps) * len(pieces), born[rows], series)
