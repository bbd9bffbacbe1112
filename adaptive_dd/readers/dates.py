"""Dates and times as loggers and spreadsheets write them. Where they could mean two things, ask."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, NoReturn

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, quoted

if TYPE_CHECKING:
    import pandas as pd

ORDERS = {
    "day first": ("%d %m %Y", "%d %m %y", "%d %b %y"),
    "month first": ("%m %d %Y", "%m %d %y", "%b %d %y"),
    "year first": ("%y %m %d", "%y %b %d"),
}
_PLAIN_FORMS = ("%Y %m %d", "%Y%m%d", "%d %b %Y", "%b %d %Y", "%Y %b %d")
_SET_ORDER = (
    'set `dates` to "day first", "month first" or "year first" (--dates, or the key beside the '
    "file's name)"
)
_HOURS_EAST = {
    **dict.fromkeys(("z", "utc", "gmt", "wet"), 0),
    "west": 1,
    "bst": 1,
    "cet": 1,
    "cest": 2,
    "eet": 2,
    "eest": 3,
    "jst": 9,
    "est": -5,
    "edt": -4,
    "cdt": -5,
    "mst": -7,
    "mdt": -6,
    "pst": -8,
    "pdt": -7,
}
"""Abbreviations of zones. CST and IST name several each, so those are left to the user."""

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = (
    r"\d{1,4}[-/]\d{1,2}[-/]\d{1,4}|\d{1,4}\. ?\d{1,2}\. ?\d{2,4}\.?|\d{8}(?=t)"
    rf"|\d{{1,4}}[-/. ]*{_MONTH}[-/., ]*\d{{2,4}}|{_MONTH}[-/. ]*\d{{1,2}}[-/., ]+\d{{2,4}}"
)
_CLOCK = (
    r"(?P<hour>\d+?)(?:(?::|(?<=t\d\d))(?P<minute>\d\d)(?::?(?P<second>\d\d(?:[.,]\d+)?))?"
    r"|(?= ?[ap]\.?m))(?: ?(?P<half>[ap])\.?m\.?)?"
)
_ZONE = r"(?P<zone>[a-z]{1,5})? ?(?:(?P<sign>[-+])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?"
_MOMENT = re.compile(
    rf"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?(?P<date>{_DATE})?"
    rf"(?:(?:^|[t_, ]+){_CLOCK} ?{_ZONE})?$"
)
_HALF = re.compile(r"[ap]\.?m\.?")
_PAST_MIDNIGHT = np.timedelta64(12, "h")
"""A clock without a date that steps back by this much has passed midnight."""

Part = Literal["date", "clock", "both", "half"]
Kind = Literal["times with a zone", "times without a zone", "times without a date"]


class Moments(NamedTuple):
    """`values` are datetime64, in UTC if they have a zone, with NaT for an empty cell."""

    values: Array
    kind: Kind


def part_of(cell: str) -> Part | None:
    """Tell what a cell holds of a moment: `half` is AM or PM."""
    text = " ".join(cell[:80].lower().split())
    found = _MOMENT.match(text)
    if not found or not (found["date"] or found["hour"]):
        return "half" if _HALF.fullmatch(text) else None
    return "clock" if not found["date"] else "both" if found["hour"] else "date"


def read_moments(
    cells: Sequence[str], lines: Array, order: object = None, zone: object = None
) -> Moments:
    """Read a column, in which all dates have one `order`. Times without a zone are in `zone`."""
    import pandas as pd

    if order is not None and order not in list(ORDERS):
        raise InputError(f"{quoted(order)} is no order; {_SET_ORDER}")
    texts = pd.Series(cells, dtype=object).str.lower().str.split().str.join(" ")
    parts, is_given = texts.str.extract(_MOMENT), texts != ""

    def refuse_any(faulty: "pd.Series", fault: str) -> None:
        for row in np.flatnonzero(faulty & is_given).tolist():
            _refuse(lines[row], cells[row], fault)

    refuse_any(parts["date"].isna() & parts["hour"].isna(), "is no date or time that we can read")
    has_dates = parts["date"].notna().any()
    refuse_any(parts["date"].isna() & has_dates, "has no date, and other rows have one")
    hour, minute, second, hours, minutes = (
        parts[name].fillna("0").str.replace(",", ".").astype(float)
        for name in ("hour", "minute", "second", "hours", "minutes")
    )
    is_halved = parts["half"].notna()
    is_late = (hour > 12) & is_halved | (60 * hour + minute > 24 * 60) & has_dates | (hour > 1e6)
    refuse_any(is_late | (minute > 59) | (second >= 61), "is no time of day")
    hour = hour.mask(is_halved, hour % 12 + 12 * (parts["half"] == "p"))
    days = _days(parts["date"], cells, lines, order) if has_dates else np.datetime64(0, "D")
    clock = np.rint(1e6 * (3600 * hour + 60 * minute + second)).to_numpy().astype("m8[us]")
    values = np.where(is_given, days + clock, np.datetime64("NaT", "us"))
    if not has_dates:
        steps = np.diff(values[is_given], prepend=values[is_given][:1])
        for row in np.flatnonzero(is_given)[steps < -_PAST_MIDNIGHT]:
            _refuse(
                lines[row], cells[row], "has passed midnight, and the table has no dates; add them"
            )
        return Moments(values, "times without a date")
    is_zoned = parts["zone"].notna() | parts["sign"].notna()
    if not is_zoned.any():
        return _placed(values, zone) if zone else Moments(values, "times without a zone")
    refuse_any(~is_zoned, "has no zone, and other rows have one")
    east = parts["zone"].fillna("utc").map(_HOURS_EAST)
    refuse_any(
        east.isna() & parts["sign"].isna(), "has a zone that we cannot place; write it as +08:00"
    )
    offset = (60 * hours + minutes) * np.where(parts["sign"] == "-", -1, 1)
    offset = offset.where(parts["sign"].notna(), 60 * east)
    return Moments(values - offset.to_numpy(int).astype("m8[m]"), "times with a zone")


def _refuse(line: int, cell: str, fault: str) -> NoReturn:
    raise InputError(f"line {line}: {quoted(cell.strip())} {fault}")


def _days(dates: "pd.Series", cells: Sequence[str], lines: Array, order: object) -> Array:
    """Return the day of each date, under the one order in which all of them are dates."""
    import pandas as pd

    codes, distinct = pd.factorize(dates)
    words = pd.Series(
        [
            " ".join(w if w.isdigit() else w[:3] for w in re.findall(r"\d+|[a-z]+", date))
            for date in distinct
        ]
    )
    readings = {}
    for name in [str(order)] if order else ORDERS:
        tried = [
            pd.to_datetime(words, format=form, errors="coerce")
            for form in (*_PLAIN_FORMS, *ORDERS[name])
        ]
        readings[name] = pd.concat(tried, axis=1).bfill(axis=1).iloc[:, 0].to_numpy("M8[D]")
    whole = {name: days for name, days in readings.items() if not np.isnat(days).any()}
    if not whole:
        name, days = min(readings.items(), key=lambda pair: np.isnat(pair[1]).sum())
        row = int(np.argmax(codes == np.isnat(days).argmax()))
        _refuse(lines[row], cells[row], f"is no date, if it is read {name} like the others")
    first, *others = whole.values()
    for other in others:
        for code in np.flatnonzero(other != first):
            row = int(np.argmax(codes == code))
            _refuse(lines[row], cells[row], f"may be {first[code]} or {other[code]}; {_SET_ORDER}")
    return first[codes]


def _placed(values: Array, zone: object) -> Moments:
    """Return local times in UTC. Their order tells the two readings of an hour that comes twice."""
    from zoneinfo import ZoneInfo

    import pandas as pd

    try:
        place = ZoneInfo(str(zone))
    except (KeyError, ValueError, OSError):
        raise InputError(f'`zone`: {quoted(zone)} is no zone, such as "Europe/Paris"') from None
    try:
        local = pd.DatetimeIndex(values).tz_localize(place, ambiguous="infer")
    except Exception as error:  # Its class differs between the versions of pandas.
        raise InputError(f"its times do not fit the clock changes of {zone} ({error})") from None
    return Moments(local.tz_convert(None).to_numpy("M8[us]"), "times with a zone")
