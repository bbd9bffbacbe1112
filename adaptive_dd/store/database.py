"""Open the study database: its tables, its format, its creation, and its passing faults."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import sqlalchemy as sa
from filelock import FileLock

from adaptive_dd.errors import InputError, RunError
from adaptive_dd.store.workspace import Workspace, redacted, sqlite_url

FORMAT = 1
OUTAGE_SECONDS = 120.0
"""How long a database server that was there may be away before a search gives up."""

_T = TypeVar("_T")
_BLOB = sa.LargeBinary().with_variant(sa.LargeBinary(2**31), "mysql")
_TEXT = sa.Text().with_variant(sa.Text(2**24), "mysql")


def _study() -> sa.Column[str]:
    return sa.Column("study", sa.String(32), primary_key=True)


def _trial() -> list[sa.Column[Any]]:
    return [
        _study(),
        *(sa.Column(name, sa.Integer, primary_key=True) for name in ("round", "number")),
    ]


tables = sa.MetaData()
formats = sa.Table("dd_format", tables, sa.Column("version", sa.Integer, nullable=False))
studies = sa.Table(
    "dd_studies",
    tables,
    sa.Column("name", sa.String(100), primary_key=True),
    sa.Column("settings", _TEXT, nullable=False),
    sa.Column("problem", _TEXT, nullable=False),
    sa.Column("status", sa.String(16), nullable=False),
    sa.Column("message", _TEXT),
    sa.Column("queued", sa.Double),
    sa.Column("stop", sa.Boolean, nullable=False, default=False),
)
files = sa.Table(
    "dd_files",
    tables,
    _study(),
    sa.Column("name", sa.String(512), primary_key=True),
    sa.Column("content", _BLOB, nullable=False),
)
trials = sa.Table(
    "dd_trials",
    tables,
    *_trial(),
    sa.Column("proposal", _TEXT, nullable=False),
    sa.Column("outcome", _TEXT),
)
attachments = sa.Table(
    "dd_attachments",
    tables,
    *_trial(),
    sa.Column("kind", sa.String(16), primary_key=True),
    sa.Column("content", _BLOB, nullable=False),
)


class StoreError(RunError):
    """The study database cannot be reached or written. What it already holds is safe."""


def lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:7])


class Database:
    """An engine on the workspace's storage. `exists` is false until a study is first created."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace, self.url = workspace, workspace.storage_url
        try:
            url = sa.make_url(self.url)
            self.dialect = url.get_backend_name()
            waits = {"sqlite": {"timeout": 60}, "postgresql": {"connect_timeout": 10}}
            self.engine_options = {
                "connect_args": waits.get(self.dialect, {}),
                "pool_pre_ping": True,
            }
            self.engine = sa.create_engine(url, hide_parameters=True, **self.engine_options)
        except ImportError as error:
            hint = (
                "install the `postgres` extra" if "psycopg" in str(error) else "install its driver"
            )
            raise InputError(f"--storage: {error}; {hint}") from None
        except (sa.exc.ArgumentError, ValueError):
            raise InputError("--storage is not a database URL, such as sqlite:///my.db") from None
        self.path: Path | None = None
        if self.dialect == "sqlite":
            if url.database in (None, "", ":memory:"):
                raise InputError("--storage: a study needs a database on disk")
            self.path = Path(url.database or "").resolve()
        self._reached = self._checked = False

    @property
    def exists(self) -> bool:
        if not self._checked and (self.path is None or self.path.exists()):
            version = self.run(_version)
            if version and version > FORMAT:
                raise InputError(
                    f"{redacted(self.url)} has format {version}, from a newer adaptive-dd; "
                    f"this one reads up to {FORMAT}, so upgrade it"
                )
            self._checked = bool(version)
        return self._checked

    def patiently(self, action: Callable[[], _T]) -> _T:
        """Call `action`, again and again if a server that was reached before is away."""
        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                result = action()
            except Exception as error:
                cause = _database_fault(error)
                if cause is None:
                    raise
                if self.path or not self._reached or time.monotonic() > deadline:
                    raise StoreError(
                        redacted(f"the study database {self.url} failed: {cause.orig}")
                    ) from None
                time.sleep(0.5)
            else:
                self._reached = True
                return result

    def run(self, action: Callable[[sa.Connection], _T]) -> _T:
        """Call `action` in one transaction. It may be called again, so it must be idempotent."""

        def transaction() -> _T:
            with self.engine.begin() as connection:
                return action(connection)

        return self.patiently(transaction)

    def create(self) -> None:
        """Create our tables and Optuna's, so that a kill at any moment leaves a usable store."""
        if self.exists:
            return
        with self._creating():
            if self.path and not self.path.exists():
                draft = self.path.with_name(f".{self.path.name}.draft")
                for stale in draft.parent.glob(f"{draft.name}*"):
                    stale.unlink()
                self.patiently(lambda: _create_tables(sqlite_url(draft)))
                os.replace(draft, self.path)
            elif not self.exists:
                self.patiently(lambda: _create_tables(self.url))

    @contextmanager
    def _creating(self) -> Iterator[None]:
        if self.dialect != "postgresql":
            with FileLock(self.lock_folder() / "create"):
                yield
            return
        with self.engine.begin() as connection:
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(lock_key(""))))
            yield

    def lock_folder(self) -> Path:
        beside = self.path or self.workspace.folder / "storage"
        folder = beside.with_name(f".{beside.name}.locks")
        folder.mkdir(parents=True, exist_ok=True)
        return folder


def _database_fault(error: BaseException | None) -> sa.exc.DBAPIError | None:
    """Find the driver's error, which Optuna wraps in its own. A broken constraint is none."""
    while error and not isinstance(error, sa.exc.DBAPIError):
        error = error.__cause__
    return None if isinstance(error, sa.exc.IntegrityError) else error  # type: ignore[return-value]


def _version(connection: sa.Connection) -> int | None:
    if not sa.inspect(connection).has_table(formats.name):
        return None
    return connection.scalar(sa.select(sa.func.max(formats.c.version)))


def _create_tables(url: str) -> None:
    import optuna

    storage = optuna.storages.RDBStorage(url)
    with storage.engine.begin() as connection:
        tables.create_all(connection)
        connection.execute(formats.insert().values(version=FORMAT))
    storage.remove_session()
    storage.engine.dispose()
