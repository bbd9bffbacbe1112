"""The reference solution, which is only ever used to report errors."""

import re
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
from adaptive_dd.problem.source import Source
from adaptive_dd.readers import grids
from adaptive_dd.readers.tables import Table, find_name, missing_name, read_table

LOG2_FORMULA_POINTS = 17
_OUTSIDE = 1e-5
"""Meshes are written with few digits, so nodes this far outside still count as inside."""


@dataclass(frozen=True, eq=False)
class Reference:
    """Known values of some `fields`, as formulas or as a table."""

    domain: Domain
    fields: tuple[int, ...]
    formulas: dict[int, sp.Expr] = field(default_factory=dict)
    table: tuple[Array, Array] | None = None
    warnings: tuple[str, ...] = ()

    @cached_property
    def samples(self) -> tuple[Array, Array]:
        """Points (n, d) in unit coordinates, and values (n, fields) in the user's units."""
        if self.table:
            return self.table
        points = self.domain.spread(LOG2_FORMULA_POINTS, seed=1)
        where = self.domain.to_user(points)
        values = np.column_stack([evaluate(self.formulas[k], where) for k in self.fields])
        finite = np.isfinite(values).all(axis=1)
        return points[finite], values[finite]

    def errors(self, predict: Callable[[Array], Array]) -> tuple[float, dict[int, float]]:
        """Return the relative L2 error over all known fields together, and that of each."""
        points, values = self.samples
        misses = np.square(predict(points)[:, self.fields] - values).sum(axis=0)
        norms = np.square(values).sum(axis=0)
        with np.errstate(all="ignore"):
            each = np.sqrt(misses / norms).tolist()
            total = float(np.sqrt(misses.sum() / norms.sum()))
        return total, dict(zip(self.fields, each, strict=True))


def read_reference(
    given: dict[str, Any], scope: Scope, domain: Domain, source: Source
) -> Reference:
    """Read the `[reference]` table."""
    from_file = "file" in given and "file" not in scope.fields
    allowed = ("file", "columns", "axes") if from_file else scope.fields
    for key in given:
        if key not in allowed:
            hint = suggestion(key, [*allowed, "file"])
            raise InputError(f"unknown key {quoted(key)}{hint or '; give formulas or a file'}")
    if not from_file:
        formulas = {scope.fields.index(name): _formula(text, scope) for name, text in given.items()}
        return Reference(domain, tuple(sorted(formulas)), formulas)
    if not isinstance(given["file"], str):
        raise InputError("`file` must be a file's name")
    with located(given["file"]):
        fields, points, values = _read_file(given, scope, source.file(given["file"]))
        return _cleaned(given["file"], domain, fields, domain.to_unit(points), values)


def _formula(given: Any, scope: Scope) -> sp.Expr:
    if isinstance(given, bool) or not isinstance(given, str | int | float):
        raise InputError(f"{quoted(given)} is no formula")
    if not isinstance(given, str):
        return number(parse_number(given, scope))
    formula = scalar(parse(given, scope).value)
    if jets_in(formula) or has_normal(formula):
        raise InputError(f"{quoted(given)} may depend only on the coordinates")
    return formula


def _read_file(
    given: dict[str, Any], scope: Scope, content: bytes
) -> tuple[tuple[int, ...], Array, Array]:
    renamed, order = given.get("columns", {}), given.get("axes")
    ours = [*scope.coordinates, *scope.fields]
    if not isinstance(renamed, dict) or not all(isinstance(v, str) for v in renamed.values()):
        raise InputError('write columns = { our_name = "the file\'s name" }')
    for name in renamed.keys() - set(ours):
        raise InputError(
            f"columns: {quoted(name)} is no coordinate or field{suggestion(name, ours)}"
        )
    if order is not None and (
        not isinstance(order, list) or sorted(map(str, order)) != sorted(scope.coordinates)
    ):
        raise InputError(f"`axes` must list {', '.join(scope.coordinates)}, each once")
    if not content:
        raise InputError("the file is empty")
    names = [renamed.get(name, name) for name in ours]
    suffix = given["file"].lower().rsplit(".", 1)[-1]
    if suffix in ("npz", "mat"):
        arrays = grids.read_npz(content) if suffix == "npz" else grids.read_mat(content)
        header, column = _named(arrays)
    else:
        table = read_table(content, names)
        header, column = _unfolded(table, names[scope.time] if scope.time is not None else None)
    found = [find_name(name, header) for name in names]
    # A column that one name matches exactly is not also another's in a different case (T and t).
    found = [
        None if k is not None and header[k] != name and header[k] in names else k
        for name, k in zip(names, found, strict=True)
    ]
    d = len(scope.coordinates)
    fields = tuple(k for k, index in enumerate(found[d:]) if index is not None)
    for k, (name, index) in enumerate(zip(names, found, strict=True)):
        if index is None and (k < d or ours[k] in renamed or not fields):
            raise InputError(
                f'{missing_name(name, header)}; map it by columns = {{ {ours[k]} = "..." }}'
            )
    columns = [column(index) for index in found if index is not None]
    axes = [scope.coordinates.index(name) for name in order] if order else None
    return fields, *grids.as_points(columns[:d], columns[d:], axes)


def _named(arrays: dict[str, Array]) -> tuple[list[str], Callable[[int], Array]]:
    names = list(arrays)
    return names, lambda index: grids.real(names[index], arrays[names[index]])


def _unfolded(table: Table, time: str | None) -> tuple[list[str], Callable[[int], Array]]:
    """Turn COMSOL's wide form, with a column for each time, into one row for each point."""
    pattern = re.compile(rf"@.*\b(?:t|{re.escape(time or 't')})=([-+.\deE]+)")
    stamps = [pattern.search(name) for name in table.header]
    if time is None or not any(stamps):
        return table.header, table.numbers
    try:
        times = sorted({float(stamp[1]) for stamp in stamps if stamp})
    except ValueError:
        raise InputError("a time in its header is not a number") from None
    columns: dict[str, dict[float, Array]] = {time: {t: np.full(len(table.rows), t) for t in times}}
    for index, (name, stamp) in enumerate(zip(table.header, stamps, strict=True)):
        values = table.numbers(index)
        by_time = columns.setdefault(name.split("@")[0].strip(), {})
        by_time.update(dict.fromkeys([float(stamp[1])] if stamp else times, values))
    absent = np.full(len(table.rows), np.nan)
    joined = [np.concatenate([c.get(t, absent) for t in times]) for c in columns.values()]
    return list(columns), joined.__getitem__


def _cleaned(
    name: str, domain: Domain, fields: tuple[int, ...], points: Array, values: Array
) -> Reference:
    finite = np.isfinite(points.sum(axis=1) + values.sum(axis=1))
    inside = finite.copy()
    inside[finite] = domain.is_near(points[finite], _OUTSIDE)
    if not inside.any():
        raise InputError(
            "none of its rows holds numbers inside the domain; are the units the same?"
        )
    dropped = {"are not numbers": ~finite, "lie outside the domain": finite & ~inside}
    warnings = tuple(
        f"{name}: {rows.sum()} of {len(rows)} reference rows {why}, and were dropped"
        for why, rows in dropped.items()
        if rows.any()
    )
    return Reference(domain, fields, table=(points[inside], values[inside]), warnings=warnings)
