"""The reference solution, which is only ever used to report errors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located, quoted, suggestion
from adaptive_dd.expressions.form import evaluate
from adaptive_dd.expressions.operations import number, scalar
from adaptive_dd.expressions.parser import parse, parse_number
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.expressions.symbols import has_normal, jets_in
from adaptive_dd.geometry.domain import Domain
from adaptive_dd.geometry.positions import FieldsAt, positions_of, unit_points
from adaptive_dd.problem.data.samples import FILE_KEYS, Samples, read_samples
from adaptive_dd.problem.reading.source import Source

LOG2_FORMULA_POINTS = 17
_BLOCK = 2**18
_OUTSIDE = 1e-5
"""Meshes are written with few digits, so nodes this far outside still count as inside."""


@dataclass(frozen=True, eq=False)
class Reference:
    """Known values of some `fields`, as formulas or as a table.

    `values` holds the true values of outputs and unknown constants, and `functions` the formulas
    of unknown functions. A reference that gives only those has no `fields`. If the fields are so
    many `modes`, each may have either sign. Formulas are in the user's coordinates.
    """

    domain: Domain
    fields: tuple[int, ...]
    formulas: dict[int, sp.Expr] = field(default_factory=dict)
    table: tuple[Array, Array] | None = None
    warnings: tuple[str, ...] = ()
    values: dict[str, float] = field(default_factory=dict)
    functions: dict[str, sp.Expr] = field(default_factory=dict)
    modes: int = 0

    @cached_property
    def samples(self) -> tuple[Array, Array]:
        """Points (n, d) in unit coordinates, and values (n, fields) in the user's units.

        A value is NaN where that field is not known, as outside the region in which it exists.
        """
        return self._samples(None)

    def _samples(self, fields_at: FieldsAt) -> tuple[Array, Array]:
        """Where a range is unknown, a table holds the user's positions until a solution is seen."""
        if self.table and self.domain.map.is_unknown:
            points = unit_points(self.table[0], self.domain, fields_at)
            inside = self.domain.is_near(np.nan_to_num(points, nan=2.0), _OUTSIDE)
            return points[inside], self.table[1][inside]
        if self.table:
            return self.table
        if not self.fields:
            return np.zeros((0, self.domain.dimension)), np.zeros((0, 0))
        points = self.domain.spread(LOG2_FORMULA_POINTS, seed=1)
        where = positions_of(points, self.domain, fields_at)
        values = np.column_stack([evaluate(self.formulas[k], where) for k in self.fields])
        values[~np.isfinite(values)] = np.nan
        usable = ~np.isnan(values).all(axis=1)
        return points[usable], values[usable]

    def errors(
        self, predict: Callable[[Array], Array], exists: Callable[[Array], Array] | None = None
    ) -> tuple[float, dict[int, float]]:
        """Return the relative L2 error over all known fields together, and that of each.

        `exists(points)` tells where each field of the problem exists, shape (n, fields), and only
        those values count. A NaN that `predict` gives anywhere else makes the error NaN.
        """
        points, values = self._samples(predict) if self.domain.map.is_unknown else self.samples
        if not self.fields:
            return np.nan, {}
        counted = ~np.isnan(values)
        if exists:
            counted &= exists(points)[:, self.fields]
        predicted = predict(points)
        ours = predicted[:, self.fields]
        if self.modes:
            mode_of = np.array(self.fields) * self.modes // predicted.shape[1]
            ours = (
                ours * np.sign(np.bincount(mode_of, (ours * values).sum(0, where=counted)))[mode_of]
            )
        misses = np.square(ours - values).sum(axis=0, where=counted)
        norms = np.square(values).sum(axis=0, where=counted)
        with np.errstate(all="ignore"):
            each = np.sqrt(misses / norms).tolist()
            total = float(np.sqrt(misses.sum() / norms.sum()))
        return total, dict(zip(self.fields, each, strict=True))


def read_reference(
    given: dict[str, Any], scope: Scope, domain: Domain, source: Source
) -> Reference:
    """Read the `[reference]` table."""
    from_file = "file" in given and "file" not in scope.fields
    allowed = FILE_KEYS if from_file else scope.fields
    for key in given:
        if key not in allowed:
            hint = suggestion(key, [*allowed, "file"])
            raise InputError(f"unknown key {quoted(key)}{hint or '; give formulas or a file'}")
    if not from_file:
        formulas = {scope.fields.index(name): _formula(text, scope) for name, text in given.items()}
        return Reference(domain, tuple(sorted(formulas)), formulas)
    samples = read_samples(given, scope, source, scope.fields)
    with located(given["file"]):
        return _cleaned(given["file"], domain, samples)


def _formula(given: Any, scope: Scope) -> sp.Expr:
    if isinstance(given, bool) or not isinstance(given, str | int | float):
        raise InputError(f"{quoted(given)} is no formula")
    if not isinstance(given, str):
        return number(parse_number(given, scope))
    formula = scalar(parse(given, scope).value)
    if jets_in(formula) or has_normal(formula):
        raise InputError(f"{quoted(given)} may depend only on the coordinates")
    return formula


def _cleaned(name: str, domain: Domain, samples: Samples) -> Reference:
    """Drop the rows that cannot be used, and say how many there were."""
    points, values = samples.points, samples.values
    values[~np.isfinite(values)] = np.nan
    usable = np.all(np.isfinite(points), axis=1) & np.any(np.isfinite(values), axis=1)
    inside = usable.copy()
    for start in range(0, len(points), _BLOCK):
        block, rows = points[start : start + _BLOCK], inside[start : start + _BLOCK]
        if domain.map.is_unknown:
            break
        block[:] = unit_points(block, domain)
        rows[rows.copy()] = domain.is_near(block[rows], _OUTSIDE)
    if not inside.any():
        raise InputError(
            "none of its rows holds numbers inside the domain; are the units the same?"
        )
    dropped = {"are not numbers": ~usable, "lie outside the domain": usable & ~inside}
    warnings = [
        f"{name}: {rows.sum()} of {len(rows)} reference rows {why}, and were dropped"
        for why, rows in dropped.items()
        if rows.any()
    ]
    if not inside.all():
        points, values = points[inside], values[inside]
    known = ~np.isnan(values).all(axis=0)
    fields = tuple(np.array(samples.found)[known].tolist())
    table = points, values if known.all() else values[:, known]
    return Reference(domain, fields, table=table, warnings=(*warnings, *samples.notes))
