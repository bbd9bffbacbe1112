"""Find a table's header among its first lines, and a column in the header."""

import csv
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from adaptive_dd.errors import InputError, quoted, suggestion
from adaptive_dd.readers.dates import part_of
from adaptive_dd.readers.numerals import is_number

DELIMITERS = ("\t", ";", ",", "|", " ")
"""In the order in which they are tried. A space stands for any run of spaces and tabs."""

_BRACKETED = r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\[[^\[\]]*\]"
_UNIT = re.compile(rf"\s*(?:{_BRACKETED})$")
# COMSOL's names hold spaces: "k (W/(m*K)) @ t=0.1, q=2".
_SPACED_NAME = re.compile(rf'"[^"]*"|\S+(?: (?:{_BRACKETED}))?(?: @ [^\s,]+(?:, [^\s,]+)*)?')
# In its probe tables they are "Temperature (K), Point: (0.1, 0.2)" or "T (K), Point Probe 1".
PROBE = re.compile(r", (?:Point: \(([^()]*)\)|Point: \d+|(?:[A-Z]\w+ )+Probe \d+)")
_PROBED_NAME = re.compile(
    rf'(?<![^\s,%])(?=\w)((?:(?!  )[^,"()])+(?:{_BRACKETED})?{PROBE.pattern})'
)
_MAX_NAME = 200


@dataclass(frozen=True)
class Header:
    """The columns' `names`, the lines above the first row, and the `places` of wanted columns."""

    names: list[str]
    delimiter: str
    height: int
    places: Collection[int]


def split(line: str, delimiter: str) -> list[str]:
    if '"' not in line and delimiter in " ," and PROBE.search(line):
        line = _PROBED_NAME.sub(r'"\1"', line)
    if delimiter == " ":
        return [cell.strip('"') for cell in _SPACED_NAME.findall(line)]
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _bare(name: str) -> str:
    return _UNIT.sub("", PROBE.sub("", name[:_MAX_NAME]).split("@")[0].strip())


def find_header(
    lines: Sequence[str], wanted: Sequence[str], delimiters: Sequence[str]
) -> Header | None:
    """Return the first line that names the `wanted` columns and has numbers or dates below.

    A title may mention the names too, but the next line that names them then takes its place.
    If no line names them all, the one that names the most is returned.
    """
    lowered = {name.lower() for name in wanted}
    header: Header | None = None
    for number, line in enumerate(lines, 1):
        if header:
            cells = split(line, header.delimiter)
            if any(
                k < len(cells) and (is_number(cells[k]) or part_of(cells[k])) for k in header.places
            ):
                if len(header.places) == len(lowered):
                    break
                continue
        readings = []
        for delimiter in delimiters:
            names = split(line.lstrip("%# "), delimiter)
            found = {bare: k for k, n in enumerate(names) if (bare := _bare(n).lower()) in lowered}
            readings.append(Header(names, delimiter, number, list(found.values())))
        reading = max(readings, key=lambda reading: len(reading.places))
        if len(reading.places) >= (len(header.places) if header else 1):
            header = reading
    while header and not header.names[-1]:
        header.names.pop()
    return header


def find_name(name: str, names: Sequence[str], others: Collection[str] = ()) -> int | None:
    """Find `name` exactly, else without a unit or a COMSOL suffix, else in any letter case.

    A column that bears one of the `others` is not taken for `name`: T may be a temperature.
    """
    bare = list(map(_bare, names))
    lowered = [None if other in others else other.lower() for other in bare]
    for wanted, known in ((name, names), (name, bare), (name.lower(), lowered)):
        found = [names[index] for index, other in enumerate(known) if other == wanted]
        if len(found) > 1:
            remedy = "rename one"
            if found[0] != found[1]:
                remedy += f', or choose one by columns = {{ {name} = "{found[0]}" }} beside `file`'
            options = " and ".join(map(quoted, found[:12]))
            raise InputError(f"{quoted(name)} could be any of the columns {options}; {remedy}")
        if found:
            return known.index(wanted)
    return None


def required_name(name: str, names: Sequence[str], others: Collection[str] = ()) -> int:
    place = find_name(name, names, others)
    if place is None:
        raise InputError(missing_name(name, names))
    return place


def missing_name(name: str, names: Sequence[str]) -> str:
    others = [other for other in names if _bare(other).lower() != name.lower()]
    hint = suggestion(name, others) or f" (it has {', '.join(map(quoted, names[:12]))})"
    return f"it has no column {quoted(name)}{hint}"


def case_notes(name: str, column: str) -> list[str]:
    """Say so if a column was found only by ignoring letter case."""
    exact = name in (column, _bare(column))
    return [] if exact else [f"the column {quoted(column)} was read as {quoted(name)}"]
