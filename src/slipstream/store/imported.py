"""What has been brought over from Airflow."""

import re
from collections.abc import Collection, Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, Table, delete, insert, select

from slipstream.model.records import UNMAPPED, RunRecord
from slipstream.model.states import RunState, RunType
from slipstream.store.rows import Rows
from slipstream.store.schema import attempt, run, task, xcom
from slipstream.store.switching_schema import imported_item, imported_run

ATTEMPT_PREFIX = "airflow-"
_PLACEHOLDER = re.compile(r"<(task_id|map_index|try_number)>")


class Origin(Struct):
    run: int
    theirs: str
    ours: str
    log_pattern: str | None  # an absolute path that holds <task_id> and <try_number>
    mapped_log_pattern: str | None  # and <map_index>


class _Item(Struct):
    kind: str
    name: str
    stamp: str


_origins = Rows(imported_run, Origin)
_items = Rows(imported_item, _Item)
_runs = Rows(run, RunRecord)

add_origins = _origins.insert
replace_runs = _runs.update


def old_log(tx: Connection, attempt_id: str) -> Path | None:
    """Where Airflow wrote the log of an imported attempt. It is Airflow's file: only ever read it."""
    columns = attempt.c.task_id, attempt.c.map_index, attempt.c.try_number
    query = select(*columns, imported_run).join_from(attempt, imported_run, attempt.c.run == imported_run.c.run)
    found = tx.execute(query.where(attempt.c.id == attempt_id)).first()
    pattern = found and (found.log_pattern if found.map_index == UNMAPPED else found.mapped_log_pattern)
    if not (found and pattern) or "/" in found.task_id or not found.task_id.strip("."):
        return None
    return Path(_PLACEHOLDER.sub(lambda name: str(getattr(found, name[1])), pattern))


def item_stamps(tx: Connection) -> dict[tuple[str, str], str]:
    return {(each.kind, each.name): each.stamp for each in _items.all(tx, _items.select)}


def put_item(tx: Connection, kind: str, name: str, stamp: str) -> None:
    _items.put(tx, _Item(kind, name, stamp))


def runs_named(tx: Connection, dag_id: str, run_ids: Collection[str]) -> dict[str, RunRecord]:
    query = _runs.select.where(run.c.dag_id == dag_id, run.c.run_id.in_(run_ids))
    return {each.run_id: each for each in _runs.all(tx, query)}


def dates_taken(tx: Connection, dag_id: str, dates: Collection[datetime]) -> set[datetime]:
    return set(tx.scalars(select(run.c.logical_date).where(run.c.dag_id == dag_id, run.c.logical_date.in_(dates))))


def origins(tx: Connection, run_ids: Collection[int]) -> dict[int, Origin]:
    return {each.run: each for each in _origins.all(tx, _origins.select.where(imported_run.c.run.in_(run_ids)))}


def add_runs(tx: Connection, dag_id: str, records: list[RunRecord]) -> None:
    """Each is given its id."""
    add_rows(tx, run, [{name: value for name, value in asdict(each).items() if name != "id"} for each in records])
    stored = runs_named(tx, dag_id, [each.run_id for each in records])
    for each in records:
        each.id = stored[each.run_id].id


def empty_runs(tx: Connection, run_ids: Collection[int]) -> None:
    for table in (xcom, attempt, task, imported_run) if run_ids else ():
        tx.execute(delete(table).where(table.c.run.in_(run_ids)))


def add_rows(tx: Connection, table: Table, rows: list[dict[str, Any]]) -> None:
    """Values are converted column by column where the driver allows it, at a fraction of the cost of row by row."""
    if not rows:
        return
    statement = insert(table).inline().compile(dialect=tx.dialect, column_keys=list(rows[0]))
    if not statement.positiontup:
        tx.execute(insert(table), rows)
        return
    columns = []
    for name in statement.positiontup:
        convert = table.c[name].type.dialect_impl(tx.dialect).bind_processor(tx.dialect)
        values = [row[name] for row in rows]
        columns.append([None if each is None else convert(each) for each in values] if convert else values)
    tx.exec_driver_sql(str(statement), list(zip(*columns, strict=True)))


def scheduled_runs(tx: Connection, dag_id: str) -> Iterable[tuple[datetime, RunState, bool]]:
    """By logical date, each with whether it was made here."""
    query = select(run.c.logical_date, run.c.state, imported_run.c.run.is_(None)).outerjoin_from(run, imported_run)
    return tx.execute(
        query.where(run.c.dag_id == dag_id, run.c.run_type == RunType.SCHEDULED).order_by(run.c.logical_date)
    ).all()
