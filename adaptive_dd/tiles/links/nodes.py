"""Where a link reads the fields, for each of the points at which it holds."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy as sp
from numpy.polynomial import legendre

from adaptive_dd.arrays import Array, rows_by_label
from adaptive_dd.expressions.form import Form, compiled, evaluate
from adaptive_dd.expressions.symbols import axes_in, breakpoints, coordinate, on_side
from adaptive_dd.partition.tiles import boxes_of
from adaptive_dd.partition.tiling import Tiling
from adaptive_dd.problem.statements.links import Part, located_at
from adaptive_dd.quadrature.rules import held_at, rule_over

_TOLERANCE, _DIVISIONS = 1e-14, 90
_TOWARD_A_POLE = 0.2
"""A panel is cut at this share from an end at which the kernel is largest, as Abel's is."""

_MOST_OVER_SPACE = 400_000
_SAMPLES = 65
"""Along a line that is not straight in the box, the tiles' edges are sought between so many."""


class Nodes(NamedTuple):
    """Each node belongs to one of the points, its `rows` (n,), and has a weight.

    `form` is read at the `sides`, in the box's coordinates, and its fields at the `places`, in unit
    coordinates. `errors` (points,) are those of the sums that the nodes could not remove.
    """

    form: Form
    rows: Array
    weights: Array
    sides: list[Array]
    places: list[Array]
    normals: Array | None = None
    errors: Array | float = 0.0


def nodes_of(
    part: Part, points: Array, tiling: Tiling, order: int, reserve: Callable[[int], None]
) -> Nodes:
    """Return the nodes for `points` (n, d) in unit coordinates, about `order` on each tile's width.

    `reserve` hears their count before they are made.
    """
    if part.over:
        return _over_space(part, points, tiling, order, reserve)
    problem = tiling.problem
    at, rows = problem.domain.to_user(points), np.arange(len(points))
    weights, errors = np.ones(len(points)), np.zeros(len(points))
    if part.limits:
        part = _from_the_pole(part, problem.dimension)
        rows, variable, weights, errors = _along_variable(part, at, tiling, order, reserve)
        at = np.column_stack([at[rows], variable])
    places = [located_at(place, at, problem.domain, problem.periodic) for place in part.places]
    sides = [at, *map(problem.domain.to_user, places)]
    return Nodes(
        compiled(part.integrand), rows, weights, sides, [points[rows], *places], None, errors
    )


def _over_space(
    part: Part, points: Array, tiling: Tiling, order: int, reserve: Callable[[int], None]
) -> Nodes:
    """Points between the same edges of tiles, in time and in any sweep, share one rule in space."""
    problem, domain, reduction = tiling.problem, tiling.problem.domain, part.over
    assert reduction is not None
    axes = [k for k in range(domain.dimension) if k not in (*domain.space, *reduction.fixed)]
    slabs, errors, found = np.zeros(len(points), int), np.zeros(len(points)), []
    for axis in axes:
        edges = np.unique(boxes_of(tiling.tiles)[0][:, axis])
        slabs = slabs * (len(edges) + 1) + np.searchsorted(edges, points[:, axis])
    for _, rows in rows_by_label(slabs):
        own = held_at(reduction, domain, {k: float(points[rows[0], k]) for k in axes})
        rule = rule_over(own, problem, tiling.partition, order, _MOST_OVER_SPACE)
        nodes, normals, weights, errors[rows] = rule
        reserve(len(rows) * len(nodes))
        moved = np.tile(nodes, (len(rows), 1, 1))
        moved[..., axes] = points[rows][:, None, axes]
        repeated = np.tile(normals, (len(rows), 1)), np.tile(weights, len(rows))
        found.append((np.repeat(rows, len(nodes)), np.vstack(list(moved)), *repeated))
    rows, nodes, normals, weights = map(np.concatenate, zip(*found, strict=True))
    sides, outward = [domain.to_user(nodes)], domain.normals_to_user(normals)
    return Nodes(compiled(part.integrand), rows, weights, sides, [nodes], outward, errors)


@lru_cache(maxsize=64)
def _from_the_pole(part: Part, dimension: int) -> Part:
    """Count the variable from the coordinate at which the kernel may be infinite.

    As a difference of two numbers, a distance from there would be lost in rounding.
    """
    s = coordinate(dimension)
    powers = (p.base for p in part.integrand.atoms(sp.Pow) if p.exp.is_Number and p.exp < 0)
    bases = sorted({*powers, *(each.args[0] for each in part.integrand.atoms(sp.log))}, key=str)
    for base in (base for base in bases if base.has(s)):
        for x in (coordinate(axis) for axis in axes_in(base) if axis < dimension):
            if base.xreplace({s: x}) == 0 and part.limits:
                places = tuple(tuple(a.xreplace({s: x + s}) for a in p) for p in part.places)
                limits = part.limits[0] - x, part.limits[1] - x
                return replace(
                    part,
                    integrand=part.integrand.xreplace({s: x + s}),
                    places=places,
                    limits=limits,
                )
    return part


@lru_cache(maxsize=64)
def _kernel(part: Part, dimension: int) -> sp.Expr:
    """Return the integrand with the coordinates of its places written out."""
    return part.integrand.xreplace(
        {
            on_side(coordinate(axis), side): place[axis]
            for side, place in enumerate(part.places, 1)
            for axis in range(dimension)
        }
    )


