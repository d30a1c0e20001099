"""Searching runs, task instances, XComs and backfills."""

import operator
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, case, delete, func, insert, or_, select

from slipstream.model.records import BackfillOptions, RunRecord, TaskRecord
from slipstream.model.states import RUN_FINISHED, RunState, RunType, TaskState
from slipstream.store.paging import Paging, count
from slipstream.store.rows import Rows
from slipstream.store.schema import backfill, run, task, xcom
from slipstream.store.web_schema import not_a_success

Bounds = Mapping[str, datetime]  # by the name of a date and a comparison, as in start_date_gte


@dataclass(frozen=True)
class RunFilter:
    """None and empty collections let everything through, except that no `dag_ids` are no DAGs."""

    dag_ids: Collection[str] | None = None
    run_ids: Collection[str] = ()
    states: Collection[RunState] = ()
    run_types: Collection[RunType] = ()
    run_id_like: str | None = None
    backfill_id: int | None = None
    bounds: Bounds = field(default_factory=dict)


@dataclass(frozen=True)
class TaskFilter:
    task_ids: Collection[str] = ()
    states: Collection[TaskState | None] = ()
    map_indexes: Collection[int] = ()
    bounds: Bounds = field(default_factory=dict)


class XComEntry(NamedTuple):
    key: str
    map_index: int
    created_at: datetime
    size: int


class BackfillRecord(Struct):
    id: int
    dag_id: str
    from_date: datetime
    to_date: datetime
    options: BackfillOptions
    created_at: datetime


_runs, _tasks, _backfills = Rows(run, RunRecord), Rows(task, TaskRecord), Rows(backfill, BackfillRecord)
_COMPARISONS = {"gte": operator.ge, "gt": operator.gt, "lte": operator.le, "lt": operator.lt}
_OF_RUN: dict[str, ColumnElement[Any]] = {
    "id": run.c.id,
    "dag_id": run.c.dag_id,
    "run_id": run.c.run_id,
    "dag_run_id": run.c.run_id,
    "state": run.c.state,
    "logical_date": run.c.logical_date,
    "execution_date": run.c.logical_date,
    "date": func.coalesce(run.c.logical_date, run.c.run_after),
    "run_after": run.c.run_after,
    "start_date": run.c.started_at,
    "end_date": run.c.ended_at,
    "updated_at": func.coalesce(run.c.ended_at, run.c.started_at, run.c.queued_at),
}
_OF_TASK: dict[str, ColumnElement[Any]] = {
    **{name: _OF_RUN[name] for name in ("dag_id", "logical_date", "execution_date", "run_after")},
    **{name: task.c[name] for name in ("task_id", "map_index", "state", "try_number")},
    "id": task.c.run,
    "start_date": task.c.started_at,
    "end_date": task.c.ended_at,
}


def search_runs(tx: Connection, wanted: RunFilter, paging: Paging) -> tuple[list[RunRecord], int]:
    """A page of them, and how many there are in all."""
    query = _runs.select.where(*_run_conditions(wanted))
    return _runs.all(tx, paging.of_query(query, _OF_RUN, run.c.id)), count(tx, query)


def search_tasks(
    tx: Connection, runs: RunFilter, wanted: TaskFilter, paging: Paging
) -> tuple[list[tuple[RunRecord, TaskRecord]], int]:
    query = _tasks.select.where(*_within(wanted.bounds, _OF_TASK))
    if conditions := _run_conditions(runs):
        query = query.where(task.c.run.in_(select(run.c.id).where(*conditions)))
    if wanted.task_ids:
        query = query.where(task.c.task_id.in_(wanted.task_ids))
    if wanted.map_indexes:
        query = query.where(task.c.map_index.in_(wanted.map_indexes))
    if wanted.states:
        named = task.c.state.in_([state for state in wanted.states if state])
        query = query.where(or_(named, task.c.state.is_(None)) if None in wanted.states else named)
        if not {None, TaskState.SUCCESS} & set(wanted.states):
            query = query.where(not_a_success)
    needs_run = any(column in run.c.values() for column, _ in paging.sort_keys(_OF_TASK))
    found = _tasks.all(tx, paging.of_query(query.join(run) if needs_run else query, _OF_TASK, *task.primary_key))
    owners = {each.id: each for each in _runs.all(tx, _runs.select.where(run.c.id.in_({each.run for each in found})))}
    return [(owners[each.run], each) for each in found], count(tx, query)


