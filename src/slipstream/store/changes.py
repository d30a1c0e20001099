"""Telling cheaply whether anything in the database has changed."""

import sqlite3
import threading
from pathlib import Path


class ChangeCounter:
    """SQLite counts other connections' commits for each connection, so this keeps one of its own."""

    def __init__(self, path: Path) -> None:
        self._connection = sqlite3.connect(path, check_same_thread=False)
        self._turn = threading.Lock()

    def read(self) -> int:
        with self._turn:
            return int(self._connection.execute("PRAGMA data_version").fetchall()[0][0])

    def close(self) -> None:
        self._connection.close()
