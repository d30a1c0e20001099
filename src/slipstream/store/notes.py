"""What people have written about runs and task instances."""

from collections.abc import Collection, Iterable
from datetime import datetime

from msgspec import Struct
from sqlalchemy import Connection, delete

from slipstream.model.records import UNMAPPED, TaskAddress, TaskKey
from slipstream.store.rows import Rows
from slipstream.store.web_schema import note

OF_RUN: TaskKey = ("", UNMAPPED)


class Note(Struct):
    run: int
    task_id: str
    map_index: int
    text: str
    author: str
    at: datetime


_notes = Rows(note, Note)


def replace(tx: Connection, notes: Iterable[Note]) -> None:
    """One without text removes what was there."""
    for each in notes:
        tx.execute(delete(note).filter_by(run=each.run, task_id=each.task_id, map_index=each.map_index))
        _notes.insert(tx, [each] if each.text else [])


def of_runs(tx: Connection, runs: Collection[int]) -> dict[int, Note]:
    query = _notes.select.where(note.c.run.in_(runs), note.c.task_id == OF_RUN[0])
    return {each.run: each for each in _notes.all(tx, query)}


def in_runs(tx: Connection, runs: Collection[int]) -> dict[TaskAddress, Note]:
    found = _notes.all(tx, _notes.select.where(note.c.run.in_(runs)))
    return {(each.run, each.task_id, each.map_index): each for each in found}
