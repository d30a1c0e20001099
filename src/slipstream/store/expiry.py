"""Finding and deleting what is older than a cutoff."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, and_, delete, exists, func, or_, select, true, tuple_

from slipstream.model.states import RUN_FINISHED, RunState, RunType
from slipstream.store import schema
from slipstream.store.log_chunks import log_chunk
from slipstream.store.schema import asset_delivery, asset_event, attempt, callback, dag, run, task, xcom

# What can be deleted of a run, each with all that belongs to it.
PARTS_OF_RUNS = {"dag_run": (run,), "task_instance": (xcom, log_chunk, attempt, task), "xcom": (xcom,)}


@dataclass(frozen=True)
class Scope:
    before: datetime
    only_dags: Collection[str] = ()  # none: all
    except_dags: Collection[str] = ()

    def covers(self, dag_id: str) -> bool:
        return dag_id not in self.except_dags and (not self.only_dags or dag_id in self.only_dags)

    def covers_column(self, dag_id: ColumnElement[Any]) -> ColumnElement[bool]:
        chosen = dag_id.in_(self.only_dags) if self.only_dags else true()
        return and_(chosen, or_(dag_id.is_(None), dag_id.not_in(self.except_dags)))


class RunAge(NamedTuple):
    id: int
    logical_date: datetime | None
    run_type: RunType
    state: RunState
    is_old: bool


@dataclass(frozen=True)
class Old:
    """The rows of one table that may go."""

    table: Table
    condition: ColumnElement[bool]

    def count(self, tx: Connection) -> int:
        return tx.execute(select(func.count()).select_from(self.table).where(self.condition)).scalar_one()

    def some(self, tx: Connection, most: int) -> Sequence[Any]:
        return tx.execute(select(*self.table.primary_key).where(self.condition).limit(most)).all()

    def remove(self, tx: Connection, keys: Sequence[Any]) -> int:
        """Those of `keys` that may still go. In two steps, since MySQL cannot delete from a table that it reads."""
        key = tuple_(*self.table.primary_key)
        still = tx.execute(select(*self.table.primary_key).where(key.in_(keys), self.condition)).all()
        return tx.execute(delete(self.table).where(key.in_(still))).rowcount if still else 0


def old_rows(scope: Scope) -> dict[str, Old]:
    """All but runs, by Airflow's name for the table."""
    audit, version, backfill = schema.audit, schema.dag_version, schema.backfill
    newer = asset_event.alias()
    delivery_in_use = (
        select(asset_delivery.c.event)
        .outerjoin(run, run.c.id == asset_delivery.c.run)
        .where(asset_delivery.c.event == asset_event.c.id, or_(run.c.id.is_(None), ~_has_ended(scope.before)))
    )
    conditions = {
        "log": (audit, audit.c.at, audit.c.dag_id, []),
        "asset_event": (
            asset_event,
            asset_event.c.at,
            asset_event.c.source_dag_id,
            [
                ~delivery_in_use.exists(),
                exists().where(newer.c.uri == asset_event.c.uri, newer.c.id > asset_event.c.id),
            ],
        ),
        "backfill": (
            backfill,
            backfill.c.created_at,
            backfill.c.dag_id,
            [~exists().where(run.c.backfill_id == backfill.c.id)],
        ),
        "dag_version": (
            version,
            version.c.created_at,
            version.c.dag_id,
            [~exists().where(t.c.dag_id == version.c.dag_id, t.c.version == version.c.version) for t in (dag, run)],
        ),
    }
    return {
        name: Old(table, and_(moment < scope.before, scope.covers_column(dag_id), *unused))
        for name, (table, moment, dag_id, unused) in conditions.items()
    }


def runs_by_date(tx: Connection, dag_id: str, before: datetime) -> Iterator[RunAge]:
    query = select(run.c.id, run.c.logical_date, run.c.run_type, run.c.state, _has_ended(before))
    query = query.where(run.c.dag_id == dag_id).order_by(func.coalesce(run.c.logical_date, run.c.run_after), run.c.id)
    return (RunAge(*row) for row in tx.execute(query))


def sizes_of_old_runs(tx: Connection, ids: Collection[int], before: datetime) -> dict[int, int]:
    """How many task instances each has, leaving out runs that have been reopened or that a process still works for."""
    size = select(func.count()).where(task.c.run == run.c.id).scalar_subquery()
    idle = (
        ~exists().where(attempt.c.run == run.c.id, attempt.c.ended_at.is_(None)),
        ~exists().where(callback.c.run == run.c.id),
    )
    return dict(tx.execute(select(run.c.id, size).where(run.c.id.in_(ids), _has_ended(before), *idle)).all())


def count_parts(tx: Connection, part: str, run_ids: Collection[int]) -> int:
    return tx.execute(select(func.count()).where(_run_column(PARTS_OF_RUNS[part][-1]).in_(run_ids))).scalar_one()


def remove_parts(tx: Connection, part: str, run_ids: Collection[int]) -> None:
    for table in PARTS_OF_RUNS[part]:
        tx.execute(delete(table).where(_run_column(table).in_(run_ids)))


def attempts_of_day(tx: Connection, day: str) -> set[str]:
    """Their ids begin with the day, as YYYYMMDD, and a hyphen."""
    return set(tx.scalars(select(attempt.c.id).where(attempt.c.id > f"{day}-", attempt.c.id < f"{day}.")))


def _has_ended(before: datetime) -> ColumnElement[bool]:
    return and_(run.c.state.in_(RUN_FINISHED), func.coalesce(run.c.ended_at, run.c.queued_at) < before)


def _run_column(table: Table) -> ColumnElement[int]:
    return table.c.id if table is run else table.c.run
