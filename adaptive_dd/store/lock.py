"""One coordinator for each study: a lock that ends with its process, however that ends."""

import time

import sqlalchemy as sa
from filelock import FileLock, Timeout

from adaptive_dd.errors import InputError
from adaptive_dd.store.database import Database, lock_key

_PATIENCE = 2.0
"""Others take the lock for an instant, just to see whether it is free."""


class StudyLock:
    """An advisory lock on PostgreSQL, and a file lock beside any other database."""

    def __init__(self, database: Database, name: str) -> None:
        self._database, self._name, self._key = database, name, lock_key(name)
        self._connection: sa.Connection | None = None
        self._file: FileLock | None = None

    def _try(self) -> bool:
        if self._database.dialect != "postgresql":
            self._file = FileLock(
                self._database.lock_folder() / f"{self._key:x}", thread_local=False
            )
            try:
                self._file.acquire(blocking=False)
            except Timeout:
                return False
            return True
        self._connection = self._database.engine.connect()
        self._connection.execution_options(isolation_level="AUTOCOMMIT")
        taken = self._connection.scalar(sa.select(sa.func.pg_try_advisory_lock(self._key)))
        if not taken:
            self.release()
        return bool(taken)

    def acquire(self) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not self._database.patiently(self._try):
            if time.monotonic() > deadline:
                raise InputError(f"the study `{self._name}` is already running in another process")
            time.sleep(0.1)

    def confirm(self) -> None:
        """Take the lock again if a restart of the server has dropped it."""
        if self._connection is not None:
            try:
                self._connection.scalar(sa.select(1))
            except sa.exc.DBAPIError:
                self.release()
                self.acquire()

    def release(self) -> None:
        if self._file:
            self._file.release()
        if self._connection is not None:
            self._connection.invalidate()  # Closing the session frees the lock.
            self._connection.close()
        self._file = self._connection = None

    def is_held_elsewhere(self) -> bool:
        free = self._database.patiently(self._try)
        self.release()
        return not free
