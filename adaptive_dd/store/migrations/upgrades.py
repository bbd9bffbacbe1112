"""What a store of an earlier format holds, as the present format has it.

A store is read through these functions until its first write, when the migration applies the same
ones on disk. No other code knows which format wrote a store.
"""

import json
import re
from typing import Any, Literal

import sqlalchemy as sa

from adaptive_dd.store.tables import former_names, studies

Column = Literal["settings", "proposal", "outcome"]
_ASSUMPTIONS = re.compile(r"Theorem 3\.2 is used outside its assumptions \((.*)\), so its figure")


def upgraded_table(table: sa.Table, version: int) -> sa.FromClause:
    """Return a table to read from. Format 1 has no deadlines and no former names."""
    if version == 1 and table is studies:
        kept = (column for column in table.c if column.name != "deadline")
        return sa.select(*kept, sa.null().label("deadline")).subquery()
    if version == 1 and table is former_names:
        return sa.select(*(sa.null().label(c.name) for c in table.c)).where(sa.false()).subquery()
    return table


def without_assumptions(warnings: list[str]) -> tuple[list[str], list[str]]:
    """Return the true warnings, and the theorem's broken assumptions, which format 1 mixed in."""
    notes = {text: found[1] for text in warnings if (found := _ASSUMPTIONS.match(text))}
    broken = [reason for listed in notes.values() for reason in listed.split(", ")]
    return [text for text in warnings if text not in notes], broken


def upgraded_row(column: Column, text: str) -> dict[str, Any]:
    """Return the JSON in a column. What is already of the present format stays as it is."""
    row: dict[str, Any] = json.loads(text)
    if column == "settings":
        row.pop("release", None)
        if row.get("broken_assumptions") is None:
            row["warnings"], row["broken_assumptions"] = without_assumptions(row["warnings"])
    elif column == "proposal":
        _rename(row, "hinges", "anchors")
    elif scores := row.get("scores"):
        _rename(scores, "doubts", "warnings")
        _rename(scores["sharp"], "leftovers", "residuals")
    return row


def _rename(row: dict[str, Any], old: str, new: str) -> None:
    if old in row:
        row[new] = row.pop(old)
