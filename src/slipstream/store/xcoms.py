"""XComs. Their values are text here; only tasks decode them."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, insert, select

from slipstream.model.records import RunRecord
from slipstream.store.schema import run, xcom

TaskKey = tuple[int, str]

_clear = delete(xcom).where(xcom.c.run == bindparam("of_run"), xcom.c.task_id == bindparam("of_task"))
_put = insert(xcom).prefix_with("OR REPLACE")
_values = select(xcom.c.task_id, xcom.c.value)
_newest_first = xcom.c.created_at.desc()
_exact = _values.where(
    xcom.c.run == bindparam("run"), xcom.c.task_id == bindparam("task_id"), xcom.c.key == bindparam("key")
)


def put(tx: Connection, values: Mapping[TaskKey, Mapping[str, str]], now: datetime) -> None:
    rows = [
        {"run": run_id, "task_id": task_id, "map_index": -1, "key": key, "value": value, "created_at": now}
        for (run_id, task_id), by_key in values.items()
        for key, value in by_key.items()
    ]
    if rows:
        tx.execute(_put, rows)


def clear(tx: Connection, tasks: Iterable[TaskKey]) -> None:
    if rows := [{"of_run": run_id, "of_task": task_id} for run_id, task_id in tasks]:
        tx.execute(_clear, rows)


def pull(
    tx: Connection, source: RunRecord, task_ids: list[str] | None, key: str | None, *, include_prior: bool
) -> dict[str, str]:
    """The newest value of each task; without task ids, the newest of all."""
    found: dict[str, str] = {}
    if task_ids is not None and key is not None and not include_prior:
        for task_id in task_ids:
            found.update(tx.execute(_exact, {"run": source.id, "task_id": task_id, "key": key}).all())
        return found
    query = _values.where(xcom.c.run == source.id)
    if include_prior and source.logical_date:
        earlier = (run.c.dag_id == source.dag_id, run.c.logical_date <= source.logical_date)
        query = _values.join(run).where(*earlier).order_by(run.c.logical_date.desc())
    query = (query if key is None else query.where(xcom.c.key == key)).order_by(_newest_first).limit(1)
    for narrowed in [query] if task_ids is None else (query.where(xcom.c.task_id == each) for each in task_ids):
        found.update(tx.execute(narrowed).all())
    return found


def of_task(tx: Connection, run_id: int, task_id: str, map_index: int = -1) -> dict[str, str]:
    query = select(xcom.c.key, xcom.c.value).where(
        xcom.c.run == run_id, xcom.c.task_id == task_id, xcom.c.map_index == map_index
    )
    return dict(tx.execute(query).all())
