"""Searching runs, XComs and backfills."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, case, delete, func, insert, select

from slipstream.model.records import BackfillOptions, RunRecord, TaskRecord
from slipstream.model.states import RUN_FINISHED, RunState, RunType
from slipstream.store.backends.seconds import SecondsBetween
from slipstream.store.filters import ANYTHING, Bounds, Condition, Pattern, within
from slipstream.store.paging import Paging, count
from slipstream.store.rows import Rows
from slipstream.store.schema import backfill, run, task, xcom


@dataclass(frozen=True)
class RunFilter:
    """None and empty collections let everything through, except that no `dag_ids` are no DAGs."""

    dag_ids: Collection[str] | None = None
    run_ids: Collection[str] = ()
    states: Collection[RunState] = ()
    run_types: Collection[RunType] = ()
    run_id_like: Pattern = ANYTHING
    conf_contains: str | None = None
    backfill_id: int | None = None
    bounds: Bounds = field(default_factory=dict)

    def conditions(self) -> list[Condition]:
        among = ((run.c.run_id, self.run_ids), (run.c.state, self.states), (run.c.run_type, self.run_types))
        found = [*(column.in_(values) for column, values in among if values), *within(self.bounds, OF_RUN)]
        if self.dag_ids is not None:
            found.append(run.c.dag_id.in_(self.dag_ids))
        if self.conf_contains:
            found.append(run.c.conf.contains(self.conf_contains, autoescape=True))
        if self.backfill_id is not None:
            found.append(run.c.backfill_id == self.backfill_id)
        return found + self.run_id_like.on(run.c.run_id)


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
OF_RUN: dict[str, ColumnElement[Any]] = {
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
    "duration": SecondsBetween(run.c.started_at, run.c.ended_at),
}


def search_runs(tx: Connection, wanted: RunFilter, paging: Paging) -> tuple[list[RunRecord], int]:
    """A page of them, and how many there are in all."""
    query = _runs.select.where(*wanted.conditions())
    # Sorting whole rows takes several times as long as sorting their ids.
    ordered = paging.of_query(query.with_only_columns(run.c.id), OF_RUN, run.c.id)
    if any(name.startswith("duration") for name in wanted.bounds):  # too slow to work out twice
        every = tx.scalars(ordered.limit(None).offset(None)).all()
        ids, total = paging.of_list(every), len(every)
    else:
        ids, total = tx.scalars(ordered).all(), count(tx, query)
    found = runs_numbered(tx, ids)
    return [found[each] for each in ids], total


def runs_numbered(tx: Connection, ids: Collection[int]) -> dict[int, RunRecord]:
    return {each.id: each for each in _runs.all(tx, _runs.select.where(run.c.id.in_(ids)))}


def dags_with_runs(tx: Connection, wanted: RunFilter) -> set[str]:
    return set(tx.scalars(select(run.c.dag_id).where(*wanted.conditions()).distinct()))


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


def _is_xcom(owner: TaskRecord, key: str) -> tuple[ColumnElement[bool], ...]:
    of_task = xcom.c.run == owner.run, xcom.c.task_id == owner.task_id, xcom.c.map_index == owner.map_index
    return *of_task, xcom.c.key == key
