"""Where a search's time goes: python -m benchmarks.clock [PART ...]."""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import adaptive_dd
from adaptive_dd.execution.executors import cores
from adaptive_dd.execution.task import Report, Task
from adaptive_dd.execution.trial import run
from adaptive_dd.execution.worker import load_trainer
from adaptive_dd.planning.budget import Budget, trial_budget
from adaptive_dd.planning.plan import FIRST_RUNG
from adaptive_dd.proposers.halving import PATIENCE, proposal_of_tiles
from adaptive_dd.proposers.ranking import sharp_of
from adaptive_dd.store.rows import Trial
from benchmarks.harness import case_file, command, publish

Rows = list[list[object]]
WAITS = 1, 3
"""The seconds of a trial that only waits lie between these, as those of real trials do."""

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
    """Time a whole command, with its start-up, against its own limit."""
    seconds = command("search", "poisson", "--minutes", 0.75, "--workspace", folder / "short")[1]
    return [["`search poisson --minutes 0.75` (s)", seconds, 60]]


def variations(folder: Path) -> Rows:
    """Compare Optuna's marches with the first one, all on the lowest rung."""
    rows: Rows = []
    for name in ("breather", "burgers", "kdv"):
        problem, trials = adaptive_dd.load_problem(case_file(name)), list[Trial]()
        with patch("adaptive_dd.proposers.halving.TOP_RUNG", 0):
            for number in range(3 + PATIENCE):
                proposal = proposal_of_tiles(problem.blind, trials, trials, "theorem", number)
                assert proposal is not None
                task = Task(problem.source, proposal, 0, trial_budget(problem) * FIRST_RUNG, 60)
                trials.append(Trial(number, proposal, run(task).outcome))
        ratios = [
            sharp_of(t) / sharp_of(trials[0]) for t in trials if t.proposal.origin == "optuna"
        ]
        rows.append([f"{name}: Optuna's best bound over the first march's", min(ratios), 1])
        rows.append(["their median over it", median(ratios), ""])
    return rows


def _timed(*words: object) -> float:
    began, quiet = time.perf_counter(), os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"}
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True, env=quiet)
    return time.perf_counter() - began


def start_up(folder: Path) -> Rows:
    """Time an easy search in a new workspace and the import of two libraries, by turns."""
    easy = "-m", "adaptive_dd", "search", "heat", "--tolerance", 1e-6, "--workspace"
    times = [
        (_timed(*easy, folder / f"new-{k}"), _timed("-c", "import torch, mlflow")) for k in range(3)
    ]
    search, imports = map(median, zip(*times, strict=True))
    return [
        [f"`search heat --tolerance 1e-6` on {cores()} core(s) (s)", search, ""],
        ['`python -c "import torch, mlflow"` (s)', imports, ""],
        ["their ratio", search / imports, 1.5],
    ]


def _waiting_trial(reports: list[Report], task: Task, *_: object) -> Report:
    """Wait as if training, and hand back a real trial's report, so the coordinator has its work."""
    began, draw = time.time(), random.Random(task.seed)
    time.sleep(draw.uniform(*WAITS))
    report = draw.choice(reports)
    outcome = replace(report.outcome, seconds=time.time() - began, finished=time.time())
    return replace(report, outcome=outcome)


def dask(folder: Path) -> Rows:
    """Return how busy 16 workers are, from the first trial's start to the last one's."""
    from distributed import LocalCluster

    problem = adaptive_dd.load_problem("heat")
    first = proposal_of_tiles(problem.blind, [], [], "theorem", 0)
    assert first is not None
    reports = [run(Task(problem.source, first, 0, Budget(work), 60)) for work in (3e9, 1e10, 2e10)]
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=1, threads_per_worker=16, **local) as cluster,
        patch("adaptive_dd.execution.cluster.run_on_node", partial(_waiting_trial, reports)),
    ):
        with cluster.get_client() as client:
            client.run(load_trainer)
        found = adaptive_dd.search(
            problem, trials=80, scheduler=cluster.scheduler_address, workspace=folder / "dask"
        )
    ends = [(o.finished - o.seconds, o.finished) for t in found._trials if (o := t.outcome)]
    start, stop = min(ends)[0], max(ends)[0]
    busy = sum(min(end, stop) - begin for begin, end in ends) / (16 * (stop - start))
    return [[f"16 Dask workers' busy share, on waits of {WAITS[0]} to {WAITS[1]} s", busy, 0.9]]


def main() -> None:
    parts = {part.__name__: part for part in (scoring, short_calls, variations, start_up, dask)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), metavar="PART")
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for name in parser.parse_args().parts for row in parts[name](Path(folder))]
    publish("clock", ("measure", "figure", "target"), rows)


if __name__ == "__main__":
    main()
