"""XComs of any task, by what names them."""

from collections.abc import Callable, Mapping
from datetime import datetime
from types import SimpleNamespace
from typing import Any

from sqlalchemy import select

from slipstream.actions import upkeep
from slipstream.model.clock import utcnow
from slipstream.model.sizes import check_name
from slipstream.orm import runs, tables
from slipstream.orm.rows import XComRow
from slipstream.orm.session import Session
from slipstream.orm.site import writing
from slipstream.sdk import xcom_codec
from slipstream.sdk.exceptions import DagRunNotFound
from slipstream.store import xcoms

_columns, _runs = tables.xcom_value.c, tables.dag_run.c


def query(session: Any, run_id: str | None, date: datetime | None, named: Mapping[str, Any], prior: bool) -> Any:
    which = _the_run(run_id, date)
    if not prior:
        of_runs = runs.conditions(_columns, which)
    else:
        own = select(_runs.logical_date).where(_runs.run_id == run_id, _runs.dag_id == _columns.dag_id)
        of_runs = [_columns.logical_date <= (date or own.scalar_subquery())]
    found = (session or Session()).query(XComRow).filter(*runs.conditions(_columns, named), *of_runs)
    return found.order_by(_columns.logical_date.desc(), _columns.timestamp.desc())


def put(
    dag_id: str, run_id: str | None, date: datetime | None, task_id: str, map_index: int, key: str, value: Any
) -> None:
    if not (found := runs.find(dag_id=dag_id, **_the_run(run_id, date))):
        raise DagRunNotFound(f"DAG {dag_id!r} has no run {run_id or date}.")
    check_name("key of an XCom", key)
    place = SimpleNamespace(dag_id=dag_id, run_id=found[0].run_id, task_id=task_id, map_index=map_index)
    text = xcom_codec.encode(value, key, place)
    with writing() as tx:
        xcoms.put(tx, {(found[0].id, task_id, map_index): {key: text}}, utcnow())


def delete(rows: list[XComRow], purge: Callable[[Any, Any], object]) -> None:
    """The rows go first: a value that is left behind in a backend is better than a row that points at nothing."""
    if rows:
        with writing() as tx:
            upkeep.delete_xcoms(tx, [(row.dag_run_id, row.task_id, row.map_index, row.key) for row in rows])
    for row in rows:
        purge(row, None)


def _the_run(run_id: str | None, date: datetime | None) -> dict[str, Any]:
    if (run_id is None) == (date is None):
        raise ValueError("Name the run by either its run_id or its execution_date.")
    return {"run_id": run_id, "logical_date": date}
