"""Every case against its target: python -m benchmarks.cases [--minutes M] [CASE ...]."""

import argparse
import tempfile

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


def _velocity_error(folder: str) -> float:
    problem = load_problem(case_file("cavity"))
    assert problem.reference is not None
    points, values = problem.reference.samples
    found = (
        load_study("cavity", workspace=folder).solution().predict(problem.domain.to_user(points))
    )
    return float(np.linalg.norm(found[:, :2] - values[:, :2]) / np.linalg.norm(values[:, :2]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(TARGETS))
    parser.add_argument("--minutes", type=float, default=5)
    given, rows = parser.parse_args(), []
    header = [
        "case",
        "seconds",
        "trials",
        "best",
        "parts",
        "estimate",
        "error",
        "target",
        "met",
        "one network",
    ]
    for name in given.cases:
        with tempfile.TemporaryDirectory() as folder:
            found, wall = command(
                "search", case_file(name), "--minutes", given.minutes, "--workspace", folder
            )
            best = found["best"]
            checks = [(name, best["error"], TARGETS[name])]
            if name == "cavity":
                checks.append(("cavity, velocities", _velocity_error(folder), CAVITY_VELOCITIES))
        for title, error, target in checks:
            shown = [best["origin"], best["subdomains"], best["error_estimate"], error, target]
            single = found["baseline"]["error"] if title == name else ""
            rows.append(
                [
                    title,
                    round(wall),
                    len(found["trials"]),
                    *shown,
                    "yes" if error <= target else "no",
                    single,
                ]
            )
        publish(f"cases-{given.minutes:g}-minutes", header, rows)


if __name__ == "__main__":
    main()