def instances_of(tx: Connection, run_numbers: Collection[int], task_id: str) -> list[TaskRecord]:
    query = _tasks.select.where(task.c.run.in_(run_numbers), task.c.task_id == task_id)
    return _tasks.all(tx, query.order_by(task.c.run, task.c.map_index))


def remove_run(tx: Connection, run_number: int) -> None:
    """With its tasks, attempts and XComs."""
    tx.execute(delete(run).where(run.c.id == run_number))


def xcom_entries(tx: Connection, run_number: int, task_id: str, map_index: int | None) -> list[XComEntry]:
    query = select(xcom.c.key, xcom.c.map_index, xcom.c.created_at, func.char_length(xcom.c.value))
    query = query.where(xcom.c.run == run_number, xcom.c.task_id == task_id).order_by(xcom.c.map_index, xcom.c.key)
    rows = tx.execute(query if map_index is None else query.where(xcom.c.map_index == map_index))
    return [XComEntry(*row) for row in rows]


def xcom_value(tx: Connection, owner: TaskRecord, key: str) -> str | None:
    value: str | None = tx.scalar(select(xcom.c.value).where(*_is_xcom(owner, key)))
    return value


def remove_xcom(tx: Connection, owner: TaskRecord, key: str) -> bool:
    return bool(tx.execute(delete(xcom).where(*_is_xcom(owner, key))).rowcount)


def add_xcom(tx: Connection, owner: TaskRecord, key: str, value: str, now: datetime) -> None:
    place = {"run": owner.run, "task_id": owner.task_id, "map_index": owner.map_index}
    tx.execute(insert(xcom), {**place, "key": key, "value": value, "created_at": now})


def get_backfill(tx: Connection, backfill_id: int) -> BackfillRecord | None:
    return _backfills.first(tx, _backfills.select.where(backfill.c.id == backfill_id))


def search_backfills(tx: Connection, dag_id: str, paging: Paging) -> tuple[list[BackfillRecord], int]:
    query = _backfills.select.where(backfill.c.dag_id == dag_id)
    return _backfills.all(tx, paging.of_query(query, {"id": backfill.c.id}, backfill.c.id)), count(tx, query)


def backfill_end(tx: Connection, record: BackfillRecord) -> datetime | None:
    """When its last run ended, once all have."""
    query = select(func.max(run.c.ended_at), func.count(case((run.c.state.not_in(RUN_FINISHED), 1))))
    ended_at, unfinished = tx.execute(query.where(run.c.backfill_id == record.id)).one()
    return None if unfinished else ended_at or record.created_at


def _run_conditions(wanted: RunFilter) -> list[ColumnElement[bool]]:
    among = ((run.c.run_id, wanted.run_ids), (run.c.state, wanted.states), (run.c.run_type, wanted.run_types))
    conditions = [*(column.in_(values) for column, values in among if values), *_within(wanted.bounds, _OF_RUN)]
    if wanted.dag_ids is not None:
        conditions.append(run.c.dag_id.in_(wanted.dag_ids))
    if wanted.run_id_like:
        conditions.append(run.c.run_id.icontains(wanted.run_id_like))
    if wanted.backfill_id is not None:
        conditions.append(run.c.backfill_id == wanted.backfill_id)
    return conditions


def _within(bounds: Bounds, columns: Mapping[str, ColumnElement[Any]]) -> list[ColumnElement[bool]]:
    parts = ((name.rpartition("_"), moment) for name, moment in bounds.items())
    return [_COMPARISONS[comparison](columns[name], moment) for (name, _, comparison), moment in parts]


def _is_xcom(owner: TaskRecord, key: str) -> tuple[ColumnElement[bool], ...]:
    of_task = xcom.c.run == owner.run, xcom.c.task_id == owner.task_id, xcom.c.map_index == owner.map_index
    return *of_task, xcom.c.key == key
