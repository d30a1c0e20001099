"""Starting a run by hand."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions.lookup import find_runnable_dag
from slipstream.actions.site import Site
from slipstream.engine.new_runs import checked_conf, manual_run
from slipstream.model.clock import utcnow
from slipstream.model.errors import ConflictError, UserError
from slipstream.model.notices import DagChanged, RunChanged
from slipstream.model.records import DagRecord, RunRecord
from slipstream.model.sizes import check_name
from slipstream.model.states import RunType
from slipstream.store import dags, inbox, runs


def trigger(
    site: Site,
    dag_id: str,
    *,
    run_id: str | None = None,
    logical_date: datetime | None = None,
    conf: Mapping[str, Any] | None = None,
    now: datetime | None = None,
) -> RunRecord:
    if run_id is not None:
        check_name("run id", run_id)
        if run_id.startswith((f"{RunType.SCHEDULED}__", f"{RunType.BACKFILL_JOB}__")):
            raise UserError(f"The run id {run_id!r} starts like those that the scheduler makes. Choose another.")
    with site.action() as tx:
        dag = find_runnable_dag(tx, dag_id)
        run = manual_run(dag, now or utcnow(), run_id, logical_date, checked_conf(dag.spec, conf))
        if not add_run(tx, dag, run):
            if runs.by_run_id(tx, dag_id, run.run_id):
                raise ConflictError(f"DAG {dag_id!r} already has a run {run.run_id!r}. To run it again, clear it.")
            raise ConflictError(
                f"DAG {dag_id!r} already has a run for {run.date.isoformat()}. To run it again, clear it."
            )
        inbox.post(tx, RunChanged(dag_id, run.id))
        audit.record(tx, "trigger", dag_id, run.run_id)
    return run


def add_run(tx: Connection, dag: DagRecord, run: RunRecord) -> bool:
    """With its first run, a DAG's rules are fixed: from then on an edit of its file does not change them."""
    if dag.pinned_era is None:
        dag.pinned_era = dag.rules.era
        dags.save_progress(tx, dag)
        inbox.post(tx, DagChanged(dag.dag_id))
    return runs.add(tx, run)
