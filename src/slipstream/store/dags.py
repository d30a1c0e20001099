"""DAG files, the DAGs that they define, and the versions of those."""

from datetime import datetime

from msgspec import Struct
from sqlalchemy import Connection, bindparam, delete, insert, select, update

from slipstream.model.dag import ParsedDag, TaskSpec
from slipstream.model.jobs import Footprint
from slipstream.model.records import DagRecord
from slipstream.store.rows import Rows
from slipstream.store.schema import dag, dag_file, dag_version


class FileRecord(Struct):
    fileloc: str
    error: str | None
    footprint: Footprint
    changed_at: datetime


_dags = Rows(dag, DagRecord)
_files = Rows(dag_file, FileRecord, key="fileloc")
_by_id = _dags.select.where(dag.c.dag_id == bindparam("dag_id"))
_by_file = _dags.select.where(dag.c.fileloc == bindparam("fileloc"))
_ids_by_file = select(dag.c.dag_id).where(dag.c.fileloc == bindparam("fileloc"))
_file = _files.select.where(dag_file.c.fileloc == bindparam("fileloc"))
_is_version = (dag_version.c.dag_id == bindparam("dag_id"), dag_version.c.version == bindparam("version"))
_has_version = select(dag_version.c.version).where(*_is_version)
_version_tasks = select(dag_version.c.tasks).where(*_is_version)
_add_version = insert(dag_version)
_progress = update(dag).where(dag.c.dag_id == bindparam("which"))


def get(tx: Connection, dag_id: str) -> DagRecord | None:
    return _dags.first(tx, _by_id, {"dag_id": dag_id})


def every(tx: Connection) -> list[DagRecord]:
    return _dags.all(tx, _dags.select.order_by(dag.c.dag_id))


def ids(tx: Connection) -> list[str]:
    return list(tx.scalars(select(dag.c.dag_id)))


def in_file(tx: Connection, fileloc: str) -> list[DagRecord]:
    return _dags.all(tx, _by_file, {"fileloc": fileloc})


def ids_in_file(tx: Connection, fileloc: str) -> list[str]:
    return list(tx.scalars(_ids_by_file, {"fileloc": fileloc}))


def put(tx: Connection, record: DagRecord) -> None:
    _dags.put(tx, record)


def save_progress(tx: Connection, record: DagRecord) -> None:
    """Only what making a run changes, since a DAG's spec can be large."""
    changes = {"last_scheduled": record.last_scheduled, "pinned_era": record.pinned_era}
    tx.execute(_progress, {"which": record.dag_id, **changes})


def remove(tx: Connection, dag_id: str) -> None:
    """With its versions, runs, tasks, attempts and XComs."""
    tx.execute(delete(dag).where(dag.c.dag_id == dag_id))


def add_version(tx: Connection, parsed: ParsedDag, now: datetime) -> None:
    key = {"dag_id": parsed.spec.dag_id, "version": parsed.version}
    if tx.scalar(_has_version, key) is None:
        tx.execute(_add_version, {**key, "tasks": parsed.tasks, "created_at": now})


def version_tasks(tx: Connection, dag_id: str, version: str) -> tuple[TaskSpec, ...]:
    tasks: tuple[TaskSpec, ...] = tx.execute(_version_tasks, {"dag_id": dag_id, "version": version}).scalar_one()
    return tasks


def get_file(tx: Connection, fileloc: str) -> FileRecord | None:
    return _files.first(tx, _file, {"fileloc": fileloc})


def files(tx: Connection) -> list[FileRecord]:
    return _files.all(tx, _files.select.order_by(dag_file.c.fileloc))


def broken_files(tx: Connection) -> list[FileRecord]:
    return _files.all(tx, _files.select.where(dag_file.c.error.is_not(None)).order_by(dag_file.c.fileloc))


def put_file(tx: Connection, record: FileRecord) -> None:
    _files.put(tx, record)


def remove_file(tx: Connection, fileloc: str) -> None:
    tx.execute(delete(dag_file).where(dag_file.c.fileloc == fileloc))
