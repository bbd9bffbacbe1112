"""What all benchmarks share: where the cases are, how to time and run them, how to publish."""

import json
import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Any
from unittest.mock import patch

import psutil

from adaptive_dd.execution.executors import cores
from benchmarks.references import COMPUTED, with_reference

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "benchmarks" / "results"


def case_file(name: str) -> Path:
    """Return a case's problem file. A reference that is not in the repository is computed once.

    The folder in `ADAPTIVE_DD_CASES`, if that is set, comes first. Its problem files may name other
    people's reference data.
    """
    folder = os.environ.get("ADAPTIVE_DD_CASES")
    if folder and (own := next(Path(folder).rglob(f"{name}.toml"), None)):
        return own
    if kept := next((ROOT / "benchmarks" / "problems").glob(f"*/{name}.toml"), None):
        return kept
    if name in COMPUTED:
        return with_reference(name, RESULTS / "cases")
    if not (study := ROOT / "studies" / f"{name}.toml").exists():
        raise SystemExit(f"there is no case {name}; set ADAPTIVE_DD_CASES to a folder that has it")
    return study


def one_thread() -> None:
    import torch
    from threadpoolctl import threadpool_limits

    import adaptive_dd.deep.training  # noqa: F401  (The limit reaches only loaded libraries.)

    threadpool_limits(1)
    patch("adaptive_dd.study.single.cores", return_value=1).start()
    torch.set_num_threads(1)


def in_parallel(
    function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]], workers: int = 0
) -> list[Any]:
    """Call `function(*job)` for each job, in processes of one thread each."""
    with ProcessPoolExecutor(workers or cores(), get_context("spawn"), one_thread) as pool:
        return list(pool.map(function, *zip(*jobs, strict=True)))


def cpu_seconds(action: Callable[[], object], repeats: int = 7) -> float:
    """Return the least CPU time of several calls, after one to warm up."""
    times = []
    for _ in range(repeats + 1):
        began = time.process_time()
        action()
        times.append(time.process_time() - began)
    return min(times[1:])


def _gigabytes(process: psutil.Process) -> float:
    """Return the memory of a process and all its children. What they share counts once."""
    total = 0
    with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
        for each in (process, *process.children(recursive=True)):
            total += each.memory_full_info().pss
    return total / 1e9


def command(*arguments: object) -> tuple[Any, float, float]:
    """Run `adaptive-dd ... --json`; return its output, its wall time and its peak memory in GB."""
    began, peak = time.monotonic(), 0.0
    words = [sys.executable, "-m", "adaptive_dd", *map(str, arguments), "--json"]
    with psutil.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        while True:
            try:
                output, errors = process.communicate(timeout=1)
                break
            except subprocess.TimeoutExpired:
                peak = max(peak, _gigabytes(process))
    if process.returncode:
        raise RuntimeError(errors[-2000:])
    return json.loads(output), time.monotonic() - began, peak


def publish(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, and keep it under `benchmarks/results`."""

    def line(cells: Sequence[object]) -> str:
        shown = (
            f"{c:.2g}"
            if isinstance(c, float) and abs(c) < 10
            else f"{c:.3g}"
            if isinstance(c, float)
            else str(c)
            for c in cells
        )
        return f"| {' | '.join(shown)} |"

    table = "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])
    print(f"\n{name} ({platform.machine()}, {cores()} cores)\n\n{table}", flush=True)
    RESULTS.mkdir(exist_ok=True)
    (RESULTS / f"{name}.md").write_text(table + "\n")
