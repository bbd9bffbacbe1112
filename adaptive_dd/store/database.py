"""Open the study database: check its format, create or migrate it, and wait out its outages."""

import hashlib
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import sqlalchemy as sa
from filelock import FileLock

from adaptive_dd.errors import InputError, RunError
from adaptive_dd.store.tables import FORMAT, formats
from adaptive_dd.store.workspace import Workspace, redacted, sqlite_url

if TYPE_CHECKING:
    from optuna.storages import RDBStorage

OUTAGE_SECONDS = 120.0
"""How long a database server that was there may be away before a search gives up."""

_PASSING_STATES = ("08", "40", "53300", "55P03", "57P01", "57P02", "57P03")
"""How the SQLSTATE codes begin that waiting can cure: a lost connection, a deadlock, too many
connections, a lock that is taken, and a server that is stopping or starting."""

_FULL = re.compile(r"too many (connections|clients)|connection slots")
"""How PostgreSQL says that it has no room, which it may do after taking the password."""

_T = TypeVar("_T")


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
        self._reached, self._format = False, 0

    @property
    def format(self) -> int:
        """The format of what is stored, or 0 if nothing is. Only writing migrates an older one."""
        if self._format < FORMAT and (self.path is None or self.path.exists()):
            version = self.run(_version) or 0
            if version > FORMAT:
                raise InputError(
                    f"{redacted(self.url)} has format {version}, from a newer adaptive-dd; "
                    f"this one reads up to {FORMAT}, so upgrade it"
                )
            self._format = version
        return self._format

    @property
    def exists(self) -> bool:
        return bool(self._format or self.format)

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
                waits = self._reached and not self.path and _may_pass(cause)
                if not waits or time.monotonic() > deadline:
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

    def write(self, action: Callable[[sa.Connection], _T]) -> _T:
        """Like `run`, after creating the database or migrating it if that is needed."""
        self.create()
        return self.run(action)

    def create(self) -> None:
        """Create or migrate our tables and Optuna's. A kill at any moment leaves a usable store."""
        if self.format < FORMAT:
            self.patiently(self._create)

    def _create(self) -> None:
        with self._changing_tables():
            if self.path and not self.path.exists():
                # Optuna's tables are not made in one transaction, so a new file is a draft first.
                draft = self.path.with_name(f".{self.path.name}.draft")
                for stale in draft.parent.glob(f"{draft.name}*"):
                    stale.unlink()
                _create_tables(sqlite_url(draft), self.engine_options)
                os.replace(draft, self.path)
            elif self.format < FORMAT:
                _create_tables(self.url, self.engine_options)

    @cached_property
    def optuna_storage(self) -> "RDBStorage":
        """Optuna's tables, which Optuna migrates if an older version of it made them."""
        self.create()
        storage = self.patiently(lambda: _optuna_storage(self.url, self.engine_options))
        stored = self.patiently(storage.get_current_version)
        if stored != storage.get_head_version():
            if stored not in storage.get_all_versions():
                raise InputError(f"{redacted(self.url)} is from a newer Optuna, so upgrade Optuna")
            with self._changing_tables():
                self.patiently(storage.upgrade)
        return storage

    def close(self) -> None:
        self.engine.dispose()
        if storage := vars(self).pop("optuna_storage", None):
            storage.remove_session()
            storage.engine.dispose()

    @contextmanager
    def _changing_tables(self) -> Iterator[None]:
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


def _may_pass(fault: sa.exc.DBAPIError) -> bool:
    """Tell an outage from a refusal, such as a missing privilege or a wrong password."""
    if state := getattr(fault.orig, "sqlstate", None):
        return state.startswith(_PASSING_STATES)
    # A failure to connect has no code. A server that asked for the password is there, and said no.
    asked = getattr(getattr(fault.orig, "pgconn", None), "used_password", False)
    refused = asked and not _FULL.search(str(fault.orig))
    return fault.connection_invalidated or (
        isinstance(fault, sa.exc.OperationalError) and not refused
    )


def _version(connection: sa.Connection) -> int | None:
    if not sa.inspect(connection).has_table(formats.name):
        return None
    return connection.scalar(sa.select(sa.func.max(formats.c.version)))


def _optuna_storage(url: str, options: dict[str, Any]) -> "RDBStorage":
    from optuna.storages import RDBStorage

    template = url.replace("{", "{{").replace("}", "}}")  # Optuna calls `format` on it.
    return RDBStorage(template, dict(options), skip_compatibility_check=True)


def _create_tables(url: str, options: dict[str, Any]) -> None:
    from adaptive_dd.store.migrations import migrate

    storage = _optuna_storage(url, options)
    try:
        with storage.engine.begin() as connection:
            migrate(connection)
    finally:
        storage.remove_session()
        storage.engine.dispose()
