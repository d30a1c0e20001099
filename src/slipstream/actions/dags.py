"""Pausing and deleting DAGs."""

from collections.abc import Iterable

from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions.logs import remove_log
from slipstream.actions.lookup import find_dag
from slipstream.actions.site import Site
from slipstream.model.errors import ConflictError
from slipstream.model.notices import DagChanged, DagDeleted
from slipstream.store import dags, inbox, runs, tasks


def set_paused(site: Site, dag_ids: Iterable[str], *, paused: bool) -> None:
    with site.action() as tx:
        for dag_id in dag_ids:
            write_paused(tx, dag_id, paused=paused)


def write_paused(tx: Connection, dag_id: str, *, paused: bool) -> None:
    dag = find_dag(tx, dag_id)
    dag.paused = paused
    dags.put(tx, dag)
    inbox.post(tx, DagChanged(dag_id))
    audit.record(tx, "pause" if paused else "unpause", dag_id)


def delete_dag(site: Site, dag_id: str) -> int:
    """Delete a DAG's history and logs, and return how many runs it had. If its file remains, it comes back as new."""
    with site.action() as tx:
        dag = find_dag(tx, dag_id)
        if running := [each.task_id for each in tasks.live_attempts(tx) if each.dag_id == dag_id]:
            raise ConflictError(f"DAG {dag_id!r} has running tasks ({', '.join(running[:5])}). Pause it, and wait.")
        run_ids = [run.id for run in runs.find(tx, dag_id)]
        attempt_ids = tasks.attempt_ids(tx, run_ids)
        dags.remove(tx, dag_id)
        inbox.post(tx, DagDeleted(dag_id, dag.fileloc))
        audit.record(tx, "delete DAG", dag_id)
    for attempt_id in attempt_ids:
        remove_log(site, attempt_id)
    return len(run_ids)
