"""Serve the MLflow UI on a workspace."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

from adaptive_dd.errors import InputError, RunError
from adaptive_dd.mirror.client import OFFLINE, opened
from adaptive_dd.mirror.runs import repair
from adaptive_dd.store.record import Record
from adaptive_dd.store.workspace import Workspace, redacted, without_login

LOOPBACK = "127.0.0.1"
TRAINING_VIEW = "workflowType=machine_learning"
"""Without this in a link, MLflow opens its view for language models, which shows no runs."""


def listening_socket(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host} port {port} ({error.strerror}); pass another --port"
        ) from None


@contextlib.contextmanager
def mlflow_server(
    store: str, host: str, port: int, options: Sequence[str], folder: Path
) -> Iterator[subprocess.Popen[bytes]]:
    """Run an MLflow server, with its log in `folder`, and yield it once it answers."""
    listening_socket(host, port).close()
    # The store's URL may hold a password, which a command line would show to other users.
    environment = os.environ | OFFLINE | {"MLFLOW_BACKEND_STORE_URI": store}
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", host, "--port", str(port)]
    log = folder / "mlflow-server.log"
    folder.mkdir(parents=True, exist_ok=True)
    with log.open("w") as output:
        server = subprocess.Popen(
            [*command, "--workers", "1", *options],
            env=environment,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        while not _answers(host, port):
            if server.poll() is not None:
                raise RunError(f"MLflow ended with status {server.returncode}; see {log}")
            time.sleep(0.2)
        yield server
    finally:
        _stop_with_children(server)


def _stop_with_children(server: subprocess.Popen[bytes]) -> None:
    """MLflow's command does not pass a signal on to the web server that it has started."""
    with contextlib.suppress(psutil.NoSuchProcess):
        for child in psutil.Process(server.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                child.terminate()
    server.terminate()
    server.wait()


def _answers(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True


def study_links(workspace: Workspace, names: Iterable[str], url: str) -> dict[str, str]:
    """Return a link to the runs of each study that is mirrored, for a UI at `url`."""
    try:
        with opened(workspace) as client:
            experiments = [client.get_experiment_by_name(name) for name in names]
    except Exception as error:  # MLflow raises whatever its transport and its store raise.
        raise RunError(f"MLflow cannot be opened: {redacted(error)}") from None
    return {
        experiment.name: f"{url}/#/experiments/{experiment.experiment_id}/runs?{TRAINING_VIEW}"
        for experiment in experiments
        if experiment
    }


def run_ui(
    record: Record,
    port: int,
    announce: Callable[[dict[str, Any]], None],
    warn: Callable[[str], None],
) -> None:
    """Bring the mirror up to date, then serve it on loopback until interrupted."""
    workspace = record.workspace
    if workspace.tracking_url.startswith("http"):
        repair(record, warn)
        return announce({"url": without_login(workspace.tracking_url), "studies": {}})
    listening_socket(LOOPBACK, port).close()
    repair(record, warn)
    with ui_server(workspace, port) as (url, server):
        names = [state.study.name for state in record.statuses()]
        announce({"url": url, "studies": study_links(workspace, names, url)})
        raise RunError(f"MLflow ended with status {server.wait()}")


@contextlib.contextmanager
def ui_server(workspace: Workspace, port: int = 0) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """Serve MLflow on a workspace, on loopback, and yield its address and its process."""
    with listening_socket(LOOPBACK, port) as probe:
        port = probe.getsockname()[1]
    options = ["--no-serve-artifacts", "--default-artifact-root", workspace.artifacts.as_uri()]
    with mlflow_server(workspace.tracking_url, LOOPBACK, port, options, workspace.folder) as server:
        yield f"http://{LOOPBACK}:{port}", server
