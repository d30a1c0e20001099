"""The tables of alerts, of Variables' history, and of what has been imported from Airflow."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, String, Table, Text

from slipstream.model.sizes import MAX_ID_LENGTH
from slipstream.store.schema import JobId, Json, Moment, Whole, metadata

_Name = String(MAX_ID_LENGTH)

alert_rule = Table(
    "slipstream_alert_rule",
    metadata,
    Column("name", _Name, primary_key=True),
    Column("sealed_url", Text, nullable=False),
    Column("service", _Name, nullable=False),
    Column("events", Json(tuple[str, ...]), nullable=False),
    Column("dags", Json(tuple[str, ...]), nullable=False),
    Column("tags", Json(tuple[str, ...]), nullable=False),
    Column("late_after", Double, nullable=False),
    Column("start_within", Double, nullable=False),
    Column("quiet_for", Double, nullable=False),
    Column("next_message_at", Moment),
    Column("failures", Whole, nullable=False),
    Column("error", Text),
)

# The outbox, and the record of what has been sent.
alert = Table(
    "slipstream_alert",
    metadata,
    Column("id", Whole, primary_key=True),
    Column("rule", _Name, ForeignKey(alert_rule.c.name, ondelete="CASCADE"), nullable=False),
    Column("event", String(32), nullable=False),
    Column("subject", Text, nullable=False),
    Column("run_id", _Name),
    Column("text", Text, nullable=False),
    Column("raised_at", Moment, nullable=False),
    Column("send_after", Moment, nullable=False),
    Column("lasting", Boolean, nullable=False),
    Column("sent_at", Moment),
    Index("slipstream_alert_by_rule", "rule", "sent_at"),
)

variable_version = Table(
    "slipstream_variable_version",
    metadata,
    Column("name", _Name, primary_key=True),
    Column("number", Whole, primary_key=True, autoincrement=False),
    Column("at", Moment),
    Column("actor", _Name),
    Column("description", Text),
    Column("sealed", Text),
)

# The digests tell a later import which side has changed the run since.
imported_run = Table(
    "slipstream_imported_run",
    metadata,
    Column("run", Whole, ForeignKey("slipstream_run.id", ondelete="CASCADE"), primary_key=True, autoincrement=False),
    Column("theirs", JobId, nullable=False),
    Column("ours", JobId, nullable=False),
    Column("log_pattern", Text),
    Column("mapped_log_pattern", Text),
)

# A Variable, a Connection or a pool, with the stamp that the import left it with.
imported_item = Table(
    "slipstream_imported_item",
    metadata,
    Column("kind", String(32), primary_key=True),
    Column("name", _Name, primary_key=True),
    Column("stamp", JobId, nullable=False),
)
