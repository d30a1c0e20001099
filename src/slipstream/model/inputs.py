"""What a parse read, and stamps that tell whether it has changed since."""

import os
from typing import Literal

from msgspec import Struct

InputKind = Literal["path", "variable", "connection"]
Stamp = str | None  # None: it does not exist

_stat = os.stat  # bound early, because a parse wraps os.stat to see what a file looks at


class Input(Struct, frozen=True, array_like=True):
    kind: InputKind
    name: str
    stamp: Stamp


def path_stamp(path: str) -> Stamp:
    try:
        status = _stat(path)
    except (OSError, ValueError):
        return None
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"
