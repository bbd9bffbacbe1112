"""Open MLflow quietly, and keep the workspace's own store usable wherever it is moved."""

import logging
import os
import sqlite3
from contextlib import closing
from typing import Any

from filelock import FileLock

from adaptive_dd.store.workspace import Workspace, sqlite_url

OFFLINE = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}
"""Without these MLflow phones home, and its server takes six times the memory."""

_IMPATIENT = {
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
}


def open_client(workspace: Workspace) -> Any:
    """Return an `MlflowClient`. MLflow is imported only here, as that takes seconds."""
    os.environ.update(OFFLINE)
    for name, value in _IMPATIENT.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient

    # Its messages can quote a URL with a password; ours are redacted.
    logging.getLogger("mlflow").setLevel(logging.CRITICAL)
    if workspace.tracking_uri is None:
        workspace.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(workspace.folder / ".mlflow.lock"):
            _create(workspace)
            _follow_move(workspace)
    return MlflowClient(workspace.tracking_url)


def _create(workspace: Workspace) -> None:
    """Build the store under another name: one killed half-made would never open again."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    if (workspace.folder / "mlflow.db").exists():
        return
    for stale in workspace.folder.glob(".mlflow.draft*"):
        stale.unlink()
    draft = workspace.folder / f".mlflow.draft-{os.urandom(4).hex()}"
    SqlAlchemyStore(sqlite_url(draft), workspace.artifacts.as_uri()).engine.dispose()
    os.replace(draft, workspace.folder / "mlflow.db")


def _follow_move(workspace: Workspace) -> None:
    """Point artifact paths, which MLflow stores as absolute, at where the workspace is now."""
    here = workspace.artifacts.as_uri()
    with closing(sqlite3.connect(workspace.folder / "mlflow.db", timeout=60)) as store, store:
        query = "SELECT artifact_location FROM experiments WHERE experiment_id = 0"
        there = store.execute(query).fetchone()[0].rpartition("/")[0]
        if there != here:
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                store.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:there) + 1) "
                    f"WHERE substr({column}, 1, length(:there) + 1) = :there || '/'",
                    {"here": here, "there": there},
                )
