"""Read tables of numbers as spreadsheets and COMSOL save them."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, quoted, suggestion
from adaptive_dd.readers.files import decode

_DELIMITERS = ("\t", ";", ",", "|", " ")
_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "#num!", "#div/0!", "#value!"}
_UNIT = re.compile(r"\s*(\(.*\)|\[.*\])$")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_HEADER_SEARCH = 200


@dataclass(frozen=True)
class Table:
    """Text cells under a header; `lines` holds each row's line in the file."""

    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    delimiter: str

    def find(self, name: str) -> int | None:
        return find_name(name, self.header)

    def column(self, name: str) -> Array:
        index = self.find(name)
        if index is None:
            raise InputError(missing_name(name, self.header))
        return self.numbers(index)

    @property
    def decimal_comma(self) -> bool:
        """Whether this table's numbers are written with decimal commas."""
        cells = [cell.strip() for row in self.rows for cell in row if re.search(r"\d[.,]\d", cell)]
        cells = [cell for cell in cells if re.fullmatch(r"[-+\u2212\d.,eE\s']+", cell)]
        # "1,234" and "1.234" could be either, and a date such as 1.2.2024 is neither.
        marks = {
            mark
            for cell in cells
            if not _GROUPED.fullmatch(cell) and cell.count(mark := max(".,", key=cell.rfind)) == 1
        }
        if len(marks) == 1:
            return marks == {","}
        doubtful = next((cell for cell in cells if "," in cell), None)
        if doubtful:
            raise InputError(
                f"the comma in {quoted(doubtful)} may mark decimals or thousands; "
                "save all numbers with a decimal point and no grouping"
            )
        return False

    def numbers(self, index: int) -> Array:
        """Return one column as floats, with NaN for an empty cell."""
        cells = [row[index] for row in self.rows]
        if self.delimiter in ",\t " or not any("," in cell for row in self.rows for cell in row):
            try:
                return np.array(cells, dtype=float)
            except ValueError:
                pass
        comma = self.decimal_comma
        values = np.empty(len(cells))
        for row, cell in enumerate(cells):
            try:
                values[row] = _number(cell, comma)
            except ValueError:
                raise InputError(
                    f"line {self.lines[row]}: {quoted(cell)} in column "
                    f"{quoted(self.header[index])} is not a number"
                ) from None
        return values


def _number(cell: str, decimal_comma: bool) -> float:
    text = re.sub(r"[\s'\u2019]", "", cell).replace("\u2212", "-")
    if text.lower() in _MISSING:
        return np.nan
    group, decimal = ".," if decimal_comma else ",."
    if group in text:
        if not re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{decimal}\d*)?", text):
            raise ValueError(cell)
        text = text.replace(group, "")
    return float(text.replace(decimal, "."))


def find_name(name: str, names: Sequence[str]) -> int | None:
    """Find `name` exactly, else without a unit or a COMSOL suffix, else in any letter case."""
    bare = [_UNIT.sub("", other.split("@")[0].strip()) for other in names]
    for wanted, known in ((name, names), (name, bare), (name.lower(), [b.lower() for b in bare])):
        found = [index for index, other in enumerate(known) if other == wanted]
        if len(found) > 1:
            options = " and ".join(quoted(names[index]) for index in found[:2])
            raise InputError(f"{quoted(name)} could be either of the columns {options}")
        if found:
            return found[0]
    return None


def missing_name(name: str, names: Sequence[str]) -> str:
    hint = suggestion(name, names) or f" (it has {', '.join(map(quoted, names[:12]))})"
    return f"it has no column {quoted(name)}{hint}"


def read_table(content: bytes, wanted: Sequence[str], headless: bool = False) -> Table:
    """Read the table whose header names `wanted[0]`, below any title rows.

    With `headless`, a table of numbers alone is taken to hold `wanted`, in that order.
    """
    text = decode(content)
    if not text.strip():
        raise InputError("the file is empty")
    if "\0" in text:
        raise InputError("it is not a text table; save it as CSV")
    lines = text.split("\n")
    best: tuple[tuple[int, int], int, str, list[str]] | None = None
    for number, line in enumerate(lines[:_HEADER_SEARCH]):
        for delimiter in _DELIMITERS:
            cells = _header_cells(line, delimiter)
            bare = {_UNIT.sub("", cell).lower() for cell in cells}
            # A title may name the columns too, so the later and the tighter of two wins.
            rank = (sum(name.lower() in bare for name in wanted), number)
            if rank[0] and (best is None or rank > best[0]):
                best = (rank, number, delimiter, cells)
    if best is None:
        return _headless(lines, wanted, headless)
    _, number, delimiter, header = best
    return _below(header, lines, number + 1, delimiter)


def _header_cells(line: str, delimiter: str) -> list[str]:
    line = line.lstrip("%# ")
    if delimiter == " ":  # COMSOL's names hold spaces: "u (m/s) @ t=0.1".
        return re.findall(r"\S+(?: \([^)]*\))?(?: @ [^\s,]+(?:, [^\s,]+)*)?", line)
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]
    except csv.Error:
        return []


def _headless(lines: list[str], wanted: Sequence[str], allowed: bool) -> Table:
    start, first = next((k, line) for k, line in enumerate(lines) if line.strip(",;\t "))
    if not allowed:
        raise InputError(
            f"no row names the columns {', '.join(map(quoted, wanted))}; "
            f"the file starts with {quoted(first)}"
        )
    delimiter = next((mark for mark in _DELIMITERS if mark in first.strip()), ",")
    titled = not re.match(r'\s*"?[-+.\d]', first)
    return _below(list(wanted), lines, start + titled, delimiter)


def _below(header: list[str], lines: list[str], start: int, delimiter: str) -> Table:
    numbered: list[tuple[int, list[str]]] = []
    if delimiter == " ":
        numbered = [(k + 1, line.split()) for k, line in enumerate(lines[start:], start)]
    else:
        reader = csv.reader(io.StringIO("\n".join(lines[start:])), delimiter=delimiter)
        try:
            numbered += ((start + reader.line_num, row) for row in reader)
        except csv.Error as error:
            raise InputError(f"line {start + reader.line_num}: {error}") from None
    while header and not header[-1]:
        header.pop()
    rows, numbers = [], []
    for number, row in numbered:
        if not "".join(row).strip() or row[0].startswith(("%", "# ")) or row == header:
            continue
        if "".join(row[len(header) :]).strip():
            raise InputError(
                f"line {number} has {len(row)} cells under a header of {len(header)}; "
                "if commas mark decimals, separate the columns by semicolons"
            )
        rows.append((row + [""] * len(header))[: len(header)])
        numbers.append(number)
    if not rows:
        raise InputError("it has a header and no rows")
    return Table(header, rows, numbers, delimiter)
