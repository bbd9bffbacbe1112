"""A study's trials as a table for spreadsheets, and its account for notebooks."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from adaptive_dd.export.account import Json, account_of
from adaptive_dd.export.markup import blocks_html

_KEYS = (
    "number origin subdomains fit_loss log10_theorem_bound sharp_bound error_estimate error "
    "state confirmed fits seconds train_loss theorem_bound failure"
).split()
_PAPERS = ("rung", "epochs", "complexity_percent", "bound_percent")
_LONG = ("train_loss", "fit_loss", "error_estimate", "error", *_PAPERS[1:])


def summary_html(summary: Json) -> str:
    """Return the account of a result without its headings, in a notebook's own style."""
    return "".join(blocks_html(section.blocks) for section in account_of(summary))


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
    """Write a row for each short run. A finalist's also has the figures of its long run."""
    long = {run["number"]: run for run in summary.get("confirmations", ())}
    params = list(
        dict.fromkeys(name for trial in summary["trials"] for name in trial.get("params", ()))
    )
    header = [*_KEYS, "cuts", "parent", *_PAPERS, *(f"long_{key}" for key in _LONG)]
    rows = (
        [
            *(trial[key] for key in _KEYS),
            "; ".join(trial["cuts"]),
            *(trial.get(key) for key in ("parent", *_PAPERS)),
            *(long.get(trial["number"], {}).get(key) for key in _LONG),
            *(trial.get("params", {}).get(name) for name in params),
        ]
        for trial in summary["trials"]
    )
    (folder / "trials.csv").write_bytes(
        to_csv([[*header, *(f"params.{n}" for n in params)], *rows])
    )
