"""What DAGs ask about runs and task instances, and do to them, without a session of their own."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, false, or_

from slipstream.actions import dags, rerun, trigger, upkeep
from slipstream.model.clock import utcnow
from slipstream.model.states import RunState, RunType, TaskState
from slipstream.orm import tables
from slipstream.orm.rows import DagModelRow, DagRunRow, TaskInstanceRow
from slipstream.orm.site import site, writing
from slipstream.sdk import timezone
from slipstream.sdk.exceptions import AirflowException, DagNotFound, DagRunAlreadyExists, UnsupportedFeature
from slipstream.sdk.helpers import as_tuple
from slipstream.sdk.session import create_session

_runs, _tasks = tables.dag_run.c, tables.task_instance.c


def conditions(columns: Any, named: Mapping[str, Any]) -> list[ColumnElement[bool]]:
    """Each column must have the value, or one of the values. None sets no condition."""
    wanted = {columns[name]: as_tuple(value) for name, value in named.items() if value is not None}
    return [
        or_(column.in_(values), column.is_(None) if None in values else false()) for column, values in wanted.items()
    ]


def _between(column: Any, start: datetime | None, end: datetime | None) -> list[ColumnElement[bool]]:
    return [*([column >= start] if start else ()), *([column <= end] if end else ())]


def find(
    start: datetime | None = None, end: datetime | None = None, *, no_backfills: bool = False, **named: Any
) -> list[Any]:
    """Oldest first."""
    wanted = [*conditions(_runs, named), *_between(_runs.logical_date, start, end)]
    if no_backfills:
        wanted.append(_runs.run_type != RunType.BACKFILL_JOB)
    with create_session() as session:
        return list(session.query(DagRunRow).filter(*wanted).order_by(_runs.logical_date, _runs.id))


def get_last_dagrun(dag_id: str, session: Any = None, include_externally_triggered: bool = False) -> Any:
    wanted = conditions(_runs, {"dag_id": dag_id, "external_trigger": None if include_externally_triggered else False})
    with create_session() as own:
        return own.query(DagRunRow).filter(*wanted).order_by(_runs.logical_date.desc(), _runs.id.desc()).first()


def task_instances(start: datetime | None = None, end: datetime | None = None, **named: Any) -> list[Any]:
    wanted = [*conditions(_tasks, named), *_between(_tasks.logical_date, start, end)]
    with create_session() as session:
        query = session.query(TaskInstanceRow).filter(*wanted)
        return list(query.order_by(_tasks.logical_date, _tasks.task_id, _tasks.map_index))


def stored_instance(ti: Any, *, required: bool = False) -> Any:
    with create_session() as session:
        return TaskInstanceRow.required(session, ti) if required else TaskInstanceRow.stored(session, ti)


def trigger_dag(
    dag_id: str,
    run_id: str | None = None,
    conf: Mapping[str, Any] | str | None = None,
    execution_date: datetime | None = None,
    replace_microseconds: bool = True,
    *,
    logical_date: datetime | None = None,
    session: Any = None,
    triggered_by: Any = None,
    interval: Sequence[datetime] | None = None,
) -> Any:
    if DagModelRow.get_dagmodel(dag_id) is None:
        raise DagNotFound(f"There is no DAG {dag_id!r}.")
    given, now = logical_date or execution_date, utcnow()
    date = given and timezone.plain_utc(given)
    if replace_microseconds:
        date, now = date and date.replace(microsecond=0), now.replace(microsecond=0)
    values = json.loads(conf) if isinstance(conf, str) else conf
    try:
        with writing():
            run = trigger.trigger(site(), dag_id, run_id=run_id, logical_date=date, conf=values, now=now)
            if interval and tuple(interval) != (run.interval_start, run.interval_end):
                raise UnsupportedFeature(
                    "A manual run gets its data interval from the DAG's schedule; it takes no other."
                )
    except AirflowException as error:
        if (run_id and find(dag_id=dag_id, run_id=run_id)) or find(dag_id=dag_id, logical_date=date or now):
            raise DagRunAlreadyExists(str(error)) from None
        raise
    return find(id=run.id)[0]


def delete_dag(dag_id: str, keep_records_in_log: bool = True, session: Any = None) -> int:
    if DagModelRow.get_dagmodel(dag_id) is None:
        raise DagNotFound(f"There is no DAG {dag_id!r}.")
    with writing():
        return dags.delete_dag(site(), dag_id)


def clear(dag_id: str, task_ids: Iterable[Any], *, dry_run: bool = False, **selection: Any) -> list[Any]:
    """A task id may be paired with a map index. Returns the instances as they were."""
    found = task_instances(dag_id=dag_id, **selection)
    wanted = {each if isinstance(each, str) else tuple(each) for each in task_ids}
    chosen = [ti for ti in found if ti.task_id in wanted or (ti.task_id, ti.map_index) in wanted]
    if not dry_run:
        clear_instances(chosen)
    return chosen


def clear_instances(instances: Iterable[Any]) -> None:
    rows = [each if isinstance(each, TaskInstanceRow) else stored_instance(each, required=True) for each in instances]
    with writing() as tx:
        upkeep.clear_instances(tx, [(row.dag_run_id, row.task_id, row.map_index) for row in rows])


def mark(dag_id: str, state: str, *, commit: bool, **selection: Any) -> list[Any]:
    if state not in (TaskState.SUCCESS, TaskState.FAILED, TaskState.SKIPPED):
        raise UnsupportedFeature(f"A task can be marked success, failed or skipped, not {state!r}.")
    with writing():
        touched = rerun.mark_tasks(site(), rerun.Selection(dag_id, **selection), TaskState(state), preview=not commit)
    return _instances_of(dag_id, touched)


def mark_run(run: Any, state: RunState, *, commit: bool) -> list[Any]:
    with writing():
        touched = rerun.mark_run(site(), run.dag_id, run.run_id, state, preview=not commit)
    return _instances_of(run.dag_id, touched)


def _instances_of(dag_id: str, touched: list[rerun.Touched]) -> list[Any]:
    keys = {(each.run_id, each.task_id, each.map_index) for each in touched}
    found = task_instances(dag_id=dag_id, run_id={each.run_id for each in touched})
    return [ti for ti in found if (ti.run_id, ti.task_id, ti.map_index) in keys]


def set_run_state(run_id: int, state: str) -> None:
    with writing() as tx:
        upkeep.set_run_state(site(), tx, run_id, state)
