"""Run tasks on a Dask cluster, whose nodes share no disk with the coordinator.

A long run keeps its journal in a temporary folder on its node. The coordinator fills that folder
from its own before the run begins, and then copies back whatever changes. So a run goes on after
its finished windows, whether the coordinator was killed or the node.
"""

import tempfile
import threading
import time
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from adaptive_dd.errors import InputError, RunError
from adaptive_dd.execution.processes import Workers
from adaptive_dd.execution.task import Report, Task
from adaptive_dd.execution.worker import failed, load_trainer, run_in_worker
from adaptive_dd.planning.entries import Entries
from adaptive_dd.planning.memory import LEAST_ROOM, WORKER, machine_memory
from adaptive_dd.store.workspace import redacted

_COPY_SECONDS, _FILL_SECONDS = 0.25, 30.0
"""How often the coordinator asks for news of the journals, and how long a node waits for one."""

_Stamps: TypeAlias = Mapping[str, str]


@dataclass
class _NodeJournal:
    entries: Entries
    is_filled: threading.Event = field(default_factory=threading.Event)


@dataclass
class _News:
    """What a node's journal holds, and the content of what the coordinator has not seen."""

    stamps: _Stamps
    contents: dict[str, bytes]


_ON_THIS_NODE = Workers(load_trainer)
_JOURNALS: dict[str, _NodeJournal] = {}
"""On a node: the journals of its running tasks, by their keys."""


@contextmanager
def _with_own_journal(task: Task, key: str) -> Iterator[Task]:
    if task.journal is None:
        yield task
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        _JOURNALS[key] = own = _NodeJournal(Entries(Path(folder)))
        try:
            own.is_filled.wait(_FILL_SECONDS)
            own.is_filled.set()
            yield replace(task, journal=Path(folder))
        finally:
            _JOURNALS.pop(key, None)


def run_on_node(task: Task, key: str) -> Report:
    """Run a task on a Dask worker, in a child process: Dask cannot stop a task that runs.

    It only marks the task as cancelled once its client has gone, and we then end the child.
    """
    from distributed import get_worker

    node = get_worker()
    share = (node.memory_manager.memory_limit or machine_memory()) / node.state.nthreads
    memory = min(task.budget.memory, max(share - 2 * WORKER, LEAST_ROOM))  # Dask holds as much.
    task, own = replace(task, budget=replace(task.budget, memory=memory)), node.state.tasks[key]
    try:
        with _with_own_journal(task, key) as here:
            return run_in_worker(_ON_THIS_NODE, here, wanted=lambda: own.state != "cancelled")
    except CancelledError:
        return failed(task, "its search was stopped")


def _news(seen: Mapping[str, _Stamps]) -> dict[str, _News | None]:
    """On a node: tell what has changed in its journals. One that waits to be filled has None."""
    found: dict[str, _News | None] = {}
    for key, known in seen.items():
        if (own := _JOURNALS.get(key)) and not own.is_filled.is_set():
            found[key] = None
        elif own:
            with suppress(OSError):  # An entry has gone meanwhile, so the next look must do.
                stamps = own.entries.stamps()
                new = [name for name, stamp in stamps.items() if known.get(name) != stamp]
                contents = {name: own.entries.content(name) for name in new}
                if stamps.items() <= own.entries.stamps().items() and key in _JOURNALS:
                    found[key] = _News(stamps, contents)
    return found


def _fill(key: str, contents: Mapping[str, bytes]) -> _Stamps:
    """On a node: give a waiting run its journal."""
    own = _JOURNALS[key]
    for name, content in () if own.is_filled.is_set() else contents.items():
        own.entries.put(name, content)
    stamps = {} if own.is_filled.is_set() else own.entries.stamps()
    own.is_filled.set()
    return stamps


class DaskExecutor:
    def __init__(self, address: str) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise InputError("--scheduler needs Dask: install the `cluster` extra") from None
        try:
            self._client = Client(address, timeout=20, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                redacted(f"--scheduler: no Dask scheduler answers at {address}: {error}")
            ) from None
        self.workers = max(1, sum(self._client.nthreads().values()))
        self._journals: dict[str, tuple[Entries, _Stamps]] = {}
        self._guard, self._is_closed = threading.Lock(), False
        threading.Thread(target=self._copy_journals, daemon=True).start()

    def submit(self, task: Task) -> "Future[Report]":
        from distributed import KilledWorker

        result: Future[Report] = Future()
        key = f"trial-{uuid.uuid4().hex}"  # Dask would run two equal tasks only once.
        if task.journal:
            with self._guard:
                self._journals[key] = Entries(task.journal), {}
        remote = self._client.submit(run_on_node, task, key, key=key)

        def deliver(done: "Future[Report]") -> None:
            with self._guard:
                self._journals.pop(key, None)
            try:
                result.set_result(done.result())
            except KilledWorker:
                result.set_result(failed(task, "it killed several Dask workers"))
            except BaseException as error:  # Dask cancels with an error that is no Exception.
                result.set_exception(RunError(f"the Dask cluster failed: {error!r}"))

        remote.add_done_callback(deliver)
        return result

    def _copy_journals(self) -> None:
        while not self._is_closed:
            time.sleep(_COPY_SECONDS)
            with self._guard:
                seen = {key: stamps for key, (_, stamps) in self._journals.items()}
            # A journal only saves work. A fault of the cluster is reported with the task itself.
            with suppress(Exception):
                busy = self._client.processing().items() if seen else ()
                nodes = [node for node, keys in busy if not seen.keys().isdisjoint(keys)]
                told = nodes and self._client.run(_news, seen, workers=nodes, on_error="ignore")
                for node, journals in (told or {}).items():
                    for key, news in journals.items():
                        self._take(node, key, news)

    def _take(self, node: str, key: str, news: _News | None) -> None:
        if news is None:
            entries = self._journals[key][0]
            contents = {name: entries.content(name) for name in entries.stamps()}
            news = _News(self._client.run(_fill, key, contents, workers=[node])[node], {})
        with self._guard:
            if key in self._journals:
                entries = self._journals[key][0]
                # What is stale goes first, so that a kill here cannot mix two passes' windows.
                entries.keep_only(news.stamps.keys() - news.contents.keys())
                for name, content in news.contents.items():
                    entries.put(name, content)
                self._journals[key] = entries, news.stamps

    def keep_only(self, workers: int) -> None:
        """The cluster's workers are not ours to end."""

    def close(self) -> None:
        with self._guard:
            self._journals, self._is_closed = {}, True
        self._client.close()
