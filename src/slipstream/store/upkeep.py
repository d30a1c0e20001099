"""Deleting history, row by row."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Table, bindparam, delete, update

from slipstream.model.records import TaskAddress
from slipstream.store.schema import attempt, audit, run, task, xcom

_ADDRESS = ("run", "task_id", "map_index")


def remove_runs(tx: Connection, ids: Iterable[int]) -> None:
    """With their tasks, attempts and XComs."""
    _remove(tx, run, ("id",), zip(ids))


def remove_tasks(tx: Connection, addresses: Sequence[TaskAddress]) -> None:
    for table in (xcom, attempt, task):
        _remove(tx, table, _ADDRESS, addresses)


def remove_attempts(tx: Connection, ids: Iterable[str]) -> None:
    _remove(tx, attempt, ("id",), zip(ids))


def remove_rendered(tx: Connection, ids: Iterable[str]) -> None:
    statement = update(attempt).where(attempt.c.id == bindparam("which")).values(rendered=None)
    tx.execute(statement, [{"which": each} for each in ids])


def remove_xcoms(tx: Connection, keys: Iterable[tuple[int, str, int, str]]) -> None:
    _remove(tx, xcom, (*_ADDRESS, "key"), keys)


def remove_audit(tx: Connection, ids: Iterable[int]) -> None:
    _remove(tx, audit, ("id",), zip(ids))


def _remove(tx: Connection, table: Table, columns: Sequence[str], keys: Iterable[Sequence[Any]]) -> None:
    statement = delete(table).where(*(table.c[name] == bindparam(name) for name in columns))
    if rows := [dict(zip(columns, key, strict=True)) for key in keys]:
        tx.execute(statement, rows)
