"""Summaries across DAGs and runs, each read in one query."""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import Connection, Text, bindparam, func, select, type_coerce

from slipstream.model.records import DagRecord
from slipstream.model.states import DagStatus, RunState, TaskState
from slipstream.store.dags import FileRecord
from slipstream.store.rows import Rows
from slipstream.store.schema import Json, attempt, dag, dag_file, run, task
from slipstream.store.web_schema import not_a_success


class Labels(Struct):
    """The part of a DAG's spec that lists filter on. Decoding all of it, for thousands of DAGs, takes too long."""

    display_name: str | None = None
    tags: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    access_control: dict[str, tuple[str, ...]] | None = None


class DagEntry(NamedTuple):
    dag_id: str
    paused: bool
    status: DagStatus
    last_state: str | None
    labels: Labels

    @property
    def name(self) -> str:
        return self.labels.display_name or self.dag_id


class RunMark(NamedTuple):
    id: int
    run_id: str
    state: RunState
    run_after: datetime
    started_at: datetime | None
    ended_at: datetime | None


_labels = msgspec.json.Decoder(Labels)
_dags, _files = Rows(dag, DagRecord), Rows(dag_file, FileRecord)
_newest_first = (run.c.run_after.desc(), run.c.id.desc())
_last_state = select(type_coerce(run.c.state, Text)).where(run.c.dag_id == dag.c.dag_id).order_by(*_newest_first)
_entries = select(
    dag.c.dag_id, dag.c.paused, dag.c.status, _last_state.limit(1).scalar_subquery(), type_coerce(dag.c.spec, Text)
).order_by(dag.c.dag_id)
_undecoded = select(*(type_coerce(each, Text) if isinstance(each.type, Json) else each for each in dag.c)).order_by(
    dag.c.dag_id
)
_marks = (
    select(*(run.c[name] for name in RunMark._fields))
    .where(run.c.dag_id == bindparam("dag_id"))
    .order_by(*_newest_first)
    .limit(bindparam("count"))
)
_first_failure = (
    select(task.c.task_id, task.c.map_index)
    .where(task.c.run == bindparam("run"), task.c.state == TaskState.FAILED)
    .order_by(task.c.ended_at)
    .limit(1)
)
_by_state = (
    select(task.c.state, func.aggregate_strings(task.c.task_id, "\n"))
    .where(task.c.run == bindparam("run"))
    .group_by(task.c.state)
)


class KnownDags:
    """Every DAG in full. Only those that have changed since the last look are decoded."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[int, DagRecord]] = {}

    def every(self, tx: Connection) -> list[DagRecord]:
        known, digests = self._known, {row[0]: hash(tuple(row)) for row in tx.execute(_undecoded).all()}
        changed = [dag_id for dag_id, digest in digests.items() if known.get(dag_id, (None,))[0] != digest]
        fresh = dags_named(tx, changed) if changed else {}
        known = {dag_id: (digest, fresh.get(dag_id) or known[dag_id][1]) for dag_id, digest in digests.items()}
        self._known = known
        return [record for _, record in known.values()]


def dag_entries(tx: Connection) -> list[DagEntry]:
    rows = tx.execute(_entries).all()
    return [DagEntry(dag_id, paused, status, last, _labels.decode(spec)) for dag_id, paused, status, last, spec in rows]


def dags_named(tx: Connection, dag_ids: Collection[str]) -> dict[str, DagRecord]:
    return {each.dag_id: each for each in _dags.all(tx, _dags.select.where(dag.c.dag_id.in_(dag_ids)))}


def dag_ids_by_file(tx: Connection) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    query = select(dag.c.fileloc, dag.c.dag_id).where(dag.c.status != DagStatus.RETIRED).order_by(dag.c.dag_id)
    for fileloc, dag_id in tx.execute(query).all():
        found.setdefault(fileloc, []).append(dag_id)
    return found


def files_reading_variables(tx: Connection) -> list[FileRecord]:
    may_read_one = type_coerce(dag_file.c.footprint, Text).contains('["variable",')  # spares decoding the others
    return _files.all(tx, _files.select.where(may_read_one))


def file_change_times(tx: Connection, filelocs: Collection[str]) -> dict[str, datetime]:
    query = select(dag_file.c.fileloc, dag_file.c.changed_at).where(dag_file.c.fileloc.in_(filelocs))
    return dict(tx.execute(query).all())


def recent_marks(tx: Connection, dag_id: str, count: int) -> list[RunMark]:
    """Oldest first."""
    return [RunMark(*row) for row in reversed(tx.execute(_marks, {"dag_id": dag_id, "count": count}).all())]


def first_failure(tx: Connection, run_number: int) -> tuple[str, int] | None:
    """The id and map index of the task that failed first."""
    row = tx.execute(_first_failure, {"run": run_number}).first()
    return None if row is None else (row[0], row[1])


def tasks_by_state(tx: Connection, run_number: int) -> dict[TaskState | None, list[str]]:
    """A mapped task is listed once for each instance."""
    return {state: ids.split("\n") for state, ids in tx.execute(_by_state, {"run": run_number})}


def daily_states(tx: Connection, dag_id: str, start: datetime, end: datetime) -> Iterator[tuple[str, RunState, int]]:
    """How many runs of each state have their date on each day (in UTC, as YYYY-MM-DD) from `start` up to `end`."""
    date = func.coalesce(run.c.logical_date, run.c.run_after)
    query = select(func.date(date), run.c.state, func.count()).where(run.c.dag_id == dag_id, date >= start, date < end)
    for day, state, count in tx.execute(query.group_by(func.date(date), run.c.state)):
        yield str(day), state, count


def run_counts(tx: Connection, dag_id: str) -> dict[RunState, int]:
    return run_counts_by_dag(tx, [dag_id])[dag_id]


def run_counts_by_dag(tx: Connection, dag_ids: Collection[str]) -> dict[str, dict[RunState, int]]:
    key, found = (run.c.state, run.c.dag_id), {dag_id: dict[RunState, int]() for dag_id in dag_ids}
    query = select(*key, func.count()).where(run.c.state.in_(RunState), run.c.dag_id.in_(dag_ids))
    for state, dag_id, count in tx.execute(query.group_by(*key)).all():
        found[dag_id][state] = count
    return found


def running_slots(tx: Connection) -> dict[str, int]:
    """By pool."""
    query = select(attempt.c.pool, func.sum(attempt.c.pool_slots)).where(attempt.c.ended_at.is_(None))
    return {pool: int(slots) for pool, slots in tx.execute(query.group_by(attempt.c.pool))}


def waiting_tasks(tx: Connection) -> Iterator[tuple[str, str, str, TaskState, int]]:
    """DAG, version, task, state and number of the instances that want a slot or have given theirs back."""
    columns = (run.c.dag_id, run.c.version, task.c.task_id, task.c.state)
    states = (TaskState.SCHEDULED, TaskState.QUEUED, TaskState.DEFERRED)
    query = select(*columns, func.count()).join_from(task, run).where(not_a_success, task.c.state.in_(states))
    yield from tx.execute(query.group_by(*columns))
