"""Scales for fields, equations and conditions, from the problem's own data.

Every rule is a ratio of like quantities, so a change of units changes nothing after scaling.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array, rms
from adaptive_dd.errors import InputError, located, quoted, suggestion
from adaptive_dd.expressions.form import Form, PlacedForm, compiled, evaluate
from adaptive_dd.expressions.parser import parse_number
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.expressions.symbols import Jet, Partial, jets_in, on_side
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.patches import NUDGE
from adaptive_dd.problem.data.observations import Observations
from adaptive_dd.problem.reading.names import real_names
from adaptive_dd.problem.statements.conditions import Condition
from adaptive_dd.problem.statements.formulas import Formulas
from adaptive_dd.problem.statements.point_sources import sheets_in

WAVENUMBER = 2.0
"""What a derivative multiplies the smoothest errors by, in unit coordinates."""

_STATES = np.array([[0.9, -0.7, 0.5, -0.3], [-0.6, 0.8, 0.4, -0.9], [0.3, 0.6, -0.9, -0.7]])
_SMEAR = 0.05
_MODES = {1: 48, 2: 12, 3: 6, 4: 4, 5: 3, 6: 2}


@dataclass(frozen=True, eq=False)
class Scales:
    """field = offset + size * scaled field, and coordinate = center + half * unit coordinate.

    `given` tells, for each field, whether the user set its scale, which nothing may then replace.
    """

    offsets: Array
    sizes: Array
    half: Array
    given: Array

    def factors(self, jets: Sequence[Jet]) -> tuple[Array, Array]:
        """Return a and b, each (jets, 1), such that the user's jets are a + b * scaled jets."""
        offsets = [0.0 if jet.order else self.offsets[jet.field] for jet in jets]
        factors = [self.sizes[jet.field] / np.prod(self.half**jet.orders) for jet in jets]
        return np.array(offsets)[:, None], np.array(factors)[:, None]

    def coefficients(self, form: Form, placed: PlacedForm) -> Array:
        """Return the typical |d form / d scaled jet| at each point, shape (jets, n)."""
        offsets, factors = self.factors(form.jets)
        if form.linear:
            return np.abs(placed.slopes(offsets)) * factors
        fields = [(jet.field + jet.order) % len(_STATES) for jet in form.jets]
        slopes = np.array(
            [placed.slopes(offsets + factors * state[:, None]) for state in _STATES[fields].T]
        )
        finite = np.isfinite(slopes)
        squares = np.square(np.where(finite, slopes * factors, 0))
        return np.sqrt(squares.sum(axis=0) / np.maximum(finite.sum(axis=0), 1))

    def response(self, form: Form, placed: PlacedForm) -> Array:
        """Return how much a smooth error of size 1 changes the form at each point, shape (n,)."""
        growth = WAVENUMBER ** np.array([jet.order for jet in form.jets])
        return growth @ self.coefficients(form, placed)


def read_scales(table: Mapping[str, Any], scope: Scope) -> Array:
    """Return the offsets and sizes that `[scales]` sets, shape (2, fields), with NaN elsewhere."""
    chosen = np.full((2, len(scope.fields)), np.nan)
    for name, given in table.items():
        if name not in (*scope.fields, *scope.complex_fields):
            raise InputError(f"{quoted(name)} is no field{suggestion(name, scope.fields)}")
        parts = given if isinstance(given, list) else [0, given]
        with located(f"`{name}`"):
            if len(parts) != 2 or not all(type(part) in (int, float, str) for part in parts):
                raise InputError("give a size, such as 1e-4, or a range, such as [293, 2300]")
            low, high = (parse_number(part, scope) for part in parts)
            if not 1e-100 < high - low < 1e100:
                raise InputError("a size must be above zero, and a range must rise")
        is_range = isinstance(given, list)
        scale = ((high + low) / 2, (high - low) / 2) if is_range else (np.nan, high)
        for part in real_names(name, scope):
            chosen[:, scope.fields.index(part)] = scale
    return chosen


