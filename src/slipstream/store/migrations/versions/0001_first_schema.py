"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

WHOLE = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "slipstream_alert_rule",
        sa.Column("name", sa.String(length=250), nullable=False),
        sa.Column("sealed_url", sa.Text(), nullable=False),
        sa.Column("service", sa.String(length=250), nullable=False),
        sa.Column("events", sa.Text(), nullable=False),
        sa.Column("dags", sa.Text(), nullable=False),
        sa.Column("tags", sa.Text(), nullable=False),
        sa.Column("late_after", sa.Double(), nullable=False),
        sa.Column("start_within", sa.Double(), nullable=False),
        sa.Column("quiet_for", sa.Double(), nullable=False),
        sa.Column("next_message_at", sa.DateTime(), nullable=True),
        sa.Column("failures", WHOLE, nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "slipstream_asset_alias",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("uri", sa.String(length=1500), nullable=False),
        sa.Column("alias", sa.String(length=1500), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "slipstream_asset_alias_by_uri", "slipstream_asset_alias", ["uri"], mysql_length=250, postgresql_using="spgist"
    )
    op.create_table(
        "slipstream_asset_event",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("uri", sa.String(length=1500), nullable=False),
        sa.Column("name", sa.String(length=1500), nullable=False),
        sa.Column("extra", sa.Text(), nullable=False),
        sa.Column("aliases", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("source_dag_id", sa.String(length=250), nullable=True),
        sa.Column("source_run_id", sa.String(length=250), nullable=True),
        sa.Column("source_task_id", sa.String(length=250), nullable=True),
        sa.Column("source_map_index", WHOLE, nullable=False),
        sa.Column("interval_start", sa.DateTime(), nullable=True),
        sa.Column("interval_end", sa.DateTime(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "slipstream_asset_event_by_uri", "slipstream_asset_event", ["uri"], mysql_length=250, postgresql_using="spgist"
    )
    op.create_table(
        "slipstream_audit",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("event", sa.String(length=250), nullable=False),
        sa.Column("dag_id", sa.String(length=250), nullable=True),
        sa.Column("run_id", sa.String(length=250), nullable=True),
        sa.Column("detail", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("slipstream_audit_by_dag", "slipstream_audit", ["dag_id", "id"])
    op.create_table(
        "slipstream_dag",
        sa.Column("dag_id", sa.String(length=250), nullable=False),
        sa.Column("fileloc", sa.String(length=2000), nullable=False),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("version", sa.String(length=32), nullable=False),
        sa.Column("rules", sa.Text(), nullable=False),
        sa.Column("status", sa.String(length=32), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("pinned_era", WHOLE, nullable=True),
        sa.Column("last_scheduled", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("dag_id"),
    )
    op.create_index(
        "slipstream_dag_by_file", "slipstream_dag", ["fileloc"], mysql_length=250, postgresql_using="spgist"
    )
    op.create_table(
        "slipstream_dag_file",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("fileloc", sa.String(length=2000), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("footprint", sa.Text(), nullable=False),
        sa.Column("changed_at", sa.DateTime(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index(
        "slipstream_dag_file_by_path", "slipstream_dag_file", ["fileloc"], mysql_length=250, postgresql_using="spgist"
    )
    op.create_table(
        "slipstream_fact",
        sa.Column("name", sa.String(length=250), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "slipstream_imported_item",
        sa.Column("kind", sa.String(length=32), nullable=False),
        sa.Column("name", sa.String(length=250), nullable=False),
        sa.Column("stamp", sa.String(length=40), nullable=False),
        sa.PrimaryKeyConstraint("kind", "name"),
    )
    op.create_table(
        "slipstream_inbox",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("notice", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "slipstream_member",
        sa.Column("id", sa.String(length=40), nullable=False),
        sa.Column("holder", sa.String(length=40), nullable=False),
        sa.Column("host", sa.String(length=250), nullable=False),
        sa.Column("pid", sa.Integer(), nullable=False),
        sa.Column("seen_at", sa.DateTime(), nullable=False),
        sa.Column("queues", sa.Text(), nullable=False),
        sa.Column("slots", sa.Integer(), nullable=False),
        sa.Column("beat", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "slipstream_offer",
        sa.Column("id", sa.String(length=64), nullable=False),
        sa.Column("queue", sa.String(length=250), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("slipstream_offer_by_queue", "slipstream_offer", ["queue", "id"])
    op.create_table(
        "slipstream_pool",
        sa.Column("name", sa.String(length=250), nullable=False),
        sa.Column("slots", WHOLE, nullable=False),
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
        "slipstream_variable_version",
        sa.Column("name", sa.String(length=250), nullable=False),
        sa.Column("number", WHOLE, autoincrement=False, nullable=False),
        sa.Column("at", sa.DateTime(), nullable=True),
        sa.Column("actor", sa.String(length=250), nullable=True),
        sa.Column("description", sa.Text(), nullable=True),
        sa.Column("sealed", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("name", "number"),
    )
    op.create_table(
        "slipstream_alert",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("rule", sa.String(length=250), nullable=False),
        sa.Column("event", sa.String(length=32), nullable=False),
        sa.Column("subject", sa.Text(), nullable=False),
        sa.Column("run_id", sa.String(length=250), nullable=True),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("raised_at", sa.DateTime(), nullable=False),
        sa.Column("send_after", sa.DateTime(), nullable=False),
        sa.Column("lasting", sa.Boolean(), nullable=False),
        sa.Column("sent_at", sa.DateTime(), nullable=True),
        sa.ForeignKeyConstraint(["rule"], ["slipstream_alert_rule.name"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("slipstream_alert_by_rule", "slipstream_alert", ["rule", "sent_at"])
    op.create_table(
        "slipstream_asset_use",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("dag_id", sa.String(length=250), nullable=False),
        sa.Column("task_id", sa.String(length=250), nullable=True),
        sa.Column("kind", sa.String(length=32), nullable=False),
        sa.Column("value", sa.String(length=1500), nullable=False),
        sa.Column("name", sa.String(length=1500), nullable=True),
        sa.ForeignKeyConstraint(["dag_id"], ["slipstream_dag.dag_id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("slipstream_asset_use_by_dag", "slipstream_asset_use", ["dag_id"])
    op.create_index(
        "slipstream_asset_use_by_value", "slipstream_asset_use", ["value"], mysql_length=250, postgresql_using="spgist"
    )
    op.create_table(
        "slipstream_backfill",
        sa.Column("id", WHOLE, nullable=False),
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
        sa.Column("id", WHOLE, nullable=False),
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
        sa.Column("backfill_id", WHOLE, nullable=True),
        sa.Column("clear_number", WHOLE, nullable=False),
        sa.Column("missed", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["dag_id"], ["slipstream_dag.dag_id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("dag_id", "logical_date", name="slipstream_run_one_per_date"),
        sa.UniqueConstraint("dag_id", "run_id", name="slipstream_run_one_per_id"),
        sqlite_autoincrement=True,
    )
    op.create_index("slipstream_run_by_backfill", "slipstream_run", ["backfill_id"])
    op.create_index("slipstream_run_by_dag", "slipstream_run", ["dag_id", "id"])
    op.create_index("slipstream_run_by_due_time", "slipstream_run", ["dag_id", "run_after"])
    op.create_index("slipstream_run_by_state", "slipstream_run", ["state", "dag_id"])
    op.create_table(
        "slipstream_session",
        sa.Column("digest", sa.String(length=64), nullable=False),
        sa.Column("username", sa.String(length=250), nullable=False),
        sa.Column("for_api", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("expires_at", sa.DateTime(), nullable=False),
        sa.ForeignKeyConstraint(["username"], ["slipstream_user.username"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_index("slipstream_session_by_expiry", "slipstream_session", ["expires_at"])
    op.create_index("slipstream_session_by_user", "slipstream_session", ["username"])
    op.create_table(
        "slipstream_asset_delivery",
        sa.Column("dag_id", sa.String(length=250), nullable=False),
        sa.Column("event", WHOLE, nullable=False),
        sa.Column("run", WHOLE, nullable=True),
        sa.ForeignKeyConstraint(["dag_id"], ["slipstream_dag.dag_id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["event"], ["slipstream_asset_event.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["run"], ["slipstream_run.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("dag_id", "event"),
    )
    op.create_index("slipstream_asset_delivery_by_event", "slipstream_asset_delivery", ["event"])
    op.create_index("slipstream_asset_delivery_by_run", "slipstream_asset_delivery", ["run", "dag_id"])
    op.create_table(
        "slipstream_attempt",
        sa.Column("id", sa.String(length=40), nullable=False),
        sa.Column("run", WHOLE, nullable=False),
        sa.Column("dag_id", sa.String(length=250), nullable=False),
        sa.Column("task_id", sa.String(length=250), nullable=False),
        sa.Column("try_number", WHOLE, nullable=False),
        sa.Column("pool", sa.String(length=250), nullable=False),
        sa.Column("pool_slots", WHOLE, nullable=False),
        sa.Column("started_at", sa.DateTime(), nullable=False),
        sa.Column("worker", sa.String(length=40), nullable=False),
        sa.Column("ended_at", sa.DateTime(), nullable=True),
        sa.Column("state", sa.String(length=32), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("peak_memory", WHOLE, nullable=True),
        sa.Column("map_index", WHOLE, nullable=False),
        sa.Column("rendered", sa.Text(), nullable=True),
        sa.Column("leg", WHOLE, nullable=False),
        sa.ForeignKeyConstraint(["run"], ["slipstream_run.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("run", "task_id", "map_index", "try_number", name="slipstream_attempt_one_per_try"),
        sqlite_with_rowid=False,
    )
    if op.get_bind().dialect.name == "mysql":
        op.create_index("slipstream_attempt_by_end", "slipstream_attempt", ["ended_at"])
    if op.get_bind().dialect.name in ("sqlite", "postgresql"):
        op.create_index(
            "slipstream_attempt_one_live",
            "slipstream_attempt",
            ["run", "task_id", "map_index"],
            unique=True,
            sqlite_where=sa.text("ended_at IS NULL"),
            postgresql_where=sa.text("ended_at IS NULL"),
        )
    op.create_table(
        "slipstream_callback",
        sa.Column("id", sa.String(length=40), nullable=False),
        sa.Column("run", WHOLE, nullable=False),
        sa.Column("dag_id", sa.String(length=250), nullable=False),
        sa.Column("event", sa.String(length=32), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("task_id", sa.String(length=250), nullable=True),
        sa.Column("map_index", WHOLE, nullable=False),
        sa.Column("worker", sa.String(length=40), nullable=False),
        sa.ForeignKeyConstraint(["run"], ["slipstream_run.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "slipstream_imported_run",
        sa.Column("run", WHOLE, autoincrement=False, nullable=False),
        sa.Column("theirs", sa.String(length=40), nullable=False),
        sa.Column("ours", sa.String(length=40), nullable=False),
        sa.Column("log_pattern", sa.Text(), nullable=True),
        sa.Column("mapped_log_pattern", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["run"], ["slipstream_run.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run"),
    )
    op.create_table(
        "slipstream_log_chunk",
        sa.Column("id", WHOLE, nullable=False),
        sa.Column("run", WHOLE, nullable=False),
        sa.Column("attempt_id", sa.String(length=40), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("data", sa.LargeBinary(length=2097152), nullable=True),
        sa.ForeignKeyConstraint(["run"], ["slipstream_run.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("slipstream_log_chunk_by_attempt", "slipstream_log_chunk", ["attempt_id", "id"])
    op.create_index("slipstream_log_chunk_by_run", "slipstream_log_chunk", ["run"])
    op.create_table(
        "slipstream_task",
        sa.Column("run", WHOLE, nullable=False),
        sa.Column("task_id", sa.String(length=250), nullable=False),
        sa.Column("map_index", WHOLE, autoincrement=False, nullable=False),
        sa.Column("state", sa.String(length=32), nullable=True),
        sa.Column("try_number", WHOLE, nullable=False),
        sa.Column("max_tries", WHOLE, nullable=False),
        sa.Column("attempt_id", sa.String(length=40), nullable=True),
        sa.Column("started_at", sa.DateTime(), nullable=True),
        sa.Column("ended_at", sa.DateTime(), nullable=True),
        sa.Column("retry_at", sa.DateTime(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("skips", sa.Text(), nullable=True),
        sa.Column("label", sa.Text(), nullable=True),
        sa.Column("length", WHOLE, nullable=True),
        sa.Column("leg", WHOLE, nullable=False),
        sa.Column("wait", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["run"], ["slipstream_run.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run", "task_id", "map_index"),
        sqlite_with_rowid=False,
    )
    op.create_index(
        "slipstream_task_by_state",
        "slipstream_task",
        ["state"],
        sqlite_where=sa.text("state != 'success'"),
        postgresql_where=sa.text("state != 'success'"),
    )
    op.create_table(
        "slipstream_xcom",
        sa.Column("run", WHOLE, nullable=False),
        sa.Column("task_id", sa.String(length=250), nullable=False),
        sa.Column("map_index", WHOLE, autoincrement=False, nullable=False),
        sa.Column("key", sa.String(length=250), nullable=False),
        sa.Column("created_at", sa.DateTime(), nullable=False),
        sa.Column("value", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run"], ["slipstream_run.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run", "task_id", "map_index", "key"),
    )
