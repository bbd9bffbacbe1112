"""Read tables of numbers as spreadsheets and COMSOL save them, and lose no row in silence."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np

from adaptive_dd.arrays import Array
from adaptive_dd.errors import InputError, quoted
from adaptive_dd.readers import numerals
from adaptive_dd.readers.files import decode
from adaptive_dd.readers.headers import DELIMITERS, Header, find_header, split
from adaptive_dd.readers.numerals import SEPARATOR, is_number

MAX_COLUMNS = 20_000
_HEADER_SEARCH = 200
_BLOCK_CELLS = 200_000
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_SET_DECIMAL = 'set `decimal` to "," or "." (--decimal, or the key beside the file\'s name)'
_SET_DELIMITER = "set `delimiter` (--delimiter, or the key beside the file's name)"


@dataclass(frozen=True)
class Block:
    """Some rows: the line on which each starts, and each column's cells joined into one string."""

    lines: Array
    columns: list[str]

    def cells(self, index: int) -> list[str]:
        return self.columns[index].split(SEPARATOR)


@dataclass(frozen=True)
class Table:
    """Text cells under a header. `decimal` is None if the file does not show its decimal mark."""

    header: list[str]
    blocks: list[Block]
    decimal: str | None
    notes: list[str]

    def __len__(self) -> int:
        return sum(len(block.lines) for block in self.blocks)

    def numbers(self, index: int, block: Block | None = None) -> Array:
        """Return one column, or one block of it, as floats, with NaN for an empty cell."""
        if block is None:
            return np.concatenate([self.numbers(index, each) for each in self.blocks])
        text, decimal = block.columns[index], self.decimal or "."
        if "_" not in text and (decimal == "." or "." not in text):
            with suppress(ValueError):
                return np.array(text.replace(decimal, ".").split(SEPARATOR), float)
        values = []
        for line, cell in zip(block.lines, block.cells(index), strict=True):
            values.append(numerals.value(cell, decimal))
            doubtful = self.decimal is None and "," in cell and is_number(cell)
            if doubtful or values[-1] is None:
                fault = "is not a number"
                if doubtful:
                    fault = f"has a comma that may mark decimals or thousands; {_SET_DECIMAL}"
                elif is_number(cell):
                    fault += f" if `decimal` is {quoted(decimal)}"
                column = quoted(self.header[index])
                raise InputError(f"line {line}: {quoted(cell)} in column {column} {fault}")
        return np.array(values)


