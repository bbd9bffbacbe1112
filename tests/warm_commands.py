"""Real processes of the command, forked from one that has done its seconds of imports.

They are killed, interrupted and waited for like any other. The searches that a service starts, and
the commands that `run` gives a process, still start as they do for a user.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
from functools import cache
from multiprocessing import forkserver
from multiprocessing.connection import Connection, wait
from pathlib import Path
from unittest.mock import patch

from adaptive_dd.execution.children import ENVIRONMENT

_LOADED = [
    "adaptive_dd.cli.commands",
    "adaptive_dd.cli.progress",
    "adaptive_dd.execution.trial",
    "adaptive_dd.networks.kernels.kernel",
    "adaptive_dd.plots.thumbnails",
    "adaptive_dd.service.server",
    "adaptive_dd.study.coordinator",
    "mlflow.store.tracking.sqlalchemy_store",
    "optuna.storages._rdb.models",
    "sklearn.cluster",
    __name__,
]


@cache
def _context():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_LOADED)
    with patch.dict(os.environ, ENVIRONMENT, PYTHONPATH=str(Path(__file__).parents[1])):
        forkserver.ensure_running()
    return context


def _command(arguments, environment, stdout, stderr):
    from adaptive_dd.cli.main import main

    for number, stream in enumerate((stdout, stderr), 1):
        os.dup2(stream.fileno(), number)
        stream.close()
    os.environ.clear()
    os.environ.update(environment | ENVIRONMENT)
    sys.argv = ["adaptive-dd", *arguments]
    main()


class WarmCommand:
    """What the tests use of `subprocess.Popen`."""

    def __init__(self, arguments, stderr=None):
        self._arguments, (ours, theirs) = arguments, os.pipe()
        errors = os.dup(stderr.fileno() if stderr else 2)
        with Connection(theirs) as out, Connection(errors) as err:
            given = arguments, dict(os.environ), out, err
            self._process = _context().Process(target=_command, args=given)
            self._process.start()
        self.stdout, self.pid = os.fdopen(ours), self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, number):
        if self.returncode is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise subprocess.TimeoutExpired(self._arguments, timeout)
        return self.returncode

    def communicate(self, timeout=None):
        if not wait([self.stdout], timeout):
            raise subprocess.TimeoutExpired(self._arguments, timeout)
        output = self.stdout.read()
        self.wait(timeout)
        return output, None
