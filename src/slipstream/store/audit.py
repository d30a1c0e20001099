"""The audit log."""

from collections.abc import Mapping

from sqlalchemy import Connection

from slipstream.model.records import AuditRecord
from slipstream.store.paging import Paging, count
from slipstream.store.rows import Rows
from slipstream.store.schema import audit

_entries = Rows(audit, AuditRecord)
_ORDERS = {"event_log_id": audit.c.id, "when": audit.c.id}

add = _entries.insert


def search(tx: Connection, equal: Mapping[str, str | None], paging: Paging) -> tuple[dict[int, AuditRecord], int]:
    """A page of the entries whose columns have the given values, by id, and how many there are in all."""
    query = _entries.select.where(*(audit.c[name] == value for name, value in equal.items() if value))
    rows = tx.execute(paging.of_query(query.add_columns(audit.c.id), _ORDERS, audit.c.id))
    return {row[-1]: AuditRecord(*row[:-1]) for row in rows}, count(tx, query)
