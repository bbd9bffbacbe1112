"""Random kills, and a study of 1,000 trials: python -m benchmarks.durability [kills] [size]."""

import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import adaptive_dd
from adaptive_dd.execution.task import Progress
from adaptive_dd.study.running import Request, carry_out
from adaptive_dd.study.studies import create
from benchmarks.harness import command, publish
from tests.examples import QUICK, without_times
from tests.processes import assert_whole, record_at, words

KILLS, TRIALS = 50, 40
LARGE = 1000


def kills() -> None:
    """Kill the coordinator at random moments from its start, then compare with a quiet run."""
    rng, done, studies = random.Random(0), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        problem = Path(folder, "quick.toml")
        problem.write_text(QUICK)
        search = ["search", problem, "--trials", TRIALS, "--workers", 2]
        quiet, wall, _ = command(*search, "--workspace", f"{folder}/quiet")
        while done < KILLS:
            studies += 1
            record = record_at(f"{folder}/{studies}")
            while not (statuses := record.statuses()) or statuses[0].status != "finished":
                line = words(
                    *(["resume", "quick"] if statuses else search),
                    "--workspace",
                    record.workspace.folder,
                )
                with subprocess.Popen(
                    line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
                ) as process:
                    try:
                        status = process.wait(
                            rng.uniform(0.5, 0.6 * wall) if done < KILLS else None
                        )
                        assert status == 0, status
                    except subprocess.TimeoutExpired:
                        process.kill()
                        done += 1
            assert_whole(record, "quick", TRIALS)
            found = adaptive_dd.load_study("quick", workspace=record.workspace.folder).to_json()
            assert without_times(found) == without_times(quiet)
    publish(
        "kills",
        ["kills", f"studies of {TRIALS} trials, each whole and equal to the quiet one"],
        [[done, studies]],
    )


def size() -> None:
    """Measure the coordinator thread's own CPU time for each trial, early and late."""
    clock: dict[int, float] = {}

    def observe(progress: Progress) -> None:
        clock.setdefault(len(progress.trials), time.thread_time())

    def cost(end: int) -> float:
        first, last = (min(n for n in clock if n >= mark) for mark in (end - 50, end))
        return (clock[last] - clock[first]) / (last - first)

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "quick.toml").write_text(QUICK.replace("iterations = 16", "iterations = 2"))
        record, problem = record_at(folder), adaptive_dd.load_problem(Path(folder, "quick.toml"))
        request = Request(LARGE, workers=2)
        carry_out(record, create(record, problem, request).name, request, observe)
        shown, seconds, _ = command("show", "quick", "--workspace", folder)
    rows = [
        [f"`show` on {len(shown['trials']):,} trials (s)", seconds, "under 5"],
        [
            "coordinator's CPU time for a trial at 1,000 / at 100",
            cost(LARGE) / cost(100),
            "3 or less",
        ],
    ]
    publish("size", ["measure", "figure", "target"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("kills", "size"):
        {"kills": kills, "size": size}[part]()
