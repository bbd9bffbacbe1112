"""Every case against its target: python -m benchmarks.cases [CASE ...] [--minutes M ...].

The targets allow five minutes. A case gets one first, and five only if it misses its target.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from adaptive_dd import load_problem, load_study
from benchmarks.harness import case_file, command, publish

TARGETS = {
    "heat": 1e-5, "advection": 1e-3, "poisson": 1e-3, "kdv": 1e-3, "euler": 1e-2, "burgers": 4e-5,
    "allen-cahn": 1e-3, "four-holes": 5e-3, "cavity": 1e-2, "two-layer-slab": 1e-6,
    "clamped-beam": 1e-6, "periodic-advection": 1e-4, "struck-string": 1e-4, "l-shape-hole": 1e-4,
    "boundary-layer": 1e-4, "oscillator": 1e-4, "micro-sphere": 1e-4, "robin-plate": 1e-3,
    "hot-spot-3d": 1e-3,
}  # fmt: skip
CAVITY_VELOCITIES = 1e-3
HEADER = (
    "case", "minutes", "seconds", "trials", "best", "parts", "estimate", "error", "target", "met",
    "error / one network's",
)  # fmt: skip


def _velocity_error(workspace: Path) -> float:
    problem = load_problem(case_file("cavity"))
    assert problem.reference is not None
    points, values = problem.reference.samples
    solution = load_study("cavity", workspace=workspace).solution()
    misses = solution.predict(problem.domain.to_user(points)) - values
    return float(np.linalg.norm(misses[:, :2]) / np.linalg.norm(values[:, :2]))


def measure(name: str, minutes: float, workspace: Path) -> list[list[object]]:
    """Search one case, and return a row for each of its targets."""

    def judged(error: float, target: float) -> list[object]:
        return [error, target, "yes" if error <= target else "no"]

    found, wall = command("search", case_file(name), "--minutes", minutes, "--workspace", workspace)
    best = found["best"]
    run = [f"{minutes:g}", round(wall), len(found["trials"]), best["origin"], best["subdomains"]]
    ratio = best["error"] / found["baseline"]["error"]
    rows = [[name, *run, best["error_estimate"], *judged(best["error"], TARGETS[name]), ratio]]
    if name == "cavity":
        velocities = judged(_velocity_error(workspace), CAVITY_VELOCITIES)
        rows.append(["its velocities", *[""] * (len(run) + 1), *velocities, ""])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(TARGETS), metavar="CASE")
    parser.add_argument("--minutes", type=float, nargs="+", default=[1, 5])
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the workspaces")
    given, table = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        for name in given.cases:
            for minutes in given.minutes:
                rows = measure(name, minutes, Path(given.keep or folder, f"{name}-{minutes:g}"))
                if all(row[HEADER.index("met")] == "yes" for row in rows):
                    break
            table += rows
            publish("cases", HEADER, table)


if __name__ == "__main__":
    main()
