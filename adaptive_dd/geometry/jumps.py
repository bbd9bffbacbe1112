"""Turn the switches of piecewise data into cuts that follow them exactly."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from math import prod

import numpy as np
import sympy as sp
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.operations import scalar
from adaptive_dd.expressions.parser import Parser
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.expressions.symbols import Magnitude, Partial, Positive, Where, jets_in, switches
from adaptive_dd.geometry.domain import Domain, lies_on
from adaptive_dd.geometry.level_sets import zero_set
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.geometry.regions import Box, Cut, Ellipsoid, LevelSet, Plane, numbers

_EXACT = 1e-10
_MAX_BRANCHES = 32
_MAX_CELLS = 200_000


def cuts_along(levels: Iterable[sp.Expr], domain: Domain) -> list[Cut]:
    """Return cuts, in unit coordinates, that cover the zeros of `levels` inside the domain."""
    branches = (branch for level in levels for branch in _branches(level))
    return distinct_cuts(
        (cut for branch in branches for cut in _recognised(branch, domain)), domain
    )


def _branches(level: sp.Expr) -> list[sp.Expr]:
    """Write out both signs of each absolute value, and both sides of each `where`."""
    done, pending = [], [level]
    while pending:
        branch = pending.pop()
        forks = sorted(branch.atoms(Magnitude, Where), key=sp.default_sort_key)
        if not forks:
            done.append(branch)
        elif len(done) + len(pending) > _MAX_BRANCHES:
            return [level]
        else:
            fork = forks[-1]
            ways = fork.args[1:] if isinstance(fork, Where) else (-fork.args[0], fork.args[0])
            pending += [branch.xreplace({fork: way}) for way in ways]
    return done


def _recognised(level: sp.Expr, domain: Domain) -> list[Cut]:
    """Return planes or an ellipsoid if the level is exactly such; else the level set itself."""
    points, d = domain.spread(8), domain.dimension
    roots = [
        t for t in sp.Add.make_args(level) if t.as_coeff_Mul()[1].as_base_exp()[1] == sp.S.Half
    ]
    squared = roots[0] ** 2 - (level - roots[0]) ** 2 if len(roots) == 1 else level
    values = evaluate(squared, domain.to_user(points))
    basis = np.column_stack([np.ones(len(points)), points, points**2])
    if np.isfinite(values).all() and values.any():
        values = values / (size := np.abs(values).max())
        fit = np.linalg.lstsq(basis, values, rcond=None)[0]
        fit[np.abs(fit) < _EXACT] = 0
        constant, slope, bend = fit[0], fit[1 : d + 1], fit[d + 1 :]
        if np.abs(basis @ fit - values).max() < 10 * _EXACT:
            if not bend.any() and not slope.any():
                return []
            if not bend.any():
                return [Plane.through(-constant * slope / (slope @ slope), slope)]
            bent = bend != 0
            if not slope[~bent].any() and len(set(np.sign(bend[bent]))) == 1:
                center, radii = np.zeros(d), np.full(d, np.inf)
                center[bent] = -slope[bent] / (2 * bend[bent])
                # The fit's constant would lose a small radius in rounding.
                middle = evaluate(squared, domain.to_user(center[None]))[0] / size
                squares = -middle / bend[bent]
                if (squares <= 0).any():
                    return []
                radii[bent] = np.sqrt(squares)
                return [Ellipsoid(numbers(center), numbers(radii))]
    return [domain.region_to_unit(LevelSet(level))]


def _interior_points(cut: Cut, domain: Domain) -> tuple[Array, Array]:
    """Return points and normals of the cut that have the domain on both sides."""
    parts = [
        patch.locate(np.random.default_rng(0).random((512, patch.dimension)))
        for patch in cut.patches(domain.dimension)
    ]
    empty = np.zeros((0, domain.dimension))
    points, normals = (np.vstack([empty, *(part[k] for part in parts)]) for k in (0, 1))
    inside = domain.contains(points - NUDGE * normals) & domain.contains(points + NUDGE * normals)
    return points[inside], normals[inside]


def cuts_at_jumps(expression: sp.Expr, domain: Domain) -> list[Cut]:
    """Return cuts at the jumps of `expression`: boxes where planes enclose them, else each."""
    cuts = cuts_along(switches(expression, kinks=False), domain)
    if not cuts:
        return []
    # Give the fields arbitrary values: what jumps for those, jumps for any.
    frozen = expression.replace(Partial, lambda inner, axis: inner * (axis + 2))
    frozen = frozen.xreplace({jet.symbol: 0.37 + k for k, jet in enumerate(jets_in(frozen))})

    def jumps_at(points: Array, normals: Array) -> Array:
        near, far = (
            np.abs(
                evaluate(frozen, domain.to_user(points + step * normals))
                - evaluate(frozen, domain.to_user(points - step * normals))
            )
            for step in (NUDGE, 100 * NUDGE)
        )
        smooth_size = np.abs(evaluate(frozen, domain.to_user(points + NUDGE * normals)))
        return (near > far / 2) & (near > 1e-12 * smooth_size)

    aligned = [c for c in cuts if isinstance(c, Plane) and np.count_nonzero(c.normal) == 1]
    others = [c for c in cuts if c not in aligned and jumps_at(*_interior_points(c, domain)).any()]
    planes, boxes = _aligned_jumps(aligned, jumps_at, domain)
    # Beside a slanted jump a cell is not of one material, and its middle does not speak for it.
    planes += [
        c for c in aligned if c not in planes and jumps_at(*_interior_points(c, domain)).any()
    ]
    return boxes if boxes and not others else [cut for cut in cuts if cut in (*planes, *others)]


def _aligned_jumps(
    planes: list[Plane], jumps_at: Callable[[Array, Array], Array], domain: Domain
) -> tuple[list[Plane], list[Cut]]:
    """Return the planes with a jump and, if all parts but one are boxes, those.

    The planes make a grid. Each face of each cell is probed, so no inclusion is too small.
    """
    d = domain.dimension
    by_axis = [sorted((p for p in planes if p.normal[k]), key=lambda p: p.offset) for k in range(d)]
    edges = [np.array([-1, *(plane.offset for plane in own), 1]) for own in by_axis]
    shape = tuple(len(own) + 1 for own in by_axis)
    if not planes or prod(shape) > _MAX_CELLS:
        return [], []
    cells = np.indices(shape).reshape(d, -1)
    middles = np.column_stack(
        [(e[index] + e[index + 1]) / 2 for e, index in zip(edges, cells, strict=True)]
    )
    active, links = [], []
    for axis, own in enumerate(by_axis):
        below = np.flatnonzero(cells[axis] < len(own))
        faces = middles[below]
        faces[:, axis] = edges[axis][cells[axis, below] + 1]
        jumping = jumps_at(faces, np.eye(d)[axis] + 0 * faces)
        active += [own[k] for k in np.unique(cells[axis, below[jumping & domain.contains(faces)]])]
        links.append(below[~jumping] + np.array([[0], [prod(shape[axis + 1 :])]]))
    pairs = np.hstack(links)
    count, parts = connected_components(
        coo_array((np.ones(pairs.shape[1]), pairs), (len(middles),) * 2), False
    )
    boxes: list[Cut] = []
    for part in (cells[:, parts == k] for k in range(count)):
        first, last = part.min(axis=1), part.max(axis=1) + 1
        if part.shape[1] == (last - first).prod():
            lower = [e[k] if k else -np.inf for e, k in zip(edges, first, strict=True)]
            upper = [e[k] if k + 1 < len(e) else np.inf for e, k in zip(edges, last, strict=True)]
            boxes.append(Box(numbers(lower), numbers(upper)))
    return active, boxes if len(boxes) == count - 1 else []


def material_cuts(equations: Iterable[sp.Expr], domain: Domain) -> list[Cut]:
    """Return the cuts at which a coefficient under a derivative jumps."""
    fluxes = sorted(
        {node.args[0] for equation in equations for node in equation.atoms(Partial)},
        key=sp.default_sort_key,
    )
    return distinct_cuts((cut for flux in fluxes for cut in cuts_at_jumps(flux, domain)), domain)


def distinct_cuts(candidates: Iterable[Cut], domain: Domain) -> list[Cut]:
    """Return those that cross the domain somewhere that no earlier one does."""
    cuts: list[Cut] = []
    for cut in candidates:
        points, normals = _interior_points(cut, domain)
        repeated = np.zeros(len(points), bool)
        for old in cuts:
            repeated |= lies_on(old, points, normals)
        if not repeated.all():
            cuts.append(cut)
    return cuts


@lru_cache(maxsize=16)
def untraced_point(levels: tuple[sp.Expr, ...], domain: Domain) -> Array | None:
    """Return a point at which a shape, or the zero of some level, is too thin to be traced."""
    branches = (branch for level in levels for branch in _branches(level))
    surfaces = [
        *domain.shapes.values(),
        *(c for each in branches for c in _recognised(each, domain)),
    ]
    found = (
        zero_set(s.level, domain.dimension).untraced for s in surfaces if isinstance(s, LevelSet)
    )
    return next((point for point in found if point is not None), None)


def points_beside(cuts: Iterable[Cut], domain: Domain) -> Array:
    """Return points of the domain on both sides of each cut, which find a part however thin."""
    parts = [np.zeros((0, domain.dimension))]
    for points, normals in (_interior_points(cut, domain) for cut in cuts):
        parts += [points - 10 * NUDGE * normals, points + 10 * NUDGE * normals]
    points = np.vstack(parts)
    return points[domain.contains(points)]


def read_cuts(text: str, scope: Scope, domain: Domain) -> list[Cut]:
    """Read a cut as users write it: `x = 0.5*t`, or a region such as `0 < x < 1 and y < 2`."""
    parser = Parser(text, scope)
    value = scalar(parser.expression())
    if parser.accept("="):
        value = Positive(value - scalar(parser.sum()))
    parser.expect("end")
    if jets_in(value):
        raise InputError("a cut may depend only on the coordinates")
    if jets_in(value := scope.map.pulled(value)):
        raise InputError("a cut cannot lie along a range that is unknown; give a grid in a `tree`")
    cuts = cuts_at_jumps(value, domain)
    if not cuts:
        raise InputError("it does not cut the domain; write a surface such as `x = 0.5`")
    return cuts
