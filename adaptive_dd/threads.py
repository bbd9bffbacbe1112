"""Lend idle cores to the linear algebra.

Kernels and calls to the BLAS release the interpreter's lock, and go side by side on threads.
NumPy and SciPy bring a BLAS each, whose idle threads spin, so both are held to one.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

_T = TypeVar("_T")
_LEAST_WORK = 6e6
"""Less work than this is done before another thread has woken."""

_LEAST_PIECE = 0.5
"""Threads whose pieces are a smaller share of that would mostly wait for the interpreter."""

_PIECES_PER_CORE = 4
"""Things differ in size, so a thread that finishes early should find more to do."""

_LARGEST_KEPT = 2**25 - 2**14
"""Once glibc has freed a block of this size it keeps smaller ones, which saves faulting them in."""

_lent: ContextVar[tuple[int, ThreadPoolExecutor | None]] = ContextVar("cores", default=(1, None))


@contextmanager
def using_cores(count: int) -> Iterator[None]:
    """Run on one thread, but for the linear algebra, which gets `count`."""
    np.empty(_LARGEST_KEPT, np.uint8)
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


def side_by_side(jobs: Sequence[Callable[[], _T]], work: float) -> list[_T]:
    """Return the results of jobs that take `work` together. They start in order, so a job may wait
    for an earlier one."""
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


def in_pieces(kernel: Callable[[int, int], object], count: int, work: float) -> None:
    """Call `kernel(first, stop)` on ranges that cover `count` things, which take `work` in all."""
    if (cores := cores_for(work)) < 2:
        kernel(0, count)
        return
    pieces = min(count, _PIECES_PER_CORE * cores, int(work / _LEAST_WORK))
    ends = [count * k // pieces for k in range(pieces + 1)]
    side_by_side([partial(kernel, *pair) for pair in pairwise(ends)], work)


def _next_of(waiting: deque[_T]) -> _T | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None