def choose_scales(
    chosen: Array, formulas: Formulas, observations: Observations | None, domain: Domain
) -> Scales:
    """Size each field by its given values, then by fluxes and sources, then by balance.

    `chosen` holds the user's own offsets and sizes, from `read_scales`, and those stay.
    """
    points = domain.spread(13)
    forms = (compiled(_smeared(equation, domain)) for equation in formulas.equations)
    interior = [(form, form.at([domain.to_user(points)])) for form in forms]
    boundary, places = [], []
    conditions = [*formulas.conditions, *_one_sided(formulas)]
    for condition in conditions:
        where, normals = condition.sample(256)
        form = compiled(condition.residual)
        sides = [domain.to_user(side) for side in condition.sides(where)]
        boundary.append((form, form.at(sides, domain.normals_to_user(normals))))
        places.append(sides[0])
    found = np.array(_given_values(chosen.shape[1], boundary, observations, domain.half))
    offsets, given = np.where(np.isnan(chosen), found, chosen)
    fixed = ~np.isnan(chosen[1])
    # The regular part need not be known better than a small share of the singular part.
    singular = (evaluate(part, domain.to_user(points)) for part in formulas.singular_part)
    spread = (
        (lambda part: np.median(np.abs(part))) if domain.map else np.std
    )  # A growth is endless.
    given = np.where(fixed, given, np.fmax(given, [0.1 * spread(part) for part in singular]))
    sizes = given
    for _ in range(3):  # Nonlinear coefficients depend on the sizes themselves.
        scales = Scales(offsets, _completed(sizes, offsets), domain.half, fixed)
        sizes = given.copy()
        for (form, placed), where in zip(boundary, places, strict=True):
            # Toward infinity the map makes the coefficients vanish, which is no poor conductor.
            in_reach = () if domain.map.far_ends else interior
            contrast = max((_contrast(*each, where, scales) for each in in_reach), default=1.0)
            field, size = _forced_by_flux(form, placed, scales)
            if not (given[field] and len({jet.field for jet in form.jets}) > 1):
                _raise_to(sizes, field, size * contrast)
        for form, placed in interior:
            field, size = _forced_by_source(form, placed, scales, points, domain)
            if form.linear or not given[field]:
                _raise_to(sizes, field, size)
                _raise_to(sizes, field, _forced_in_bulk(form, placed, conditions, scales, domain))
        sizes = _balanced(np.where(fixed, given, sizes), interior, scales)
    return Scales(offsets, np.where(fixed, given, _completed(sizes, offsets)), domain.half, fixed)


def _one_sided(formulas: Formulas) -> Iterator[Condition]:
    """Yield the conditions between regions that read one side alone, as on a wall."""
    for between in formulas.between:
        if len({jet.side for jet in jets_in(between.residual)}) == 1:
            edge = formulas.laws.regions.edges[between.regions]
            yield Condition(between.text, on_side(between.residual, 0), edge, {})


def _smeared(equation: sp.Expr, domain: Domain) -> sp.Expr:
    """Widen each source on a surface so that sample points see it, for the scales alone."""

    def widened(step: sp.Expr) -> sp.Expr:
        level = step.args[0].args[0]
        width = _SMEAR * rms(np.nan_to_num(evaluate(level, domain.to_user(domain.spread(8)))))
        return Partial(sp.tanh(level / width) / 2, step.args[1])

    return equation.xreplace({step: widened(step) for step in sheets_in(equation)})


def _raise_to(sizes: Array, field: int, size: float) -> None:
    if np.isfinite(size):
        sizes[field] = max(sizes[field], size)


def _completed(sizes: Array, offsets: Array) -> Array:
    fallback = np.where(offsets != 0, np.abs(offsets), 1.0)
    return np.where(sizes > 1e-12 * np.abs(offsets), sizes, fallback)


