"""Lend idle cores to the large factorisations, and to nothing else.

Small matrices gain nothing from threads. NumPy and SciPy also bring a BLAS each, whose idle threads
spin, so a run that let both have every core would be hardly faster than one on a single core.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache

from threadpoolctl import ThreadpoolController, threadpool_limits

_LEAST_FLOPS_PER_FRONT = 2e6
_lent = ContextVar("cores", default=1)
_controller = cache(ThreadpoolController)


@contextmanager
def using_cores(count: int) -> Iterator[None]:
    """Run on one thread, but for the factorisations, which get `count`."""
    token = _lent.set(count)
    try:
        with threadpool_limits(1):
            yield
    finally:
        _lent.reset(token)


def threads_for(flops_per_front: float) -> AbstractContextManager[object]:
    if _lent.get() == 1 or flops_per_front < _LEAST_FLOPS_PER_FRONT:
        return nullcontext()
    return _controller().limit(limits=_lent.get(), user_api="blas")
