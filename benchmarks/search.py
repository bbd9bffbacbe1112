"""What does the search add? python -m benchmarks.search [CASE ...] [--seconds S] [--seeds N]

Every figure is the error of the networks alone, after the same time on one core. Trials run in the
coordinator's own process, which is warm, so that loading takes none of a short budget.
"""

import argparse
import tempfile
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from itertools import product
from statistics import geometric_mean, median
from typing import Any
from unittest.mock import patch

import numpy as np

import adaptive_dd
from adaptive_dd.execution.executors import LocalExecutor
from adaptive_dd.execution.task import Report, Task
from adaptive_dd.execution.trial import run
from adaptive_dd.execution.worker import load_trainer
from adaptive_dd.kinds.choice import kind_of
from adaptive_dd.kinds.kind import Job
from adaptive_dd.kinds.learned_scales import with_learned_scales
from adaptive_dd.partition.files import from_document
from adaptive_dd.planning.budget import Budget, Meter
from adaptive_dd.problem.model import Problem
from adaptive_dd.study.coordinator import Coordinator
from benchmarks.harness import case_file, in_parallel, publish

CASES = ("forced-beam", "pulse-source", "stirred-reactor", "weld", "heat-2d-ms", "poisson-2d-cg")
SMOOTH = ("heat", "kdv")
GRID_TILES = (16, 64, 256, 1024)
FIRST_TRIALS = 5
"""The baseline, the three fixed recipes and one promotion. Optuna proposes the later ones."""

RIVALS = ("one network", "best of four grids")
VARIANTS = ("search", "no clustering", "no Optuna", "sharp objective")
COLUMNS = (*VARIANTS, *RIVALS)


class _InProcess(LocalExecutor):
    """It is a local executor, so that the search chooses its long run as it does for a user."""

    def __init__(self, workers: int) -> None:
        self.workers = workers

    def submit(self, task: Task) -> "Future[Report]":
        done: Future[Report] = Future()
        done.set_result(run(task))
        return done

    def keep_only(self, workers: int) -> None:
        pass

    def close(self) -> None:
        pass


def _on_grid(problem: Problem, tiles: int, seconds: float) -> float:
    """Train on a uniform grid of about so many tiles, and return the networks' error."""
    blind, across = with_learned_scales(problem.blind), round(tiles ** (1 / problem.dimension))
    ranges = zip(problem.coordinates, problem.domain.lower, problem.domain.upper, strict=True)
    edges = {x: np.linspace(a, b, across + 1)[1:-1].tolist() for x, a, b in ranges}
    partition = from_document({"kind": "grid", "edges": edges} if tiles > 1 else [], blind)
    fit = kind_of(blind).as_given(Job(blind, partition, 0), Meter(Budget(seconds=seconds)))
    assert problem.reference is not None
    return problem.reference.errors(fit.values, problem.exists)[0]


def _ablated(variant: str) -> AbstractContextManager[Any]:
    if variant == "no clustering":  # Every tile above the tolerance is split.
        marking = "adaptive_dd.tiles.adaptivity.loop.hot_cluster"
        return patch(marking, lambda scores, _: scores >= 0)
    if variant == "no Optuna":  # The time that this saves goes to the long run.
        in_time = Coordinator._is_in_time
        return patch.object(
            Coordinator, "_is_in_time", lambda self, n: n < FIRST_TRIALS and in_time(self, n)
        )
    return nullcontext()


def error_of(name: str, column: str, seed: int, seconds: float) -> float:
    problem = adaptive_dd.load_problem(case_file(name))
    load_trainer()
    if column == "one network":
        error = _on_grid(problem, 1, seconds)
    elif column == "best of four grids":  # The true error picks, which favours the grids.
        error = min(_on_grid(problem, tiles, seconds / len(GRID_TILES)) for tiles in GRID_TILES)
    else:
        score = "sharp" if column == "sharp objective" else "theorem"
        with (
            tempfile.TemporaryDirectory() as folder,
            patch("adaptive_dd.study.running.LocalExecutor", _InProcess),
            patch("adaptive_dd.study.running.BackgroundMirror"),
            patch("adaptive_dd.study.running.Workers"),
            _ablated(column),
        ):
            found = adaptive_dd.search(
                problem, minutes=seconds / 60, workers=1, seed=seed, score=score, workspace=folder
            )
            error = (found.best or {})["error"]
    print(f"{name}, {column}, seed {seed}: {error:.2g}", flush=True)
    return error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES, *SMOOTH], metavar="CASE")
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--columns", nargs="+", default=COLUMNS[1:], choices=COLUMNS[1:])
    given = parser.parse_args()
    columns = ("search", *given.columns)
    jobs = [
        (name, column, seed)
        for name, column in product(given.cases, columns)
        if name not in SMOOTH or column in ("search", "one network")
        for seed in range(given.seeds if column in VARIANTS else 1)
    ]
    errors: dict[tuple[str, str], list[float]] = {}
    found = in_parallel(error_of, [(*job, given.seconds) for job in jobs])
    for (name, column, _), error in zip(jobs, found, strict=True):
        errors.setdefault((name, column), []).append(error)
    means = {key: geometric_mean(each) for key, each in errors.items()}
    rows = [[name, *(means.get((name, c), "-") for c in columns)] for name in given.cases]
    ratios = (
        [
            means[n, c] / means[n, "search"]
            for n in given.cases
            if n not in SMOOTH and (n, c) in means
        ]
        for c in columns
    )
    rows.append(["median over the search's", *(median(each) if each else "-" for each in ratios)])
    publish("search", ("networks' error", *columns), rows)


if __name__ == "__main__":
    main()
