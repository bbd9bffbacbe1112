"""Lend idle cores to the linear algebra.

Many small matrices go side by side on Python's threads, and one large one on those of the BLAS.
NumPy and SciPy bring a BLAS each, whose idle threads spin, so otherwise both are held to one.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController, threadpool_limits

_T = TypeVar("_T")
_LEAST_WORK = 2e7
"""Less work than this is done before another thread has woken."""

_LEAST_PIECE = 0.2
"""Threads whose pieces are a smaller share of that would mostly wait for the interpreter."""

_lent: ContextVar[tuple[int, ThreadPoolExecutor | None]] = ContextVar("cores", default=(1, None))
_controller = cache(ThreadpoolController)


@contextmanager
def using_cores(count: int) -> Iterator[None]:
    """Run on one thread, but for the linear algebra, which gets `count`."""
    # OpenMP's limit, which torch obeys, holds only for the thread that sets it.
    helpers = ThreadPoolExecutor(max(count - 1, 1), "cores", threadpool_limits, (1, "openmp"))
    with helpers, threadpool_limits(1):
        token = _lent.set((count, helpers))
        try:
            yield
        finally:
            _lent.reset(token)


def cores_for(work: float, pieces: int = 1) -> int:
    """Return among how many threads so much work, in so many pieces, is worth sharing."""
    if work < pieces * _LEAST_PIECE * _LEAST_WORK:
        return 1
    return max(1, min(_lent.get()[0], int(work / _LEAST_WORK)))


def blas_threads(count: int) -> AbstractContextManager[object]:
    return _controller().limit(limits=count, user_api="blas") if count > 1 else nullcontext()


def side_by_side(jobs: Sequence[Callable[[], _T]], work: float) -> list[_T]:
    """Return the results of independent jobs, which start in order and take `work` together."""
    count, helpers = min(cores_for(work, len(jobs)), len(jobs)), _lent.get()[1]
    if count < 2 or helpers is None:
        return [job() for job in jobs]
    waiting, results = deque(enumerate(jobs)), list[Any]([None] * len(jobs))

    def carry_on() -> None:
        try:
            while (taken := _next_of(waiting)) is not None:
                results[taken[0]] = taken[1]()
        finally:
            waiting.clear()

    token = _lent.set((1, None))
    others = [helpers.submit(copy_context().run, carry_on) for _ in range(count - 1)]
    try:
        carry_on()
    finally:
        _lent.reset(token)
        wait(others)
    for other in others:
        other.result()
    return results


def _next_of(waiting: deque[_T]) -> _T | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None
