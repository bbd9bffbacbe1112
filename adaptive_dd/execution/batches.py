"""Send the trials that wait to one worker as one batch, since small subnets leave a GPU idle."""

import threading
from concurrent.futures import Future
from dataclasses import replace

from adaptive_dd.execution.executors import Executor
from adaptive_dd.execution.task import Report, Task
from adaptive_dd.execution.worker import failed

_QUIET_SECONDS = 1.0
"""A batch that is not full leaves once no trial has joined it for this long."""


class BatchingExecutor:
    """Runs one batch of up to `size` trials at a time. Long runs batch their own seeds."""

    workers = 1

    def __init__(self, inner: Executor, size: int) -> None:
        self._inner, self._size, self._lock = inner, size, threading.RLock()
        self._waiting: list[tuple[Task, Future[Report]]] = []
        self._timer: threading.Timer | None = None
        self._is_busy = False

    def submit(self, task: Task) -> "Future[Report]":
        with self._lock:
            self._waiting.append((task, future := Future[Report]()))
            self._send_soon()
        return future

    def _send_soon(self) -> None:
        if self._timer:
            self._timer.cancel()
        delay = 0 if len(self._waiting) >= self._size else _QUIET_SECONDS
        self._timer = threading.Timer(delay, self._send)
        self._timer.daemon = True
        self._timer.start()

    def _send(self) -> None:
        with self._lock:
            if self._is_busy or not self._waiting:
                return
            size = 1 if self._waiting[0][0].confirms else self._size
            batch, self._waiting = self._waiting[:size], self._waiting[size:]
            first, *others = (task for task, _ in batch)
            self._is_busy = True
            sent = self._inner.submit(replace(first, batched=tuple(others)))
        sent.add_done_callback(lambda done: self._deliver(done, batch))

    def _deliver(self, done: "Future[Report]", batch: list[tuple[Task, "Future[Report]"]]) -> None:
        with self._lock:
            self._is_busy = False
            self._send_soon()
        try:
            first = done.result()
        except (
            BaseException
        ) as error:  # A call that was abandoned ends in one that is no Exception.
            for _, future in batch:
                future.set_exception(error)
            return
        # A batch whose worker hung or died has one report, which stands for all of its trials.
        others = first.batched or [
            failed(task, first.outcome.failure or "") for task, _ in batch[1:]
        ]
        for (_, future), report in zip(batch, (replace(first, batched=()), *others), strict=True):
            future.set_result(report)

    def keep_only(self, workers: int) -> None:
        self._inner.keep_only(1)

    def close(self) -> None:
        with self._lock:
            self._waiting = []
        self._inner.close()
