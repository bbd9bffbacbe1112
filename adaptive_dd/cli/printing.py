"""What the commands print for people. Users' text is printed as it is, never read as markup."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from adaptive_dd.export.tables import COLUMNS, cell, roles

Json = Mapping[str, Any]
results = Console(markup=False, highlight=False, emoji=False)
notes = Console(markup=False, highlight=False, emoji=False, stderr=True)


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


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print a table. In a narrow terminal, give up the padding before any word is broken."""
    rows = list(rows)
    columns = list(zip(header, *rows, strict=True))
    words = sum(max(map(len, " ".join(column).split(" "))) for column in columns)
    gap = (results.width - words) // (len(columns) - 1)
    padding = (0, 1 if gap > 1 else 0, 0, 0)
    table = Table(box=box.SIMPLE_HEAD, padding=padding, pad_edge=False, show_edge=False)
    for title, *cells in columns:
        whole = gap > 0 and " " not in "".join(cells)
        table.add_column(title.replace(" ", "\n"), overflow="fold", no_wrap=whole)
    for row in rows:
        table.add_row(*map(Text, row))
    results.print(table)
    say()


def _columns(summary: Json) -> dict[str, str]:
    measured = any(trial["error"] is not None for trial in summary["trials"])
    return {key: title for key, title in COLUMNS.items() if measured or key != "error"}


def outcome(summary: Json) -> None:
    """Print the leaders and the verdict."""
    columns = _columns(summary)
    rows = ([role, *(cell(trial, key) for key in columns)] for role, trial in roles(summary))
    _table(["", *columns.values()], rows)
    say(summary["verdict"], "bold")
    _warnings(summary)


def whole_study(summary: Json) -> None:
    columns = _columns(summary)
    say(f"{summary['study']} ({summary['status']}). Short runs; * is too undertrained to win:")
    _table(list(columns.values()), ([cell(t, key) for key in columns] for t in summary["trials"]))
    outcome(summary)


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


def contents(folder: Path) -> dict[str, Any]:
    return {"out": str(folder), "files": sorted(path.name for path in folder.iterdir())}


def written(document: Json) -> None:
    say(f"Wrote {document['out']}: {', '.join(document['files'])}")
    say(f"Open {Path(document['out'], 'report.html')} in a browser.")


def trained(document: Json) -> None:
    say(document["verdict"], "bold")
    _warnings(document)
    written(document)


def predicted(document: Json) -> None:
    say(f"Wrote {document['rows']} rows to {document['out']}.")
    _warnings(document)


def _extent(ranges: Mapping[str, Sequence[float]]) -> str:
    return ", ".join(
        f"{name} = {low:.4g}" if low == high else f"{name} in [{low:.4g}, {high:.4g}]"
        for name, (low, high) in ranges.items()
    )


def findings(found: Json) -> None:
    kind = "linear" if found["linear"] else "nonlinear"
    time = f"; {found['time']} is time" if found["time"] else ""
    extent = _extent(found["coordinates"])
    say(f"{found['problem']}: {kind}, of order {found['order']}, on {extent}{time}", "bold")
    sections = {
        "Equations, as understood": found["equations"],
        "Conditions, and the points that each selects": [
            *(
                f"{c['text']}\n      {c['points']} point(s): {_extent(c['extent'])}"
                for c in found["conditions"]
            ),
            *(f"periodic in {name}" for name in found["periodic"]),
        ],
        "Scales": [
            f"{name} = {s['offset']:.4g} + {s['size']:.4g} * scaled {name}"
            for name, s in found["fields"].items()
        ],
        "Pinned cuts": found["pinned"],
        "Theorem 3.2": [f"outside its assumptions: {', '.join(found['assumptions']['broken'])}"]
        if found["assumptions"]["broken"]
        else ["its assumptions on the problem hold"],
    }
    if reference := found["reference"]:
        lines = [
            f"{', '.join(reference['fields'])} at {reference['points']:,} points, only reported"
        ]
        lines += [
            f"scaled residual {size:.1e} in {name}" for name, size in reference["residuals"].items()
        ]
        sections["Reference"] = lines
    for title, lines in sections.items():
        if lines:
            say(f"\n{title}", "bold")
            say("\n".join(f"  {line}" for line in lines))
    if found["warnings"]:
        say()
    _warnings(found)
