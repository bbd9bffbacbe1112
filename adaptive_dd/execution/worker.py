"""Run a trial in a worker process, so that a hang or a crash fails that trial alone."""

import time
import traceback
from collections.abc import Callable
from typing import TYPE_CHECKING

from adaptive_dd.errors import RunError
from adaptive_dd.execution.processes import Died, Outgrown, Workers
from adaptive_dd.planning.memory import GB, WORKER

if TYPE_CHECKING:
    from adaptive_dd.execution.task import Report, Task

MAX_DEATHS = 3
"""A task may lose its worker this often before it is taken to be the cause."""


def load_trainer() -> None:
    """Import and compile what a trial needs, before any trial's time is counted."""
    try:
        from adaptive_dd.kinds.choice import load_tile_kernels
        from adaptive_dd.networks.kernels.backends import backend_for
        from adaptive_dd.problem.schema import TrainingSettings

        backend_for(TrainingSettings())
        load_tile_kernels()
    except Exception as error:
        raise RunError(f"a worker could not start: {error!r}") from None


def _run(task: "Task") -> "Report":
    from adaptive_dd.execution.trial import run

    try:
        return run(task)
    except Exception as error:
        return failed(task, "".join(traceback.format_exception_only(error)).strip())


def run_in_worker(
    workers: Workers, task: "Task", wanted: Callable[[], bool] = lambda: True
) -> "Report":
    share = task.budget.memory + WORKER
    for _ in range(MAX_DEATHS):
        try:
            return workers.call(_run, task, timeout=task.timeout, wanted=wanted, memory=share)
        except Outgrown:
            return failed(task, f"it outgrew its {share / GB:.2g} GB of the memory (--memory)")
        except TimeoutError:
            return failed(
                task, f"it did not finish in {task.timeout:.0f} s (search.timeout or --minutes)"
            )
        except Died as death:
            cause = f"its worker died {MAX_DEATHS} times, last {death}"
    return failed(task, cause)


def failed(task: "Task", cause: str) -> "Report":
    from adaptive_dd.execution.task import Report
    from adaptive_dd.store.rows import Outcome

    return Report(Outcome("failed", task.proposal.tree, failure=cause, finished=time.time()))
