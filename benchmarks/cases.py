"""Every case against its target: python -m benchmarks.cases [CASE ...] [--minutes M ...].

The targets allow five minutes. A case gets the shortest time first, and more only if it misses.
"""

import argparse
import tempfile
import tomllib
from pathlib import Path
from typing import Any

from benchmarks.harness import ROOT, case_file, command, publish

_GROUPS = tomllib.loads((ROOT / "benchmarks/problems/targets.toml").read_text())
TARGETS = {
    name: goal
    for group, goals in _GROUPS.items()
    if group != "inverse"
    for name, goal in goals.items()
}
OUTPUT_ROOM = {"lift": 100, "peak": 1, "drop": 1}
"""An output's relative error may be this many times its case's target, or else 10 times.

The numbers of `reported` have the target itself.
"""

REFERENCE_ERRORS = {
    # Tables are written to about eight digits, and these were computed to less.
    **dict.fromkeys(TARGETS, 1e-11),
    **{name: TARGETS[name] / 10 for group in ("hard", "engineering") for name in _GROUPS[group]
       if (ROOT / f"benchmarks/problems/{group}/{name}.csv").exists()},
    **{name: 1e-4 for name in _GROUPS["pinnacle"]
       if (ROOT / f"benchmarks/problems/pinnacle/{name}.csv").exists()},
    "poisson": 1e-6, "kdv": 1e-6, "burgers": 1e-8, "allen-cahn": 2e-5, "four-holes": 5e-5,
    "micro-sphere": 1e-6, "robin-plate": 1e-6, "euler": 1e-9,
    "cavity": 1e-1,  # Its table is finite at two corners where the true pressure is infinite.
}  # fmt: skip
HEADER = (
    "case", "minutes", "seconds", "GB", "winner", "subdomains", "networks", "delivered",
    "estimate", "trusted", "target", "met",
)  # fmt: skip


def cases_named(names: list[str]) -> list[str]:
    """Return these cases, with each group's in place of its name."""
    return [case for name in names for case in _GROUPS.get(name, [name])]


def delivered(trial: dict[str, Any]) -> dict[str, Any]:
    figures: dict[str, Any] = trial["corrected"] or trial
    return figures


def measure(name: str, minutes: float, *options: object) -> list[list[object]]:
    """Search one case, and return a row for its fields and one for each output and eigenvalue."""
    found, wall, gigabytes = command("search", case_file(name), "--minutes", minutes, *options)
    best, trusted = found["best"], "yes" if found["trusted"] else "no"

    def judged(error: float | None, estimate: float, target: float) -> list[object]:
        if error is None:
            return ["-", estimate, trusted, "-", "-"]
        return [error, estimate, trusted, target, "yes" if error <= target else "no"]

    figures, target = delivered(best), TARGETS[name]
    run = [name, f"{minutes:g}", round(wall), gigabytes, best["origin"], best["subdomains"]]
    verdict = judged(figures["error"], figures["error_estimate"], target)
    rows = [[*run, best["error"] or "-", *verdict]]
    numbers = best["outputs"] | {
        f"{symbol}_{k}": each
        for symbol, own in best["eigenvalues"].items()
        for k, each in enumerate(own, 1)
    }
    for output, each in numbers.items():
        if each["error"] is not None:
            error, estimate = (each[k] / abs(each["value"]) for k in ("error", "error_estimate"))
            room = 1 if name in _GROUPS["reported"] else OUTPUT_ROOM.get(output, 10)
            verdict = judged(error, estimate, room * target)
            rows.append([f"its {output}", *[""] * 6, *verdict])
    print(*rows, *found["warnings"], sep="\n", flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(TARGETS), metavar="CASE")
    parser.add_argument("--minutes", type=float, nargs="+", default=[0.5, 2, 5])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", type=float, help="in GB")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the workspaces")
    given, table = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        for name in cases_named(given.cases):
            for minutes in given.minutes:
                workspace = Path(given.keep or folder, f"{name}-{minutes:g}")
                options = ["--workers", given.workers, "--workspace", workspace]
                rows = measure(
                    name, minutes, *options, *["--memory", given.memory] * bool(given.memory)
                )
                if all(row[-1] != "no" for row in rows):
                    break
            table += rows
    publish("cases", HEADER, table)


if __name__ == "__main__":
    main()