def _given_values(
    count: int,
    boundary: list[tuple[Form, PlacedForm]],
    observations: Observations | None,
    half: Array,
) -> tuple[Array, Array]:
    """Return the middle and half the range of the values given or measured for each field."""
    values: list[list[Array]] = [[] for _ in range(count)]
    for field, measured in enumerate(observations.values.T if observations else ()):
        values[field] += [measured[np.isfinite(measured)]] * int(np.isfinite(measured).any())
    for robin in (False, True):
        stated = [np.concatenate(found).mean() if found else None for found in values]
        for form, placed in boundary:
            first = form.jets[0]
            one_field = {(jet.field, jet.side) for jet in form.jets} == {(first.field, 0)}
            if one_field and not first.order and (len(form.jets) > 1) == robin:
                zero = np.zeros((len(form.jets), 1))
                with np.errstate(all="ignore"):
                    found = -placed.values(zero) / placed.slopes(zero)[0]
                if not form.linear:
                    found = _newton(placed, len(form.jets))
                if robin and (base := stated[first.field]) is not None:
                    # A weak exchange brings the field only part of the way to the ambient value.
                    unit = Scales(np.full(count, base), np.ones(count), half, np.zeros(count, bool))
                    pulls = unit.coefficients(form, placed)
                    found = base + (found - base) * pulls[0] / (pulls.sum(axis=0) + 1e-300)
                if np.isfinite(found).any():
                    values[first.field].append(found[np.isfinite(found)])
    joined = [np.concatenate(found) if found else np.zeros(1) for found in values]
    low, high = np.array([v.min() for v in joined]), np.array([v.max() for v in joined])
    return (high + low) / 2, (high - low) / 2


def _newton(placed: PlacedForm, jets: int) -> Array:
    """Solve a nonlinear condition for the field's value, with its derivatives at zero."""
    state = np.zeros((jets, len(placed.values(np.ones((jets, 1))))))
    state[0] = 1.0
    with np.errstate(all="ignore"):
        for _ in range(100):
            step = placed.values(state) / placed.slopes(state)[0]
            state[0] -= step
    return np.where(np.abs(step) <= 1e-9 * np.abs(state[0]), state[0], np.nan)


def _forced_by_flux(form: Form, placed: PlacedForm, scales: Scales) -> tuple[int, float]:
    """Return the field that a condition on derivatives drives, and the size that it forces."""
    order = max(jet.order for jet in form.jets)
    if not order:
        return form.jets[0].field, 0.0
    # A traction holds several fields. It drives the one that it holds most stiffly.
    coefficients = scales.coefficients(form, placed)
    fields = np.array([jet.field for jet in form.jets])
    stiffness = np.nan_to_num(coefficients).mean(axis=1) / scales.sizes[fields]
    field = int(fields[np.argmax(np.where([j.order == order for j in form.jets], stiffness, -1))])
    forcing = placed.values(scales.factors(form.jets)[0])
    with np.errstate(all="ignore"):
        size = np.max(np.abs(forcing) / coefficients[fields == field].sum(axis=0))
    return field, float(size * scales.sizes[field])


def _contrast(form: Form, placed: PlacedForm, where: Array, scales: Scales) -> float:
    """Return how much steeper than at `where` a flux makes a field in the poorest conductor."""
    if not form.piecewise:
        return 1.0
    leading = np.argmax([jet.order for jet in form.jets])
    here, inside = (scales.coefficients(form, p)[leading] for p in (form.at([where]), placed))
    with np.errstate(all="ignore"):
        ratio = float(np.mean(here) * np.mean(1 / inside))  # Resistances in series add up.
    return ratio if 1 < ratio < np.inf else 1.0


