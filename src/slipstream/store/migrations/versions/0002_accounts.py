"""Users, their sessions, and indexes for browsing."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "slipstream_user",
        sa.Column("username", sa.String(length=250), nullable=False),
        sa.Column("password_hash", sa.Text(), nullable=False),
        sa.Column("roles", sa.Text(), nullable=False),
        sa.Column("first_name", sa.Text(), nullable=False),
        sa.Column("last_name", sa.Text(), nullable=False),
        sa.Column("email", sa.Text(), nullable=False),
        sa.Column("last_login", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("username"),
    )
    op.create_table(
        "slipstream_session",
        sa.Column("digest", sa.String(length=64), nullable=False),
        sa.Column("username", sa.String(length=250), nullable=False),
        sa.Column("for_api", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("digest"),
        sa.ForeignKeyConstraint(["username"], ["slipstream_user.username"], ondelete="CASCADE"),
    )
    op.create_index("slipstream_session_by_user", "slipstream_session", ["username"])
    op.create_index("slipstream_session_by_expiry", "slipstream_session", ["expires_at"])
    op.create_index(
        "slipstream_task_by_state", "slipstream_task", ["state"], sqlite_where=sa.text("state != 'success'")
    )
    op.create_index("slipstream_run_by_due_time", "slipstream_run", ["dag_id", "run_after"])
