"""Values at points, from any data file that a problem names: a table, `.npz` or `.mat`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located, quoted, suggestion
from adaptive_dd.expressions.scope import Scope
from adaptive_dd.problem.data.calendar import calendar_of
from adaptive_dd.problem.reading.source import Source
from adaptive_dd.readers import grids
from adaptive_dd.readers.headers import PROBE, case_notes, find_name, missing_name
from adaptive_dd.readers.logs import moments_in, read_log
from adaptive_dd.readers.tables import Table, read_table

FILE_KEYS = ("file", "columns", "axes", "delimiter", "decimal", "dates", "zone")
"""The key that names a data file, and those that may stand beside it."""

_Columns = tuple[list[str], Callable[[int], Array]]
"""The names of a file's columns, and a function from a column's place to its numbers."""


@dataclass(frozen=True)
class Samples:
    """`points` (n, d) and `values` (n, found) in the user's units, with NaN for an empty cell.

    `found` holds the places, among the names that were asked for, of those that the file has.
    """

    found: tuple[int, ...]
    points: Array
    values: Array
    notes: tuple[str, ...]


def read_samples(
    given: Mapping[str, Any], scope: Scope, source: Source, names: Sequence[str]
) -> Samples:
    """Read the scope's coordinates, and at least one of `names`, from `given["file"]`."""
    file = given.get("file")
    if not isinstance(file, str):
        raise InputError("`file` must be a file's name")
    with located(file):
        ours, d = [*scope.coordinates, *names], len(scope.coordinates)
        renamed, order = _renamed(given, ours), _axis_order(given, scope)
        theirs = [renamed.get(name, name) for name in ours]
        notes: list[str] = []
        taken, calendar = {*theirs, *scope.fields}, calendar_of(source)
        time = ours.index(calendar.time) if calendar.time in scope.coordinates else None
        header, column = _columns(given, source, theirs[:d], time, taken, notes)
        places = [find_name(name, header, taken) for name in theirs]
        found = tuple(k for k, place in enumerate(places[d:]) if place is not None)
        for k, (name, place) in enumerate(zip(theirs, places, strict=True)):
            if place is not None:
                notes += case_notes(name, header[place])
            elif k < d or ours[k] in renamed or not found:
                raise InputError(
                    f'{missing_name(name, header)}; map it by columns = {{ {ours[k]} = "..." }}'
                )
        columns = [column(place) for place in places if place is not None]
        del column  # It holds the text of the whole table.
        points, values = grids.as_points(columns[:d], columns[d:], order)
    return Samples(found, points, values, tuple(f"{file}: {note}" for note in notes))


def _renamed(given: Mapping[str, Any], ours: Sequence[str]) -> dict[str, str]:
    renamed = given.get("columns", {})
    if not isinstance(renamed, dict) or not all(isinstance(v, str) for v in renamed.values()):
        raise InputError('write columns = { our_name = "the file\'s name" }')
    for name in renamed.keys() - set(ours):
        raise InputError(
            f"columns: {quoted(name)} is no coordinate or field{suggestion(name, ours)}"
        )
    return renamed


def _axis_order(given: Mapping[str, Any], scope: Scope) -> list[int] | None:
    order = given.get("axes")
    if order is None:
        return None
    if not isinstance(order, list) or sorted(map(str, order)) != sorted(scope.coordinates):
        raise InputError(f"`axes` must list {', '.join(scope.coordinates)}, each once")
    return [scope.coordinates.index(name) for name in order]


def _columns(
    given: Mapping[str, Any],
    source: Source,
    axes: list[str],
    time: int | None,
    taken: set[str],
    notes: list[str],
) -> _Columns:
    content = source.file(given["file"])
    if not content:
        raise InputError("the file is empty")
    suffix = given["file"].lower().rsplit(".", 1)[-1]
    if suffix in ("npz", "mat"):
        arrays = grids.with_parts((grids.read_npz if suffix == "npz" else grids.read_mat)(content))
        names = list(arrays)
        return names, lambda place: grids.real(names[place], arrays[names[place]])
    options = {key: given.get(key) for key in ("delimiter", "decimal")}
    if time is None:
        table = read_table(content, axes, **options)  # type: ignore[arg-type]
        notes += table.notes
        return table.header, table.numbers
    table, found = read_log(content, axes, axes[time], taken, **options)
    notes += table.notes
    at = find_name(str(found), table.header, taken)
    if (wide := _unfolded(table, axes[time])) or at is None:
        return wide or (table.header, table.numbers)
    header = [
        axes[time] if k == at and found != axes[time] else name
        for k, name in enumerate(table.header)
    ]
    moments = moments_in(table, at, given.get("dates"), given.get("zone"))
    if not moments and found != axes[time]:
        notes.append(f"the column {quoted(found)} was read as {quoted(axes[time])}")

    def column(place: int) -> Array:
        return (
            calendar_of(source).counted(moments)
            if moments and place == at
            else table.numbers(place)
        )

    space = [axis for axis in axes if axis != axes[time]]
    return _by_probe(header, column, space)


def _by_probe(header: list[str], column: Callable[[int], Array], space: list[str]) -> _Columns:
    """Turn COMSOL's probe table, with a column for each point, into one row for each reading."""
    marks = [PROBE.search(name) for name in header]
    texts = {place: mark[1] for place, mark in enumerate(marks) if mark and mark[1]}
    if not texts or not space or any(find_name(name, header) is not None for name in space):
        return header, column
    try:
        points = list(dict.fromkeys(texts.values()))
        positions = np.array([text.split(",") for text in points], float).reshape(-1, len(space))
        if len(positions) != len(points):
            raise ValueError
    except ValueError:
        raise InputError(f"the points in its header are not ({', '.join(space)})") from None
    places: dict[str, dict[str, int]] = {}
    for place, name in enumerate(header):
        own = places.setdefault(PROBE.sub("", name) if place in texts else name, {})
        own |= dict.fromkeys([texts[place]] if place in texts else points, place)

    def stacked(index: int) -> Array:
        some = column(min(texts))
        if index >= len(places):
            return np.repeat(positions[:, index - len(places)], len(some))
        own = list(places.values())[index]
        return np.concatenate([column(own[p]) if p in own else np.nan * some for p in points])

    return [*places, *space], stacked


def _unfolded(table: Table, time: str) -> _Columns | None:
    """Turn COMSOL's wide form, with a column for each time, into one row for each point."""
    pattern = re.compile(rf"(@.*?)\b(?:t|{re.escape(time)})=([-+.\deE]+),? ?")
    stamps = [pattern.search(name) for name in table.header]
    if not any(stamps):
        return None
    try:
        times = sorted({float(stamp[2]) for stamp in stamps if stamp})
    except ValueError:
        raise InputError("a time in its header is not a number") from None
    # What else follows the @, such as the parameter of a sweep, stays a part of the name.
    places: dict[str, dict[float, int]] = {}
    for place, (name, stamp) in enumerate(zip(table.header, stamps, strict=True)):
        by_time = places.setdefault(pattern.sub(r"\1", name).rstrip("@, "), {})
        if stamp and float(stamp[2]) in by_time:
            raise InputError(f"it has the column {quoted(name)} twice")
        by_time |= dict.fromkeys([float(stamp[2])] if stamp else times, place)
    places.pop(time, None)

    def column(index: int) -> Array:
        if index == len(places):
            return np.repeat(times, len(table))
        by_time, absent = list(places.values())[index], np.full(len(table), np.nan)
        numbers = {place: table.numbers(place) for place in set(by_time.values())}
        return np.concatenate([numbers[by_time[t]] if t in by_time else absent for t in times])

    return [*places, time], column
