"""Serve the MLflow UI on a workspace."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from adaptive_dd.errors import InputError, RunError
from adaptive_dd.mirror.client import OFFLINE, open_client
from adaptive_dd.mirror.runs import repair
from adaptive_dd.store.record import Record
from adaptive_dd.store.workspace import without_login

LOOPBACK = "127.0.0.1"
TRAINING_VIEW = "workflowType=machine_learning"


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
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def _answers(host: str, port: int) -> bool:
    try:
        socket.create_connection((host, port), timeout=1).close()
    except OSError:
        return False
    return True


def _links(record: Record, url: str) -> dict[str, Any]:
    """Return the UI's address, and each study's runs: MLflow itself opens on a page for LLMs."""
    client = open_client(record.workspace)
    experiments = (client.get_experiment_by_name(s.study.name) for s in record.statuses())
    studies = {
        experiment.name: f"{url}/#/experiments/{experiment.experiment_id}/runs?{TRAINING_VIEW}"
        for experiment in experiments
        if experiment
    }
    return {"url": url, "studies": studies}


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
    with listening_socket(LOOPBACK, port) as probe:
        port = probe.getsockname()[1]
    repair(record, warn)
    links = _links(record, f"http://{LOOPBACK}:{port}")
    options = ["--no-serve-artifacts", "--default-artifact-root", workspace.artifacts.as_uri()]
    with mlflow_server(workspace.tracking_url, LOOPBACK, port, options, workspace.folder) as server:
        announce(links)
        raise RunError(f"MLflow ended with status {server.wait()}")
