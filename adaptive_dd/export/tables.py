"""A study's trials as tables: CSV for spreadsheets, HTML for the report and for notebooks."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

Json = Mapping[str, Any]
COLUMNS = {
    "number": "trial",
    "origin": "origin",
    "subdomains": "parts",
    "fit_loss": "fit loss",
    "log10_theorem_bound": "log10 theorem",
    "sharp_bound": "sharp bound",
    "error_estimate": "estimate",
    "error": "error",
}
_MORE = ("state", "confirmed", "fits", "seconds", "train_loss", "theorem_bound", "failure")


def cell(trial: Json, key: str) -> str:
    """Return one figure of a trial for people to read."""
    value = trial[key]
    if value is None:
        return trial["state"] if key == "log10_theorem_bound" else "-"
    if key == "log10_theorem_bound":
        return f"{value:.2f}" + ("" if trial["fits"] else "*")
    return f"{value:.1e}" if isinstance(value, float) else str(value)


def roles(summary: Json) -> list[tuple[str, Json]]:
    """Return the trials that the verdict rests on, each once, with what it is."""
    titles = {"best": "best", "best_by_theorem": "best by theorem", "baseline": "baseline"}
    named = [(title, summary[key]) for key, title in titles.items() if summary[key]]
    rows: dict[int, tuple[list[str], Json]] = {}
    for title, trial in [*named, *(("", trial) for trial in summary["confirmations"])]:
        rows.setdefault(trial["number"], ([], trial))[0].extend(filter(None, [title]))
    return [(", ".join(names) or "runner-up", trial) for names, trial in rows.values()]


def html_table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    def line(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in cells) + "</tr>"

    return f"<table>{line('th', header)}{''.join(line('td', row) for row in rows)}</table>"


def summary_html(summary: Json) -> str:
    """Return the verdict, the warnings and the leaders."""
    warnings = "".join(f"<li>{escape(warning)}</li>" for warning in summary["warnings"])
    rows = ([role, *(cell(trial, key) for key in COLUMNS)] for role, trial in roles(summary))
    table = html_table(["", *COLUMNS.values()], rows)
    verdict = escape(summary["verdict"])
    return f'<p class="verdict">{verdict}</p><ul class="warnings">{warnings}</ul>{table}'


def as_text(value: object) -> object:
    """Keep a spreadsheet from running text as a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        try:
            float(value)
        except ValueError:
            return f"'{value}"
    return value


def to_csv(rows: Iterable[Sequence[object]]) -> bytes:
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(as_text, row) for row in rows)
    return buffer.getvalue().encode()


def write_trials(folder: Path, _: object, summary: Json) -> None:
    keys = [*COLUMNS, *_MORE]
    rows = (
        [*(trial[key] for key in keys), "; ".join(trial["cuts"])] for trial in summary["trials"]
    )
    (folder / "trials.csv").write_bytes(to_csv([[*keys, "cuts"], *rows]))
