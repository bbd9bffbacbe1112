"""What the commands print for people. Users' text is printed as it is, never read as markup."""

import json
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segments
from rich.table import Table
from rich.text import Text

from adaptive_dd.export import blocks
from adaptive_dd.export.account import account_of
from adaptive_dd.export.findings import findings_of
from adaptive_dd.export.formats import notes_on

Json = Mapping[str, Any]
results = Console(markup=False, highlight=False, emoji=False)
notes = Console(markup=False, highlight=False, emoji=False, stderr=True)
_STYLES = {"lead": "bold", "good": "bold green", "bad": "bold red", "note": "dim"}


def emit(document: Json, as_json: bool, for_people: Callable[[Json], None]) -> None:
    if as_json:
        print(json.dumps(document, allow_nan=False), flush=True)
    else:
        for_people(document)


def say(text: str = "", style: str | None = None) -> None:
    results.print(text, style=style, soft_wrap=True)


def warn(warning: str) -> None:
    notes.print(f"warning: {warning}", style="yellow", soft_wrap=True)


def _warnings(document: Json) -> None:
    for warning in document["warnings"]:
        say(f"warning: {warning}", "yellow")


def _table(header: Sequence[str], rows: Iterable[Sequence[str]], marked: int | None = None) -> None:
    """Print a table. One that is too wide for the terminal runs over, and breaks no word."""
    rows = list(rows)
    columns = list(zip(header, *rows, strict=True))
    words = sum(max(map(cell_len, " ".join(column).split(" "))) for column in columns)
    padding = 1 if results.width >= words + 2 * (len(columns) - 1) else 0
    table = Table(box=box.SIMPLE_HEAD, padding=(0, padding, 0, 0), pad_edge=False, show_edge=False)
    for title, *cells in columns:
        least = max(map(cell_len, " ".join([title, *cells]).split(" ")))
        whole = " " not in "".join(cells)
        table.add_column(title.replace(" ", "\n"), min_width=least, no_wrap=whole)
    for index, row in enumerate(rows):
        table.add_row(*map(Text, row), style="bold" if index == marked else None)
    room = results.options.update_width(max(results.width, words + len(columns) - 1))
    results.print(Segments(results.render(table, room)), crop=False)


def _block(block: blocks.Block) -> None:
    say()
    if isinstance(block, blocks.Paragraph):
        say(block.text, _STYLES.get(block.tone))
    elif isinstance(block, blocks.Table):
        say(block.title, "bold")
        _table(block.header, block.rows, block.marked)
        for column, meaning in block.meanings:
            say(f"  {column}: {meaning}", "dim")
    elif block.kind == "warnings":
        _warnings({"warnings": block.lines})
    else:
        say(block.title, "bold")
        say(textwrap.indent("\n".join(block.lines), "  "))


def whole_study(summary: Json, long_tables: bool = True) -> None:
    name = summary["study"] or summary["problem"]
    say(f"{name} ({summary['status']})" if summary.get("status") else name, "bold")
    for section in account_of(summary):
        say(f"\n== {section.title} ==", "bold")
        for block in section.blocks:
            if long_tables or not (isinstance(block, blocks.Table) and block.long):
                _block(block)


def outcome(summary: Json) -> None:
    """Print the account of a result, without the table of all its trials."""
    whole_study(summary, long_tables=False)


def studies(listing: Json) -> None:
    if not listing["studies"]:
        return say("There are no studies here yet. Start one with `adaptive-dd search PROBLEM`.")
    keys = ("study", "problem", "status", "trials")
    return _table(keys, ([str(row[key]) for key in keys] for row in listing["studies"]))


def renamed(document: Json) -> None:
    say(f"Renamed {document['former']} to {document['study']}.")
    _warnings(document)


def deleted(document: Json) -> None:
    say(f"Deleted {document['study']}.")
    _warnings(document)


def links(found: Json) -> None:
    say(f"The MLflow UI is at {found['url']}")
    for name, link in found["studies"].items():
        say(f"  {name}: {link}")


def contents(folder: Path, formats: Sequence[str]) -> dict[str, Any]:
    files = sorted(path.name for path in folder.iterdir())
    return {"out": str(folder), "files": files, "notes": notes_on(formats, files)}


def written(document: Json) -> None:
    say(f"Wrote {document['out']}: {', '.join(document['files'])}")
    for note in document["notes"]:
        say(f"note: {note}", "dim")
    if "train_xpinn.py" in document["files"]:
        say(f"Train it from scratch with: python {Path(document['out'], 'train_xpinn.py')}")
    say(f"Open {Path(document['out'], 'report.html')} in a browser.")


def trained(document: Json) -> None:
    outcome(document)
    say()
    written(document)


def predicted(document: Json) -> None:
    say(f"Wrote {document['rows']} rows to {document['out']}.")
    _warnings(document)


def findings(found: Json) -> None:
    for block in findings_of(found):
        _block(block)
