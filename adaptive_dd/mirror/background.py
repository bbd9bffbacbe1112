"""Mirror a study while it runs. MLflow may fall behind or be away; the search never waits on it.

The runs are written in a process of their own. Importing MLflow and drawing the pictures would
otherwise hold the interpreter's lock for seconds, while workers wait for the coordinator.
"""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing
from typing import Any

from adaptive_dd.errors import RunError
from adaptive_dd.mirror.client import import_mlflow, opened
from adaptive_dd.mirror.runs import Mirror, behind
from adaptive_dd.store.record import Record
from adaptive_dd.store.rows import Study, Trial
from adaptive_dd.store.workspace import Workspace

RETRY_SECONDS = 10.0
STALL_SECONDS = 30.0
"""At the end, how long MLflow may make no progress before it is left for a later repair."""

_OPEN: dict[str, tuple[Mirror, ExitStack]] = {}
"""In the mirror's process: what is open for a study, by its id."""


def load_mirror() -> None:
    import_mlflow()
    import adaptive_dd.plots.thumbnails  # noqa: F401


def _open(workspace: Workspace, study: Study) -> list[str]:
    """Open a study's experiment afresh, and return the warnings."""
    _close(study.id)
    warnings: list[str] = []
    with ExitStack() as stack:
        record = stack.enter_context(closing(Record(workspace)))
        mirror = Mirror(stack.enter_context(opened(workspace)), record, study, warnings.append)
        _OPEN[study.id] = mirror, stack.pop_all()
    return warnings


def _write(study_id: str, trial: Trial) -> None:
    if study_id not in _OPEN:
        raise RunError("the process that wrote to it has died")
    try:
        _OPEN[study_id][0].write(trial)
    except BaseException:
        _close(study_id)
        raise


def _close(study_id: str) -> None:
    if study_id in _OPEN:
        _OPEN.pop(study_id)[1].close()


class BackgroundMirror:
    """Feeds the mirror from a thread, and starts it afresh after any fault.

    `call` calls a function with its arguments in the mirror's process.
    """

    def __init__(
        self,
        workspace: Workspace,
        study: Study,
        warn: Callable[[str], None],
        call: Callable[..., Any],
    ) -> None:
        self._workspace, self._study, self._warn, self._call = workspace, study, warn, call
        self._trials: list[Trial] = []
        self._wake, self._closing, self._is_left = threading.Condition(), False, False
        self._progressed = time.monotonic()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def add(self, trials: Iterable[Trial]) -> None:
        with self._wake:
            self._trials += trials
            self._wake.notify()

    def close(self, patience: float = STALL_SECONDS) -> None:
        """Wait for what is pending, for as long as MLflow keeps taking it."""
        with self._wake:
            self._closing, self._progressed = True, time.monotonic()
            self._wake.notify()
        while self._thread.is_alive() and time.monotonic() < self._progressed + patience:
            self._thread.join(0.05)
        self._is_left = True
        if self._thread.is_alive() and patience:
            self._warn(behind("it does not answer"))

    def _run(self) -> None:
        warned = False
        while True:
            last_chance = self._closing
            try:
                return self._drain()
            except CancelledError:
                return None
            except Exception as error:  # MLflow raises whatever its transport and its store raise.
                if not warned and not self._is_left:
                    self._warn(behind(error))
                warned = True
            if last_chance or self._is_left:
                return None
            with self._wake:
                self._wake.wait_for(lambda: self._closing, RETRY_SECONDS)

    def _drain(self) -> None:
        """Write every trial from the first, since the fault before may have been a lost store."""
        written = 0

        def is_behind() -> bool:
            return written < len(self._trials)

        for warning in self._call(_open, self._workspace, self._study):
            self._warn(warning)
        while True:
            self._progressed = time.monotonic()
            with self._wake:
                self._wake.wait_for(lambda: is_behind() or self._closing)
            if not is_behind():
                return self._call(_close, self._study.id)
            self._call(_write, self._study.id, self._trials[written])
            written += 1