def read_table(
    content: bytes,
    wanted: Sequence[str],
    headless: bool = False,
    *,
    delimiter: object = None,
    decimal: object = None,
) -> Table:
    """Read the table whose header names the `wanted` columns, below any title rows.

    With `headless`, a table of numbers alone is taken to hold `wanted`, in that order.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f'`decimal` is "." or ",", and not {quoted(decimal)}')
    delimiters = DELIMITERS if delimiter is None else [_checked_delimiter(delimiter)]
    content = decode(content).encode()
    if not content or content.isspace():
        raise InputError("the file is empty")
    if b"\0" in content:
        raise InputError("it is not a text table; save it as CSV")
    top = [line.decode().rstrip("\n") for line in islice(io.BytesIO(content), _HEADER_SEARCH)]
    notes: list[str] = []
    header = find_header(top, wanted, delimiters)
    if header is None and headless:
        header = _first_numbers(top, wanted, delimiters, notes)
    if header is None:
        first = next((line for line in top if line.strip(",;\t ")), "")
        raise InputError(
            f"none of its first {_HEADER_SEARCH} lines names the columns "
            f"{', '.join(map(quoted, wanted))}; it starts with {quoted(first)}. "
            f"If the names are there, {_SET_DELIMITER}"
        )
    for number, line in enumerate(top[: max(header.height - 1, 0)], 1):
        cells = split(line, header.delimiter)
        if len(cells) == len(header.names) and all(map(is_number, cells)):
            notes.append(f"line {number} holds numbers above the header, and was left out")
            break
    blocks = _blocks(content, header, notes)
    if not blocks:
        raise InputError("it has a header and no rows")
    mark = str(decimal) if decimal else _decimal_mark(blocks, header.delimiter, notes)
    return Table(header.names, blocks, mark, notes)


def _checked_delimiter(given: object) -> str:
    mark = _DELIMITER_NAMES.get(str(given).lower(), str(given))
    if not re.fullmatch(r"[\t !#$%&*,/:;<=>?@\\^_`|~]", mark):
        raise InputError(f'`delimiter` is one mark, such as ";" or "tab", and not {quoted(given)}')
    return mark


def _first_numbers(
    lines: Sequence[str], wanted: Sequence[str], delimiters: Sequence[str], notes: list[str]
) -> Header | None:
    """Return a header for a table that has none, above its first row of numbers."""
    for height, line in enumerate(lines):
        for delimiter in delimiters:
            cells = [cell for cell in split(line, delimiter) if cell]
            if len(cells) >= len(wanted) and all(map(is_number, cells)):
                if cells == [str(k) for k in range(len(cells))]:
                    notes.append(
                        f"its first row, {quoted(line)}, was read as numbers; if it is the header "
                        f"that pandas writes, replace it by {quoted(delimiter.join(wanted))}"
                    )
                return Header(list(wanted), delimiter, height, range(len(wanted)))
        if re.search(r"\d", line) and not line.startswith(("%", "#")):
            notes.append(f"line {height + 1}, {quoted(line)}, was taken for a title")
    return None


def _records(content: bytes, header: Header) -> Iterator[tuple[Array, Array]]:
    """Yield the lines on which some records start, and their cells: (n,) and (n, width)."""
    import pandas as pd

    stream = io.BytesIO(content)
    start = sum(map(len, islice(stream, header.height)))
    spaced, mark = header.delimiter == " ", header.delimiter.encode()
    # Unless it is told of the longest row, pandas makes an index of its first cells, or drops some.
    counts = (len(line.split()) if spaced else line.count(mark) for line in stream)
    width = max(max(counts, default=0), len(header.names)) + 1
    if width > MAX_COLUMNS + 1:
        raise InputError(f"it is past the limit of {MAX_COLUMNS:,} columns")
    stream.seek(start)
    line, has_quotes = header.height + 1, b'"' in content
    try:
        for frame in pd.read_csv(
            stream,
            sep=r"\s+" if spaced else header.delimiter,
            names=range(width),
            index_col=False,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            chunksize=_BLOCK_CELLS // width,
        ):
            cells = frame.to_numpy()
            heights = np.ones(len(cells), np.int32)
            if has_quotes:
                heights[:] = [1 + "".join(row).count("\n") for row in cells.tolist()]
            yield line + np.cumsum(heights, dtype=np.int32) - heights, cells
            line += int(heights.sum())
    except pd.errors.ParserError as error:
        if opened := re.search(r"EOF inside string starting at row (\d+)", str(error)):
            line = header.height + 1 + int(opened[1])
            raise InputError(f"line {line} opens a quotation mark that is never closed") from None
        raise InputError(f"it is not a table below line {line} ({error})") from None


def _blocks(content: bytes, header: Header, notes: list[str]) -> list[Block]:
    """Return the rows, without empty lines, comments and repeats of the header."""
    blocks, width, left_out = [], len(header.names), []
    for lines, cells in _records(content, header):
        kept = (cells != "").any(axis=1)
        first = np.strings.lstrip(cells[:, 0].astype("U2"))
        odd = np.isin(first.astype("U1"), ["#", "%"]) | (cells[:, 0] == header.names[0])
        for row in np.flatnonzero(odd & kept):
            if _is_remark([cell.strip() for cell in cells[row]], header):
                kept[row] = False
                left_out.append(int(lines[row]))
        if kept[:1].any() and lines[0] == header.height + 1 and _holds_units(cells[0], header):
            kept[0] = False
            notes.append(f"line {lines[0]} was taken for a row of units, and nothing was converted")
        for row in np.flatnonzero(kept & (cells[:, width:] != "").any(axis=1)):
            if "".join(cells[row, width:]).strip():
                count = np.flatnonzero(cells[row] != "")[-1] + 1
                raise InputError(
                    f"line {lines[row]} has {count} cells under a header of {width}. If commas "
                    f"mark decimals, separate the columns by semicolons; or {_SET_DELIMITER}"
                )
        if kept.any():
            blocks.append(Block(lines[kept], [SEPARATOR.join(c) for c in cells[kept, :width].T]))
            _refuse_swallowed_rows(blocks[-1], header)
    if left_out:
        more = f" and {len(left_out) - 1} more" * (len(left_out) > 1)
        notes.append(f"comments and repeats of the header were left out: line {left_out[0]}{more}")
    return blocks


def _is_remark(row: list[str], header: Header) -> bool:
    """Tell a comment or the header from a row whose first cell is a label such as `#1`."""
    width = len(header.names)
    if not row[0].startswith(("#", "%")):
        return row[:width] == header.names
    if numerals.value(row[0], ".") is not None:  # A spreadsheet's #N/A.
        return False
    labelled = 0 not in header.places and not any(row[width:])
    return not (labelled and any(is_number(row[k]) for k in header.places))


def _holds_units(row: Array, header: Header) -> bool:
    """Tell the row of units that loggers put under the header from a row with missing numbers."""
    words = [row[k].strip() for k in header.places]
    is_unit = (word == "-" or numerals.value(word, ".") is None for word in words)
    return all(is_unit) and not any(re.match(r"\s*[-+.]*\d(?!/)", cell) for cell in row)


def _refuse_swallowed_rows(block: Block, header: Header) -> None:
    """Refuse a cell that holds whole rows, as two stray quotation marks make one."""
    for index in (k for k, column in enumerate(block.columns) if "\n" in column):
        for line, cell in zip(block.lines, block.cells(index), strict=True):
            for row in (split(inner, header.delimiter) for inner in cell.split("\n")[1:]):
                if len(row) > index and all(
                    k < len(row) and is_number(row[k]) for k in header.places
                ):
                    raise InputError(f"line {line} opens a quotation mark that takes in other rows")


def _decimal_mark(blocks: list[Block], delimiter: str, notes: list[str]) -> str | None:
    """Return the decimal mark, if some cell shows it and none contradicts it."""
    columns = [column for block in blocks for column in block.columns]
    if delimiter != ";" and not any("," in column for column in columns):
        return "."
    marks = set().union(*map(numerals.decimal_marks, columns))
    mark = marks.pop() if len(marks) == 1 else None
    if mark != ".":
        found = (m[1] for c in columns if "." in c for m in numerals.EITHER_WAY.finditer(c))
        if cell := next((cell for cell in found if "." in cell), None):
            number = numerals.plain(cell, mark or ".")
            notes.append(f"{quoted(cell)} was read as {float(number or 0):g}; else {_SET_DECIMAL}")
    return mark
