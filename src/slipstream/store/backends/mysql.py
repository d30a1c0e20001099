"""MySQL and MariaDB, through PyMySQL. The writers' turn is a named lock, which outlasts the commits that DDL makes."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import pymysql
from pymysql.converters import escape_string
from sqlalchemy import URL, Connection
from sqlalchemy.dialects.mysql.base import MySQLTypeCompiler
from sqlalchemy.dialects.mysql.pymysql import MySQLDialect_pymysql
from sqlalchemy.exc import DBAPIError

from slipstream.model.errors import UserError
from slipstream.model.sizes import MAX_ID_LENGTH, MIB, in_mib
from slipstream.store.backends.base import StorageError
from slipstream.store.backends.server import CONNECT_SECONDS, SILENCE_SECONDS, Server
from slipstream.store.backends.watchdog import Watched

_SESSION = f"""
    SET sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', default_storage_engine = InnoDB,
        group_concat_max_len = {1024 * MIB}, net_read_timeout = {SILENCE_SECONDS}, net_write_timeout = {SILENCE_SECONDS}
"""
_LOCK = "CONCAT('slip-', SHA2(DATABASE(), 224))"  # names are shared by the whole server, and have 64 characters
_YEAR = 365 * 86400
_ROOM_FOR_THE_STATEMENT = 64 * 1024


class _Types(MySQLTypeCompiler):
    """The defaults ignore case, accents and trailing spaces, cut text at 64 KiB and drop fractions of seconds."""

    def visit_string(self, type_: Any, **options: Any) -> str:
        fits_in_a_key = type_.length and type_.length <= MAX_ID_LENGTH
        kind = f"VARCHAR({type_.length})" if fits_in_a_key else "LONGTEXT"
        collation = "utf8mb4_nopad_bin" if self.dialect.is_mariadb else "utf8mb4_0900_bin"
        return f"{kind} CHARACTER SET utf8mb4 COLLATE {collation}"

    visit_text = visit_string

    def visit_large_binary(self, type_: Any, **options: Any) -> str:
        return "LONGBLOB"

    def visit_float(self, type_: Any, **options: Any) -> str:
        return "DOUBLE"

    def visit_datetime(self, type_: Any, **options: Any) -> str:
        return "DATETIME(6)"


class Dialect(Watched, MySQLDialect_pymysql):
    name = "mysql"
    supports_statement_cache = True
    type_compiler_cls = _Types


class _Link(pymysql.Connection):
    largest_packet = 0

    def query(self, sql: Any, unbuffered: bool = False) -> int:
        """A server that is sent too much hangs up, mostly without saying why."""
        packet = sql.encode() if isinstance(sql, str) else sql
        if 0 < self.largest_packet <= len(packet) + 1:
            raise pymysql.DataError(0, _too_large("a statement", len(packet), self.largest_packet))
        return super().query(packet, unbuffered)


class MySql(Server):
    dialect = Dialect
    _largest_packet = 16 * MIB  # the lower of the two servers' defaults, until a connection has asked

    def __init__(self, url: URL, home: Path) -> None:
        timeouts = {"connect_timeout": CONNECT_SECONDS, "read_timeout": CONNECT_SECONDS}
        super().__init__(url, home, {**timeouts, "charset": "utf8mb4"})

    def check_fits(self, what: str, value: object) -> None:
        text = msgspec.json.encode(value).decode()
        if len(text) > _ROOM_FOR_THE_STATEMENT:
            with suppress(StorageError):
                self.exists()  # for the sake of a connection, which learns the limit
            size = len(escape_string(text).encode()) + _ROOM_FOR_THE_STATEMENT
            if size > self._largest_packet:
                raise UserError(f"{_too_large(what, size, self._largest_packet)}.")

    def _connect(self) -> _Link:
        try:
            raw = _Link(**self._arguments)
        except TypeError as error:
            raise UserError(f"The URL of {self.name} has an option that PyMySQL does not know: {error}.") from None
        with raw.cursor() as cursor:
            cursor.execute(_SESSION)
            cursor.execute("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            cursor.execute("SELECT @@max_allowed_packet")
            self._largest_packet = raw.largest_packet = cursor.fetchall()[0][0]
        raw._read_timeout = None  # type: ignore[attr-defined]  # it was for the handshake, which connect_timeout omits
        return raw

    def _descriptor(self, raw: Any) -> int:
        return int(raw._sock.fileno())

    def _begin(self, connection: Connection, *, writes: bool) -> None:
        if not writes:
            connection.exec_driver_sql("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
            return
        connection.exec_driver_sql(f"SET wait_timeout = {SILENCE_SECONDS}")
        # The snapshot is taken when a table is first read, which is after this.
        if not connection.exec_driver_sql(f"SELECT GET_LOCK({_LOCK}, {_YEAR})").scalar():
            raise self._unusable("the wait for the turn to write was interrupted")

    def _end_turn(self, connection: Connection) -> None:
        try:
            connection.exec_driver_sql(f"SET wait_timeout = DEFAULT, @released = RELEASE_LOCK({_LOCK})")
        except DBAPIError:  # what was committed stands, and hanging up releases the lock as well
            with suppress(DBAPIError):
                connection.invalidate()

    def _cause(self, error: BaseException) -> str:
        return str(error.args[-1] or "the connection is closed")


def _too_large(what: str, size: int, limit: int) -> str:
    return (
        f"{what} is too large for the database server: it takes {in_mib(size)} to send, "
        f"and the server's max_allowed_packet is {in_mib(limit)}"
    )
