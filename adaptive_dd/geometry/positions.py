"""Points as the user gives them and as the solvers take them, where a range is endless or varies.

A range that is unknown is read from a solution, through `fields_at`, or else stands at its guess.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.expressions.form import compiled
from adaptive_dd.geometry.domain import Domain

FieldsAt: TypeAlias = Callable[[Array], Array] | None
"""From points (n, d) in unit coordinates to all the fields (n, fields), in the user's units."""


def _values(formula: sp.Expr, at: Array, unit: Array, domain: Domain, fields_at: FieldsAt) -> Array:
    form = compiled(formula)
    if form.jets and fields_at and len(unit):
        fields = fields_at(np.clip(np.nan_to_num(unit), -1, 1)).T
        return form.at([at]).values([fields[jet.field] for jet in form.jets])
    return form.at([at]).values([domain.map.guesses[jet.field] for jet in form.jets])


def positions_of(unit: Array, domain: Domain, fields_at: FieldsAt = None) -> Array:
    """Return points (n, d) in unit coordinates as the user's positions, which may be infinite."""
    in_box = domain.to_user(unit)
    positions = in_box.copy()
    for axis in domain.map.stretches:
        positions[:, axis] = _values(domain.map.position(axis), in_box, unit, domain, fields_at)
    return positions


def unit_points(positions: Array, domain: Domain, fields_at: FieldsAt = None) -> Array:
    """Return the user's positions (n, d) in unit coordinates. Those outside stay outside."""
    in_box, stretched = np.array(positions, float), list(domain.map.stretches)
    in_box[:, stretched] = domain.center[stretched]
    for axis in stretched:
        unit = domain.to_unit(in_box)
        in_box[:, axis] = _values(domain.map.inverse(axis), positions, unit, domain, fields_at)
    return domain.to_unit(in_box)


def place_text(point: Array, domain: Domain, digits: int = 4, fields_at: FieldsAt = None) -> str:
    """Return a point in unit coordinates as the user would write it."""
    position = positions_of(point[None], domain, fields_at)[0]
    position = np.where(np.abs(position) < 1e-6 * domain.half, 0, position)
    texts = [f"{name} = {x:.{digits}g}" for name, x in zip(domain.names, position, strict=True)]
    for axis, stretch in domain.map.stretches.items() if domain.map.is_unknown else ():
        if stretch.varies and not fields_at:
            texts[axis] = f"{domain.names[axis]} at {(point[axis] + 1) / 2:.0%} of its range"
    return ", ".join(texts)
