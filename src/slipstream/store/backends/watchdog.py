"""Telling slow from dead, at both ends of a connection to a server.

A server drops a writer that falls silent, so that a frozen process cannot hold up the rest; a writer that is only busy
is therefore pinged for. No timeout suits every statement; a call that takes long is therefore given up only if the
server does not answer a second connection either.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from typing import Any

from sqlalchemy.engine.default import DefaultDialect

PROBE_SECONDS = 3.0
_QUIET_SECONDS = 1.0
_TICK_SECONDS = 0.5


class Line:
    """A driver's connection, for the length of one transaction. Entering it marks a call to the server."""

    def __init__(self, raw: Any, *, writes: bool) -> None:
        self.raw, self.writes = raw, writes
        self.calling = threading.Lock()
        self.active_at = time.monotonic()
        self.was_cut = False

    def __enter__(self) -> None:
        self.calling.acquire()
        self.active_at = time.monotonic()

    def __exit__(self, *_: object) -> None:
        self.active_at = time.monotonic()
        self.calling.release()

    @property
    def is_quiet(self) -> bool:
        return time.monotonic() - self.active_at > _QUIET_SECONDS

    def ping(self) -> None:
        # What goes wrong here goes wrong again at the transaction's next statement, where it can be raised.
        with self.calling, suppress(Exception):
            if self.writes and self.is_quiet:
                self.active_at = time.monotonic()
                with closing(self.raw.cursor()) as cursor:
                    cursor.execute("SELECT 1")


class Watchdog:
    def __init__(self, probe: Callable[[], None], cut: Callable[[Any], None]) -> None:
        """`probe` returns once the server has answered, in whatever way; `cut` makes a connection's call fail."""
        self._probe, self._cut = probe, cut
        self._lines: dict[Any, Line] = {}
        self._changing = threading.Lock()
        self._patrol: threading.Thread | None = None
        self._hurry = threading.Event()

    @contextmanager
    def watch(self, line: Line) -> Iterator[None]:
        with self._changing:
            self._lines[line.raw] = line
            self._patrol = self._patrol or _start(self._run)
        try:
            yield
        finally:
            with line, self._changing:  # waits for a ping that is under way
                line.writes = False
                del self._lines[line.raw]

    def call(self, raw: Any) -> AbstractContextManager[None]:
        return self._lines.get(raw) or nullcontext()

    def rest(self) -> None:
        """If nothing is being watched, its thread has ended when this returns, so the process may fork."""
        with self._changing:
            patrol = None if self._lines else self._patrol
        if patrol:
            self._hurry.set()
            patrol.join(_TICK_SECONDS)

    def _run(self) -> None:
        """Never waits for the server itself, and ends when there is nothing to watch."""
        probe: threading.Thread | None = None
        probed_at = 0.0
        while True:
            self._hurry.wait(_TICK_SECONDS)
            self._hurry.clear()
            with self._changing:
                if not self._lines:
                    self._patrol = None
                    return
                quiet = [line for line in self._lines.values() if line.is_quiet]
                waiting = [line for line in quiet if line.calling.locked()]
                for line in quiet:
                    if line.writes and line not in waiting:
                        _start(line.ping)
                if not (probe and probe.is_alive()):
                    probe, probed_at = _start(self._probe) if waiting else None, time.monotonic()
                elif time.monotonic() - probed_at >= PROBE_SECONDS:
                    probe = None
                    for line in waiting:
                        if line.active_at < probed_at:
                            line.was_cut = True
                            self._cut(line.raw)


class Watched(DefaultDialect):
    """A dialect that tells the watchdog of each call."""

    watchdog: Watchdog

    def do_execute(self, cursor: Any, statement: str, parameters: Any, context: Any = None) -> None:
        with self.watchdog.call(cursor.connection):
            cursor.execute(statement, parameters)

    def do_execute_no_params(self, cursor: Any, statement: str, context: Any = None) -> None:
        self.do_execute(cursor, statement, None)

    def do_executemany(self, cursor: Any, statement: str, parameters: Any, context: Any = None) -> None:
        with self.watchdog.call(cursor.connection):
            cursor.executemany(statement, parameters)

    def do_commit(self, dbapi_connection: Any) -> None:
        with self.watchdog.call(dbapi_connection.dbapi_connection):
            dbapi_connection.commit()

    def do_rollback(self, dbapi_connection: Any) -> None:
        with self.watchdog.call(dbapi_connection.dbapi_connection):
            dbapi_connection.rollback()


def _start(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=work, name="database-watchdog", daemon=True)
    thread.start()
    return thread
