"""Sources written with `delta`, which are taken out of the equations exactly and never smeared.

One delta is a source on a surface, or at a point of a line. It is the derivative of a step, so it
becomes a flux that jumps there, and every partition is cut along that jump.

A product of deltas is a source at a point of a plane or of space. The field is then the sum of a
known singular part, the operator's fundamental solution, and a regular part that is solved for.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located, quoted
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.symbols import (
    Delta,
    ExponentialIntegral,
    Jet,
    Partial,
    Positive,
    Where,
    axes_in,
    coordinate,
    expanded,
    jets_in,
    on_side,
    switches,
    varies,
)
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.jumps import cuts_along, distinct_cuts
from adaptive_dd.geometry.regions import Cut
from adaptive_dd.problem.reading.names import Names
from adaptive_dd.problem.statements.unknowns import Substitution, holds_unknown

CORE = 1e-6
"""Within this share of the domain from a source, the terms that cancel leave only rounding."""

_KERNELS = ((2, 2), (2, 3), (4, 2))
"""The orders and dimensions for which a fundamental solution is written below."""

_UNSUPPORTED = (
    "a point source needs an equation that leads with a Laplacian of one field, or with a plate's "
    "laplace(laplace(w)); neither its coefficient nor the source may depend on a field. "
    "Otherwise cut a small hole round the point, and give the flux on it"
)
_Terms = dict[frozenset[sp.Expr], sp.Expr]


@dataclass(frozen=True, eq=False)
class PointSource:
    """`operator + strength * delta(x - center) = 0`, on the axes that `center` has."""

    text: str
    operator: sp.Expr
    strength: sp.Expr
    center: dict[int, sp.Expr]
    regions: tuple[int, ...]


def without_deltas(
    text: str, residual: sp.Expr, regions: tuple[int, ...], names: Names
) -> tuple[sp.Expr, list[PointSource]]:
    """Return an equation with its single deltas as fluxes, and the point sources taken from it."""
    if not residual.has(Delta):
        return residual, []
    terms = _terms(residual)
    operator, sheets, points = terms.pop(frozenset(), sp.S.Zero), [], []
    for deltas, strength in terms.items():
        levels = sorted((delta.args[0] for delta in deltas), key=sp.default_sort_key)
        if len(levels) == 1:
            sheets.append(strength * _sheet(levels[0], operator, names))
        else:
            center, stretch = _center(levels, names.domain)
            points.append(PointSource(text, operator, strength / stretch, center, regions))
    return sp.Add(operator, *sheets), points


def _terms(expression: sp.Expr) -> _Terms:
    """Return the factor of each product of deltas."""
    if not expression.has(Delta):
        return {frozenset(): expression}
    if isinstance(expression, Delta):
        return {frozenset([expression]): sp.S.One}
    pieces = [_terms(argument) for argument in expression.args]
    if expression.is_Mul:
        return reduce(_multiplied, pieces)
    keys = dict.fromkeys(key for piece in pieces for key in piece)
    if expression.is_Add:
        return {key: sp.Add(*(piece.get(key, 0) for piece in pieces)) for key in keys}
    if isinstance(expression, Where) and not expression.args[0].has(Delta):
        return {k: Where(expression.args[0], *(p.get(k, 0) for p in pieces[1:])) for k in keys}
    raise InputError("`delta` may only be added and multiplied, and not by itself")


def _multiplied(first: _Terms, second: _Terms) -> _Terms:
    product: _Terms = defaultdict(int)
    for left, a in first.items():
        for right, b in second.items():
            if left & right or len(left | right) > 3:
                raise InputError("a point source has one `delta` for each of up to three axes")
            product[left | right] += a * b
    return product


def _sheet(level: sp.Expr, operator: sp.Expr, names: Names) -> sp.Expr:
    """Return delta(level) as the derivative of a step across it."""
    domain, edges = names.domain, names.regions.cuts
    if holds_unknown(level):
        raise InputError("the place of a single `delta` cannot be unknown; use a narrow Gaussian")
    cuts = cuts_along([level], domain)
    if not cuts:
        raise InputError(
            "a `delta` lies outside the domain or on its boundary; a source on the boundary is a "
            "condition on the flux, and one at the start of time is a starting value"
        )
    if len(distinct_cuts([*edges, *cuts], domain)) < len(edges) + len(cuts):
        raise InputError(
            "a `delta` lies on the edge of a region; write it as a condition, such as "
            "`jump(k*u_n) = -q between A and B`"
        )
    axes = [axis for axis in axes_in(level) if axis != domain.time] or axes_in(level)
    jets = jets_in(expanded(operator))
    across = max((sum(jet.orders[axis] for axis in axes) for jet in jets), default=0)
    if across == 0 or across == 1 < max(jet.order for jet in jets):
        raise InputError(
            "this `delta` would make a field of second order jump, which is unsupported; "
            "use a narrow Gaussian"
        )
    slopes = {axis: level.diff(coordinate(axis)) for axis in axes}
    steps = sp.Add(*(slope * Partial(Positive(level), axis) for axis, slope in slopes.items()))
    return steps / sp.Add(*(slope**2 for slope in slopes.values()))


def sheets_in(equation: sp.Expr) -> list[sp.Expr]:
    """Return the derivatives of steps that single deltas have become."""
    steps = (node for node in equation.atoms(Partial) if isinstance(node.args[0], Positive))
    return [step for step in steps if not jets_in(step)]


def _center(levels: Sequence[sp.Expr], domain: Domain) -> tuple[dict[int, sp.Expr], float]:
    """Return where all the levels vanish, and the product of their slopes."""
    center, stretch = {}, 1.0
    for level in levels:
        axes = [axis for axis in axes_in(level) if axis != domain.time]
        x = coordinate(axes[0]) if axes else None
        if len(axes) != 1 or axes[0] in center or not level.diff(x).is_Number:
            raise InputError(
                "write a point source as delta(x - a)*delta(y - b), with one factor for each "
                "spatial coordinate and none for time"
            )
        center[axes[0]] = -level.xreplace({x: 0}) / level.diff(x)
        stretch *= abs(float(level.diff(x)))
    return dict(sorted(center.items())), stretch


@dataclass(frozen=True, eq=False)
class _Local:
    """The operator near a source: its coefficients there, and their values at the guesses."""

    source: PointSource
    domain: Domain
    at_guess: Substitution

    def at_center(self, expression: sp.Expr) -> sp.Expr:
        return expression.xreplace({coordinate(k): x for k, x in self.source.center.items()})

    def coefficient(self, jet: Jet) -> sp.Expr:
        return self.at_center(expanded(self.source.operator).diff(jet.symbol))

    def number(self, expression: sp.Expr) -> float:
        return float(evaluate(self.at_guess(expression), self.domain.center[None])[0])

    @property
    def points(self) -> Array:
        """Points of the source, in unit coordinates: one, unless it moves or is a line."""
        points = self.domain.to_user(self.domain.spread(5))
        for axis, position in self.source.center.items():
            points[:, axis] = evaluate(self.at_guess(position), points)
        return self.domain.to_unit(points)


def singular_parts(
    sources: Sequence[PointSource],
    names: Names,
    pinned: Sequence[Cut],
    periodic: Collection[int],
    at_guess: Substitution,
) -> tuple[sp.Expr, ...]:
    """Return each field's singular part, as a function of position in the user's units."""
    total = [sp.S.Zero] * len(names.scope.fields)
    for source in sources:
        local = _Local(source, names.domain, at_guess)
        with located(f"equation {quoted(source.text)}"):
            _refuse_on_surface(local, pinned)
            if (
                not source.regions
                or np.isin(names.regions.label(local.points), source.regions).any()
            ):
                field, part = _fundamental(local, names.domain.time in periodic)
                total[field] += part
    return tuple(total)


def _refuse_on_surface(local: _Local, pinned: Sequence[Cut]) -> None:
    axes = np.eye(local.domain.dimension)[list(local.source.center)]
    around = local.points + 10 * CORE * np.vstack([axes, -axes])[:, None]
    if not np.all([local.domain.contains(points) for points in around], axis=0).any():
        raise InputError(
            "a point source lies outside the domain or on its boundary. To use a symmetry, "
            "solve on the whole domain instead"
        )
    for cut in pinned:
        sides = np.array([cut.contains(points) for points in around])
        if (sides != sides[0]).any(axis=0).all():
            raise InputError("a point source on the edge between two materials is unsupported")


def _fundamental(local: _Local, periodic_time: bool) -> tuple[int, sp.Expr]:
    """Return the field that a source drives, and the solution for constant coefficients."""
    source, domain = local.source, local.domain
    axes, strength = list(source.center), local.at_center(source.strength)
    across = {j: sum(j.orders[axis] for axis in axes) for j in jets_in(expanded(source.operator))}
    order = max(across.values(), default=0)
    leading = [jet for jet, count in across.items() if count == order]
    supported = len({jet.field for jet in leading}) == 1 and (order, len(axes)) in _KERNELS
    if not supported or jets_in(sp.Tuple(strength, *map(local.coefficient, leading))):
        raise InputError(_UNSUPPORTED)
    value = Jet(leading[0].field, (0,) * domain.dimension)
    offset = sp.Matrix([coordinate(axis) - position for axis, position in source.center.items()])
    size = float(np.sum(domain.half[axes] ** 2))
    kernel = _plate if order == 4 else _diffusion
    part = kernel(local, value, strength, offset, size, periodic_time)
    # This is zero inside the core. A `Positive` would say the same, and would draw a cut.
    excess = offset.dot(offset) - CORE**2 * size
    return value.field, Where(excess + sp.sqrt(excess**2), part, 0)


def _plate(
    local: _Local, value: Jet, strength: sp.Expr, offset: sp.Matrix, size: float, _: bool
) -> sp.Expr:
    x, y = local.source.center
    stiffness = [local.coefficient(value.along(x, n).along(y, 4 - n)) for n in range(5)]
    ratios = np.array([local.number(each) for each in stiffness])
    if not ratios[0] or not np.allclose(ratios / ratios[0], [1, 0, 2, 0, 1]):
        raise InputError(_UNSUPPORTED)
    _steps_in_time(strength, local.domain, allowed=False)
    squared = offset.dot(offset)
    return -strength / stiffness[0] * squared * sp.log(squared / size) / (16 * np.pi)


def _diffusion(
    local: _Local, value: Jet, strength: sp.Expr, offset: sp.Matrix, size: float, periodic: bool
) -> sp.Expr:
    """Return the singular part for `A : grad(grad(u)) + b . grad(u) + c u_t + strength delta`."""
    domain, center, time = local.domain, local.source.center, local.domain.time
    matrix = sp.Matrix(
        [
            [local.coefficient(value.along(i).along(j)) / (1 + (i != j)) for j in center]
            for i in center
        ]
    )
    eigenvalues = np.linalg.eigvalsh([list(map(local.number, row)) for row in matrix.tolist()])
    if eigenvalues[0] * eigenvalues[-1] <= 0:
        raise InputError(_UNSUPPORTED)
    sign = int(np.sign(eigenvalues[0]))
    determinant = (sign * matrix).det(method="laplace")
    stretched = (sign * matrix).adjugate(method="laplace") * offset / determinant
    squared = offset.dot(stretched)
    rate, drift = sp.S.Zero, [local.coefficient(value.along(axis)) for axis in center]
    if time is not None:
        rate = local.coefficient(value.along(time))
        speeds = (position.diff(coordinate(time)) for position in center.values())
        drift = [b - rate * speed for b, speed in zip(drift, speeds, strict=True)]
    # This factor cancels the leading term that the drift would leave in the regular part's source.
    known = sp.Matrix([0 if jets_in(b) else b for b in drift])
    factor = (1 - sign * known.dot(stretched) / 2) * sign / (4 * np.pi * sp.sqrt(determinant))
    wave = time is not None and local.coefficient(value.along(time, 2)) != 0
    spreads = not (periodic or wave or jets_in(rate)) and local.number(-sign * rate) > 0
    steps = _steps_in_time(strength, domain, allowed=spreads)
    if not spreads:
        far = size / float(np.abs(eigenvalues).mean())
        return strength * factor * (-sp.log(squared / far) if len(center) == 2 else squared**-0.5)
    assert time is not None
    t = coordinate(time)

    def since(start: float) -> sp.Expr:
        """Return the answer to a unit source that is switched on at `start`."""
        ratio = -sign * rate * squared / (4 * (t - start))
        spread = ExponentialIntegral(ratio) if len(center) == 2 else sp.erfc(sp.sqrt(ratio))
        return Where(Positive(t - start), spread / squared ** sp.Rational(len(center) - 2, 2), 0)

    steady = strength - sp.Add(*(step * Positive(t - start) for start, step in steps.items()))
    later = (step * since(start) for start, step in steps.items())
    return factor * sp.Add(steady * since(float(domain.lower[time])), *later)


def _steps_in_time(strength: sp.Expr, domain: Domain, allowed: bool) -> dict[float, sp.Expr]:
    """Return the times at which a source's strength jumps, and by how much."""
    steps = {}
    for level in switches(strength, kinks=False):
        time = domain.time or 0
        t = coordinate(time)
        if not (allowed and axes_in(level) == [time] and not varies(level.diff(t))):
            raise InputError(
                "a point source's strength may jump only at fixed times, and only under "
                "diffusion; smooth the step, as with tanh"
            )
        start = float(-level.xreplace({t: 0}) / level.diff(t))
        if domain.lower[time] < start < domain.upper[time]:
            before, after = (sp.Float(start + side * domain.half[time]) for side in (-1e-12, 1e-12))
            steps[start] = strength.xreplace({t: after}) - strength.xreplace({t: before})
    return steps


