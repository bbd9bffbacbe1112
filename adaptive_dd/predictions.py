"""A solution at the points of a user's table."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import located
from adaptive_dd.export.folder import write_whole
from adaptive_dd.export.tables import to_csv
from adaptive_dd.readers.files import read_bytes
from adaptive_dd.readers.headers import case_notes, required_name
from adaptive_dd.readers.logs import moments_in, read_log
from adaptive_dd.readers.numerals import plain
from adaptive_dd.readers.tables import Block, Table
from adaptive_dd.solution import OUTSIDE, Solution


class Predicted(NamedTuple):
    """The count of rows and of those outside the domain, with `notes` on how the file was read."""

    rows: int
    outside: int
    notes: list[str]


def predict_table(
    solution: Solution,
    source: Path,
    out: Path,
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    correction: bool = True,
) -> Predicted:
    """Write the rows of `source` to `out`, with the fields, fitted functions and subdomain."""
    table, places, dated, notes = _read_points(solution, source, delimiter, decimal, dates)
    added = [*solution.fields, *solution.functions, "subdomain"]
    header = [f"{name}_given" if name in added else name for name in table.header]
    for place, name in zip(places, solution.coordinates, strict=True):
        header[place] = header[place] if place in dated else name
    outside = 0

    def pieces() -> Iterator[bytes]:
        nonlocal outside
        yield to_csv([[*header, *added]])
        for number, block in enumerate(table.blocks):
            with located(str(source)):
                own = [dated[k][number] if k in dated else table.numbers(k, block) for k in places]
            points = np.column_stack(own)
            values, labels = solution.predict(points, correction), solution.subdomain_of(points)
            outside += int((labels == OUTSIDE).sum())
            columns = [
                _cells(points[:, places.index(k)])
                if k in {*places} - {*dated}
                else _kept(table, block, k)
                for k in range(len(header))
            ]
            columns += [
                *map(_cells, values.T),
                *map(_cells, solution.predict_functions(points, correction).T),
                [k if k != OUTSIDE else "" for k in labels.tolist()],
            ]
            yield to_csv(zip(*columns, strict=True))

    write_whole(out, pieces())
    return Predicted(len(table), outside, [f"{source}: {note}" for note in notes])


def _read_points(
    solution: Solution, source: Path, delimiter: str | None, decimal: str | None, dates: str | None
) -> tuple[Table, list[int], dict[int, list[Array]], list[str]]:
    """Return the table, the place of each coordinate in it, the times in its column of dates block
    by block if it has one, and the notes."""
    content, names, calendar = read_bytes(source), solution.coordinates, solution.calendar
    others, time = {*names, *solution.fields}, calendar.time if calendar.time in names else None
    dated = {}
    with located(str(source)):
        table, found = read_log(content, names, time, others, delimiter=delimiter, decimal=decimal)
        theirs = [str(found) if name == time else name for name in names]
        places = [required_name(name, table.header, others) for name in theirs]
        if time and (moments := moments_in(table, at := places[names.index(time)], dates, None)):
            stops = np.cumsum([len(block.lines) for block in table.blocks])
            dated[at] = np.split(calendar.counted(moments), stops[:-1])
    notes = list(table.notes)
    for name, place in zip(names, places, strict=True):
        notes += [] if place in dated else case_notes(name, table.header[place])
    return table, places, dated, notes


def _cells(column: Array) -> list[object]:
    return [value if value == value else "" for value in column.tolist()]


def _kept(table: Table, block: Block, index: int) -> list[object]:
    """Return the user's own cells, with numbers written like the others in the new file."""
    text = block.columns[index]
    if table.decimal != "," and "\u2212" not in text:
        return [*block.cells(index)]
    return [plain(cell, table.decimal or ".") or cell for cell in block.cells(index)]
