"""Read `[observations]`: measured values of the fields, which are data and so may steer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, quoted, suggestion
from adaptive_dd.expressions.parser import parse_number
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.geometry.positions import unit_points
from adaptive_dd.problem.data.samples import FILE_KEYS, read_samples
from adaptive_dd.problem.reading.names import Names, real_names
from adaptive_dd.problem.reading.source import Source
from adaptive_dd.problem.statements.equations import Equations

_OUTSIDE = 1e-5
"""Positions are written with few digits, so a sensor this far outside counts as on the boundary."""


@dataclass(frozen=True, eq=False)
class Observations:
    """`points` (n, d) in unit coordinates, and `values` (n, fields) in the user's units.

    A value that was not measured is NaN. `noise` (fields,) is the standard deviation of one
    measurement, and NaN where the file leaves it to be estimated.
    """

    points: Array
    values: Array
    noise: Array
    warnings: tuple[str, ...]

    @property
    def counts(self) -> Array:
        """The number of measurements of each field."""
        return np.isfinite(self.values).sum(axis=0)


def read_observations(
    given: dict[str, Any], names: Names, equations: Equations, source: Source
) -> Observations:
    scope, domain, known = names.scope, names.domain, (*FILE_KEYS, "noise")
    for key in given.keys() - set(known):
        raise InputError(f"unknown key {quoted(key)}{suggestion(key, known)}")
    if "file" not in given:
        raise InputError("it needs a `file`, with the coordinates and any of the fields")
    noise = _noise(given.get("noise", {}), scope)
    samples = read_samples(given, scope, source, scope.fields)
    points = unit_points(samples.points, domain)
    values = np.full((len(points), len(scope.fields)), np.nan)
    values[:, samples.found] = np.where(np.isfinite(samples.values), samples.values, np.nan)
    placed: Array = np.isfinite(points.sum(axis=1))
    inside = placed.copy()
    inside[placed] = domain.is_near(points[placed], _OUTSIDE)
    misplaced = np.zeros(values.shape, bool)
    misplaced[inside] = np.isfinite(values[inside]) & ~equations.exists(points[inside])
    values[misplaced] = np.nan
    kept = inside & np.isfinite(values).any(axis=1)
    if not kept.any():
        raise InputError(
            f"{given['file']}: none of its rows holds a measurement inside the domain; "
            "are the units the same?"
        )
    dropped: dict[str, Any] = {
        "lack a coordinate": ~placed,
        "lie outside the domain": placed & ~inside,
        "give a field where it does not exist": misplaced.any(axis=1),
    }
    warnings = tuple(
        f"{given['file']}: {rows.sum()} of {len(rows)} observed rows {why}, and were dropped"
        for why, rows in dropped.items()
        if rows.any()
    )
    return Observations(points[kept], values[kept], noise, (*samples.notes, *warnings))


def _noise(given: Any, scope: Scope) -> Array:
    if isinstance(given, list):
        if len(given) != len(scope.fields):
            raise InputError(f"`noise` needs one number for each of {', '.join(scope.fields)}")
        given = dict(zip(scope.fields, given, strict=True))
    noise = np.full(len(scope.fields), np.nan)
    by_field = given if isinstance(given, dict) else dict.fromkeys(scope.fields, given)
    for name, value in by_field.items():
        if name not in (*scope.fields, *scope.complex_fields):
            raise InputError(f"noise: {quoted(name)} is no field{suggestion(name, scope.fields)}")
        if type(value) not in (int, float, str) or (size := parse_number(value, scope)) <= 0:
            raise InputError(
                f"`noise` is a standard deviation, so it must be above zero, not {quoted(value)}; "
                "leave it out to have it estimated"
            )
        noise[[scope.fields.index(part) for part in real_names(name, scope)]] = size
    return noise
