"""Airflow's tables are views in SQLite. From a database server, the tables under them are copied in when read."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cache

from sqlalchemy import Connection, Table
from sqlalchemy.dialects import sqlite
from sqlalchemy.schema import CreateTable

from slipstream.store import copying
from slipstream.store.database import Database
from slipstream.store.schema import metadata

_DIALECT = sqlite.dialect()
_WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_ENDINGS = (sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT)
# A small table is copied for every statement. A large one serves for several times as long as its copying took.
_SMALL_SECONDS = 0.25
_REUSE_FACTOR = 10


class Mirror:
    """SQLite asks leave to read each table when it compiles a statement, so `connection` must cache no statements."""

    def __init__(self, connection: sqlite3.Connection, source: Database) -> None:
        self._connection, self._source = connection, source
        self._good_until: dict[str, float] = {}
        self._ready: set[str] = set()
        self._wanted: str | None = None
        self._is_copying = False
        connection.executescript(_schema())
        connection.set_authorizer(self._authorize)

    def run(self, execute: Callable[[], object]) -> None:
        now = time.monotonic()
        self._ready = {name for name, until in self._good_until.items() if until > now}
        with ExitStack() as stack:
            snapshot = None
            while True:
                self._wanted = None
                try:
                    execute()
                    return
                except sqlite3.DatabaseError:
                    if self._wanted is None:
                        raise
                snapshot = snapshot or stack.enter_context(self._source.read())
                self._copy(snapshot, metadata.tables[self._wanted])

    def _authorize(self, action: int, subject: str | None, _: str | None, schema: str | None, __: str | None) -> int:
        if self._is_copying:
            return sqlite3.SQLITE_OK
        if action in _ENDINGS and subject != "BEGIN":  # the copies were made inside the transaction
            self._good_until.clear()
        elif action == sqlite3.SQLITE_READ and subject in metadata.tables and subject not in self._ready:
            self._wanted = subject
            return sqlite3.SQLITE_DENY
        elif action in _WRITES and schema == "main":  # it would seem to work, and be forgotten
            return sqlite3.SQLITE_DENY
        return sqlite3.SQLITE_OK

    def _copy(self, snapshot: Connection, table: Table) -> None:
        columns = copying.as_stored(table).columns
        converters = [each.type.dialect_impl(_DIALECT).bind_processor(_DIALECT) or _same for each in columns]
        insert = f"INSERT INTO {table.name} VALUES ({', '.join('?' * len(columns))})"
        began, self._is_copying = time.monotonic(), True
        try:
            with closing(sqlite3.Cursor(self._connection)) as cursor:
                cursor.execute(f"DELETE FROM {table.name}")
                for batch in copying.batches(snapshot, table):
                    rows = ([to(value) for to, value in zip(converters, row.values(), strict=True)] for row in batch)
                    cursor.executemany(insert, rows)
        finally:
            self._is_copying = False
        self._ready.add(table.name)
        if (seconds := time.monotonic() - began) > _SMALL_SECONDS:
            self._good_until[table.name] = time.monotonic() + seconds * _REUSE_FACTOR


def _same(value: object) -> object:
    return value


@cache
def _schema() -> str:
    return ";\n".join(str(CreateTable(table).compile(dialect=_DIALECT)) for table in copying.tables())
