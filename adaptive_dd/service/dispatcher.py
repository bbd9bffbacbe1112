"""Run queued studies, one at a time, each in a process of its own.

The queue is the record itself, and a running search holds its study's lock. So a search outlives
the server, and a new server finds both what is running and what was cut short.
"""

import subprocess
import sys
import threading
from collections import Counter

from adaptive_dd.errors import RunError
from adaptive_dd.execution.children import python_command
from adaptive_dd.store.record import Record
from adaptive_dd.study.running import Request

MAX_RESTARTS = 5
"""How often a search may die without finishing a trial before it counts as failed."""

_POLL_SECONDS = 0.5


class Dispatcher:
    def __init__(self, record: Record, request: Request) -> None:
        self._record = record
        self._options = ["--from-queue", f"--workspace={record.workspace.folder}"]
        given = {
            "workers": request.workers,
            "scheduler": request.scheduler,
            "memory": request.memory,
        }
        self._options += [f"--{name}={value}" for name, value in given.items() if value]
        self._child: subprocess.Popen[bytes] | None = None
        self._starts: Counter[tuple[str, float | None, int]] = Counter()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Interrupt our own search. It stays in the queue, for the next server to go on with."""
        self._closing.set()
        self._thread.join()
        if self._child:
            self._child.terminate()
            self._child.wait()

    def _run(self) -> None:
        while not self._closing.wait(_POLL_SECONDS):
            try:
                if self._child is None or self._child.poll() is not None:
                    self._start_next()
            except (RunError, OSError) as error:
                print(f"warning: {error}", file=sys.stderr)

    def _start_next(self) -> None:
        queue = sorted(self._record.statuses(only_queued=True), key=lambda s: s.queued or 0)
        if not queue or any(state.status == "running" for state in queue):
            return
        first, workspace = queue[0], self._record.workspace
        attempt = (first.study.id, first.queued, first.finished_trials)
        self._starts[attempt] += 1
        if self._starts[attempt] > MAX_RESTARTS:
            message = f"its process ended {MAX_RESTARTS} times without progress; see searches.log"
            return self._record.update(
                first.study.name, status="failed", queued=None, message=message
            )
        command, environment = python_command("adaptive_dd")
        # URLs may hold passwords, which a command line would show to other users.
        environment["ADAPTIVE_DD_STORAGE"] = workspace.storage or ""
        environment["ADAPTIVE_DD_TRACKING_URI"] = workspace.tracking_uri or ""
        workspace.folder.mkdir(parents=True, exist_ok=True)
        with (workspace.folder / "searches.log").open("ab") as log:
            self._child = subprocess.Popen(
                [*command, "resume", first.study.name, *self._options],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
        return None