def _forced_by_source(
    form: Form, placed: PlacedForm, scales: Scales, points: Array, domain: Domain
) -> tuple[int, float]:
    """Return the field that an equation drives, and the size of its answer to the source.

    The source is expanded in sines and each is divided by the operator's symbol, so a tall, narrow
    source counts for as little as it does in the solution.
    """
    field = max(form.jets, key=lambda jet: jet.order).field
    source = placed.values(scales.factors(form.jets)[0])
    source = np.where(np.isfinite(source), source, 0)
    if not source.any():
        return field, 0.0
    d = domain.dimension
    waves = np.arange(1, _MODES[d] + 1) * np.pi / 2
    sines = [np.sqrt(2) * np.sin(np.outer(points[:, axis] + 1, waves)) for axis in range(d)]
    products = reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), sines)
    amplitudes = source @ products * domain.share / len(points)
    grid = np.stack(np.meshgrid(*[waves] * d, indexing="ij"), axis=-1).reshape(-1, d)
    coefficients = np.nanmedian(scales.coefficients(form, placed), axis=1)
    symbol = sum(
        coefficient * np.prod(grid**jet.orders, axis=1)
        for jet, coefficient in zip(form.jets, coefficients, strict=True)
        if jet.field == field
    )
    with np.errstate(all="ignore"):
        return field, float(np.linalg.norm(amplitudes / symbol) * scales.sizes[field])


def _forced_in_bulk(
    form: Form, placed: PlacedForm, conditions: Sequence[Condition], scales: Scales, domain: Domain
) -> float:
    """Return the uniform rise at which a body loses what it gains, if no wall holds its value.

    Behind a weak exchange, such as air cooling, that rise is far above any difference inside.
    """
    leading = max(form.jets, key=lambda jet: jet.order)
    own = np.array([jet.field == leading.field for jet in form.jets])
    orders = np.array([jet.order for jet in form.jets])
    if leading.order != 2 or domain.time is not None or not form.linear:
        return 0.0
    volume = 2**domain.dimension * domain.share
    gain = abs(np.nanmean(placed.values(scales.factors(form.jets)[0]))) * volume
    loss = np.nanmean(scales.coefficients(form, placed)[own & (orders == 0)].sum(axis=0)) * volume
    for condition in conditions:
        wall = compiled(condition.residual)
        if {jet.field for jet in wall.jets} != {leading.field}:
            continue
        if max(jet.order for jet in wall.jets) != 1 or condition.shift is not None:
            return 0.0
        points, normals = condition.sample(64)
        where = [domain.to_user(points - NUDGE * normals)]
        on_wall = wall.at(where, domain.normals_to_user(normals))
        pulls, is_value = scales.coefficients(wall, on_wall), [not jet.order for jet in wall.jets]
        across = np.array([np.prod(np.abs(normals) ** jet.orders, axis=1) for jet in form.jets])
        stiffness = (scales.coefficients(form, form.at(where)) * across)[own & (orders == 2)]
        area = sum(stratum.measure for each in condition.surfaces for stratum in each.strata())
        with np.errstate(all="ignore"):
            conductance = area * stiffness.sum(axis=0) / pulls[np.logical_not(is_value)].sum(axis=0)
            gain += np.mean(conductance * np.abs(on_wall.values(scales.factors(wall.jets)[0])))
            loss += np.mean(conductance * pulls[is_value].sum(axis=0))
    return float(gain / loss * scales.sizes[leading.field]) if loss > 0 else 0.0


def _balanced(sizes: Array, interior: list[tuple[Form, PlacedForm]], scales: Scales) -> Array:
    """Size the fields that no data reach so that their terms balance those of the others."""
    terms = np.zeros((len(interior), len(sizes)))
    for row, (form, placed) in zip(terms, interior, strict=True):
        coefficients = np.nan_to_num(scales.coefficients(form, placed))
        # Fields balance each other only where all of them act, which may be one thin region.
        fields = np.array([jet.field for jet in form.jets])
        coupled = np.all([coefficients[fields == k].any(axis=0) for k in set(fields)], axis=0)
        for field, coefficient in zip(fields, coefficients, strict=True):
            row[field] += rms(coefficient[coupled if coupled.any() else ...]) / scales.sizes[field]
    sizes = sizes.copy()
    for _ in sizes:
        known = (terms * sizes).max(axis=1)
        for field in np.flatnonzero(sizes == 0):
            linked = (known > 0) & (terms[:, field] > 0)
            if linked.any():
                sizes[field] = np.exp(np.log(known[linked] / terms[linked, field]).mean())
    return sizes
