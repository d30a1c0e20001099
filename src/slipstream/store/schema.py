"""The tables. Their names are prefixed so that they can share a database with Airflow's."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    String,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)

from slipstream.model.dag import DagSpec, TaskSpec
from slipstream.model.jobs import Footprint
from slipstream.model.notices import Notice
from slipstream.model.records import BackfillOptions, Interval
from slipstream.model.rules import Rules
from slipstream.model.sizes import MAX_ID_LENGTH, MAX_URI_LENGTH
from slipstream.model.states import DagStatus, RunState, RunType, TaskState
from slipstream.model.waits import Blocker, Wait
from slipstream.store.backends.indexes import long_text_index, partial_index

VERSION_TABLE = "slipstream_version"


class Moment(TypeDecorator[datetime]):
    """An aware datetime, stored as UTC."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Json(TypeDecorator[Any]):
    """A value of a given type, stored as JSON text."""

    impl = Text
    cache_ok = True

    def __init__(self, shape: Any) -> None:
        super().__init__()
        self.shape = shape

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else msgspec.json.encode(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else msgspec.json.decode(value, type=self.shape)


class Word(TypeDecorator[StrEnum]):
    """A member of an enum, stored as its value."""

    impl = String(32)
    cache_ok = True

    def __init__(self, words: type[StrEnum]) -> None:
        super().__init__()
        self.words = words

    def process_result_value(self, value: str | None, dialect: Dialect) -> StrEnum | None:
        return None if value is None else self.words(value)


JobId = String(40)
Whole = BigInteger().with_variant(Integer(), "sqlite")  # 64 bits everywhere


def _name(name: str, **options: Any) -> Column[str]:
    return Column(name, String(MAX_ID_LENGTH), **{"nullable": False, **options})


def _required(name: str, kind: Any, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def _run(**options: Any) -> Column[int]:
    return Column("run", Whole, ForeignKey("slipstream_run.id", ondelete="CASCADE"), nullable=False, **options)


def _dag_id(**options: Any) -> Column[str]:
    parent = ForeignKey("slipstream_dag.dag_id", ondelete="CASCADE")
    return Column("dag_id", String(MAX_ID_LENGTH), parent, nullable=False, **options)


metadata = MetaData()

fact = Table(
    "slipstream_fact",
    metadata,
    _name("name", primary_key=True),
    _required("value", Text),
)

dag_file = Table(
    "slipstream_dag_file",
    metadata,
    Column("id", Whole, primary_key=True),
    _required("fileloc", String(2000)),
    Column("error", Text),
    _required("footprint", Json(Footprint)),
    _required("changed_at", Moment),
    long_text_index("slipstream_dag_file_by_path", "fileloc"),
)

dag = Table(
    "slipstream_dag",
    metadata,
    _name("dag_id", primary_key=True),
    _required("fileloc", String(2000)),
    _required("spec", Json(DagSpec)),
    _required("version", String(32)),
    _required("rules", Json(Rules)),
    _required("status", Word(DagStatus)),
    _required("paused", Boolean),
    Column("pinned_era", Whole),
    Column("last_scheduled", Json(Interval)),
    long_text_index("slipstream_dag_by_file", "fileloc"),
)

dag_version = Table(
    "slipstream_dag_version",
    metadata,
    _dag_id(primary_key=True),
    Column("version", String(32), primary_key=True),
    _required("tasks", Json(tuple[TaskSpec, ...])),
    _required("created_at", Moment),
)

backfill = Table(
    "slipstream_backfill",
    metadata,
    Column("id", Whole, primary_key=True),
    _dag_id(),
    _required("from_date", Moment),
    _required("to_date", Moment),
    _required("options", Json(BackfillOptions)),
    _required("created_at", Moment),
    sqlite_autoincrement=True,
)

run = Table(
    "slipstream_run",
    metadata,
    Column("id", Whole, primary_key=True),
    _dag_id(),
    _name("run_id"),
    _required("run_type", Word(RunType)),
    _required("state", Word(RunState)),
    Column("logical_date", Moment),
    Column("interval_start", Moment),
    Column("interval_end", Moment),
    _required("run_after", Moment),
    _required("queued_at", Moment),
    _required("version", String(32)),
    _required("conf", Text),
    Column("started_at", Moment),
    Column("ended_at", Moment),
    Column("reason", Text),
    Column("backfill_id", Whole),
    _required("clear_number", Whole),
    _required("missed", Json(tuple[str, ...])),
    UniqueConstraint("dag_id", "run_id", name="slipstream_run_one_per_id"),
    UniqueConstraint("dag_id", "logical_date", name="slipstream_run_one_per_date"),
    Index("slipstream_run_by_state", "state", "dag_id"),
    Index("slipstream_run_by_dag", "dag_id", "id"),
    Index("slipstream_run_by_backfill", "backfill_id"),
    sqlite_autoincrement=True,  # a deleted run's id is never given to another
)

task = Table(
    "slipstream_task",
    metadata,
    _run(primary_key=True),
    _name("task_id", primary_key=True),
    Column("map_index", Whole, primary_key=True, autoincrement=False),
    Column("state", Word(TaskState)),
    _required("try_number", Whole),
    _required("max_tries", Whole),
    Column("attempt_id", JobId),
    Column("started_at", Moment),
    Column("ended_at", Moment),
    Column("retry_at", Moment),
    Column("reason", Text),
    Column("skips", Json(frozenset[str])),
    Column("label", Text),
    Column("length", Whole),
    _required("leg", Whole),
    Column("wait", Json(Wait)),
    Column("blocker", Json(Blocker)),
    sqlite_with_rowid=False,
)

attempt = Table(
    "slipstream_attempt",
    metadata,
    Column("id", JobId, primary_key=True),
    _run(),
    _name("dag_id"),
    _name("task_id"),
    _required("try_number", Whole),
    _name("pool"),
    _required("pool_slots", Whole),
    _required("started_at", Moment),
    _required("worker", JobId),
    Column("ended_at", Moment),
    _required("state", Word(TaskState)),
    Column("reason", Text),
    Column("peak_memory", Whole),
    _required("map_index", Whole),
    Column("rendered", Json(dict[str, str])),
    _required("leg", Whole),
    Column("links", Json(dict[str, str])),
    UniqueConstraint("run", "task_id", "map_index", "try_number", name="slipstream_attempt_one_per_try"),
    sqlite_with_rowid=False,
)
partial_index(
    "slipstream_attempt_one_live",
    attempt.c.run,
    attempt.c.task_id,
    attempt.c.map_index,
    where=attempt.c.ended_at.is_(None),
    unique=True,
).ddl_if(dialect=("sqlite", "postgresql"))  # type: ignore[arg-type]
Index("slipstream_attempt_by_end", attempt.c.ended_at).ddl_if(dialect="mysql")  # which has no partial indexes

xcom = Table(
    "slipstream_xcom",
    metadata,
    _run(primary_key=True),
    _name("task_id", primary_key=True),
    Column("map_index", Whole, primary_key=True, autoincrement=False),
    _name("key", primary_key=True),
    _required("created_at", Moment),
    _required("value", Text),
)

callback = Table(
    "slipstream_callback",
    metadata,
    Column("id", JobId, primary_key=True),
    _run(),
    _name("dag_id"),
    _required("event", String(32)),
    _required("reason", Text),
    _name("task_id", nullable=True),
    _required("map_index", Whole),
    _required("worker", JobId),
)

# Which DAGs are scheduled on an asset (no task id), and which tasks update it.
asset_use = Table(
    "slipstream_asset_use",
    metadata,
    Column("id", Whole, primary_key=True),
    _dag_id(),
    _name("task_id", nullable=True),
    _required("kind", String(32)),
    _required("value", String(MAX_URI_LENGTH)),
    Column("name", String(MAX_URI_LENGTH)),
    long_text_index("slipstream_asset_use_by_value", "value"),
    Index("slipstream_asset_use_by_dag", "dag_id"),
)

asset_event = Table(
    "slipstream_asset_event",
    metadata,
    Column("id", Whole, primary_key=True),
    _required("uri", String(MAX_URI_LENGTH)),
    _required("name", String(MAX_URI_LENGTH)),
    _required("extra", Text),
    _required("aliases", Json(tuple[str, ...])),
    _required("at", Moment),
    _name("source_dag_id", nullable=True),
    _name("source_run_id", nullable=True),
    _name("source_task_id", nullable=True),
    _required("source_map_index", Whole),
    Column("interval_start", Moment),
    Column("interval_end", Moment),
    long_text_index("slipstream_asset_event_by_uri", "uri"),
    sqlite_autoincrement=True,
)

# An alias stands for every asset that has ever been attached to it.
asset_alias = Table(
    "slipstream_asset_alias",
    metadata,
    Column("id", Whole, primary_key=True),
    _required("uri", String(MAX_URI_LENGTH)),
    _required("alias", String(MAX_URI_LENGTH)),
    long_text_index("slipstream_asset_alias_by_uri", "uri"),
)

# An event that a DAG is yet to answer with a run (no run), or the run that answered it.
asset_delivery = Table(
    "slipstream_asset_delivery",
    metadata,
    _dag_id(primary_key=True),
    Column("event", Whole, ForeignKey("slipstream_asset_event.id", ondelete="CASCADE"), primary_key=True),
    Column("run", Whole, ForeignKey("slipstream_run.id", ondelete="CASCADE")),
    Index("slipstream_asset_delivery_by_run", "run", "dag_id"),
    Index("slipstream_asset_delivery_by_event", "event"),
)

inbox = Table(
    "slipstream_inbox",
    metadata,
    Column("id", Whole, primary_key=True),
    _required("notice", Json(Notice)),
)

audit = Table(
    "slipstream_audit",
    metadata,
    Column("id", Whole, primary_key=True),
    _required("at", Moment),
    _required("actor", Text),
    _name("event"),
    _name("dag_id", nullable=True),
    _name("run_id", nullable=True),
    _required("detail", Text),
    Index("slipstream_audit_by_dag", "dag_id", "id"),
)

pool = Table(
    "slipstream_pool",
    metadata,
    _name("name", primary_key=True),
    _required("slots", Whole),
    _required("description", Text),
    _required("include_deferred", Boolean),
)

# Variables and Connections. `sealed` is a Fernet token; `stamp` changes whenever the value does.
secret = Table(
    "slipstream_secret",
    metadata,
    Column("kind", String(32), primary_key=True),
    _name("name", primary_key=True),
    _required("stamp", JobId),
    Column("description", Text),
    _required("sealed", Text),
)
