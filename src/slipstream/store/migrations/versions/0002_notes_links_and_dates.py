"""Notes, answers to approvals, extra links, the limit that blocks a task, and finding tasks by date.

MySQL commits each statement of this by itself, so each step allows for having been done by a try that was cut short.
"""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _table_about_tasks("slipstream_note", sa.Column("text", sa.Text(), nullable=False))
    _table_about_tasks(
        "slipstream_answer",
        sa.Column("try_number", WHOLE, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("approval", "chosen", "params")),
    )
    _text_column("slipstream_task", "blocker")
    _text_column("slipstream_attempt", "links")
    _task_index("slipstream_task_by_state", "state", "state IS NULL OR state != 'success'")
    _task_index("slipstream_task_by_start", "started_at", "started_at IS NOT NULL")
    _task_index("slipstream_task_by_end", "ended_at", "ended_at IS NOT NULL")


def _table_about_tasks(name: str, *columns: sa.Column[Any]) -> None:
    owner = sa.ForeignKey("slipstream_run.id", ondelete="CASCADE")
    op.create_table(
        name,
        sa.Column("run", WHOLE, owner, primary_key=True, autoincrement=False),
        sa.Column("task_id", sa.String(length=250), primary_key=True),
        sa.Column("map_index", WHOLE, primary_key=True, autoincrement=False),
        *columns,
        sa.Column("author", sa.String(length=250), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        if_not_exists=True,
    )


def _text_column(table: str, name: str) -> None:
    if name not in (each["name"] for each in sa.inspect(op.get_bind()).get_columns(table)):
        op.add_column(table, sa.Column(name, sa.Text(), nullable=True))


def _task_index(name: str, column: str, condition: str) -> None:
    if sa.inspect(op.get_bind()).has_index("slipstream_task", name):
        op.drop_index(name, "slipstream_task")
    where = sa.text(condition)
    op.create_index(name, "slipstream_task", [column], sqlite_where=where, postgresql_where=where)
