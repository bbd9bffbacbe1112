"""Where a search's time goes: python -m benchmarks.clock [PART ...]."""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import adaptive_dd
from benchmarks.harness import case_file, command, publish

Rows = list[list[object]]
FIELDS = [f"u{k}" for k in range(16)]
_RING = list(zip(FIELDS, FIELDS[1:] + FIELDS[:1], strict=True))
LARGE = {
    "four coordinates": """
        fields = ["u"]
        equations = ["u_t = 0.1*(u_xx + u_yy + u_zz)"]
        conditions = ["u = sin(pi*x)*sin(pi*y)*sin(pi*z) at t = 0", "u = 0 on boundary"]
        domain = {x = [0, 1], y = [0, 1], z = [0, 1], t = [0, 1]}
        """,
    "16 fields": f"""
        fields = {FIELDS}
        equations = {[f"{u}_t = 0.1*{u}_xx + {v} - {u}" for u, v in _RING]}
        conditions = {
        [f"{u} = sin({k % 3 + 1}*pi*x) at t = 0" for k, u in enumerate(FIELDS)]
        + [f"{u} = 0 on boundary" for u in FIELDS]
    }
        domain = {{x = [0, 1], t = [0, 1]}}
        """,
}


def scoring(folder: Path) -> Rows:
    """Return the share of the short trials' time that goes to their scores."""
    files = {name: case_file(name) for name in ("heat", "burgers")}
    for k, (name, text) in enumerate(LARGE.items()):
        files[name] = folder / f"large-{k}.toml"
        files[name].write_text(text + "search = {confirmation = 0}")
    rows: Rows = []
    for name, file in files.items():
        found = adaptive_dd.search(file, trials=8, workers=2, workspace=folder)
        outcomes = [trial.outcome for trial in found._trials if trial.outcome and trial.scores]
        scored, whole = ([o.scoring_seconds for o in outcomes], [o.seconds for o in outcomes])
        rows.append([f"{name}: scoring's share of the trials", sum(scored) / sum(whole), "0.25"])
        rows.append(["its median seconds", median(scored), ""])
    return rows


def short_calls(folder: Path) -> Rows:
    """Time whole commands, with their start-up."""
    calls = {"heat --tolerance 1e-6": 15, "poisson --minutes 0.75": 60}
    return [
        [f"`search {words}` (s)", command("search", *words.split(), "--workspace", home)[1], most]
        for (words, most), home in zip(calls.items(), (folder / "a", folder / "b"), strict=True)
    ]


def main() -> None:
    parts = {part.__name__: part for part in (scoring, short_calls)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="PART")
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for name in parser.parse_args().parts for row in parts[name](Path(folder))]
    publish("clock", ("measure", "figure", "target"), rows)


if __name__ == "__main__":
    main()
