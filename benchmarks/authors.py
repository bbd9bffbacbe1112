"""The search against the partitions that the paper's authors drew: python -m benchmarks.authors.

All subnets are deep. Every column ends with the same final training: its partition, from scratch,
for `--final` times a trial's work. Only the last differs: one network, with all the work of a
search as well.
"""

import argparse
import tempfile
from itertools import product
from typing import Any

import numpy as np

import adaptive_dd
from adaptive_dd.errors import InputError
from adaptive_dd.execution.task import Task
from adaptive_dd.execution.trial import run
from adaptive_dd.partition.files import from_document, to_document, tree_to_json
from adaptive_dd.partition.layout import lay_out, with_pinned
from adaptive_dd.planning.budget import trial_budget
from adaptive_dd.problem.reading.build import load_problem, with_settings
from adaptive_dd.proposers.from_problem import candidate_at_random
from adaptive_dd.proposers.ranking import LEADERS, sharp_of
from adaptive_dd.store.rows import Proposal, Trial
from benchmarks.harness import case_file, in_parallel, publish


def _plane(normal: list[float], offset: float) -> dict[str, Any]:
    return {"kind": "plane", "normal": normal, "offset": offset}


# Section 5.5 gives both sides of Euler's strip to one network.
_STRIP = {"cut": _plane([-0.5222, 1], -0.0522), "inside": 0, "outside": 1}
AUTHORS: dict[str, Any] = {
    "heat": ["t = 0.5"],
    "advection": ["x - 0.5*t = -0.2", "x - 0.5*t = 0.2"],
    "poisson": ["0.25 <= x <= 0.75 and 0.25 <= y <= 0.75"],
    "kdv": ["x = -0.74"],
    "euler": {"tree": {"cut": _plane([-0.57, 1], 0.1), "inside": _STRIP, "outside": 0}},
}
COLUMNS = (
    "one network",
    "authors",
    "random",
    "search, theorem",
    "search, sharp",
    "one network, whole time",
)


def _best_at_random(name: str, trials: int, seed: int) -> dict[str, Any]:
    """Return the best of random partitions by the sharp bound, as a search would choose."""
    problem, rng = load_problem(case_file(name)).blind, np.random.default_rng(seed)
    tried: list[tuple[float, dict[str, Any]]] = []
    while len(tried) < trials:
        candidate = candidate_at_random(problem, rng)
        params = dict.fromkeys(candidate.structure.space(problem), 0.0) | dict(candidate.params)
        try:
            layout = lay_out(
                problem, with_pinned(problem, candidate.structure.build(problem, params))
            )
        except InputError:
            continue
        proposal = Proposal(
            "position", tree_to_json(layout.partition.root, problem), layout.count, 0
        )
        outcome = run(Task(problem.source, proposal, seed, trial_budget(problem), 600)).outcome
        tried.append(
            (sharp_of(Trial(0, proposal, outcome)), to_document(layout.problem, layout.partition))
        )
    return min(tried, key=lambda pair: pair[0])[1]


def error_of(name: str, column: str, seed: int, trials: int, final: float) -> float:
    problem = with_settings(load_problem(case_file(name)), "network", kind="deep")
    problem = with_settings(problem, "search", confirmation=final - 1)
    partition = None
    if column == "authors":
        partition = to_document(problem, from_document(AUTHORS[name], problem))
    elif column == "random":
        partition = _best_at_random(name, trials, seed)
    elif column.startswith("search"):
        with tempfile.TemporaryDirectory() as folder:
            score = column.split()[-1]
            result = adaptive_dd.search(
                problem, trials=trials, workers=1, seed=seed, score=score, workspace=folder
            )
            partition = result.solution().partition
    elif column.endswith("whole time"):
        problem = with_settings(
            problem, "search", confirmation=trials + (LEADERS + 1) * (final - 1)
        )
    final_run = adaptive_dd.train(problem, partition, seed=seed).to_json()["best"]
    print(f"{name}, {column}, seed {seed}: {final_run['error']:.2g}", final_run["cuts"], flush=True)
    return float(final_run["error"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(AUTHORS))
    parser.add_argument("--columns", nargs="*", default=COLUMNS, choices=COLUMNS)
    parser.add_argument("--trials", type=int, default=12)
    parser.add_argument("--final", type=float, default=5)
    parser.add_argument("--seeds", type=int, default=3)
    given = parser.parse_args()
    runs = product(given.problems, given.columns, range(given.seeds))
    errors = in_parallel(error_of, [(*each, given.trials, given.final) for each in runs])
    medians = np.median(np.reshape(errors, (len(given.problems), -1, given.seeds)), axis=2)
    rows = [[name, *row] for name, row in zip(given.problems, medians, strict=True)]
    publish("authors", ["median error", *given.columns], rows)


if __name__ == "__main__":
    main()
