"""PostgreSQL, through psycopg 3. The writers' turn is an advisory lock that lasts as long as the transaction."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import psycopg
from sqlalchemy import URL, Column, Connection, String, func, select
from sqlalchemy.dialects.postgresql.base import PGTypeCompiler
from sqlalchemy.dialects.postgresql.psycopg import PGDialect_psycopg

from slipstream.store.backends.server import CONNECT_SECONDS, SILENCE_SECONDS, Server
from slipstream.store.backends.watchdog import Watched
from slipstream.store.schema import metadata

# Locks with two keys are apart from those with one, which Airflow takes. The first key spells "slip".
_OURS, _THIS_SCHEMA = 0x736C6970, "hashtext(coalesce(current_schema(), ''))"

_BEGIN_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"
# Not a snapshot: that would be taken before the wait for the lock. With the lock, nothing else changes anyway.
_BEGIN_WRITING = f"""
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '{SILENCE_SECONDS}s';
    SELECT pg_advisory_xact_lock({_OURS}, {_THIS_SCHEMA})
"""
# That timeout runs only between statements. A client can also freeze while it sends one, or receives the result.
_EVICT = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND classid = {_OURS} AND objid = {_THIS_SCHEMA}::oid AND objsubid = 2
        AND datname = current_database() AND wait_event IN ('ClientRead', 'ClientWrite')
        AND state_change < clock_timestamp() - interval '{SILENCE_SECONDS}s'
"""


class _TextWithoutNul(String):
    """PostgreSQL's text cannot hold NUL. Values are stored as JSON, which escapes it; in a message it becomes ␀."""

    render_bind_cast = True

    def bind_processor(self, dialect: Any) -> Callable[[str | None], str | None]:
        return lambda text: text and text.replace("\0", "␀")


class _Types(PGTypeCompiler):
    def visit_string(self, type_: Any, **options: Any) -> str:
        """Ordered by code point, as on the other databases and whatever the server's locale."""
        return 'TEXT COLLATE "C"' if isinstance(options.get("type_expression"), Column) else "TEXT"


class Dialect(Watched, PGDialect_psycopg):
    name = "postgresql"
    supports_statement_cache = True
    type_compiler_cls = _Types
    colspecs = {**PGDialect_psycopg.colspecs, String: _TextWithoutNul}


class Postgres(Server):
    dialect = Dialect

    def __init__(self, url: URL, home: Path) -> None:
        defaults = {"connect_timeout": CONNECT_SECONDS, "fallback_application_name": "slipstream"}
        arguments = {key: value for key, value in defaults.items() if key not in url.query}
        # Transactions are begun explicitly, which saves a round trip.
        super().__init__(url, home, {**arguments, "client_encoding": "utf8", "autocommit": True})

    def prepare(self) -> None:
        with self.read() as tx:
            encoding = tx.exec_driver_sql("SHOW server_encoding").scalar_one()
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise self._unusable(f"its encoding is {encoding}. Create one with ENCODING 'UTF8'")

    def continue_ids(self, tx: Connection) -> None:
        for table in metadata.sorted_tables:
            if (column := table.autoincrement_column) is not None:
                sequence = func.pg_get_serial_sequence(table.name, column.name)
                tx.execute(select(func.setval(sequence, func.max(column))))

    def _connect(self) -> psycopg.Connection:
        return psycopg.connect(**self._arguments)

    def _descriptor(self, raw: psycopg.Connection) -> int:
        return raw.fileno()

    def _begin(self, connection: Connection, *, writes: bool) -> None:
        connection.exec_driver_sql(_BEGIN_WRITING if writes else _BEGIN_READING)

    def _evict_silent_writer(self, raw: psycopg.Connection) -> None:
        raw.execute(_EVICT)

    def _cause(self, error: BaseException) -> str:
        return str(error).partition("\n")[0]  # the rest quotes the statement, or a row