def _crossings(level: sp.Expr, values: Array, at: Array, ends: Array) -> tuple[Array, Array]:
    """Return the points, and the variable there, at which a level takes one of some values."""
    s = coordinate(at.shape[1])
    shares = np.linspace(0, 1, _SAMPLES if level.diff(s).has(s) else 2)
    along = ends[0][:, None] * (1 - shares) + ends[1][:, None] * shares
    heights = evaluate(level, np.c_[np.repeat(at, len(shares), axis=0), along.ravel()])
    heights = heights.reshape(along.shape)
    passed = np.searchsorted(values, np.nan_to_num(heights))
    first, counts = np.minimum(passed[:, :-1], passed[:, 1:]), np.abs(np.diff(passed))
    rows, steps = (np.repeat(each, counts[counts > 0]) for each in np.nonzero(counts))
    within = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts.ravel(), counts.ravel())
    rise = heights[rows, steps + 1] - heights[rows, steps]
    share = np.nan_to_num((values[first[rows, steps] + within] - heights[rows, steps]) / rise)
    return rows, along[rows, steps] + share * (along[rows, steps + 1] - along[rows, steps])


def _panels(part: Part, at: Array, tiling: Tiling) -> tuple[Array, Array, Array]:
    """Return the points, starts and ends of the pieces on which fields and kernel are smooth."""
    assert part.limits is not None
    problem, s = tiling.problem, coordinate(at.shape[1])
    domain, ends = problem.domain, np.array([evaluate(limit, at) for limit in part.limits])
    cuts = [(np.tile(np.arange(len(at)), 2), ends.ravel())]
    for axis, edges in enumerate(np.vstack(boxes_of(tiling.tiles)).T):
        periods = [[-2], [0], [2]] if axis in problem.periodic else 0
        edges = domain.center[axis] + domain.half[axis] * np.unique(edges + periods)
        moving = {place[axis] for place in part.places if place[axis].has(s)}
        cuts += [_crossings(level, edges, at, ends) for level in sorted(moving, key=str)]
    own = [s, *(s - coordinate(axis) for axis in range(at.shape[1]))]
    kernel = _kernel(part, domain.dimension)
    levels = [level for level in breakpoints(kernel) if level.has(s)]
    levels += [level for level in own if kernel.has(level, -level) and level != s]
    levels += [s] * any(limit.free_symbols for limit in part.limits)
    cuts += [_crossings(level, np.zeros(1), at, ends) for level in levels]
    rows, places = map(np.concatenate, zip(*cuts, strict=True))
    places = np.clip(places, ends.min(axis=0)[rows], ends.max(axis=0)[rows])
    places = np.where(np.abs(places) < 1e-14 * np.abs(ends).max(axis=0)[rows], 0, places)
    order = np.lexsort((places * np.sign(ends[1] - ends[0])[rows], rows))
    rows, places = rows[order], places[order]
    is_panel = (rows[1:] == rows[:-1]) & (places[1:] != places[:-1])
    return rows[1:][is_panel], places[:-1][is_panel], places[1:][is_panel]


def _along_variable(
    part: Part, at: Array, tiling: Tiling, order: int, reserve: Callable[[int], None]
) -> tuple[Array, Array, Array, Array]:
    """Return each node's point, variable and weight, and each point's error.

    Panels are divided until Gauss's rule follows the kernel, which is the integrand for constant
    fields. The fields themselves are resolved by their tiles.
    """
    form, (nodes, weights) = compiled(_kernel(part, at.shape[1])), legendre.leggauss(order)
    offsets, factors = tiling.problem.scales.factors(form.jets)
    state = offsets + factors * np.linspace(0.7, 0.3, len(form.jets))[:, None]
    to_tail = (legendre.legvander(nodes, order - 1) * weights[:, None])[:, -2:] * (order - 1)
    (rows, low, high), errors = _panels(part, at, tiling), np.zeros(len(at))
    done, sizes = [(rows[:0], np.zeros((0, order)), np.zeros((0, order)))], None
    for division in range(_DIVISIONS + 1):
        reserve(len(rows) * order)
        half = (high - low)[:, None] / 2
        variable = (high + low)[:, None] / 2 + half * nodes
        placed = form.at([np.c_[np.repeat(at[rows], order, axis=0), variable.ravel()]])
        kernel = np.nan_to_num(placed.values(state), posinf=0, neginf=0).reshape(-1, order)
        largest = np.abs(kernel).max(axis=1) + 1e-300
        masses = np.abs(half * kernel) @ weights
        sizes = np.bincount(rows, masses, len(at)) if sizes is None else sizes
        missed = (
            np.abs(half[:, 0]) * largest * (np.abs(kernel @ to_tail).max(axis=1) / largest) ** 1.5
        )
        is_narrowest = np.abs(half[:, 0]) < 1e-12 * np.abs(high + low)
        stands = (missed <= _TOLERANCE * sizes[rows]) | is_narrowest | (division == _DIVISIONS)
        errors += np.bincount(rows, stands * (missed > _TOLERANCE * sizes[rows]) * masses, len(at))
        done.append((rows[stands], variable[stands], (half * weights)[stands]))
        if stands.all():
            break
        rows, low, high, kernel = (each[~stands] for each in (rows, low, high, np.abs(kernel)))
        steep = kernel[:, [0, -1]] > 1.05 * kernel[:, [1, -2]]
        share = 0.5 + (0.5 - _TOWARD_A_POLE) * (1.0 * steep[:, 1] - steep[:, 0])
        middle = low * (1 - share) + high * share
        rows, low, high = np.tile(rows, 2), np.r_[low, middle], np.r_[middle, high]
    rows, variable, weights = map(np.concatenate, zip(*done, strict=True))
    return np.repeat(rows, order), variable.ravel(), weights.ravel(), errors
