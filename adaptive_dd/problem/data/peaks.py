"""The narrow peaks of a formula along the coordinates, in the place where the formula applies."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.intervals import Interval, enclose
from adaptive_dd.expressions.peaks import Peaks, peaks_along, steep_parts
from adaptive_dd.expressions.symbols import coordinate, expanded
from adaptive_dd.geometry.domain import Domain, Surface

Spans: TypeAlias = Callable[[Array, Array], Interval]
"""From boxes (n, m) to the range (n,) of an argument on each."""

_LARGEST_AT_A_POLE = 1 / 16
"""A box on which an argument has no bound is divided down to this, so that its other parts have
one."""


def ranges_of(expression: sp.Expr, domain: Domain) -> dict[sp.Expr, Interval]:
    """Return the range of each coordinate, and some range for every other symbol."""
    ends = zip(domain.lower.tolist(), domain.upper.tolist(), strict=True)
    others = dict.fromkeys(expression.free_symbols, (0.0, 1.0))
    return others | {coordinate(axis): each for axis, each in enumerate(ends)}


def coarseness_by_axis(
    peaks: Peaks, spans: Spans, lower: Array, upper: Array, points: int
) -> Array:
    """Return how many times too wide boxes (n, m) are, along the axes that move the argument."""
    (low, high), found = spans(lower, upper), np.zeros(lower.shape)
    at_a_pole = np.isinf(high - low) * (upper - lower).max(axis=1, initial=0) / _LARGEST_AT_A_POLE
    ratios = np.maximum(peaks.coarseness(low, high, points), at_a_pole)
    if len(rows := np.flatnonzero(ratios > 1)):
        middles, halves = (upper + lower)[rows] / 2, (upper - lower)[rows] / 2
        lines = (
            spans(middles - way * halves, middles + way * halves) for way in np.eye(lower.shape[1])
        )
        widths = np.nan_to_num(np.array([high - low for low, high in lines]).T)
        found[rows] = ratios[rows, None] * (widths >= widths.max(axis=1, keepdims=True) / 2)
    return found


class PlacedPeaks(NamedTuple):
    """Peaks that lie within a `box` (2, d) of a domain's unit coordinates."""

    peaks: Peaks
    domain: Domain
    box: Array

    def spans(self, lower: Array, upper: Array) -> Interval:
        """Return the argument's range on the part of each box that lies in ours, or NaN."""
        low, high = (self.domain.to_user(np.clip(each, *self.box)).T for each in (lower, upper))
        ranges = {coordinate(axis): ends for axis, ends in enumerate(zip(low, high, strict=True))}
        meets = ((lower <= self.box[1]) & (upper >= self.box[0])).all(axis=1)
        return tuple(np.where(meets, enclose(self.peaks.argument, ranges), np.nan))

    def coarseness(self, lower: Array, upper: Array, points: int) -> Array:
        return coarseness_by_axis(self.peaks, self.spans, lower, upper, points)


def peaks_of(
    expression: sp.Expr, domain: Domain, surfaces: Sequence[Surface] = ()
) -> list[PlacedPeaks]:
    """Return a formula's peaks in the domain or, if any are given, around some surfaces."""
    expression, found = expanded(expression), []
    coordinates = set(map(coordinate, range(domain.dimension)))
    arguments = [z for z in steep_parts(expression) if z.free_symbols <= coordinates]
    for box in boxes_around(surfaces, domain.dimension) if arguments else ():
        ends = zip(*domain.to_user(box).tolist(), strict=True)
        ranges = ranges_of(expression, domain) | {
            coordinate(k): each for k, each in enumerate(ends)
        }
        along = (peaks_along(expression, z, enclose(z, ranges), ranges) for z in arguments)
        found += [PlacedPeaks(peaks, domain, box) for peaks in along if len(peaks.places)]
    return found


def boxes_around(surfaces: Sequence[Surface], dimension: int) -> Array:
    """Return the distinct boxes (n, 2, d) around surfaces, or else the whole cube."""
    boxes = [np.outer([-1.0, 1.0], np.ones(dimension))] * (not surfaces)
    for patch in (surface.patch for surface in surfaces):
        points = patch.locate(np.random.default_rng(0).random((256, patch.dimension)))[0]
        margins = 0.1 * np.ptp(points, axis=0)
        around = [points.min(axis=0) - margins, points.max(axis=0) + margins]
        boxes.append(np.clip(patch.box[:2] if patch.box else around, -1, 1))
    return np.unique(boxes, axis=0)
