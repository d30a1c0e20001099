"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "slipstream_asset_alias",
        sa.Column("uri", sa.String(length=1500), nullable=False),
        sa.Column("alias", sa.String(length=1500), nullable=False),
        sa.PrimaryKeyConstraint("uri", "alias"),
    )
    op.create_table(
        "slipstream_asset_event",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("uri", sa.String(length=1500), nullable=False),
        sa.Column("name", sa.String(length=1500), nullable=False),
        sa.Column("extra", sa.Text(), nullable=False),
        sa.Column("aliases", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("source_dag_id", sa.String(length=250), nullable=True),
        sa.Column("source_run_id", sa.String(length=250), nullable=True),
        sa.Column("source_task_id", sa.String(length=250), nullable=True),
        sa.Column("source_map_index", sa.Integer(), nullable=False),
        sa.Column("interval_start", sa.DateTime(), nullable=True),
        sa.Column("interval_end", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index("slipstream_asset_event_by_uri", "slipstream_asset_event", ["uri", "id"], unique=False)
    op.create_table(
        "slipstream_audit",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("actor", sa.String(length=250), nullable=False),
        sa.Column("event", sa.String(length=250), nullable=False),
        sa.Column("dag_id", sa.String(length=250), nullable=True),
        sa.Column("run_id", sa.String(length=250), nullable=True),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("slipstream_audit_by_dag", "slipstream_audit", ["dag_id", "id"], unique=False)
    op.create_table(
        "slipstream_dag",
        sa.Column("dag_id", sa.String(length=250), nullable=False),
        sa.Column("fileloc", sa.String(length=2000), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("version", sa.String(length=32), nullable=False),
        sa.Column("rules", sa.Text(), nullable=False),
        sa.Column("status", sa.String(length=32), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("pinned_era", sa.Integer(), nullable=True),
        sa.Column("last_scheduled", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("dag_id"),
    )
    op.create_index("slipstream_dag_by_file", "slipstream_dag", ["fileloc"], unique=False)
    op.create_table(
        "slipstream_dag_file",
        sa.Column("fileloc", sa.String(length=2000), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("footprint", sa.Text(), nullable=False),
        sa.Column("changed_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("fileloc"),
    )
    op.create_table(
        "slipstream_fact",
        sa.Column("name", sa.String(length=250), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "slipstream_inbox",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("notice", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "slipstream_pool",
        sa.Column("name", sa.String(length=250), nullable=False),
        sa.Column("slots", sa.Integer(), nullable=False),
        sa.Column("description", sa.Text(), nullable=False),
        sa.Column("include_deferred", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "slipstream_secret",
        sa.Column("kind", sa.String(length=32), nullable=False),
        sa.Column("name", sa.String(length=250), nullable=False),
        sa.Column("stamp", sa.String(length=40), nullable=False),
        sa.Column("description", sa.Text(), nullable=True),
        sa.Column("sealed", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("kind", "name"),
    )
    op.create_table(
        "slipstream_asset_use",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("dag_id", sa.String(length=250), nullable=False),
        sa.Column("task_id", sa.String(length=250), nullable=True),
        sa.Column("kind", sa.String(length=32), nullable=False),
        sa.Column("value", sa.String(length=1500), nullable=False),
        sa.Column("name", sa.String(length=1500), nullable=True),
        sa.ForeignKeyConstraint(["dag_id"], ["slipstream_dag.dag_id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("slipstream_asset_use_by_dag", "slipstream_asset_use", ["dag_id"], unique=False)
    op.create_index("slipstream_asset_use_by_value", "slipstream_asset_use", ["value"], unique=False)
    op.create_table(
        "slipstream_backfill",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("dag_id", sa.String(length=250), nullable=False),
        sa.Column("from_date", sa.DateTime(), nullable=False),
        sa.Column("to_date", sa.DateTime(), nullable=False),
        sa.Column("options", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["dag_id"], ["slipstream_dag.dag_id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "slipstream_dag_version",
        sa.Column("dag_id", sa.String(length=250), nullable=False),
        sa.Column("version", sa.String(length=32), nullable=False),
        sa.Column("tasks", sa.Text(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["dag_id"], ["slipstream_dag.dag_id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("dag_id", "version"),
    )
    op.create_table(
        "slipstream_run",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("dag_id", sa.String(length=250), nullable=False),
        sa.Column("run_id", sa.String(length=250), nullable=False),
        sa.Column("run_type", sa.String(length=32), nullable=False),
        sa.Column("state", sa.String(length=32), nullable=False),
        sa.Column("logical_date", sa.DateTime(), nullable=True),
        sa.Column("interval_start", sa.DateTime(), nullable=True),
        sa.Column("interval_end", sa.DateTime(), nullable=True),
        sa.Column("run_after", sa.DateTime(), nullable=False),
        sa.Column("queued_at", sa.DateTime(), nullable=False),
        sa.Column("version", sa.String(length=32), nullable=False),
        sa.Column("conf", sa.Text(), nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=True),
        sa.Column("ended_at", sa.DateTime(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("backfill_id", sa.Integer(), nullable=True),
        sa.Column("clear_number", sa.Integer(), nullable=False),
        sa.Column("missed", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["dag_id"], ["slipstream_dag.dag_id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("dag_id", "logical_date", name="slipstream_run_one_per_date"),
        sa.UniqueConstraint("dag_id", "run_id", name="slipstream_run_one_per_id"),
        sqlite_autoincrement=True,
    )
    op.create_index("slipstream_run_by_backfill", "slipstream_run", ["backfill_id"], unique=False)
    op.create_index("slipstream_run_by_dag", "slipstream_run", ["dag_id", "id"], unique=False)
    op.create_index("slipstream_run_by_state", "slipstream_run", ["state", "dag_id"], unique=False)
    op.create_table(
        "slipstream_asset_delivery",
        sa.Column("dag_id", sa.String(length=250), nullable=False),
        sa.Column("event", sa.Integer(), nullable=False),
        sa.Column("run", sa.Integer(), nullable=True),
        sa.ForeignKeyConstraint(["dag_id"], ["slipstream_dag.dag_id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["event"], ["slipstream_asset_event.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run"], ["slipstream_run.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("dag_id", "event"),
    )
    op.create_index("slipstream_asset_delivery_by_run", "slipstream_asset_delivery", ["run", "dag_id"], unique=False)
    op.create_table(
        "slipstream_attempt",
        sa.Column("id", sa.String(length=40), nullable=False),
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("dag_id", sa.String(length=250), nullable=False),
        sa.Column("task_id", sa.String(length=250), nullable=False),
        sa.Column("try_number", sa.Integer(), nullable=False),
        sa.Column("pool", sa.String(length=250), nullable=False),
        sa.Column("pool_slots", sa.Integer(), nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("worker", sa.String(length=40), nullable=False),
        sa.Column("ended_at", sa.DateTime(), nullable=True),
        sa.Column("state", sa.String(length=32), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("peak_memory", sa.BigInteger(), nullable=True),
        sa.Column("map_index", sa.Integer(), nullable=False),
        sa.Column("rendered", sa.Text(), nullable=True),
        sa.Column("leg", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["run"], ["slipstream_run.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("run", "task_id", "map_index", "try_number", name="slipstream_attempt_one_per_try"),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "slipstream_attempt_one_live",
        "slipstream_attempt",
        ["run", "task_id", "map_index"],
        unique=True,
        sqlite_where=sa.text("ended_at IS NULL"),
    )
    op.create_table(
        "slipstream_callback",
        sa.Column("id", sa.String(length=40), nullable=False),
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("dag_id", sa.String(length=250), nullable=False),
        sa.Column("event", sa.String(length=32), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("task_id", sa.String(length=250), nullable=True),
        sa.Column("map_index", sa.Integer(), nullable=False),
        sa.Column("worker", sa.String(length=40), nullable=False),
        sa.ForeignKeyConstraint(["run"], ["slipstream_run.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "slipstream_task",
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("task_id", sa.String(length=250), nullable=False),
        sa.Column("map_index", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("state", sa.String(length=32), nullable=True),
        sa.Column("try_number", sa.Integer(), nullable=False),
        sa.Column("max_tries", sa.Integer(), nullable=False),
        sa.Column("attempt_id", sa.String(length=40), nullable=True),
        sa.Column("started_at", sa.DateTime(), nullable=True),
        sa.Column("ended_at", sa.DateTime(), nullable=True),
        sa.Column("retry_at", sa.DateTime(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("skips", sa.Text(), nullable=True),
        sa.Column("label", sa.Text(), nullable=True),
        sa.Column("length", sa.Integer(), nullable=True),
        sa.Column("leg", sa.Integer(), nullable=False),
        sa.Column("wait", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["run"], ["slipstream_run.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run", "task_id", "map_index"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "slipstream_xcom",
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("task_id", sa.String(length=250), nullable=False),
        sa.Column("map_index", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("key", sa.String(length=250), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run"], ["slipstream_run.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run", "task_id", "map_index", "key"),
    )
