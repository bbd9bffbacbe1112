"""Call functions in child processes, so that one that hangs or crashes takes nothing with it.

Pebble does the calling, the timing out and the killing. The processes are started by loky (part of
joblib), which unlike `multiprocessing` does not run the user's script again in each child, and can
give a child an environment of its own.
"""

import gc
import multiprocessing
import os
import queue
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from math import inf
from multiprocessing.connection import Connection
from multiprocessing.util import Finalize
from pathlib import Path
from typing import Any, TypeVar

from adaptive_dd.errors import RunError

_T = TypeVar("_T")
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
"""glibc would hand each matrix back to the system, and fault it in again at the next step.

These override what is inherited, since Dask's nanny sets the opposite for its workers.
"""

_POLL_SECONDS = 0.05


def python_command(module: str) -> tuple[list[str], dict[str, str]]:
    """Return a command that runs one of our modules, and an environment in which it is found."""
    paths = [str(Path(__file__).parents[2]), *filter(None, [os.environ.get("PYTHONPATH")])]
    return [sys.executable, "-P", "-m", module], os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


class Died(Exception):
    """A child process ended in the middle of a call."""


class Outgrown(Exception):
    """A child process was ended, since it held more memory than it may."""


def _end_with_parent(lifeline: Connection) -> None:
    """In the child: exit as soon as the parent's end of a pipe closes, however the parent ended."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Python's handlers wait for compiled code.
    os.dup2(2, 1)  # A stray print must not reach the JSON on standard output.


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the garbage collector, which slows large imports by a quarter, for nothing."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _load(load: Callable[[], None]) -> int:
    with collector_paused():
        load()
        gc.freeze()  # What was imported is never garbage, so later collections may skip it.
    return os.getpid()


class _Child:
    """A pool of one process, so that a death disturbs no other call. It starts loading at once."""

    def __init__(self, load: Callable[[], None]) -> None:
        from joblib.externals.loky.backend.context import LokyContext
        from pebble import ProcessPool

        # Dask's workers are daemons, which are denied children for fear of orphans. We leave none.
        if multiprocessing.current_process().daemon:
            multiprocessing.current_process().daemon = False
        context = LokyContext()
        # The order of a set follows the hash seed, and a sum's rounding follows that order.
        environment = _KEEP_MEMORY | _ONE_THREAD | {"PYTHONSAFEPATH": "1", "PYTHONHASHSEED": "0"}
        context.Process = partial(context.Process, env=environment)
        self._lifeline = context.Pipe(duplex=False)
        self._pool = ProcessPool(1, 0, _end_with_parent, self._lifeline[:1], context)
        self._loaded = self._pool.schedule(_load, [load])
        self._closing, self._closed = threading.Lock(), False

    def call(
        self, call: Callable[[], _T], timeout: float, wanted: Callable[[], bool], memory: float
    ) -> _T:
        import psutil
        from pebble import ProcessExpired

        def is_wanted_and_fits() -> bool:
            with suppress(psutil.NoSuchProcess):
                held = psutil.Process(self._loaded.result()).memory_info()
                if held.rss - getattr(held, "shared", 0) > memory:  # All share the libraries.
                    raise Outgrown
            return wanted()

        try:
            self._await(self._loaded, wanted)  # Loading counts against no call's time.
            return self._await(self._pool.schedule(call, timeout=timeout), is_wanted_and_fits)
        except ProcessExpired as death:
            raise Died(f"with status {death.exitcode}") from None
        except RuntimeError:
            if self._pool.active:
                raise
            if self._closed:
                raise CancelledError from None
            raise Died("between two tasks") from None

    def _await(self, future: "Future[_T]", wanted: Callable[[], bool]) -> _T:
        while not wait([future], _POLL_SECONDS).done:
            if self._closed or not wanted():
                raise CancelledError
            if not self._pool.active:
                raise RuntimeError("the pool is broken")
        return future.result()

    @property
    def is_usable(self) -> bool:
        return not self._closed and self._pool.active

    def interrupt(self) -> None:
        self._closed = True
        self._pool.stop()

    def close(self) -> None:
        with self._closing:
            if not self._lifeline[1].closed:
                self.interrupt()
                self._lifeline[1].close()
                self._pool.join()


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
        self.fill(count)
        # A process waits for its children before it exits, so they must be closed before that.
        Finalize(self, _close_all, (self._all,), exitpriority=0)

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

    def _take_idle(self) -> list[_Child]:
        idle = []
        with suppress(queue.Empty):
            while True:
                idle.append(self._idle.get_nowait())
        return idle

    def fill(self, count: int) -> None:
        """Start children until `count` are idle. Those that were there already are lent first."""
        idle = self._take_idle()
        idle += [self._start() for _ in range(count - len(idle))]
        for child in idle[::-1]:
            self._idle.put(child)

    def keep_only(self, count: int) -> None:
        """End the idle children beyond `count`. Those that were used last stay."""
        idle = self._take_idle()
        usable = [child for child in idle if child.is_usable]
        for child in usable[:count][::-1]:
            self._idle.put(child)
        for child in set(idle) - set(usable[:count]):
            self._discard(child)

    def close(self) -> None:
        with self._guard:
            self._closed, children = True, list(self._all)
        _close_all(children)
