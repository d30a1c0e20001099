"""Holding an action to what its preview showed."""

import hashlib
from collections.abc import Iterable

from slipstream.model.errors import ConflictError
from slipstream.web.call import Call

MOST_SHOWN = 300


def digest(lines: Iterable[object]) -> str:
    return hashlib.sha256(repr(list(lines)).encode()).hexdigest()[:16]


def check_previewed(call: Call, now: str) -> None:
    if call.field("previewed") != now:
        raise ConflictError("What this would touch has changed. Look at the list again, then confirm.")
