"""Do a request's slow work in another process, so that the service itself always answers.

The work is killed at its time limit, when its client goes away, and when the service is stopped.
"""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from math import inf
from typing import Any, TypeVar

from anyio import from_thread
from fastapi import HTTPException, Request

from adaptive_dd.errors import InputError, RunError
from adaptive_dd.execution.processes import Died, Workers
from adaptive_dd.service.jobs import load

AT_ONCE, MAX_WAITING = 3, 16
"""Processes at work, and requests that may wait for one: each holds a thread of the server's 40."""

_T = TypeVar("_T")


class Apart:
    def __init__(self, is_stopping: Callable[[], bool] = lambda: False) -> None:
        self._is_stopping, self._workers = is_stopping, Workers(load, 1)
        self._places = threading.Semaphore(AT_ONCE + MAX_WAITING)
        self._turns = threading.Semaphore(AT_ONCE)

    def wait_until_loaded(self) -> None:
        self._workers.call(load, timeout=inf)

    def close(self) -> None:
        self._workers.close()

    def call(self, request: Request, seconds: float, job: Callable[..., _T], *arguments: Any) -> _T:
        """Return `job(*arguments)`. Call this from a route that is not `async`."""

        def wanted() -> bool:
            return not self._is_stopping() and not from_thread.run(request.is_disconnected)

        if not self._places.acquire(blocking=False):
            raise HTTPException(429, "the service is busy; try again later")
        try:
            while not self._turns.acquire(timeout=0.2):
                if not wanted():
                    raise CancelledError
            try:
                return self._workers.call(job, *arguments, timeout=seconds, wanted=wanted)
            finally:
                self._turns.release()
        except TimeoutError:
            raise InputError(
                f"this took longer than the service's limit of {seconds:g} s"
            ) from None
        except Died as death:
            raise RunError(f"the process that worked on this died, {death}") from None
        except CancelledError:
            raise RunError("the request was given up") from None
        finally:
            self._places.release()
