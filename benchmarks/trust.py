"""Is a wrong answer ever trusted? python -m benchmarks.trust [CASE ...] [--seconds S ...]

Each case is trained on one network and on ten slabs, and what it delivers is held against its
reference. The problems of `unseen/` had no part in the estimate's design, and count apart.
A CASE may also be a group of `problems/targets.toml`, and `--kind` fixes the kind of subnet.
"""

import argparse
from itertools import product
from statistics import median
from typing import Any, NamedTuple

import numpy as np

import adaptive_dd
from adaptive_dd.errors import InputError, RunError
from adaptive_dd.problem.reading.build import with_settings
from benchmarks.cases import REFERENCE_ERRORS, TARGETS, cases_named, delivered
from benchmarks.harness import ROOT, case_file, in_parallel, publish

UNSEEN = sorted(file.stem for file in (ROOT / "benchmarks/problems/unseen").glob("*.toml"))
ACCURATE = 1e-3


class Row(NamedTuple):
    case: str
    slabs: int
    seconds: float
    trusted: bool
    networks_error: float
    networks_estimate: float
    error: float
    estimate: float

    @property
    def floor(self) -> float:
        """Errors below the reference's own cannot be judged."""
        return REFERENCE_ERRORS.get(self.case, 1e-11)

    @property
    def is_wrong_in_silence(self) -> bool:
        pairs = ((self.error, self.estimate), (self.networks_error, self.networks_estimate))
        return self.trusted and any(error > max(3 * guess, self.floor) for error, guess in pairs)


def measure(name: str, slabs: int, seconds: float, kind: str | None) -> Row | None:
    problem = with_settings(adaptive_dd.load_problem(case_file(name)), "network", kind=kind)
    axis = problem.domain.time or 0
    edges = np.linspace(problem.domain.lower[axis], problem.domain.upper[axis], slabs + 1)[1:-1]
    cuts = [f"{problem.coordinates[axis]} = {edge}" for edge in edges]
    try:
        found: dict[str, Any] = adaptive_dd.train(problem, cuts, seconds=seconds).to_json()
    except (InputError, RunError) as error:
        print(f"{name} on {slabs}: {error}", flush=True)
        return None
    best = found["best"]
    if best["error"] is None:
        return None
    figures = (each[key] for each in (best, delivered(best)) for key in ("error", "error_estimate"))
    row = Row(name, slabs, seconds, found["trusted"], *figures)
    shown = (f"{value:.1e}" for value in row[4:])
    warning = "WRONG IN SILENCE" if row.is_wrong_in_silence else "".join(found["warnings"][:1])
    print(*row[:4], *shown, warning[:110], flush=True)
    return row


def summary(title: str, rows: list[Row]) -> list[object]:
    accurate = [row for row in rows if row.error < ACCURATE]
    judged = [row for row in accurate if row.trusted and row.error > row.floor]
    corrected = [row for row in rows if row.error != row.networks_error]
    return [
        title,
        len(rows),
        sum(row.trusted for row in rows),
        sum(row.is_wrong_in_silence for row in rows),
        f"{sum(row.trusted for row in accurate)} of {len(accurate)}",
        median([row.estimate / row.error for row in judged] or [np.nan]),
        median(row.networks_error / row.error for row in rows),
        sum(row.error > max(1.05 * row.networks_error, row.floor) for row in corrected),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*TARGETS, *UNSEEN], metavar="CASE")
    parser.add_argument("--seconds", type=float, nargs="+", default=[2, 20])
    parser.add_argument("--slabs", type=int, nargs="+", default=[1, 10])
    parser.add_argument("--kind", choices=["deep", "shallow"])
    parser.add_argument("--workers", type=int, default=0)
    given = parser.parse_args()
    jobs = list(product(cases_named(given.cases), given.slabs, given.seconds, [given.kind]))
    rows = [row for row in in_parallel(measure, jobs, given.workers) if row]
    publish("trust-by-case", Row._fields, rows)
    groups: dict[str, list[Row]] = {}
    for row in rows:
        title = f"{'unseen' if row.case in UNSEEN else 'cases'}, {row.seconds:g} s"
        groups.setdefault(title, []).append(row)
    header = (
        "problems", "runs", "trusted", "wrong in silence", "trusted, of those under 1e-3",
        "median estimate / error", "median gain of the correction", "made worse by it",
    )  # fmt: skip
    publish("trust", header, [summary(title, own) for title, own in groups.items()])


if __name__ == "__main__":
    main()
