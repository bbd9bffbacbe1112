"""What runs tasks, and the local processes that do. `cluster` runs them on Dask."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, Protocol

from adaptive_dd.execution.children import can_fork, collector_paused
from adaptive_dd.execution.processes import Workers
from adaptive_dd.execution.worker import load_trainer, run_in_worker

if TYPE_CHECKING:
    from adaptive_dd.execution.task import Report, Task

MAX_WORKERS = 1024


class Executor(Protocol):
    workers: int
    """How many tasks it can run at once."""

    def submit(self, task: "Task") -> "Future[Report]": ...

    def keep_only(self, workers: int) -> None:
        """Let all but so many idle workers go, with their memory."""

    def close(self) -> None:
        """Abandon whatever is still running."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalExecutor:
    def __init__(self, workers: int) -> None:
        if can_fork():  # What the workers need is then loaded once, for all of them.
            with collector_paused():
                load_trainer()
        self.workers, self._pool = workers, Workers(load_trainer, workers)
        self._threads = ThreadPoolExecutor(workers)

    def submit(self, task: "Task") -> "Future[Report]":
        return self._threads.submit(run_in_worker, self._pool, task)

    def keep_only(self, workers: int) -> None:
        self._pool.keep_only(workers)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._pool.close()
