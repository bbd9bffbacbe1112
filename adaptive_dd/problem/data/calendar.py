"""How the dates and times in a problem's files become values of its time coordinate."""

from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, located, quoted, suggestion
from adaptive_dd.problem.reading.source import Source, parse_document
from adaptive_dd.readers.dates import Moments, read_moments
from adaptive_dd.readers.headers import find_name
from adaptive_dd.readers.logs import moments_in, read_log

_UNITS = {
    "milliseconds": (1e-3, "ms"),
    "seconds": (1.0, "s", "sec"),
    "minutes": (60.0, "min"),
    "hours": (3600.0, "h", "hr"),
    "days": (86_400.0, "d"),
    "weeks": (604_800.0,),
    "years": (31_557_600.0, "a", "yr"),
}
"""The seconds in each unit, and its abbreviations. A year is Julian, of 365.25 days."""


class Calendar:
    """Moments count in `time_unit` from `start`, which by default is the earliest in any file.

    The reference must change nothing, so its dates set the start only if no other file has any.
    """

    def __init__(self, source: Source) -> None:
        self._source, self._document = source, parse_document(source.text)
        self.time: str = self._document.get("time", "t")
        self._is_used = "start" in self._document
        given = str(self._document.get("time_unit", "seconds")).strip().lower()
        fitting = [name for name, own in _UNITS.items() if given in (name, name[:-1], *own[1:])]
        if not fitting:
            hint = suggestion(given, _UNITS) or f"; choose from {', '.join(_UNITS)}"
            raise InputError(f"`time_unit`: {quoted(given)} is no unit of time{hint}")
        self._unit = fitting[0]

    def counted(self, moments: Moments) -> Array:
        """Return moments as values of the time coordinate, with NaN for an empty cell."""
        if self._start is None:
            raise InputError("it has dates, and the problem has none; give the problem a `start`")
        origin, start = self._start
        if moments.kind != start.kind:
            raise InputError(
                f"it has {moments.kind}, and {origin} has {start.kind}; write them alike, or name "
                'the zone of local times beside their `file`, as in zone = "Europe/Paris"'
            )
        self._is_used = True
        return (moments.values - start.values[0]) / np.timedelta64(1, "s") / _UNITS[self._unit][0]

    @property
    def notes(self) -> tuple[str, ...]:
        """What `check` says of the start, once the problem's files have been read."""
        if not self._is_used or self._start is None:
            return ()
        origin, (values, kind) = self._start
        day, clock = str(values[0]).removesuffix(".000000").split("T")
        start = clock if kind == "times without a date" else f"{day} {clock}"
        start += " UTC" * (kind == "times with a zone")
        return (f"{self.time} counts {self._unit} since {start}, which is taken from {origin}",)

    @cached_property
    def _start(self) -> tuple[str, Moments] | None:
        """Where the start comes from, and that one moment."""
        if "start" in self._document:
            try:
                return "`start`", read_moments([str(self._document["start"]) or "?"], np.ones(1))
            except InputError:
                raise InputError(
                    '`start` is a date and a time, such as "2024-06-01 08:00"'
                ) from None
        document = self._document
        tables = [entry for entry in document.get("tables", {}).values() if isinstance(entry, dict)]
        tables = [{key.lower(): value for key, value in entry.items()} for entry in tables]
        for entries in (
            [*tables, document.get("observations", {})],
            [document.get("reference", {})],
        ):
            if earliest := [found for entry in entries for found in self._earliest(entry)]:
                return min(earliest, key=lambda pair: pair[1].values[0])
        return None

    def _earliest(self, entry: Mapping[str, Any]) -> Iterator[tuple[str, Moments]]:
        file, renamed = entry.get("file"), entry.get("columns", {})
        of = entry.get("of", list(self._document["domain"]))
        of = of if isinstance(of, list) else [of]
        is_text = isinstance(file, str) and not file.lower().endswith((".npz", ".mat"))
        if not is_text or self.time not in of or not isinstance(renamed, dict):
            return
        axes, fields = [str(renamed.get(str(name), name)) for name in of], self._document["fields"]
        others = {*axes, *([fields] if isinstance(fields, str) else fields)}
        options = {key: entry.get(key) for key in ("delimiter", "decimal")}
        with located(str(file)):
            content = self._source.file(str(file))
            table, time = read_log(content, axes, axes[of.index(self.time)], others, **options)
            place = find_name(str(time), table.header, others)
            found = place is not None and moments_in(
                table, place, entry.get("dates"), entry.get("zone")
            )
        if found:
            yield str(file), found._replace(values=np.nanmin(found.values, keepdims=True))


calendar_of = lru_cache(maxsize=16)(Calendar)
