"""Recording who did what, in the transaction that does it."""

import getpass
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from sqlalchemy import Connection

from slipstream.model.clock import utcnow
from slipstream.model.records import AuditRecord
from slipstream.model.sizes import MAX_ID_LENGTH
from slipstream.store import audit

_actor: ContextVar[str | None] = ContextVar("actor", default=None)
_LONGEST_DETAIL = 1000


@contextmanager
def acting_as(actor: str) -> Iterator[None]:
    """Outside of this, the actor is the account that the process runs under."""
    token = _actor.set(actor)
    try:
        yield
    finally:
        _actor.reset(token)


def record(tx: Connection, event: str, dag_id: str | None = None, run_id: str | None = None, detail: str = "") -> None:
    audit.add(tx, [AuditRecord(utcnow(), actor(), event, dag_id, run_id, detail[:_LONGEST_DETAIL])])


def actor() -> str:
    return (_actor.get() or _account())[:MAX_ID_LENGTH]


def _account() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return f"{getpass.getuser()} (command line)"
    return "command line"
