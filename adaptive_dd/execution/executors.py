"""Where tasks run: in local processes, or on a Dask cluster."""

import os
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

from adaptive_dd.errors import InputError, RunError
from adaptive_dd.execution.processes import Workers
from adaptive_dd.execution.worker import failed, load_trainer, run_in_worker
from adaptive_dd.planning.memory import LEAST_ROOM, WORKER, machine_memory
from adaptive_dd.store.workspace import redacted

if TYPE_CHECKING:
    from adaptive_dd.execution.task import Report, Task

MAX_WORKERS = 1024
_ON_THIS_NODE = Workers(load_trainer)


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


def head_start(scheduler: str | None) -> AbstractContextManager[Workers | None]:
    """Let the first local worker load on a second core, while a command reads its problem."""
    return nullcontext() if scheduler or cores() < 2 else closing(Workers(load_trainer, 1))


class LocalExecutor:
    def __init__(self, workers: int, loading: Workers | None = None) -> None:
        self.workers, self._pool = workers, loading or Workers(load_trainer)
        self._pool.fill(workers)
        self._threads = ThreadPoolExecutor(workers)

    def submit(self, task: "Task") -> "Future[Report]":
        return self._threads.submit(run_in_worker, self._pool, task)

    def keep_only(self, workers: int) -> None:
        self._pool.keep_only(workers)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._pool.close()


def run_on_node(task: "Task") -> "Report":
    """Run a task on a Dask worker, in a child process: Dask cannot stop a task that runs.

    It only marks the task as cancelled once its client has gone, and we then end the child.
    """
    from distributed import get_worker

    node = get_worker()
    share = (node.memory_manager.memory_limit or machine_memory()) / node.state.nthreads
    memory = min(task.budget.memory, max(share - 2 * WORKER, LEAST_ROOM))  # Dask holds as much.
    task, own = (
        replace(task, budget=replace(task.budget, memory=memory)),
        node.state.tasks[node.get_current_task()],
    )
    try:
        return run_in_worker(_ON_THIS_NODE, task, wanted=lambda: own.state != "cancelled")
    except CancelledError:
        return failed(task, "its search was stopped")


class DaskExecutor:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--scheduler needs Dask: install the `cluster` extra") from None
        try:
            self._client = Client(address, timeout=20, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                redacted(f"--scheduler: no Dask scheduler answers at {address}: {error}")
            ) from None
        self.workers = max(1, sum(self._client.nthreads().values()))

    def submit(self, task: "Task") -> "Future[Report]":
        from distributed import KilledWorker

        result: Future[Report] = Future()
        remote = self._client.submit(run_on_node, task, pure=False)

        def deliver(done: "Future[Report]") -> None:
            try:
                result.set_result(done.result())
            except KilledWorker:
                result.set_result(failed(task, "it killed several Dask workers"))
            except BaseException as error:  # Dask cancels with an error that is no Exception.
                result.set_exception(RunError(f"the Dask cluster failed: {error!r}"))

        remote.add_done_callback(deliver)
        return result

    def keep_only(self, workers: int) -> None:
        """The cluster's workers are not ours to end."""

    def close(self) -> None:
        self._client.close()
