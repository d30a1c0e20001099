"""The SQL functions that Airflow's tables are computed with."""

import logging
import sqlite3
from datetime import UTC, datetime
from functools import cache

import msgspec

from slipstream.actions.site import Site
from slipstream.engine.new_runs import upcoming
from slipstream.model.clock import utcnow
from slipstream.model.connection import ConnectionRecord
from slipstream.model.dag import TaskSpec
from slipstream.model.errors import UserError
from slipstream.sdk import port
from slipstream.sdk.log import hide
from slipstream.store import dags
from slipstream.timetables.timetable import schedule_text

log = logging.getLogger("airflow.task")


def register(connection: sqlite3.Connection, site: Site) -> None:
    """What they look up is remembered for as long as the connection lives, which is one transaction."""

    @cache
    def unseal(kind: str, name: str, sealed: str) -> str | None:
        try:
            text = site.cipher.open(sealed, f"{kind.title()} {name!r}")
        except UserError as error:  # as in Airflow, the other rows can still be read
            log.error("%s", error)
            return None
        if kind == "variable":
            hide(port.sensitivity().in_variable(name, text))
        else:
            hide(port.sensitivity().in_connection(msgspec.json.decode(text, type=ConnectionRecord)))
        return text

    @cache
    def tasks_of(dag_id: str, version: str) -> dict[str, TaskSpec]:
        with site.db.read() as tx:
            return {task.task_id: task for task in dags.version_tasks(tx, dag_id, version)}

    @cache
    def facts_of(dag_id: str) -> dict[str, object]:
        return _dag_facts(site, dag_id)

    def task_setting(dag_id: str, version: str, task_id: str, name: str) -> str | int | None:
        return getattr(tasks_of(dag_id, version).get(task_id), name, None)

    connection.create_function("unseal", 3, unseal)
    connection.create_function("task_setting", 4, task_setting)
    connection.create_function("dag_fact", 2, lambda dag_id, name: facts_of(dag_id).get(name))  # type: ignore[arg-type,return-value]
    connection.create_function("now", 0, lambda: _as_stored(utcnow()))


def _dag_facts(site: Site, dag_id: str) -> dict[str, object]:
    with site.db.read() as tx:
        dag = dags.get(tx, dag_id)
        if dag is None:
            return {}
        parent_id, _, task_id = dag_id.rpartition(".")
        parent = dags.get(tx, parent_id)
        siblings = dags.version_tasks(tx, parent_id, parent.version) if parent else ()
    facts: dict[str, object] = {
        "is_subdag": any((task.task_id, task.operator) == (task_id, "SubDagOperator") for task in siblings),
        "max_active_runs": dag.spec.max_active_runs,
        "max_active_tasks": dag.spec.max_active_tasks,
        **dict.fromkeys(
            ("schedule_interval", "timetable_summary"), schedule_text(dag.spec.schedule, dag.rules, dag.spec.assets)
        ),
    }
    if interval := next(upcoming(dag, utcnow()), None):
        facts |= dict.fromkeys(("next_dagrun", "next_dagrun_data_interval_start"), _as_stored(interval.start))
        facts |= dict.fromkeys(("next_dagrun_create_after", "next_dagrun_data_interval_end"), _as_stored(interval.end))
    return facts


def _as_stored(moment: datetime) -> str:
    return moment.astimezone(UTC).strftime("%Y-%m-%d %H:%M:%S.%f")
