"""Find the time in a logger's table: under a usual name, and perhaps in several columns."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from adaptive_dd.errors import InputError
from adaptive_dd.readers.dates import Moments, Part, part_of, read_moments
from adaptive_dd.readers.headers import find_name
from adaptive_dd.readers.numerals import is_missing
from adaptive_dd.readers.tables import Table, read_table

TIME_NAMES = ("timestamp", "datetime", "date time", "date/time", "date_time", "time", "date")
"""Without a column of its own name, the time is in the first of these that the table has."""


def read_log(
    content: bytes,
    axes: Sequence[str],
    time: str | None,
    others: Collection[str],
    **options: Any,
) -> tuple[Table, str | None]:
    """Read a table of `axes`, and return it with the name that it has for the axis `time`."""
    found, fault = [], None
    try:
        found.append(table := read_table(content, axes, **options))
        if time is None or find_name(time, table.header, others) is not None:
            return table, time
    except InputError as error:
        fault = error
    names = [name for name in TIME_NAMES if time and name not in others]
    for name in names:
        try:
            renamed = [name if axis == time else axis for axis in axes]
            table = found[0] if found else read_table(content, renamed, **options)
        except InputError as error:
            fault = fault if "names the columns" in str(error) else error
            continue
        if (place := find_name(name, table.header, others)) is not None:
            return table, table.header[place]
    if found:
        return found[0], time
    assert fault is not None
    raise fault


def _part(table: Table, index: int) -> Part | None:
    """Tell what a column holds. A spreadsheet leaves the time out at midnight, so look at a few."""
    cells = [cell for cell in table.blocks[0].cells(index) if not is_missing(cell)][:3]
    parts = list(map(part_of, cells))
    return "both" if "both" in parts else parts[0] if parts else None


def moments_in(table: Table, index: int, order: object, zone: object) -> Moments | None:
    """Return the moments in a column, or None if it holds numbers.

    A column of dates is joined to the nearest one of times, or the reverse, and to AM or PM.
    """
    part = _part(table, index)
    if part in (None, "half"):
        return None
    places, wanted = [index], {"date": "clock", "clock": "date"}.get(str(part))
    if wanted:
        partners = [k for k in range(len(table.header)) if _part(table, k) == wanted]
        # In a tie, a date is taken to stand before its time.
        partners.sort(key=lambda k: abs(k - index - (0.5 if part == "date" else -0.5)))
        places = [index, *partners[:1]][:: 1 if part == "date" else -1]
    if places[-1] + 1 < len(table.header) and _part(table, places[-1] + 1) == "half":
        places.append(places[-1] + 1)
    rows = (row for block in table.blocks for row in zip(*map(block.cells, places), strict=True))
    cells = ["" if any(map(is_missing, row)) else " ".join(row) for row in rows]
    return read_moments(cells, np.concatenate([block.lines for block in table.blocks]), order, zone)
