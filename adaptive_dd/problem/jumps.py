"""Turn the switches of piecewise data into cuts that follow them exactly."""

from collections.abc import Iterable
from itertools import product

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError
from adaptive_dd.problem.domain import Domain
from adaptive_dd.problem.form import evaluate
from adaptive_dd.problem.operations import scalar
from adaptive_dd.problem.parser import Parser
from adaptive_dd.problem.patches import NUDGE
from adaptive_dd.problem.regions import Box, Cut, Ellipsoid, LevelSet, Plane, numbers
from adaptive_dd.problem.scope import Scope
from adaptive_dd.problem.symbols import Magnitude, Partial, Positive, jets_in, switches

_EXACT = 1e-10
_MAX_MAGNITUDES = 3


def cuts_along(levels: Iterable[sp.Expr], domain: Domain) -> list[Cut]:
    """Return cuts, in unit coordinates, that cover the zeros of `levels` inside the domain."""
    cuts: list[Cut] = []
    for level in levels:
        for branch in _branches(level):
            for cut in _recognised(branch, domain):
                if _crosses(cut, domain) and not any(_same(cut, old, domain) for old in cuts):
                    cuts.append(cut)
    return cuts


def _branches(level: sp.Expr) -> list[sp.Expr]:
    """Write out both signs of each absolute value."""
    folds = sorted(level.atoms(Magnitude), key=sp.default_sort_key)
    if len(folds) > _MAX_MAGNITUDES:
        return [level]
    return [
        level.xreplace({fold: s * fold.args[0] for fold, s in zip(folds, signs, strict=True)})
        for signs in product((1, -1), repeat=len(folds))
    ]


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
        values = values / np.abs(values).max()
        fit = np.linalg.lstsq(basis, values, rcond=None)[0]
        fit[np.abs(fit) < _EXACT] = 0
        constant, slope, bend = fit[0], fit[1 : d + 1], fit[d + 1 :]
        if np.abs(basis @ fit - values).max() < 10 * _EXACT:
            if not bend.any():
                return [
                    Plane.through(-constant * slope / (slope @ slope), slope)
                ] * slope.any().item()
            bent = bend != 0
            if not slope[~bent].any() and len(set(np.sign(bend[bent]))) == 1:
                center, radii = np.zeros(d), np.full(d, np.inf)
                center[bent] = -slope[bent] / (2 * bend[bent])
                squares = (bend @ center**2 - constant) / bend[bent]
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


def _crosses(cut: Cut, domain: Domain) -> bool:
    return len(_interior_points(cut, domain)[0]) > 0


def _same(cut: Cut, other: Cut, domain: Domain) -> bool:
    points, normals = _interior_points(cut, domain)
    below, above = (other.contains(points + s * NUDGE * normals) for s in (-1, 1))
    return bool((below != above).all())


def cuts_at_jumps(expression: sp.Expr, domain: Domain) -> list[Cut]:
    """Return cuts at the jumps of `expression`: a box where planes enclose one, else each."""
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

    active = []
    for cut in cuts:
        points, normals = _interior_points(cut, domain)
        jumping = jumps_at(points, normals)
        if jumping.any():
            active.append((cut, points[jumping]))
    box = _enclosing_box(active, domain)
    return [box] if box else [cut for cut, _ in active]


def _enclosing_box(active: list[tuple[Cut, Array]], domain: Domain) -> Box | None:
    """Return the box on whose faces all the jumps lie, if it has a corner."""
    planes = [c for c, _ in active if isinstance(c, Plane) and np.count_nonzero(c.normal) == 1]
    axes = [int(np.argmax(plane.normal)) for plane in planes]
    if len(planes) < len(active) or len(set(axes)) < 2:
        return None
    points = np.vstack([points for _, points in active])
    lower, upper = np.full(domain.dimension, -np.inf), np.full(domain.dimension, np.inf)
    for plane, axis in zip(planes, axes, strict=True):
        if (points[:, axis] >= plane.offset - NUDGE).all():
            lower[axis] = plane.offset
        elif (points[:, axis] <= plane.offset + NUDGE).all():
            upper[axis] = plane.offset
        else:
            return None
    return Box(numbers(lower), numbers(upper))


def material_cuts(equations: Iterable[sp.Expr], domain: Domain) -> list[Cut]:
    """Return the cuts at which a coefficient under a derivative jumps."""
    fluxes = sorted(
        {node.args[0] for equation in equations for node in equation.atoms(Partial)},
        key=sp.default_sort_key,
    )
    cuts: list[Cut] = []
    for flux in fluxes:
        found = cuts_at_jumps(flux, domain)
        cuts += [cut for cut in found if not any(_same(cut, old, domain) for old in cuts)]
    return cuts


def read_cuts(text: str, scope: Scope, domain: Domain) -> list[Cut]:
    """Read a cut as users write it: `x = 0.5*t`, or a region such as `0 < x < 1 and y < 2`."""
    parser = Parser(text, scope)
    value = scalar(parser.expression())
    if parser.accept("="):
        value = Positive(value - scalar(parser.sum()))
    parser.expect("end")
    if jets_in(value):
        raise InputError("a cut may depend only on the coordinates")
    cuts = cuts_at_jumps(value, domain)
    if not cuts:
        raise InputError("it does not cut the domain; write a surface such as `x = 0.5`")
    return cuts
