"""Narrow peaks and dips of an expression, which any set of points could miss.

A sum or a product of broad functions is broad. So a peak comes from a function that is steep in
some *argument*, as exp(-z / w^2) is in z = (x - a)^2 + (y - b)^2, and every search is along one
line. Interval arithmetic finds the steep places by bisection. Each is then tested for a peak: a
value that stands out alike against its neighbours at one, two and four times some distance, its
width. A step is no peak, since points on its two sides show it, and neither is a pole, whose flanks
do.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.intervals import Enclosures, Interval
from adaptive_dd.expressions.lookups import Lookup, Supplied
from adaptive_dd.expressions.symbols import Positive, Where, jets_in

Ranges: TypeAlias = Mapping[sp.Expr, Interval]
_Profile: TypeAlias = Callable[[Array, Array], Enclosures]

_PARTS, _MOST_BOXES, _FEW_BOXES = 8, 20_000, 2000
_PLACES = np.array([0.21, 0.5, 0.79])
"""Where a box is sampled. Like a tile, it has no points on its ends."""

_UNSEEN, _NEGLIGIBLE = 4.0, 1e-6
"""A box is divided if its bounds are this many times wider than its samples' range, unless they are
this share of the function's whole range."""

_ALIKE = 0.1
"""A peak's heights over its neighbours agree to this share. Noise then makes none, below 7
sigma."""

_HEAVY_TAIL = 0.4
"""Flanks that fall by less than this at twice the distance hold as much as the peak, and show
it."""

_FROM_AN_EDGE = 1 / 3
"""A peak with steep edges is measured from one of them, and has no flanks to show it."""

_REACH, _FARTHEST = 32.0, 1e6


class Peaks(NamedTuple):
    """The `places` (n,) of peaks along an `argument`, their `widths`, and their flanks' reach."""

    argument: sp.Expr
    places: Array
    widths: Array
    reaches: Array

    def coarseness(self, low: Array, high: Array, points: float) -> Array:
        """Return how many times too far apart so many points are, on each range of the argument.

        On a flank they may be further apart, by their distance from the peak. Where the argument
        has several variables, many more points than those of one line come near.
        """
        found, allowed = (
            np.zeros(len(low)),
            points * (2 if len(self.argument.free_symbols) > 1 else 2 / 3),
        )
        for part in np.array_split(
            np.arange(len(self.places)), 1 + len(self.places) * len(low) // 10**6
        ):
            places, widths = self.places[part, None], self.widths[part, None]
            distances = np.maximum(np.maximum(low - places, places - high), 0)
            ratios = (distances <= self.reaches[part, None]) / (widths + distances)
            found = np.maximum(found, ratios.max(axis=0, initial=0))
        return np.nan_to_num(found * (high - low) / allowed, posinf=0)


def _linear_part(node: sp.Expr) -> tuple[sp.Expr, float, float]:
    """Return z, a and b with node = a z + b, and the same z whatever a and b are."""
    offset, rest = node.as_coeff_Add()
    terms = sorted(
        (term.as_coeff_Mul() for term in sp.Add.make_args(rest)), key=lambda t: str(t[1])
    )
    factor = float(terms[0][0])
    return (
        sp.Add(*(float(f"{float(c) / factor:.14g}") * t for c, t in terms[1:]), terms[0][1]),
        factor,
        float(offset),
    )


@lru_cache(maxsize=4096)
def _argument(node: sp.Expr) -> sp.Expr:
    """Return the innermost expression through which alone a node depends on its variables."""
    inner = {_argument(each) for each in node.args if each.free_symbols}
    return inner.pop() if len(inner) == 1 else _linear_part(node)[0]


def _may_be_steep(node: sp.Expr) -> bool:
    if isinstance(node, Lookup):
        return node.supplied.rows is not None and not any(node.orders) and len(node.args) == 1
    if node.is_Pow:
        return not (node.exp.is_Integer and 0 < node.exp < 8)
    return bool(node.is_Function and not isinstance(node, sp.sin | sp.cos | Where))


