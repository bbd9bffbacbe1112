"""Where a tile's points are too far apart for the narrow peaks of a problem's formulas.

A residual cannot show what no point sees. Peaks along the coordinates are known before a solve.
Those that depend on a field, as a heat capacity's does, are met once the solution passes through
them.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, reduce

import numpy as np
import sympy as sp
from numpy.polynomial import legendre

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled
from adaptive_dd.expressions.peaks import Peaks, peaks_along, steep_parts
from adaptive_dd.expressions.symbols import Positive, as_jet, expanded, jets_in
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.partition.cells.shapes import Cells
from adaptive_dd.partition.clipping import box_rule
from adaptive_dd.partition.tiles import Tile
from adaptive_dd.problem.data.peaks import PlacedPeaks, boxes_around, peaks_of, ranges_of
from adaptive_dd.problem.model import Problem
from adaptive_dd.tiles.discretisation.rows import Rows
from adaptive_dd.tiles.discretisation.system import System
from adaptive_dd.tiles.solving.window import MISSES, Window

_SMALL_WALL, _TILE_TO_WALL = 0.04, 8.0
"""A wall this small in two directions is a peak of the geometry. A tile on it may be this much
wider."""


_JUMP = 2.0
"""Between two tiles a field may jump over a peak, by this many times the residual."""


@lru_cache(maxsize=16)
def _small_walls(domain: Domain) -> list[Array]:
    boxes: Iterable[Array] = (
        boxes_around(
            [surface for surface in domain.boundary if not surface.patch.box], domain.dimension
        )
        if domain.shapes
        else []
    )
    return [
        box
        for box in boxes
        if np.count_nonzero((np.ptp(box, axis=0) > 0) & (np.ptp(box, axis=0) < _SMALL_WALL)) > 1
    ]


@lru_cache(maxsize=16)
def _to_the_ends(dimension: int, degree: int) -> Array:
    """Return the matrix from values at a tile's Gauss points to a lattice with its corners."""
    count = round(len(box_rule(dimension, degree).weights) ** (1 / dimension))
    at_nodes = legendre.legvander(legendre.leggauss(count)[0], count - 1)
    line = legendre.legvander(np.linspace(-1, 1, 5), count - 1) @ np.linalg.inv(at_nodes)
    return reduce(np.kron, [line] * dimension)


@lru_cache(maxsize=16)
def _along_coordinates(problem: Problem) -> list[PlacedPeaks]:
    found = [peaks for each in problem.equations for peaks in peaks_of(each, problem.domain)]
    for part in (part for link in problem.links for part in link.parts if part.over):
        found += peaks_of(part.integrand, problem.domain)
    for condition in problem.conditions:
        found += peaks_of(condition.residual, problem.domain, condition.surfaces)
    return found


def coarseness(problem: Problem, lower: Array, upper: Array, degree: int) -> Array:
    """Return how many times too wide boxes (n, d) are for the peaks along the coordinates.

    The shape is (n, d), with zero along each axis that need not be divided.
    """
    found = [peaks.coarseness(lower, upper, degree + 1) for peaks in _along_coordinates(problem)]
    for low, high in _small_walls(problem.domain):
        ratios = (upper - lower) / (_TILE_TO_WALL * (high - low)[high - low < _SMALL_WALL].max())
        is_on = ((lower < high) & (upper > low)).all(axis=1, keepdims=True)
        found.append(ratios * is_on * (ratios > 1) * (high - low < _SMALL_WALL))
    return np.max([np.zeros(lower.shape), *found], axis=0)


def along_own_axes(coarseness: Array, tiles: Sequence[Tile]) -> Array:
    """Return the coarseness of the boxes around tiles for the tiles' own axes.

    A cell may lie any way in its box. It is divided along the axes that make that box too wide.
    """
    if not (tiles[0].root and coarseness.any()):
        return coarseness
    frames = Cells(tiles).frames
    steps = np.abs(
        [
            frames.to_unit(way, np.arange(len(tiles))) - frames.center
            for way in np.eye(coarseness.shape[1])
        ]
    )
    return (coarseness * (steps >= 0.6 * steps.max(axis=0))).max(axis=2).T


