"""Worker processes that outlive a search, since each new one takes seconds to load.

Searches made within the tests' own process share these. A command that is run as a process of its
own, as in every test of a fault, starts its workers as it does for a user.
"""

from concurrent.futures import ThreadPoolExecutor

from adaptive_dd.execution.executors import LocalExecutor
from adaptive_dd.execution.processes import Workers
from adaptive_dd.execution.worker import load_trainer

_WORKERS = Workers(load_trainer)


class _Loan:
    """Closing this ends the calls that were made through it, and leaves idle workers alive."""

    is_open = True

    def call(self, *call, wanted=lambda: True, **limits):
        return _WORKERS.call(*call, **limits, wanted=lambda: self.is_open and wanted())

    def keep_only(self, count):
        pass

    def close(self):
        self.is_open = False


class WarmExecutor(LocalExecutor):
    def __init__(self, workers):
        self.workers, self._pool, self._threads = workers, _Loan(), ThreadPoolExecutor(workers)


class MirrorHere:
    """Stands for the mirror's process, in one that has loaded MLflow for its assertions anyway."""

    def __init__(self, load, count):
        pass

    def call(self, function, *arguments, timeout):
        return function(*arguments)

    def close(self):
        pass
