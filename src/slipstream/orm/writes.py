"""From the rows that a session has written to the actions that they stand for."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

from sqlalchemy import Connection

from slipstream.actions import dags, pools, secrets, upkeep
from slipstream.actions.logs import remove_log
from slipstream.model.connection import ConnectionRecord
from slipstream.model.records import PoolRecord, VariableRecord
from slipstream.orm.site import site, writing

Row = dict[str, Any]


class Change(NamedTuple):
    table: str
    old: Row | None
    new: Row | None


def apply(changes: list[Change]) -> None:
    """All of them, or none."""
    if not changes:
        return
    gone: dict[str, list[Row]] = defaultdict(list)
    with writing() as tx:
        for table, old, new in changes:
            if new is None and old is not None:
                gone[table].append(old)
            elif new is not None:
                _WRITERS[table](tx, old, new)
        logs = [log for table, rows in gone.items() for log in _delete(tx, table, rows)]
    for attempt_id in logs:
        remove_log(site(), attempt_id)


def _delete(tx: Connection, table: str, rows: list[Row]) -> list[str]:
    """Returns the attempts whose logs are to go too."""

    def values(*columns: str) -> list[Any]:
        return [tuple(row[each] for each in columns) if len(columns) > 1 else row[columns[0]] for row in rows]

    match table:
        case "dag_run":
            return upkeep.delete_runs(tx, values("id"))
        case "task_instance":
            return upkeep.delete_tasks(tx, values("dag_run_id", "task_id", "map_index"))
        case "task_fail":
            return upkeep.delete_attempts(tx, values("id"))
        case "rendered_task_instance_fields":
            upkeep.delete_rendered(tx, values("id"))
        case "xcom":
            upkeep.delete_xcoms(tx, values("dag_run_id", "task_id", "map_index", "key"))
        case "log":
            upkeep.delete_audit(tx, values("id"))
        case "variable":
            for key in values("key"):
                secrets.write_deletion(tx, "variable", key)
        case "connection":
            for conn_id in values("conn_id"):
                secrets.write_deletion(tx, "connection", conn_id)
        case "slot_pool":
            for name in values("pool"):
                pools.delete_pool(site(), name)
    return []


def _write_run(tx: Connection, old: Row | None, new: Row) -> None:
    if old and old["state"] != new["state"]:
        upkeep.set_run_state(site(), tx, new["id"], new["state"])


def _write_task(tx: Connection, old: Row | None, new: Row) -> None:
    if old and old["state"] != new["state"]:
        upkeep.set_task_state(tx, (new["dag_run_id"], new["task_id"], new["map_index"]), new["state"])


def _write_dag(tx: Connection, old: Row | None, new: Row) -> None:
    if old and bool(old["is_paused"]) != bool(new["is_paused"]):
        dags.write_paused(tx, new["dag_id"], paused=bool(new["is_paused"]))


def _write_variable(tx: Connection, old: Row | None, new: Row) -> None:
    value = "" if new["val"] is None else str(new["val"])
    description = new["description"] or ("" if old and old["description"] else None)  # None would keep the old one
    secrets.write_variable(site(), tx, VariableRecord(new["key"], value, description), "overwrite" if old else "fail")


def _write_connection(tx: Connection, old: Row | None, new: Row) -> None:
    record = ConnectionRecord(*(None if new[name] is None else str(new[name]) for name in _CONNECTION_FIELDS))  # type: ignore[arg-type]
    record.port = int(new["port"]) if new["port"] else None
    secrets.set_connections(site(), [record], "overwrite" if old else "fail")


def _write_pool(tx: Connection, old: Row | None, new: Row) -> None:
    pool = PoolRecord(new["pool"], int(new["slots"] or 0), new["description"] or "", bool(new["include_deferred"]))
    pools.set_pools(site(), [pool])


_CONNECTION_FIELDS = ConnectionRecord.__struct_fields__
_WRITERS: dict[str, Callable[[Connection, Row | None, Row], None]] = {
    "dag_run": _write_run,
    "task_instance": _write_task,
    "dag": _write_dag,
    "variable": _write_variable,
    "connection": _write_connection,
    "slot_pool": _write_pool,
}