def at_sources(part: sp.Expr, points: Array) -> Array:
    """Tell which points, in the user's units, lie in the core of a source of this singular part."""
    terms = (term.as_coeff_Mul()[1] for term in sp.Add.make_args(part))
    cores = (term.args[0] for term in terms if isinstance(term, Where))
    return np.any([np.zeros(len(points)), *(evaluate(core, points) == 0 for core in cores)], axis=0)


def singular_jet(singular_part: Sequence[sp.Expr], jet: Jet) -> sp.Expr:
    """Return the derivative of a field's singular part that `jet` names."""
    steps = (coordinate(axis) for axis, count in enumerate(jet.orders) for _ in range(count))
    return reduce(lambda part, step: part.diff(step), steps, singular_part[jet.field])


def with_singular(
    expression: sp.Expr, singular_part: Sequence[sp.Expr], apart: bool = True
) -> sp.Expr:
    """Return an expression of the whole fields as one of their regular parts.

    Unless its two sides are `apart`, both take the singular part at one point, where it cancels.
    """
    return expression.xreplace(
        {
            jet.symbol: jet.symbol + on_side(singular_jet(singular_part, jet), jet.side * apart)
            for jet in jets_in(expression)
            if jet.field < len(singular_part) and singular_part[jet.field] != 0
        }
    )