@cache
def _outlines(table: Supplied, axis: int) -> list[Supplied]:
    """Return a table's largest and least values along one of its several arguments, as tables."""
    assert table.rows is not None
    (points, values), order = table.rows, np.argsort(table.rows[0][:, axis])
    count = min(len(np.unique(points[:, axis])), round(4 * len(points) ** (1 / points.shape[1])))
    starts = np.unique(
        np.searchsorted(points[order, axis], points[order[:: len(order) // count], axis])
    )
    knots = points[order[starts], axis]

    def table_of(heights: Array, name: str) -> Supplied:
        def interpolated(*at: Array, orders: tuple[int, ...]) -> Array:
            return np.interp(at[0], knots, heights)

        return Supplied(f"{table.name} {name} {axis}", interpolated, rows=(knots[:, None], heights))

    return [
        table_of(f.reduceat(values[order], starts), f.__name__) for f in (np.maximum, np.minimum)
    ]


@lru_cache(maxsize=1024)
def steep_parts(expression: sp.Expr) -> dict[sp.Expr, tuple[list[sp.Expr], list[sp.Expr]]]:
    """Return each argument with the functions that may be steep in it, and the nodes that hold one.

    A jump along a curve in the coordinates is left out, since a cut follows it.
    """
    nodes = list(dict.fromkeys(sp.postorder_traversal(expression)))
    for node in (each for each in nodes[:] if isinstance(each, Lookup) and each.supplied.rows):
        for axis, argument in enumerate(node.args) if len(node.args) > 1 else ():
            nodes += [outline(argument) for outline in _outlines(node.supplied, axis)]
    found: dict[sp.Expr, list[sp.Expr]] = {}
    for node in (each for each in nodes if each.free_symbols and _may_be_steep(each)):
        argument = _argument(node)
        is_cut = isinstance(node, Positive) and not argument.is_Symbol and not jets_in(argument)
        if not is_cut and not argument.has(node):
            found.setdefault(argument, []).append(node)
    return {z: (steep, [node for node in nodes if node.has(*steep)]) for z, steep in found.items()}


def _steep_places(
    profile: _Profile, node: sp.Expr, ends: Interval, finest: float
) -> Iterator[tuple[Array, bool]]:
    """Yield a node's extremes and middle in each least box in which it is steep, or else jumps."""
    edges = np.linspace(*ends, _PARTS**2 + 1)[None]
    whole = 0.0
    while len(edges):
        low, high = edges[:, :-1].ravel(), edges[:, 1:].ravel()
        points = low + (high - low) * _PLACES[:, None]
        both = profile(np.r_[low, points.ravel()], np.r_[high, points.ravel()])[node]
        least, most = (np.broadcast_to(each, 4 * len(low)).reshape(4, -1) for each in both)
        values, widths = np.nan_to_num(most[1:], posinf=0, neginf=0), most[0] - least[0]
        is_first, seen = not whole, np.ptp(values, axis=0)
        whole = max(whole, np.ptp(values), widths[np.isfinite(widths)].max(initial=1e-300))
        is_open = (widths > whole / 2) | (widths > np.maximum(_UNSEEN * seen, _NEGLIGIBLE * whole))
        is_last = high - low < np.maximum(finest, 2.0**-44 * np.abs(low))
        has_ended = ~(is_open & ~is_last).reshape(len(edges), -1).any(axis=1)
        values, points = (each.T.reshape(len(edges), -1) for each in (values, points))
        middles = np.abs(2 * values.T - values.min(axis=1) - values.max(axis=1)).argmin(axis=0)
        chosen = np.column_stack([values.argmin(axis=1), values.argmax(axis=1), middles])
        extremes = np.take_along_axis(points, chosen, axis=1)
        jumps = is_open.reshape(len(edges), -1).any(axis=1)
        if is_first:  # A peak may be broad enough for these boxes, and still too narrow for a tile.
            is_summit = np.diff(np.sign(np.diff(values[0])), prepend=0, append=0) != 0
            yield points[0, is_summit][:: 1 + is_summit.sum() // 32], False
        else:
            yield extremes[has_ended & ~jumps].ravel(), False
            yield extremes[has_ended & jumps].ravel(), True
        rows = np.flatnonzero(is_open & ~is_last)
        rows = rows[np.argsort(seen[rows] - widths[rows])[: _MOST_BOXES // _PARTS]]
        edges = np.linspace(low[rows], high[rows], _PARTS + 1, axis=1)


def _widths(
    profile: _Profile, nodes: list[sp.Expr], places: Array, ends: Interval, finest: float
) -> Array:
    """Return the width of the narrowest peak that any node has at each place, or infinity."""
    span = ends[1] - ends[0]
    steps = span * 2.0 ** np.arange(np.floor(np.log2(finest / span)), 0)[:, None]
    around = places + np.array([0 * steps, steps, -steps])
    around = np.where(around < ends[0], 2 * ends[0] - around, around)  # The ends are mirrors.
    around = np.where(around > ends[1], 2 * ends[1] - around, around)
    known, narrowest = profile(around.ravel(), around.ravel()), np.full(len(places), np.inf)
    for node in nodes:
        middle, ahead, behind = np.broadcast_to(known[node][0], around.size).reshape(around.shape)
        heights, tilts = middle - (ahead + behind) / 2, (ahead - behind) / 2
        size, rises = np.abs(heights[:-2]), np.abs(np.diff(heights, axis=0))
        misses = np.maximum(rises, np.abs(tilts[:-1] - tilts[1:] / 2))
        is_peak = (np.maximum(misses[:-1], misses[1:]) < _ALIKE * size) & (
            size > 1e-9 * np.abs(middle[0])
        )
        first = is_peak.argmax(axis=0), np.arange(len(places))
        near, far, widths = rises[:-1][first], rises[1:][first], steps[first[0], 0]
        is_edge = np.abs(tilts[np.maximum(first[0] - 1, 0), first[1]]) > 0.3 * size[first]
        widths = widths * np.where(is_edge, _FROM_AN_EDGE, 1)
        is_heavy = (
            (near > _ALIKE / 5 * size[first]) & (_HEAVY_TAIL * near < far) & (far < 1.5 * near)
        )
        if (is_new := is_peak[first] & ~is_heavy & (widths < narrowest)).any():
            box = np.clip(places + np.array([-widths, widths]), *ends)
            is_new &= np.isfinite(np.subtract(*profile(*box)[node]))
            narrowest[is_new] = widths[is_new]
    return narrowest


def peaks_along(expression: sp.Expr, argument: sp.Expr, ends: Interval, others: Ranges) -> Peaks:
    """Return the peaks between the `ends` of an argument. Other variables stand at some value."""
    steep, nodes = steep_parts(expression)[argument]
    ends = (
        tuple(np.clip(np.ravel(ends), -_FARTHEST, _FARTHEST))
        if not np.isfinite(ends).all()
        else ends
    )
    frozen = {symbol: (0.63 * low + 0.37 * high,) * 2 for symbol, (low, high) in others.items()}
    parts = {argument: (1.0, 0.0)} | {
        node: found[1:]
        for node in sp.preorder_traversal(expression)
        if not argument.is_Symbol and node.free_symbols == argument.free_symbols
        if (found := _linear_part(node))[0] == argument
    }

    def profile(low: Array, high: Array) -> Enclosures:
        ordered = {
            node: ((low, high)[:: 1 if a > 0 else -1], a, b) for node, (a, b) in parts.items()
        }
        return Enclosures(
            frozen | {n: (a * z[0] + b, a * z[1] + b) for n, (z, a, b) in ordered.items()}
        )

    # The square of a distance takes twice the digits of a coordinate.
    finest = (ends[1] - ends[0]) * (2.0**-36 if argument.is_Symbol else 2.0**-60)
    peaks = [np.zeros((3, 0))]
    with np.errstate(all="ignore"):
        by_kind: tuple[list[Array], list[Array]] = ([np.zeros(0)], [np.zeros(0)])
        for node in steep if finest > 0 else ():
            for places, jumps in _steep_places(profile, node, ends, finest):
                by_kind[jumps].append(places)
        for reach, each in zip((_REACH, 0), by_kind, strict=True):
            places = np.unique(np.concatenate(each))
            for first in range(0, len(places), _FEW_BOXES):
                part = places[first : first + _FEW_BOXES]
                widths = _widths(profile, nodes, part, ends, finest)
                peaks.append(np.array([part, widths, reach * widths])[:, widths < np.inf])
    return Peaks(argument, *np.hstack(peaks))
