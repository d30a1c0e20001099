"""Opening the database, and its two kinds of transaction."""

import fcntl
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import URL, Connection, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DatabaseError, IntegrityError

from slipstream.model.errors import UserError
from slipstream.model.settings import Settings


class StorageError(UserError):
    """The database cannot be used at present: the disk is full, say."""


def database_path(settings: Settings) -> Path:
    problem = "is not a database URL"
    try:
        url = make_url(settings.text("database", "sql_alchemy_conn"))
    except (ArgumentError, ValueError):
        pass
    else:
        if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
            path = settings.home / Path(url.database).expanduser()
            # Opening Airflow's own file would change its journal mode.
            return path.with_name("slipstream.db") if path.name == "airflow.db" else path
        problem = f"names a {url.get_backend_name()} database, and Slipstream keeps its state in a SQLite file"
    raise UserError(
        f"The setting [database] sql_alchemy_conn {problem}. "
        f"Set it to sqlite:///slipstream.db in {settings.home / 'slipstream.cfg'}."
    )


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock_path = f"{path}.write-lock"
        self._engine = create_engine(URL.create("sqlite", database=str(path)), pool_reset_on_return=None)
        event.listen(self._engine, "connect", _configure)

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent view, which blocks nobody."""
        with self._transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """Writers take turns, so what one has read stays true until it commits.

        They queue on a file lock, not in SQLite's busy handler, which sleeps and retries. The lock also covers the
        checkpoint that a commit may run, which SQLite before 3.51.3 can let race with another connection's write.
        """
        lock = os.open(self._lock_path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            with self._transaction("BEGIN IMMEDIATE") as connection:
                yield connection
        finally:
            os.close(lock)

    @contextmanager
    def draft(self) -> Iterator[Connection]:
        """A write transaction that is never committed, to see what a change would lead to."""
        with self.write() as connection, connection.begin_nested() as changes:
            yield connection
            changes.rollback()

    def create_file(self) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with Path(self._lock_path).open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self.path.exists():
                self.path.touch(mode=0o600)
            with self._errors_explained(), self._engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        with self._errors_explained(), self._engine.begin() as connection:
            connection.exec_driver_sql(begin)
            yield connection

    @contextmanager
    def _errors_explained(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise
        except DatabaseError as error:
            raise StorageError(f"Cannot use the database {self.path}: {error.orig}.") from error


def _configure(connection: sqlite3.Connection, _: object) -> None:
    connection.isolation_level = None  # transactions are begun explicitly
    connection.executescript("PRAGMA busy_timeout = 30000; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
