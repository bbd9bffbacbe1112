"""Serve the MLflow UI on a workspace."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable

from adaptive_dd.errors import InputError, RunError
from adaptive_dd.store.mirror import repair
from adaptive_dd.store.record import Record
from adaptive_dd.store.tracking import OFFLINE, open_client
from adaptive_dd.store.workspace import redacted

LOOPBACK = "127.0.0.1"


def listening_socket(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"cannot listen on {host} port {port} ({error.strerror}); pass another --port") from None


def run_ui(record: Record, port: int, announce: Callable[[str], None], warn: Callable[[str], None]) -> None:
    """Bring the mirror up to date, then serve it on loopback until interrupted."""
    workspace = record.workspace
    if workspace.tracking_url.startswith("http"):
        repair(record, warn)
        return announce(redacted(workspace.tracking_url))
    with listening_socket(LOOPBACK, port) as probe:
        port = probe.getsockname()[1]
    open_client(workspace)
    repair(record, warn)
    # The store's URL may hold a password, which a command line would show to other users.
    environment = os.environ | OFFLINE | {"MLFLOW_BACKEND_STORE_URI": workspace.tracking_url}
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--host", LOOPBACK, "--port", str(port)]
    command += ["--workers", "1", "--no-serve-artifacts", "--default-artifact-root", workspace.artifacts.as_uri()]
    log = workspace.folder / "mlflow-ui.log"
    workspace.folder.mkdir(parents=True, exist_ok=True)
    with log.open("w") as output:
        server = subprocess.Popen(command, env=environment, stdout=output, stderr=output, start_new_session=True)
    try:
        while server.poll() is None and not _answers(port):
            time.sleep(0.2)
        if server.poll() is None:
            announce(f"http://{LOOPBACK}:{port}")
        raise RunError(f"MLflow ended with status {server.wait()}; see {log}")
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def _answers(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0
