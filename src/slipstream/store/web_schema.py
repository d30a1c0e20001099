"""The tables of accounts, and the indexes that only pages and the REST API need."""

from sqlalchemy import Boolean, Column, ForeignKey, Index, String, Table, Text, literal_column

from slipstream.model.sizes import MAX_ID_LENGTH
from slipstream.store.backends.indexes import partial_index
from slipstream.store.schema import Json, Moment, metadata, run, task

user = Table(
    "slipstream_user",
    metadata,
    Column("username", String(MAX_ID_LENGTH), primary_key=True),
    Column("password_hash", Text, nullable=False),
    Column("roles", Json(tuple[str, ...]), nullable=False),
    Column("first_name", Text, nullable=False),
    Column("last_name", Text, nullable=False),
    Column("email", Text, nullable=False),
    Column("last_login", Moment),
)

# `digest` is a hash of the token, so that a copy of the database lets nobody in.
session = Table(
    "slipstream_session",
    metadata,
    Column("digest", String(64), primary_key=True),
    Column("username", String(MAX_ID_LENGTH), ForeignKey(user.c.username, ondelete="CASCADE"), nullable=False),
    Column("for_api", Boolean, nullable=False),
    Column("created_at", Moment, nullable=False),
    Column("expires_at", Moment, nullable=False),
    Index("slipstream_session_by_user", "username"),
    Index("slipstream_session_by_expiry", "expires_at"),
)

# Nearly all tasks end as successes, so an index of the others stays small and costs the scheduler next to nothing.
# A query must repeat this condition word for word to use it.
not_a_success = task.c.state != literal_column("'success'")

partial_index("slipstream_task_by_state", task.c.state, where=not_a_success)
Index("slipstream_run_by_due_time", run.c.dag_id, run.c.run_after)