class FieldPeaks:
    """Seeks the peaks along each argument that holds a field, over the range that it has taken."""

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._found: dict[tuple[sp.Expr, sp.Expr], tuple[float, float, Peaks]] = {}
        self._least_capacities: Array | float = np.inf

    @property
    def exist(self) -> bool:
        return any(len(peaks.places) for *_, peaks in self._found.values())

    def magnification(self, system: System) -> Array | float:
        """Return how many times an error on each tile grows once its field has left a peak.

        Where a capacity is large, a small error in the field is a large one in what it stores.
        """
        marching, rows = self._problem.marching, system.rows[0]
        if not marching or not self._found:
            return 1.0
        capacities = _capacities(rows, marching[0])
        self._least_capacities = np.fmin(self._least_capacities, np.fmin.reduce(capacities))
        ratios = np.nan_to_num(capacities / self._least_capacities, nan=1.0).max(axis=1)
        return np.maximum.reduceat(ratios, rows.starts[:-1])

    def coarseness(self, window: Window) -> Array:
        """Return what `coarseness` does, for a solved window.

        A switch that is passed beyond a tile's last points counts too, as the root of the error.
        """
        system, coefficients = window.system, window.solved.coefficients
        found, points = (
            np.zeros(system.half[: system.free].shape),
            system.tables.features.degree + 1,
        )
        jumps = _JUMP * np.sqrt(window.on_tiles.residuals.sum(axis=1))
        for rows in (each for each in system.rows if len(each.owners) == 1):
            for expression, argument, values, size in _arguments(
                rows, coefficients, system.problem
            ):
                seen, whole = _ranges(system, rows, values)
                ratios = np.zeros(len(rows.runs))
                if argument in steep_parts(expression):
                    peaks = self._peaks(expression, argument, whole[np.isfinite(whole)])
                    slack = size * jumps[[run.owners[0] for run in rows.runs]]
                    ratios = peaks.coarseness(whole[0] - slack, whole[1] + slack, points)
                    for end in whole:  # No point lies within a jump, however small the tiles are.
                        ratios = np.maximum(ratios, peaks.coarseness(end - slack, end + slack, 1))
                    ratios *= MISSES * (ratios > 1)  # One missed peak is lost for good.
                if Positive(argument) in _switches(expression):
                    beyond = np.maximum((seen[1] <= 0) * whole[1], (seen[0] > 0) * -whole[0])
                    ratios = np.maximum(
                        ratios, np.sqrt(np.clip(np.nan_to_num(beyond / size), 0, 1))
                    )
                for k in np.flatnonzero(ratios):
                    run, own = rows.runs[k], values[rows.starts[k] : rows.starts[k + 1]]
                    slopes = np.abs(np.nan_to_num(own - own.mean()) @ run.own[0])
                    tile, along = run.owners[0], ratios[k] * (slopes >= slopes.max() / 2)
                    found[tile] = np.maximum(found[tile], along)
        return found

    def _peaks(self, expression: sp.Expr, argument: sp.Expr, values: Array) -> Peaks:
        """Search well past the values, so that the ends of the search are no feature of theirs."""
        low, high = (values.min(), values.max()) if len(values) else (0.0, 0.0)
        known, room = self._found.get((expression, argument)), high - low + 1e-6 * abs(high)
        if known is None or low - room < known[0] or high + room > known[1]:
            ends = low - 4 * room, high + 4 * room
            ends = (min(ends[0], known[0]), max(ends[1], known[1])) if known else ends
            others = ranges_of(expression, self._problem.domain)
            known = (*ends, peaks_along(expression, argument, ends, others))
            self._found[expression, argument] = known
        return known[2]


def passes_a_peak(problem: Problem, values: Array) -> bool:
    """Tell whether an equation has a peak within the range of these `values` (n, fields)."""
    for equation in map(expanded, problem.equations):
        for argument in (each for each in steep_parts(equation) if each.is_Symbol):
            if (jet := as_jet(argument)) and not jet.order:
                ends = np.nanmin(values[:, jet.field]), np.nanmax(values[:, jet.field])
                others = ranges_of(equation, problem.domain)
                if len(peaks_along(equation, argument, ends, others).places):
                    return True
    return False


def _capacities(rows: Rows, axis: int) -> Array:
    """Return the factor (points, equations) of the highest derivative in time, or else NaN."""
    orders = np.array(rows.orders)[:, axis]
    slopes = rows.partials[0].reshape(*rows.weights.shape, -1, len(orders))
    slopes = np.abs(slopes / rows.stretch[0][:, None, None])[..., orders == orders.max()]
    found = slopes.sum(axis=(2, 3)) / rows.weights
    return np.where(found > 0, found, np.nan)


@lru_cache(maxsize=256)
def _switches(expression: sp.Expr) -> list[sp.Expr]:
    return sorted(filter(jets_in, expression.atoms(Positive)), key=sp.default_sort_key)


def _arguments(
    rows: Rows, coefficients: Array, problem: Problem
) -> Iterator[tuple[sp.Expr, sp.Expr, Array, float]]:
    """Yield each term's formula, an argument in it that holds a field, its values and its scale."""
    states = None
    for k, form in ((k, term.form) for k, term in enumerate(rows.terms) if not term.form.linear):
        levels = (switch.args[0] for switch in _switches(form.expression))
        for argument in dict.fromkeys([*filter(jets_in, steep_parts(form.expression)), *levels]):
            states, own = states or rows.states(coefficients), compiled(argument)
            placed = own.at(rows.sides, rows.sites.normals)
            state = [states[k][form.jets.index(jet)] for jet in own.jets]
            slopes = np.abs(placed.slopes(state) * problem.scales.factors(own.jets)[1])
            yield form.expression, argument, placed.values(state), np.nanmax(slopes) + 1e-300


def _ranges(system: System, rows: Rows, values: Array) -> tuple[Array, Array]:
    """Return the range (2, runs) of values on each run's points, and on the whole of its tile.

    Gauss points stop short of a tile's ends. Those of a clipped tile do not.
    """
    d, degree = system.problem.dimension, system.tables.features.degree
    seen = np.array([each.reduceat(values, rows.starts[:-1]) for each in (np.fmin, np.fmax)])
    whole, weights = seen.copy(), box_rule(d, degree).weights
    if d <= 3 and (runs := [k for k, run in enumerate(rows.runs) if run.weights is weights]):
        ends = values[rows.starts[runs, None] + np.arange(len(weights))] @ _to_the_ends(d, degree).T
        whole[:, runs] = (
            np.fmin(seen[0, runs], ends.min(axis=1)),
            np.fmax(seen[1, runs], ends.max(axis=1)),
        )
    return seen, whole
