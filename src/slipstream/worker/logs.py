"""Where a child's output goes. Secrets are hidden here, before anything is stored."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from slipstream.model.clock import utcnow
from slipstream.model.masking import Masker, Sensitivity
from slipstream.model.settings import Settings

_LONGEST_LINE = 2**20
_TAIL_BYTES = 4096


class Output:
    """Keeps the end of the output, and all of it in a file if given a path."""

    def __init__(self, path: Path | None = None) -> None:
        self.masker = Masker(_environment_secrets())
        self.size = 0
        self._path = path
        self._file: int | None = None
        self._unfinished_line = b""
        self._tail = b""

    @property
    def tail(self) -> str:
        self.flush()
        return self._tail.decode(errors="replace").strip()

    def write(self, data: bytes) -> None:
        self.size += len(data)
        if self.masker.secrets:  # a secret may arrive in two pieces, so only whole lines are passed on
            data = self._unfinished_line + data
            cut = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
            if len(data) - cut > _LONGEST_LINE:
                data = self.masker.hide(data)
                cut = len(data) - _LONGEST_LINE // 2
            data, self._unfinished_line = data[:cut], data[cut:]
        self._store(data)

    def say(self, line: str) -> None:
        """A line of the worker's own."""
        self.flush()
        start = "" if not self._tail or self._tail.endswith(b"\n") else "\n"
        self._store(f"{start}[{utcnow().isoformat(timespec='milliseconds')}] {line}\n".encode(errors="replace"))

    def flush(self) -> None:
        rest, self._unfinished_line = self._unfinished_line, b""
        self._store(rest)

    def close(self) -> None:
        self.flush()
        if self._file is not None:
            os.close(self._file)
        self._file = self._path = None

    def _store(self, data: bytes) -> None:
        if not data:
            return
        data = self.masker.hide(data)
        self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        if self._path:
            with suppress(OSError):  # on a full disk the log suffers, and the task does not
                if self._file is None:
                    self._file = _create(self._path)
                os.write(self._file, data)


@cache
def _environment_secrets() -> list[str]:
    """Every child inherits this process's environment."""
    return list(Sensitivity(Settings()).in_environment(os.environ))


def _create(path: Path) -> int:
    try:
        return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o640)
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        return _create(path)
