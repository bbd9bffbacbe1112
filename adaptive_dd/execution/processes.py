"""Run tasks in child processes, so that one that hangs or crashes takes nothing else with it."""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from adaptive_dd.errors import RunError

if TYPE_CHECKING:
    from adaptive_dd.execution.task import Report, Task

MAX_DEATHS = 3
"""A task may lose its worker this often before it is taken to be the cause."""

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
"""glibc would hand each matrix back to the system, and fault it in again at the next step."""


def python_command(module: str) -> tuple[list[str], dict[str, str]]:
    """Return a command that runs one of our modules, and an environment in which it is found."""
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return [sys.executable, "-P", "-m", module], os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


class _Died(Exception):
    pass


class Worker:
    """One child process, which is replaced whenever it dies. It starts loading at once."""

    def __init__(self) -> None:
        self._closed, self._guard = False, threading.Lock()
        self._start()

    def _start(self) -> None:
        command, environment = python_command("adaptive_dd.execution.worker")
        self._ready = False
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_KEEP_MEMORY | environment | _ONE_THREAD,
            start_new_session=True,
        )

    def _stop(self) -> None:
        self._process.kill()
        self._process.wait()
        for stream in (self._process.stdin, self._process.stdout):
            with contextlib.suppress(OSError):
                assert stream is not None
                stream.close()

    def close(self) -> None:
        with self._guard:
            self._closed = True
            self._stop()

    def _receive(self) -> Any:
        assert self._process.stdout is not None
        return pickle.load(self._process.stdout)

    def _exchange(self, task: "Task") -> Any:
        watchdog = threading.Timer(min(task.timeout, threading.TIMEOUT_MAX), self._process.kill)
        watchdog.daemon = True
        try:
            self._ready = self._ready or self._receive() == "ready"
            watchdog.start()
            message = pickle.dumps(task)
            assert self._process.stdin is not None
            self._process.stdin.write(len(message).to_bytes(8) + message)
            self._process.stdin.flush()
            return self._receive()
        except (EOFError, OSError, ValueError, pickle.UnpicklingError):
            timed_out = watchdog.finished.wait(0.05)
            with self._guard:
                if self._closed:
                    raise RunError("the search was stopped") from None
                self._stop()
                if (status := self._process.returncode) > 0 and not self._ready:
                    raise RunError(f"a worker could not start (status {status})") from None
                self._start()
            raise TimeoutError if timed_out else _Died(status) from None
        finally:
            watchdog.cancel()

    def run(self, task: "Task") -> "Report":
        for _ in range(MAX_DEATHS):
            try:
                reply = self._exchange(task)
            except TimeoutError:
                return failed(task, f"it did not finish in {task.timeout:.0f} s (search.timeout)")
            except _Died as death:
                cause = f"its worker died {MAX_DEATHS} times, last with status {death}"
            else:
                return (
                    failed(task, reply.strip().splitlines()[-1])
                    if isinstance(reply, str)
                    else reply
                )
        return failed(task, cause)


def failed(task: "Task", cause: str) -> "Report":
    from adaptive_dd.execution.task import Report
    from adaptive_dd.store.rows import Outcome

    return Report(Outcome("failed", task.proposal.tree, failure=cause, finished=time.time()))


class Workers:
    """A pool that lends each caller's task to an idle worker, or to a new one."""

    def __init__(self, count: int = 0) -> None:
        self._all = [Worker() for _ in range(count)]
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        for worker in self._all:
            self._idle.put(worker)

    def run(self, task: "Task") -> "Report":
        try:
            worker = self._idle.get_nowait()
        except queue.Empty:
            self._all.append(worker := Worker())
        try:
            return worker.run(task)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        for worker in self._all:
            worker.close()
