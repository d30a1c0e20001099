"""DAG runs and backfills."""

from collections.abc import Iterable
from datetime import datetime
from functools import cache

from sqlalchemy import Connection, Executable, bindparam, func, insert, select, update

from slipstream.model.records import BackfillOptions, RunRecord
from slipstream.model.states import RUN_FINISHED, RunState, RunType
from slipstream.store.rows import Rows, new_id
from slipstream.store.schema import backfill, run

_runs = Rows(run, RunRecord)
_date = func.coalesce(run.c.logical_date, run.c.run_after)
_by_id = _runs.select.where(run.c.id == bindparam("id"))
_of_dag = _runs.select.where(run.c.dag_id == bindparam("dag_id"))
_by_run_id = _of_dag.where(run.c.run_id == bindparam("run_id"))
_by_date = _of_dag.where(run.c.logical_date == bindparam("date"))
_save = update(run).where(run.c.id == bindparam("which"))
_MOVING = ("state", "started_at", "ended_at", "reason", "version", "queued_at", "clear_number", "backfill_id", "missed")


def add(tx: Connection, record: RunRecord) -> bool:
    """Give the run its id. False if the DAG already has a run of that run id or logical date."""
    if by_run_id(tx, record.dag_id, record.run_id):
        return False
    if record.logical_date and by_date(tx, record.dag_id, record.logical_date):
        return False
    record.id = _runs.insert_numbered(tx, record)
    return True


def save(tx: Connection, records: Iterable[RunRecord]) -> None:
    if rows := [{"which": each.id, **{name: getattr(each, name) for name in _MOVING}} for each in records]:
        tx.execute(_save, rows)


def get(tx: Connection, id: int) -> RunRecord | None:
    return _runs.first(tx, _by_id, {"id": id})


def by_run_id(tx: Connection, dag_id: str, run_id: str) -> RunRecord | None:
    return _runs.first(tx, _by_run_id, {"dag_id": dag_id, "run_id": run_id})


def by_date(tx: Connection, dag_id: str, date: datetime) -> RunRecord | None:
    return _runs.first(tx, _by_date, {"dag_id": dag_id, "date": date})


def unfinished(tx: Connection, dag_id: str | None = None) -> list[RunRecord]:
    query = _runs.select.where(run.c.state.in_((RunState.QUEUED, RunState.RUNNING)))
    return _runs.all(tx, query if dag_id is None else query.where(run.c.dag_id == dag_id))


def find(
    tx: Connection,
    dag_id: str,
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    state: RunState | None = None,
    without_backfills: bool = False,
    limit: int | None = None,
) -> list[RunRecord]:
    """Newest first."""
    query = _of_dag.order_by(_date.desc(), run.c.id.desc()).limit(limit)
    if start:
        query = query.where(_date >= start)
    if end:
        query = query.where(_date <= end)
    if state:
        query = query.where(run.c.state == state)
    if without_backfills:
        query = query.where(run.c.run_type != RunType.BACKFILL_JOB)
    return _runs.all(tx, query, {"dag_id": dag_id})


def newest(tx: Connection, dag_id: str, count: int, *, finished: bool = False) -> list[RunRecord]:
    """The runs that were made last, newest first."""
    query = _of_dag.where(run.c.ended_at.is_not(None)) if finished else _of_dag
    return _runs.all(tx, query.order_by(run.c.id.desc()).limit(count), {"dag_id": dag_id})


def previous(
    tx: Connection, dag_id: str, before: datetime, *, state: RunState | None = None, without_manual: bool = False
) -> RunRecord | None:
    return _runs.first(tx, _previous(state, without_manual), {"dag_id": dag_id, "before": before})


@cache  # every task that takes its whole context asks
def _previous(state: RunState | None, without_manual: bool) -> Executable:
    query = _of_dag.where(run.c.logical_date < bindparam("before")).order_by(run.c.logical_date.desc()).limit(1)
    if state:
        query = query.where(run.c.state.concat("") == state)  # keeps the planner on the index of dates
    return query.where(run.c.run_type != RunType.MANUAL) if without_manual else query


def latest_durations(tx: Connection, dag_id: str, most: int) -> list[float]:
    """Of successful runs, in seconds."""
    query = select(run.c.started_at, run.c.ended_at).where(run.c.dag_id == dag_id, run.c.state == RunState.SUCCESS)
    query = query.where(run.c.started_at.is_not(None), run.c.ended_at.is_not(None)).order_by(_date.desc()).limit(most)
    return [(ended - started).total_seconds() for started, ended in tx.execute(query)]


def add_backfill(
    tx: Connection, dag_id: str, start: datetime, end: datetime, options: BackfillOptions, now: datetime
) -> int:
    row = {"dag_id": dag_id, "from_date": start, "to_date": end, "options": options, "created_at": now}
    return new_id(tx.execute(insert(backfill), row))


def backfill_options(tx: Connection, backfill_id: int) -> BackfillOptions:
    options = find_backfill_options(tx, backfill_id)
    assert options, "a backfill is kept for as long as a run names it"
    return options


def find_backfill_options(tx: Connection, backfill_id: int) -> BackfillOptions | None:
    options: BackfillOptions | None = tx.scalar(select(backfill.c.options).where(backfill.c.id == backfill_id))
    return options


def save_backfill_options(tx: Connection, backfill_id: int, options: BackfillOptions) -> None:
    tx.execute(update(backfill).where(backfill.c.id == backfill_id).values(options=options))


def backfill_states(tx: Connection, backfill_id: int) -> dict[RunState, int]:
    query = select(run.c.state, func.count()).where(run.c.backfill_id == backfill_id).group_by(run.c.state)
    return {state: count for state, count in tx.execute(query)}  # noqa: C416 (a result is no mapping)


def unfinished_of_backfill(tx: Connection, backfill_id: int, limit: int) -> list[RunRecord]:
    query = _runs.select.where(run.c.backfill_id == backfill_id, run.c.state.not_in(RUN_FINISHED))
    return _runs.all(tx, query.order_by(run.c.state.desc(), run.c.id).limit(limit))


def save_conf(tx: Connection, record: RunRecord) -> None:
    tx.execute(_save, {"which": record.id, "conf": record.conf})
