"""Call functions in child processes, so that one that hangs or crashes takes nothing with it."""

import pickle
import queue
import threading
import time
import weakref
from collections.abc import Callable, Collection
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from functools import partial
from math import inf
from typing import Any, TypeVar

import psutil

from adaptive_dd.errors import RunError
from adaptive_dd.execution.children import receive, send, start

_T = TypeVar("_T")
_POLL_SECONDS = 0.05


class Died(Exception):
    """A child process ended in the middle of a call."""


class Outgrown(Exception):
    """A child process was ended, since it held more memory than it may."""


class _Child:
    """One process, so that a death disturbs no other call. It starts loading at once.

    It needs no thread until it is called, so further children can still be forked.
    """

    def __init__(self, load: Callable[[], None]) -> None:
        self._process, self._calls, self._answers = start(load)
        self._loaded: bytes | None = None
        self._closed, self._pipes = False, threading.Lock()

    def call(
        self, call: Callable[[], _T], timeout: float, wanted: Callable[[], bool], memory: float
    ) -> _T:
        def is_wanted_and_fits() -> bool:
            if time.monotonic() > deadline:
                raise TimeoutError
            with suppress(psutil.NoSuchProcess):
                held = psutil.Process(self._process.pid).memory_info()
                if held.rss - getattr(held, "shared", 0) > memory:  # All share the libraries.
                    raise Outgrown
            return wanted()

        # Loading counts against no call's time.
        self._loaded = self._loaded or self._answer_to(None, wanted)
        error, result = pickle.loads(self._loaded)
        if error is None:
            deadline = time.monotonic() + timeout
            error, result = pickle.loads(self._answer_to(pickle.dumps(call), is_wanted_and_fits))
        if error is not None:
            raise error
        return result

    def _answer_to(self, call: bytes | None, wanted: Callable[[], bool]) -> bytes:
        answer: Future[bytes | None] = Future()

        def exchange() -> None:
            content = None
            with self._pipes, suppress(EOFError, OSError, ValueError):
                if call:
                    send(self._calls, call)
                content = receive(self._answers)
            answer.set_result(content)

        threading.Thread(target=exchange, daemon=True).start()
        try:
            # A process that the child has started may keep its pipe open after its death.
            while not wait([answer], _POLL_SECONDS).done and self.is_usable:
                if not wanted():
                    raise CancelledError
        except BaseException:
            self.interrupt()  # Its answer would be taken for that to the next call.
            raise
        if answer.done() and (content := answer.result()):
            return content
        if self._closed:
            raise CancelledError
        self.interrupt()
        raise Died(f"with status {self._process.wait()}")

    @property
    def is_usable(self) -> bool:
        return not self._closed and self._process.poll() is None

    def interrupt(self) -> None:
        self._closed = True
        self._process.kill()

    def close(self) -> None:
        self.interrupt()
        self._process.wait()
        if self._pipes.acquire(timeout=1):
            for pipe in (self._calls, self._answers):
                with suppress(OSError):
                    pipe.close()
            self._pipes.release()


def _close_all(children: Collection[_Child]) -> None:
    for child in list(children):
        child.interrupt()
    for child in list(children):
        child.close()


class Workers:
    """Child processes that are lent to one call at a time, and replaced when they die.

    Each runs `load` first. `count` of them start at once, and more when all are busy.
    """

    def __init__(self, load: Callable[[], None], count: int = 0) -> None:
        self._load, self._guard, self._closed = load, threading.Lock(), False
        self._all: set[_Child] = set()
        self._idle: queue.LifoQueue[_Child] = queue.LifoQueue()
        for child in [self._start() for _ in range(count)][::-1]:
            self._idle.put(child)
        weakref.finalize(self, _close_all, self._all)

    def _start(self) -> _Child:
        with self._guard:
            if self._closed:
                raise RunError("the work was stopped")
            self._all.add(child := _Child(self._load))
            return child

    def _discard(self, child: _Child) -> None:
        child.close()
        with self._guard:
            self._all.discard(child)

    def _borrow(self) -> _Child:
        with suppress(queue.Empty):
            while not (child := self._idle.get_nowait()).is_usable:
                self._discard(child)
            return child
        return self._start()

    def call(
        self,
        function: Callable[..., _T],
        *arguments: Any,
        timeout: float,
        wanted: Callable[[], bool] = lambda: True,
        memory: float = inf,
    ) -> _T:
        """Return what the function returns in a child, or raise what it raises.

        The child is killed after `timeout` seconds, with a `TimeoutError`, or as soon as the result
        is no longer `wanted`, with a `CancelledError`, or once it holds more than `memory`
        bytes, with `Outgrown`. If it ends by itself, the error is `Died`.
        """
        child = self._borrow()
        try:
            return child.call(partial(function, *arguments), timeout, wanted, memory)
        except (TimeoutError, CancelledError, Died, Outgrown):
            self._discard(child)
            raise
        finally:
            self._idle.put(child)

    def keep_only(self, count: int) -> None:
        """End the idle children beyond `count`. Those that were used last stay."""
        idle = []
        with suppress(queue.Empty):
            while True:
                idle.append(self._idle.get_nowait())
        usable = [child for child in idle if child.is_usable]
        for child in usable[:count][::-1]:
            self._idle.put(child)
        for child in set(idle) - set(usable[:count]):
            self._discard(child)

    def close(self) -> None:
        with self._guard:
            self._closed, children = True, list(self._all)
        _close_all(children)
