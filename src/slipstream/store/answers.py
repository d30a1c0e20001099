"""The answers that people have given to approvals."""

from datetime import datetime
from typing import Any

from msgspec import Struct
from sqlalchemy import Connection, and_

from slipstream.model.records import TaskRecord
from slipstream.model.waits import Approval
from slipstream.store.history import RunFilter
from slipstream.store.rows import Rows
from slipstream.store.schema import run, task
from slipstream.store.web_schema import answer


class Answer(Struct):
    run: int
    task_id: str
    map_index: int
    try_number: int
    approval: Approval
    chosen: tuple[str, ...]
    params: dict[str, Any]
    author: str
    at: datetime


_answers, _tasks = Rows(answer, Answer), Rows(task, TaskRecord)
_KEY = [column.name for column in answer.primary_key]

put = _answers.put


def of_try(tx: Connection, tried: TaskRecord) -> Answer | None:
    return _answers.first(tx, _answers.select.filter_by(**{name: getattr(tried, name) for name in _KEY}))


def of_latest_tries(tx: Connection, runs: RunFilter) -> list[tuple[TaskRecord, Answer]]:
    same_try = and_(*(answer.c[name] == task.c[name] for name in _KEY))
    source = answer.join(task, same_try).join(run, run.c.id == answer.c.run)
    asked = _tasks.all(tx, _tasks.select.select_from(source).where(*runs.conditions()).order_by(*answer.primary_key))
    given = _answers.all(
        tx, _answers.select.select_from(source).where(*runs.conditions()).order_by(*answer.primary_key)
    )
    return list(zip(asked, given, strict=True))
