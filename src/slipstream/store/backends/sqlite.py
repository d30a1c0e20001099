"""SQLite: one file, for one machine."""

import fcntl
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, event

from slipstream.store.backends.base import Database, StorageError

_USE_WAL = "PRAGMA journal_mode = WAL"


class Sqlite(Database):
    is_shared = False

    def __init__(self, path: Path) -> None:
        self.path, self.name, self.run_folder = path, str(path), Path(f"{path}.run")
        self.engine = create_engine(URL.create("sqlite", database=str(path)), pool_reset_on_return=None)
        event.listen(self.engine, "connect", _configure)
        self._observer: sqlite3.Connection | None = None
        self._observing = threading.Lock()

    def read(self) -> AbstractContextManager[Connection]:
        return self._transaction("BEGIN")

    @contextmanager
    def write(self) -> Iterator[Connection]:
        with self._turn(), self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    def exists(self) -> bool:
        return self.path.exists()

    def prepare(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._turn():
            if not self.path.exists():
                self.path.touch(mode=0o600)
            with self._errors_explained(), self.engine.connect() as connection:
                connection.exec_driver_sql(_USE_WAL)

    def pulse(self) -> int:
        """SQLite counts other connections' commits for each connection, so this keeps one of its own."""
        with self._observing:
            self._observer = self._observer or sqlite3.connect(self.path, check_same_thread=False)
            return int(self._observer.execute("PRAGMA data_version").fetchall()[0][0])

    def copy_to(self, path: Path) -> None:
        """A compact copy of one moment, ready for use. Writers carry on meanwhile."""
        path.touch(mode=0o600, exist_ok=False)
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as source:
                source.execute("VACUUM INTO ?", (str(path),))
            with closing(sqlite3.connect(path)) as copy:
                copy.execute(_USE_WAL)
        except sqlite3.DatabaseError as error:
            raise StorageError(f"Cannot copy {self.name}: {error}.") from error

    def close(self) -> None:
        if self._observer:
            self._observer.close()
            self._observer = None
        super().close()

    @contextmanager
    def _turn(self) -> Iterator[None]:
        """Writers queue on a file lock, not in SQLite's busy handler, which sleeps and retries.

        The lock also covers the checkpoint that a commit may run, which SQLite before 3.51.3 can let race with another
        connection's write.
        """
        lock = os.open(f"{self.path}.write-lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        with self._errors_explained(), self.engine.begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # transactions are begun explicitly
    connection.executescript("PRAGMA busy_timeout = 30000; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
