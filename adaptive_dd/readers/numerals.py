"""Numbers as people write them: with a decimal point or comma, and with grouped thousands."""

import re

_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "#num!", "#div/0!", "#value!"}
_ONES = str.maketrans("23456789", "1" * 8)
_SIGN = "[-+\u2212]?"
_EXPONENT = rf"(?:[eEdD]{_SIGN}\d+)?"
_SPACERS = " '\u2019\u00a0\u202f\u2009"
_GROUPERS = {".": f",{_SPACERS}", ",": f".{_SPACERS}"}


def _grouped(decimal: str) -> str:
    return rf"[1-9]\d{{0,2}}(?:[{_GROUPERS[decimal]}]\d{{3}})+"


_NUMBER = {
    mark: re.compile(rf"{_SIGN}(?:(?:\d+|{_grouped(mark)})(?:[{mark}]\d*)?|[{mark}]\d+){_EXPONENT}")
    for mark in ".,"
}
_TO_PYTHON = {
    mark: str.maketrans(f"{mark}\u2212dD", ".-ee", groupers) for mark, groupers in _GROUPERS.items()
}

SEPARATOR = "\0"
"""Joins the cells of a column into one string, which takes far less memory than a list."""

_START, _END = rf"(?:^|{SEPARATOR}) *", rf" *(?:{SEPARATOR}|$)"
EITHER_WAY = re.compile(rf"{_START}({_SIGN}[1-9]\d{{0,2}}[.,]\d{{3}}){_END}")
"""Finds a cell such as 1,500 or 1.500, whose mark may set off decimals or thousands."""

_ONE_WAY = {
    mark: re.compile(
        rf"{_START}(?!{_NUMBER[other].pattern}{_END}){_NUMBER[mark].pattern}{_END}", re.ASCII
    )
    for mark, other in (".,", ",.")
}


def decimal_marks(cells: str) -> set[str]:
    """Return each decimal mark without which one of the joined `cells` would not be a number."""
    # Cells hold many digits and few kinds of number, so each kind is looked at once.
    kinds = SEPARATOR.join(set(cells.translate(_ONES).split(SEPARATOR)))
    return {mark for mark, pattern in _ONE_WAY.items() if pattern.search(kinds)}


def plain(cell: str, decimal: str) -> str | None:
    """Return a number as Python writes it, digit for digit, or None if the cell is no number."""
    cell = cell.strip()
    return cell.translate(_TO_PYTHON[decimal]) if _NUMBER[decimal].fullmatch(cell) else None


def value(cell: str, decimal: str) -> float | None:
    """Return a cell's number: NaN if it is marked as missing, and None if it is other text."""
    word = cell.strip().lower()
    if word in _MISSING:
        return float("nan")
    text = word if word.lstrip("+-") in ("inf", "infinity", "nan") else plain(cell, decimal)
    return None if text is None else float(text)


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def is_number(cell: str) -> bool:
    return any(plain(cell, mark) for mark in ".,")
