"""XComs. Their values are text here; only tasks decode them."""

from collections.abc import Iterable, Mapping
from datetime import datetime

from sqlalchemy import Connection, bindparam, delete, insert, select

from slipstream.model.records import RETURN_KEY, UNMAPPED, RunRecord, TaskAddress
from slipstream.model.requests import Pulled, PullXComs
from slipstream.store.schema import run, xcom

_of_task = (xcom.c.run == bindparam("of_run"), xcom.c.task_id == bindparam("of_task"))
_of_instance = (*_of_task, xcom.c.map_index == bindparam("of_index"))
_clear = delete(xcom).where(*_of_instance)
_put = insert(xcom)
_remove = delete(xcom).where(*(column == bindparam(column.name) for column in xcom.primary_key))
_values = select(xcom.c.task_id, xcom.c.map_index, xcom.c.value)
_with_key = _values.where(xcom.c.key == bindparam("key"))
_every_instance = _with_key.where(*_of_task).order_by(xcom.c.map_index)
_one_instance = _with_key.where(*_of_instance)
_is_result = xcom.c.key == RETURN_KEY
_results = select(xcom.c.map_index).where(*_of_task, _is_result).order_by(xcom.c.map_index)


def put(tx: Connection, values: Mapping[TaskAddress, Mapping[str, str]], now: datetime) -> None:
    rows = [
        {"run": run_id, "task_id": task_id, "map_index": index, "key": key, "value": value, "created_at": now}
        for (run_id, task_id, index), by_key in values.items()
        for key, value in by_key.items()
    ]
    if rows:
        tx.execute(_remove, rows)
        tx.execute(_put, rows)


def clear(tx: Connection, tasks: Iterable[TaskAddress]) -> None:
    if rows := [{"of_run": run_id, "of_task": task_id, "of_index": index} for run_id, task_id, index in tasks]:
        tx.execute(_clear, rows)


def pull(tx: Connection, source: RunRecord, wanted: PullXComs) -> list[Pulled]:
    if wanted.task_ids is None or wanted.key is None or wanted.include_prior:
        return _search(tx, source, wanted)
    query = _every_instance if wanted.map_indexes is None else _one_instance
    return [
        Pulled(*row)
        for task_id in wanted.task_ids
        for index in ([UNMAPPED] if wanted.map_indexes is None else wanted.map_indexes)
        for row in tx.execute(query, {"of_run": source.id, "of_task": task_id, "of_index": index, "key": wanted.key})
    ]


def indexes_with_result(tx: Connection, run_id: int, task_id: str) -> list[int]:
    return list(tx.scalars(_results, {"of_run": run_id, "of_task": task_id}))


def of_task(tx: Connection, run_id: int, task_id: str, map_index: int = UNMAPPED) -> dict[str, str]:
    query = select(xcom.c.key, xcom.c.value).where(*_of_instance)
    return dict(tx.execute(query, {"of_run": run_id, "of_task": task_id, "of_index": map_index}).all())


def _search(tx: Connection, source: RunRecord, wanted: PullXComs) -> list[Pulled]:
    """The newest match of each task; without task ids, the newest of all."""
    query = _values.where(xcom.c.run == source.id)
    if wanted.include_prior and source.logical_date:
        earlier = (run.c.dag_id == source.dag_id, run.c.logical_date <= source.logical_date)
        query = _values.join(run).where(*earlier).order_by(run.c.logical_date.desc())
    if wanted.key is not None:
        query = query.where(xcom.c.key == wanted.key)
    if wanted.map_indexes is not None:
        query = query.where(xcom.c.map_index.in_(wanted.map_indexes))
    query = query.order_by(xcom.c.created_at.desc()).limit(1)
    each_task = (
        [query] if wanted.task_ids is None else [query.where(xcom.c.task_id == each) for each in wanted.task_ids]
    )
    return [Pulled(*row) for narrowed in each_task for row in tx.execute(narrowed)]
