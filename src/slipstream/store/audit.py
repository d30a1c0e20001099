"""The audit log."""

from slipstream.model.records import AuditRecord
from slipstream.store.rows import Rows
from slipstream.store.schema import audit

add = Rows(audit, AuditRecord).insert
