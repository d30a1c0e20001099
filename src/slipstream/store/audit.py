"""The audit log."""

from collections.abc import Collection, Mapping

from sqlalchemy import Connection

from slipstream.model.records import AuditRecord
from slipstream.store.filters import UNBOUNDED, Bounds, Pattern, within
from slipstream.store.paging import Paging, count
from slipstream.store.rows import Rows
from slipstream.store.schema import audit

_entries = Rows(audit, AuditRecord)
_ORDERS = {"event_log_id": audit.c.id, "when": audit.c.id}

add = _entries.insert


def search(
    tx: Connection,
    equal: Mapping[str, str | int | None],
    paging: Paging,
    *,
    patterns: Mapping[str, Pattern] | None = None,
    bounds: Bounds = UNBOUNDED,
    events: Collection[str] = (),
    except_events: Collection[str] = (),
) -> tuple[dict[int, AuditRecord], int]:
    """A page of the entries whose columns have the given values and patterns, by id, and how many there are in all."""
    query = _entries.select.where(
        *(audit.c[name] == value for name, value in equal.items() if value),
        *(condition for name, pattern in (patterns or {}).items() for condition in pattern.on(audit.c[name])),
        *within(bounds, {"at": audit.c.at}),
        *([audit.c.event.in_(events)] if events else []),
        *([audit.c.event.not_in(except_events)] if except_events else []),
    )
    rows = tx.execute(paging.of_query(query.add_columns(audit.c.id), _ORDERS, audit.c.id))
    return {row[-1]: AuditRecord(*row[:-1]) for row in rows}, count(tx, query)
