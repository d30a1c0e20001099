"""What database servers have in common: connections that break, and clients that vanish."""

import hashlib
import os
import socket
import time
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

from sqlalchemy import URL, Connection, create_engine, event, inspect
from sqlalchemy.dialects import registry
from sqlalchemy.exc import DBAPIError

from slipstream.store.backends.base import Database
from slipstream.store.backends.watchdog import PROBE_SECONDS, Line, Watchdog, Watched
from slipstream.store.schema import VERSION_TABLE

SILENCE_SECONDS = 5  # after which a writer loses its turn
CONNECT_SECONDS = int(PROBE_SECONDS) + 1  # so that a probe which times out is never taken for one that was answered

# These notice a firewall that has forgotten one connection, while the server answers others.
_TCP_OPTIONS = {"TCP_KEEPIDLE": 5, "TCP_KEEPINTVL": 1, "TCP_KEEPCNT": 5, "TCP_USER_TIMEOUT": 10_000}


class Server(Database):
    is_shared = True
    dialect: ClassVar[type[Watched]]

    def __init__(self, url: URL, home: Path, connect_args: dict[str, Any]) -> None:
        kind = self.dialect.name
        self.name = URL.create(kind, url.username, None, url.host, url.port, url.database).render_as_string()
        place = repr((self.name, [url.query.get(key) for key in ("host", "port", "unix_socket", "options")]))
        self.run_folder = home / f"slipstream-{hashlib.sha256(place.encode()).hexdigest()[:12]}.run"
        registry.register(f"{kind}.slipstream", self.dialect.__module__, self.dialect.__name__)
        self.engine = create_engine(
            url.set(drivername=f"{kind}+slipstream"),
            connect_args=connect_args,
            hide_parameters=True,
            max_overflow=-1,
            pool_reset_on_return=None,
            pool_use_lifo=True,
        )
        dialect = self.engine.dialect
        assert isinstance(dialect, Watched)
        self._watchdog = dialect.watchdog = Watchdog(self._probe, self._cut)
        self._arguments = {**dialect.create_connect_args(self.engine.url)[1], **connect_args}
        event.listen(self.engine, "do_connect", lambda *_: self._connect_with_keepalives())

    def read(self) -> AbstractContextManager[Connection]:
        return self._transaction(writes=False)

    def write(self) -> AbstractContextManager[Connection]:
        return self._transaction(writes=True)

    def exists(self) -> bool:
        with self.read() as tx:
            return inspect(tx).has_table(VERSION_TABLE)

    def prepare(self) -> None:
        pass

    def pulse(self) -> int:
        """Leases and heartbeats keep a shared database changing, so the clock says as much as the server could."""
        return int(time.time())

    def close(self) -> None:
        super().close()
        self._watchdog.rest()

    @abstractmethod
    def _connect(self) -> Any:
        """A new connection of the driver's, made from `_arguments`."""

    @abstractmethod
    def _descriptor(self, raw: Any) -> int: ...

    @abstractmethod
    def _begin(self, connection: Connection, *, writes: bool) -> None:
        """Begin a transaction. A writer waits here for its turn."""

    def _end_turn(self, connection: Connection) -> None:
        """Called after a writer's commit or rollback."""

    def _evict_silent_writer(self, raw: Any) -> None:
        """Called with a spare connection while calls are waiting."""

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[Connection]:
        with self._errors_explained(), ExitStack() as stack:
            try:
                connection = stack.enter_context(self._begun(writes=writes))
            except DBAPIError as error:
                if not error.connection_invalidated:
                    raise
                # The pool's connections date from before a restart of the server. It has now dropped them all.
                connection = stack.enter_context(self._begun(writes=writes))
            yield connection

    @contextmanager
    def _begun(self, *, writes: bool) -> Iterator[Connection]:
        with self.engine.connect() as connection:
            line = Line(connection.connection.dbapi_connection, writes=writes)
            with self._watchdog.watch(line):
                try:
                    with connection.begin():
                        self._begin(connection, writes=writes)
                        yield connection
                except DBAPIError as error:
                    if line.was_cut:
                        raise self._unusable("the server does not answer") from error
                    raise
                finally:
                    if writes and not connection.invalidated:
                        self._end_turn(connection)

    def _connect_with_keepalives(self) -> Any:
        raw = self._connect()
        with self._socket(raw) as link:
            if link.family != socket.AF_UNIX:
                link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
                for name, value in _TCP_OPTIONS.items():
                    if hasattr(socket, name):
                        link.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        return raw

    def _probe(self) -> None:
        # A refusal, such as "too many connections", is an answer too.
        with suppress(self.engine.dialect.loaded_dbapi.Error), closing(self._connect()) as raw:
            self._evict_silent_writer(raw)

    def _cut(self, raw: Any) -> None:
        with suppress(Exception), self._socket(raw) as link:  # it may have failed by itself just now
            link.shutdown(socket.SHUT_RDWR)

    def _socket(self, raw: Any) -> socket.socket:
        return socket.socket(fileno=os.dup(self._descriptor(raw)))
