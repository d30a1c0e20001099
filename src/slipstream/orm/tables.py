"""Airflow's tables, each as a query over Slipstream's own."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import (
    JSON,
    Boolean,
    Column,
    ColumnElement,
    Dialect,
    Float,
    Integer,
    MetaData,
    Select,
    String,
    Table,
    TypeDecorator,
    false,
    func,
    literal_column,
    null,
    select,
    true,
    type_coerce,
)

from slipstream.model.states import DagStatus, RunType, TaskState
from slipstream.sdk import timezone
from slipstream.store.schema import Moment, attempt, audit, dag, dag_file, pool, run, secret, task, xcom

metadata = MetaData()


class UtcDateTime(TypeDecorator[datetime]):
    impl = Moment
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> datetime | None:
        """Text, dates and times without a zone are taken to be in the default one."""
        if value is None:
            return None
        return timezone.plain_utc(value if isinstance(value, datetime) else timezone.parse(str(value)))

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return timezone.coerce_datetime(value)


@dataclass(frozen=True)
class View:
    table: Table
    query: Select[Any]
    key: tuple[str, ...]
    changeable: Collection[str]
    takes_inserts: bool
    takes_deletes: bool


VIEWS: dict[str, View] = {}
NEVER_FILLED = ("task_reschedule", "sla_miss", "job")


def _view(
    name: str, key: str, query: Select[Any], *, update: str = "", insert: bool = False, delete: bool = False
) -> Table:
    columns = (
        Column(each.name, UtcDateTime if isinstance(each.type, Moment) else each.type, primary_key=is_key)
        for each in query.selected_columns
        for is_key in [each.name in key.split()]
    )
    table = Table(name, metadata, *columns, implicit_returning=False)
    VIEWS[name] = View(table, query, tuple(key.split()), update.split(), insert, delete)
    return table


def _select(*same: ColumnElement[Any], **named: ColumnElement[Any]) -> Select[Any]:
    return select(*same, *(column.label(name) for name, column in named.items()))


def _field(document: Any, name: str, kind: Any = String) -> ColumnElement[Any]:
    return func.json_extract(document, f"$.{name}", type_=kind)


def _of_task(name: str, kind: Any = String) -> ColumnElement[Any]:
    return func.task_setting(run.c.dag_id, run.c.version, task.c.task_id, name, type_=kind)


def _seconds(start: ColumnElement[Any], end: ColumnElement[Any]) -> ColumnElement[float]:
    return func.round((func.julianday(end) - func.julianday(start)) * 86400, 3, type_=Float)


def _nothing(**kinds: Any) -> Select[Any]:
    return _select(**{name: type_coerce(null(), kind) for name, kind in kinds.items()}).where(false())


# A file is parsed again and again, and only changes are recorded: so the last parse is taken to be now.
_NOW = func.strftime("%Y-%m-%d %H:%M:%f000", "now", type_=Moment)
_DATES = {"execution_date": run.c.logical_date, "logical_date": run.c.logical_date}
_OPENED = func.unseal(secret.c.kind, secret.c.name, secret.c.sealed, type_=String)
_ROWID = literal_column("rowid", Integer)
_CONNECTION_TEXTS = ("conn_type", "description", "host", "schema", "login", "password", "extra")
_IS_ACTIVE = dag.c.status == DagStatus.ACTIVE
_TAGS = func.json_each(dag.c.spec, "$.tags").table_valued("value")
_OWNERS = func.json_each(dag.c.spec, "$.owners").table_valued("value")

dag_run = _view(
    "dag_run",
    "id",
    _select(
        *run.c["id", "dag_id", "run_id", "run_type", "state", "run_after", "queued_at", "clear_number", "backfill_id"],
        **_DATES,
        data_interval_start=run.c.interval_start,
        data_interval_end=run.c.interval_end,
        start_date=run.c.started_at,
        end_date=run.c.ended_at,
        updated_at=func.coalesce(run.c.ended_at, run.c.started_at, run.c.queued_at),
        external_trigger=run.c.run_type == RunType.MANUAL,
        conf=type_coerce(run.c.conf, JSON),
        dag_hash=run.c.version,
    ),
    update="state",
    delete=True,
)

task_instance = _view(
    "task_instance",
    "dag_run_id task_id map_index",
    _select(
        *run.c["dag_id", "run_id"],
        *task.c["task_id", "map_index", "state", "try_number", "max_tries"],
        **_DATES,
        dag_run_id=task.c.run,
        start_date=task.c.started_at,
        end_date=task.c.ended_at,
        queued_dttm=task.c.started_at,
        updated_at=func.coalesce(task.c.ended_at, task.c.started_at, run.c.queued_at),
        duration=_seconds(task.c.started_at, task.c.ended_at),
        rendered_map_index=task.c.label,
        operator=_of_task("operator"),
        queue=_of_task("queue"),
        pool=_of_task("pool"),
        pool_slots=_of_task("pool_slots", Integer),
        priority_weight=_of_task("priority", Integer),
    ).join_from(task, run),
    update="state",
    delete=True,
)

xcom_value = _view(
    "xcom",
    "dag_run_id task_id map_index key",
    _select(
        *run.c["dag_id", "run_id"],
        *xcom.c["task_id", "map_index", "key", "value"],
        **_DATES,
        dag_run_id=xcom.c.run,
        timestamp=xcom.c.created_at,
    ).join_from(xcom, run),
    delete=True,
)

_OF_ATTEMPT = (*run.c["dag_id", "run_id"], *attempt.c["id", "task_id", "map_index"])

task_fail = _view(
    "task_fail",
    "id",
    _select(
        *_OF_ATTEMPT,
        **_DATES,
        start_date=attempt.c.started_at,
        end_date=attempt.c.ended_at,
        duration=_seconds(attempt.c.started_at, attempt.c.ended_at),
    )
    .join_from(attempt, run)
    .where(attempt.c.state.in_((TaskState.FAILED, TaskState.UP_FOR_RETRY))),
    delete=True,
)

rendered_fields = _view(
    "rendered_task_instance_fields",
    "id",
    _select(*_OF_ATTEMPT, **_DATES, rendered_fields=type_coerce(attempt.c.rendered, JSON))
    .join_from(attempt, run)
    .join(task, task.c.attempt_id == attempt.c.id)
    .where(task.c.run == attempt.c.run, task.c.task_id == attempt.c.task_id, attempt.c.rendered.is_not(None)),
    delete=True,
)

dag_model = _view(
    "dag",
    "dag_id",
    _select(
        *dag.c["dag_id", "fileloc"],
        is_paused=dag.c.paused,
        is_active=_IS_ACTIVE,
        is_stale=~_IS_ACTIVE,
        has_import_errors=dag.c.status == DagStatus.BROKEN,
        last_parsed_time=func.iif(_IS_ACTIVE, _NOW, null(), type_=Moment),
        owners=select(func.group_concat(_OWNERS.c.value, ", ", type_=String)).scalar_subquery(),
        description=_field(dag.c.spec, "description"),
        dag_display_name=func.coalesce(_field(dag.c.spec, "display_name"), dag.c.dag_id),
        **{
            name: func.dag_fact(dag.c.dag_id, name, type_=kind)
            for name, kind in {
                "is_subdag": Boolean,
                "max_active_runs": Integer,
                "max_active_tasks": Integer,
                "schedule_interval": String,
                "timetable_summary": String,
                "next_dagrun": Moment,
                "next_dagrun_data_interval_start": Moment,
                "next_dagrun_data_interval_end": Moment,
                "next_dagrun_create_after": Moment,
            }.items()
        },
    ),
    update="is_paused",
)

dag_tag = _view(
    "dag_tag",
    "name dag_id",
    _select(dag.c.dag_id, name=type_coerce(_TAGS.c.value, String)).join_from(dag, _TAGS, true()),
)

import_error = _view(
    "import_error",
    "filename",
    _select(id=_ROWID, filename=dag_file.c.fileloc, stacktrace=dag_file.c.error, timestamp=_NOW).where(
        dag_file.c.error.is_not(None)
    ),
)

log = _view(
    "log",
    "id",
    _select(
        *audit.c["id", "event", "dag_id", "run_id"],
        dttm=audit.c.at,
        owner=audit.c.actor,
        extra=audit.c.detail,
        task_id=type_coerce(null(), String),
        execution_date=type_coerce(null(), Moment),
    ),
    delete=True,
)

variable = _view(
    "variable",
    "key",
    _select(secret.c.description, id=_ROWID, key=secret.c.name, val=_OPENED, is_encrypted=true()).where(
        secret.c.kind == "variable"
    ),
    update="val description",
    insert=True,
    delete=True,
)

connection = _view(
    "connection",
    "conn_id",
    _select(
        id=_ROWID,
        conn_id=secret.c.name,
        port=_field(_OPENED, "port", Integer),
        **{name: _field(_OPENED, name) for name in _CONNECTION_TEXTS},
        is_encrypted=true(),
        is_extra_encrypted=true(),
    ).where(secret.c.kind == "connection"),
    update=" ".join(("port", *_CONNECTION_TEXTS)),
    insert=True,
    delete=True,
)

slot_pool = _view(
    "slot_pool",
    "pool",
    _select(*pool.c["slots", "description", "include_deferred"], id=_ROWID, pool=pool.c.name),
    update="slots description include_deferred",
    insert=True,
    delete=True,
)

# Slipstream has no such records. The tables are there for the DAGs that delete old rows from every table.
_TASK_AND_DATES = {"id": Integer, "dag_id": String, "task_id": String, "run_id": String, "execution_date": Moment}
task_reschedule = _view(
    "task_reschedule", "id", _nothing(**_TASK_AND_DATES, start_date=Moment, end_date=Moment, reschedule_date=Moment)
)
sla_miss = _view("sla_miss", "id", _nothing(**_TASK_AND_DATES, timestamp=Moment))
job = _view(
    "job",
    "id",
    _nothing(id=Integer, dag_id=String, state=String, start_date=Moment, end_date=Moment, latest_heartbeat=Moment),
)
