"""Open MLflow quietly and offline, creating or migrating the workspace's own store."""

import logging
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from filelock import FileLock

from adaptive_dd.errors import RunError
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
"""Defaults that the user may override. MLflow's own would wait four minutes for each call."""

_CONNECT_SECONDS = 10

EMPTY_STORE = Path(__file__).with_name("empty_store.sql")
"""The tables that MLflow makes in SQLite. `make mlflow-store` writes them."""


class _Settings:
    """MLflow takes its settings from the environment alone, and reads them at each call.

    They are therefore in force while any of our threads uses it. The last to leave gives the
    calling program its own variables and its own log level back.
    """

    def __init__(self) -> None:
        self._guard, self._users = threading.Lock(), 0
        self._variables: dict[str, str | None] = {}
        self._logger, self._level = logging.getLogger("mlflow"), logging.NOTSET

    def __enter__(self) -> None:
        with self._guard:
            if not self._users:
                self._variables = {name: os.environ.get(name) for name in _IMPATIENT | OFFLINE}
                defaults = {name: v for name, v in _IMPATIENT.items() if name not in os.environ}
                os.environ.update(defaults | OFFLINE)
                import mlflow  # noqa: F401  (It takes seconds, and it sets the log level.)

                # Its messages can quote a URL with a password; ours are redacted.
                self._level = self._logger.level
                self._logger.setLevel(logging.CRITICAL)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._guard:
            self._users -= 1
            if not self._users:
                self._logger.setLevel(self._level)
                for name, value in self._variables.items():
                    os.environ.pop(name, None)
                    os.environ.update({} if value is None else {name: value})


_SETTINGS = _Settings()


@contextmanager
def opened(workspace: Workspace) -> Iterator[Any]:
    """Yield an `MlflowClient` on the workspace's tracking store."""
    with _SETTINGS:
        from mlflow import MlflowClient

        if workspace.tracking_url.startswith("http"):
            yield MlflowClient(workspace.tracking_url)
            return
        store = _given(workspace) if workspace.tracking_uri else _own(workspace)
        try:
            yield MlflowClient(workspace.tracking_url)
        finally:
            # MLflow caches its engines, whose connections would hold on to a deleted file.
            store.engine.dispose()


def import_mlflow() -> None:
    with _SETTINGS:
        import mlflow.store.tracking.sqlalchemy_store  # noqa: F401


def _store(url: str, workspace: Workspace) -> Any:
    """Open a tracking database, and create its tables if it has none."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    return SqlAlchemyStore(url, workspace.artifacts.as_uri())


def _given(workspace: Workspace) -> Any:
    """Open the user's database. We knock first, as MLflow tries a dead one for 100 s in silence."""
    url = workspace.tracking_url
    if not url.startswith("sqlite"):
        patience = {"connect_timeout": _CONNECT_SECONDS}
        sa.create_engine(url, poolclass=sa.NullPool, connect_args=patience).connect().close()
    return _store(url, workspace)


def _own(workspace: Workspace) -> Any:
    """Open `mlflow.db`. It is made or migrated as a draft: a half-changed one would never open."""
    from mlflow.exceptions import MlflowException

    file = workspace.folder / "mlflow.db"
    workspace.folder.mkdir(parents=True, exist_ok=True)
    with FileLock(workspace.folder / ".mlflow.lock"):
        for stale in workspace.folder.glob(".mlflow.draft*"):
            stale.unlink()
        draft = workspace.folder / f".mlflow.draft-{os.urandom(4).hex()}"
        if not file.exists() or not file.stat().st_size:  # Connecting to no file leaves one empty.
            _create(draft, workspace)
            os.replace(draft, file)
        try:
            return _store(workspace.tracking_url, workspace)
        except MlflowException as error:
            if "database schema" not in error.message:
                raise
        _migrate(file, draft)
        return _store(workspace.tracking_url, workspace)


def _create(draft: Path, workspace: Workspace) -> None:
    """Make an empty store from ready-made tables, unless the installed MLflow is older than they.

    MLflow itself takes a second, since it goes through every migration that it has ever had.
    """
    from mlflow.store import db_migrations

    with closing(sqlite3.connect(draft)) as connection:
        connection.executescript(EMPTY_STORE.read_text())
        (revision,) = connection.execute("SELECT version_num FROM alembic_version").fetchone()
    if not any(Path(db_migrations.__path__[0]).glob(f"versions/{revision}_*")):
        draft.unlink()
        _store(sqlite_url(draft), workspace).engine.dispose()


def _migrate(store: Path, draft: Path) -> None:
    """Run `mlflow db upgrade` on a copy, and write the copy back in one transaction."""
    from alembic.util import CommandError
    from mlflow.db import upgrade

    _copy(store, draft)
    try:
        upgrade.callback(sqlite_url(draft))
    except CommandError:
        raise RunError(
            "mlflow.db is from a newer MLflow. Upgrade MLflow, or move that file away: "
            "it is then rebuilt from the record"
        ) from None
    _copy(draft, store)
    draft.unlink()


def _copy(source: Path, target: Path) -> None:
    with (
        closing(sqlite3.connect(source, timeout=60)) as original,
        closing(sqlite3.connect(target, timeout=60)) as copy,
    ):
        original.backup(copy)
