"""Task instances, their attempts, and the callbacks that are owed."""

from collections.abc import Collection, Iterable

from sqlalchemy import Connection, bindparam, delete, select, update

from slipstream.model.records import AttemptRecord, CallbackRecord, TaskRecord
from slipstream.model.states import TaskState
from slipstream.store.rows import Rows
from slipstream.store.schema import attempt, callback, task

_MOST_NAMES = 500  # in one statement

_tasks = Rows(task, TaskRecord)
_attempts = Rows(attempt, AttemptRecord, fixed=("run", "dag_id", "task_id", "map_index", "try_number"))
_callbacks = Rows(callback, CallbackRecord)
_of_run = _tasks.select.where(task.c.run == bindparam("run"))
_one = _of_run.where(task.c.task_id == bindparam("task_id"), task.c.map_index == bindparam("map_index"))
_named = _of_run.where(task.c.task_id == bindparam("task_id"))
_settle_callback = delete(callback).where(callback.c.id == bindparam("which"))

add = _tasks.insert
save = _tasks.update
add_attempts = _attempts.insert
save_attempts = _attempts.update
add_callbacks = _callbacks.insert
save_callbacks = _callbacks.update


def of_run(tx: Connection, run: int) -> list[TaskRecord]:
    return _tasks.all(tx, _of_run, {"run": run})


def get(tx: Connection, run: int, task_id: str, map_index: int = -1) -> TaskRecord | None:
    return _tasks.first(tx, _one, {"run": run, "task_id": task_id, "map_index": map_index})


def remove(tx: Connection, records: Iterable[TaskRecord]) -> None:
    for each in records:
        tx.execute(delete(task).filter_by(run=each.run, task_id=each.task_id, map_index=each.map_index))


def named(tx: Connection, run: int, task_ids: Collection[str]) -> list[TaskRecord]:
    """All instances of these tasks."""
    return [each for task_id in task_ids for each in _tasks.all(tx, _named, {"run": run, "task_id": task_id})]


def matching(
    tx: Connection, run: int, task_ids: Collection[str] | None, states: Collection[TaskState | None] | None
) -> list[TaskRecord]:
    """None is any."""
    query = _of_run
    if task_ids is not None and len(task_ids) <= _MOST_NAMES:
        query = query.where(task.c.task_id.in_(task_ids))
    if states is not None:
        query = query.where(task.c.state.in_(set(states) - {None}) | (task.c.state.is_(None) & (None in states)))
    return [each for each in _tasks.all(tx, query, {"run": run}) if task_ids is None or each.task_id in task_ids]


def deferred(tx: Connection, run: int) -> list[TaskRecord]:
    return _tasks.all(tx, _of_run.where(task.c.state == TaskState.DEFERRED), {"run": run})


def live_attempts(tx: Connection) -> list[AttemptRecord]:
    return _attempts.all(tx, _attempts.select.where(attempt.c.ended_at.is_(None)))


def attempts_of(tx: Connection, run: int, task_id: str, map_index: int = -1) -> list[AttemptRecord]:
    query = _attempts.select.where(attempt.c.run == run, attempt.c.task_id == task_id, attempt.c.map_index == map_index)
    return _attempts.all(tx, query.order_by(attempt.c.try_number))


def save_rendered(tx: Connection, attempt_id: str, rendered: dict[str, str]) -> None:
    tx.execute(update(attempt).where(attempt.c.id == attempt_id).values(rendered=rendered))


def attempt_ids(tx: Connection, runs: Iterable[int]) -> list[str]:
    query = select(attempt.c.id).where(attempt.c.run == bindparam("run"))
    return [id for run in runs for id in tx.scalars(query, {"run": run})]


def owed_callbacks(tx: Connection) -> list[CallbackRecord]:
    return _callbacks.all(tx, _callbacks.select.order_by(callback.c.id))


def settle_callback(tx: Connection, id: str) -> None:
    tx.execute(_settle_callback, {"which": id})
