"""The tables of accounts, notes and answers, and the indexes that only pages and the REST API need."""

from typing import Any

from sqlalchemy import Boolean, Column, ForeignKey, Index, String, Table, Text, literal_column

from slipstream.model.sizes import MAX_ID_LENGTH
from slipstream.model.waits import Approval
from slipstream.store.backends.indexes import partial_index
from slipstream.store.schema import Json, Moment, Whole, metadata, run, task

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


def _about_a_task() -> list[Column[Any]]:
    return [
        Column("run", Whole, ForeignKey(run.c.id, ondelete="CASCADE"), primary_key=True, autoincrement=False),
        Column("task_id", String(MAX_ID_LENGTH), primary_key=True),
        Column("map_index", Whole, primary_key=True, autoincrement=False),
    ]


# Apart from runs and tasks, whose rows the scheduler rewrites. With an empty task id, it is about the run.
note = Table(
    "slipstream_note",
    metadata,
    *_about_a_task(),
    Column("text", Text, nullable=False),
    Column("author", String(MAX_ID_LENGTH), nullable=False),
    Column("at", Moment, nullable=False),
)

answer = Table(
    "slipstream_answer",
    metadata,
    *_about_a_task(),
    Column("try_number", Whole, primary_key=True, autoincrement=False),
    Column("approval", Json(Approval), nullable=False),
    Column("chosen", Json(tuple[str, ...]), nullable=False),
    Column("params", Json(dict[str, Any]), nullable=False),
    Column("author", String(MAX_ID_LENGTH), nullable=False),
    Column("at", Moment, nullable=False),
)

# Nearly all tasks end as successes, so an index of the others stays small and costs the scheduler next to nothing.
# To use it, a query must repeat one of these conditions word for word.
not_a_success = task.c.state != literal_column("'success'")
stateless_or_not_a_success = task.c.state.is_(None) | not_a_success

partial_index("slipstream_task_by_state", task.c.state, where=stateless_or_not_a_success)
partial_index("slipstream_task_by_start", task.c.started_at, where=task.c.started_at.is_not(None))
partial_index("slipstream_task_by_end", task.c.ended_at, where=task.c.ended_at.is_not(None))
# Written once for each task, as its key never changes. Being narrow, it is also what counting all tasks goes through.
Index("slipstream_task_by_id", task.c.task_id)
Index("slipstream_run_by_due_time", run.c.dag_id, run.c.run_after)
