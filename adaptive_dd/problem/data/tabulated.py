"""Read `[tables]`: a file's column as a function of coordinates or fields."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located, quoted, suggestion
from adaptive_dd.expressions.lookups import refuse_bad_arguments
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.problem.data.interpolants import DEGREES, Interpolant, grid_axes, interpolant
from adaptive_dd.problem.data.samples import FILE_KEYS, read_samples
from adaptive_dd.problem.reading.source import Source

_SLACK = 1e-6
"""Files are written with few digits, so a table reaches this share of its range past its ends."""
_HULL_SLACK = 1e-2
"""Points on a curved edge leave slivers outside their hull, which are not worth a warning."""


@dataclass(frozen=True, eq=False)
class Tabulated:
    """A function of the arguments `of`, through `values` (n,) at different `points` (n, k).

    Everything is in the user's units. Beyond its range the function keeps its value at the edge.
    """

    name: str
    of: tuple[str, ...]
    interpolation: str
    points: Array
    values: Array
    notes: tuple[str, ...] = ()

    @cached_property
    def lower(self) -> Array:
        return self.points.min(axis=0)

    @cached_property
    def upper(self) -> Array:
        return self.points.max(axis=0)

    @cached_property
    def fingerprint(self) -> str:
        data = self.interpolation.encode() + self.points.tobytes() + self.values.tobytes()
        return hashlib.sha256(data).hexdigest()[:16]

    @property
    def smoothness(self) -> int:
        """The order of the highest continuous derivative, or -1 if the values jump."""
        return DEGREES[self.interpolation] - 1

    @cached_property
    def knots(self) -> tuple[Array, ...]:
        """The grid's lines along each argument, or none if the points are scattered."""
        return grid_axes(self.points) or (np.zeros(0),) * len(self.of)

    @property
    def breaks(self) -> tuple[Array, ...]:
        """The positions along each argument, inside the range, of the jumps or the kinks."""
        if self.interpolation == "nearest":
            return tuple((knots[1:] + knots[:-1]) / 2 for knots in self.knots)
        return tuple(knots[1:-1] if self.smoothness == 0 else knots[:0] for knots in self.knots)

    @cached_property
    def _interpolant(self) -> Interpolant:
        return interpolant(self._unit(self.points), self.values, DEGREES[self.interpolation])

    def _unit(self, points: Array) -> Array:
        return (points - self.lower) / (self.upper - self.lower)

    def __call__(self, *arguments: ArrayLike, orders: Sequence[int] | None = None) -> Array:
        """Return the function, or its derivative of the given order along each argument."""
        orders = tuple(orders or (0,) * len(self.of))
        stacked = np.stack(np.broadcast_arrays(*arguments), axis=-1)
        unit = self._unit(stacked.reshape(-1, len(self.of)))
        result = self._interpolant(np.clip(np.nan_to_num(unit), 0, 1), orders)
        result[(np.abs(unit - 0.5) > 0.5 + _SLACK)[:, np.flatnonzero(orders)].any(axis=1)] = 0
        result[np.isnan(unit).any(axis=1)] = np.nan
        return (result / np.prod((self.upper - self.lower) ** orders)).reshape(stacked.shape[:-1])

    def uncovered(self, used: Array) -> str | None:
        """Return a warning if the arguments in use, (n, k), leave the range of the data."""
        used = used[np.isfinite(used).all(axis=1)]
        unit = self._unit(used)
        for k in np.flatnonzero((np.abs(unit - 0.5) > 0.5 + _SLACK).any(axis=0)):
            return (
                f"The table `{self.name}` covers {self.of[k]} from {self.lower[k]:.7g} to "
                f"{self.upper[k]:.7g}, but is used from {used[:, k].min():.7g} to "
                f"{used[:, k].max():.7g}. Beyond its range it keeps its last value; extend it."
            )
        if len(self.knots[0]) or not len(used):
            return None
        beyond = self._interpolant.distance_outside(unit)
        if beyond.max() <= _HULL_SLACK:
            return None
        return (
            f"The points of the table `{self.name}` do not surround "
            f"{_place(self.of, used[beyond.argmax()])}, where it is used and its value is a guess; "
            "add points there."
        )


def _place(names: Sequence[str], point: Array) -> str:
    return ", ".join(f"{name} = {x:.7g}" for name, x in zip(names, point, strict=True))


def read_tables(
    given: Mapping[str, Any], arguments: Sequence[str], source: Source
) -> dict[str, Tabulated]:
    """Read each entry of `[tables]`; `arguments` are the names that a table may depend on."""
    tables = {}
    for name, entry in given.items():
        with located(f"table {quoted(name)}"):
            tables[name] = _table(name, entry, arguments, source)
    return tables


def _table(name: str, entry: Any, arguments: Sequence[str], source: Source) -> Tabulated:
    known = [*FILE_KEYS, "of", "interpolation"]
    entry = {key.lower(): value for key, value in entry.items()} if isinstance(entry, dict) else {}
    for key in entry.keys() - set(known):
        raise InputError(f"unknown key {quoted(key)}{suggestion(key, known)}")
    of = [entry["of"]] if isinstance(entry.get("of"), str) else entry.get("of")
    if "file" not in entry or not of or not isinstance(of, list):
        raise InputError(f'write {name} = {{ file = "{name}.csv", of = ["{arguments[0]}"] }}')
    refuse_bad_arguments(of, arguments)
    interpolation = str(entry.get("interpolation", "linear")).lower()
    if interpolation not in DEGREES:
        raise InputError(
            f"`interpolation` is linear, nearest or cubic, not {quoted(interpolation)}"
        )
    samples = read_samples(entry, Scope(tuple(of), tuple(arguments)), source, [name])
    rows = np.column_stack([samples.points, samples.values])
    usable, notes = np.isfinite(rows).all(axis=1), samples.notes
    if not usable.all():
        count = f"{(~usable).sum()} of {len(rows)} rows"
        notes += (f"{entry['file']}: {count} lack a number for `{name}`, and were left out",)
    with located(entry["file"]):
        rows = _distinct(rows[usable], of)
        table = Tabulated(name, tuple(of), interpolation, rows[:, :-1], rows[:, -1], notes)
        table(*table.lower)  # Data that cannot be interpolated are refused now.
    return table


def _distinct(rows: Array, of: Sequence[str]) -> Array:
    """Sort the rows and drop repeats. Arguments that differ only by rounding become equal."""
    for name, column in zip(of, rows.T, strict=False):
        levels, places = np.unique(column, return_inverse=True)
        if len(levels) < 2:
            raise InputError(f"it needs rows for at least two values of `{name}`")
        new = np.r_[True, np.diff(levels) > 1e-12 * (levels[-1] - levels[0])]
        column[:] = levels[new][np.cumsum(new) - 1][places]
    rows = np.unique(rows, axis=0)
    for row in np.flatnonzero((rows[1:, :-1] == rows[:-1, :-1]).all(axis=1)):
        raise InputError(
            f"it gives both {rows[row, -1]:.7g} and {rows[row + 1, -1]:.7g} at "
            f"{_place(of, rows[row, :-1])}. Does `of` lack an argument? For a step, move one of "
            "the two rows a little"
        )
    return rows
