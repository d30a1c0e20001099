"""Starting a run by hand."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions.lookup import find_runnable_dag
from slipstream.actions.notes import write_note
from slipstream.actions.rerun import Selection, write_clear
from slipstream.actions.site import Site
from slipstream.engine.new_runs import checked_conf, manual_run
from slipstream.model.clock import utcnow
from slipstream.model.errors import ConflictError, UserError
from slipstream.model.notices import DagChanged, RunChanged
from slipstream.model.records import DagRecord, Interval, RunRecord
from slipstream.model.requests import Triggered, TriggerRun
from slipstream.model.sizes import check_name
from slipstream.model.states import FAILED, RunType
from slipstream.store import dags, inbox, runs


def trigger(
    site: Site,
    dag_id: str,
    *,
    run_id: str | None = None,
    logical_date: datetime | None = None,
    conf: Mapping[str, Any] | None = None,
    interval: Interval | None = None,
    run_after: datetime | None = None,
    note: str | None = None,
    now: datetime | None = None,
) -> RunRecord:
    """`interval` takes the place of the one that the schedule gives. The run does not start before `run_after`."""
    now = now or utcnow()
    if interval and interval.end < interval.start:
        raise UserError("The data interval ends before it starts.")
    if run_id is not None:
        check_name("run id", run_id)
        if run_id.startswith((f"{RunType.SCHEDULED}__", f"{RunType.BACKFILL_JOB}__")):
            raise UserError(f"The run id {run_id!r} starts like those that the scheduler makes. Choose another.")
    with site.action() as tx:
        dag = find_runnable_dag(tx, dag_id)
        run = manual_run(dag, run_after or now, run_id, logical_date, checked_conf(dag.spec, conf))
        run.queued_at, run.run_after = now, run_after or run.run_after
        if interval:
            run.interval_start, run.interval_end = interval.start, interval.end
        if not add_run(tx, dag, run):
            if runs.by_run_id(tx, dag_id, run.run_id):
                raise ConflictError(f"DAG {dag_id!r} already has a run {run.run_id!r}. To run it again, clear it.")
            raise ConflictError(
                f"DAG {dag_id!r} already has a run for {run.date.isoformat()}. To run it again, clear it."
            )
        inbox.post(tx, RunChanged(dag_id, run.id))
        audit.record(tx, "trigger", dag_id, run.run_id)
        if note:
            write_note(tx, run, note)
    return run


def write_trigger(tx: Connection, request: TriggerRun, now: datetime) -> Triggered:
    """For a task that starts a run. One that exists is cleared if the task asks for that, and otherwise left alone."""
    dag = find_runnable_dag(tx, request.dag_id)
    if dag.paused and request.unless_paused:
        raise ConflictError(f"DAG {dag.dag_id!r} is paused.")
    if request.run_id is not None:
        check_name("run id", request.run_id)
    run = manual_run(dag, now, request.run_id, request.logical_date, checked_conf(dag.spec, json.loads(request.conf)))
    if parent := request.like:
        run.run_type, run.run_after = parent.run_type, min(parent.run_after, now)
        run.interval_start, run.interval_end = parent.interval_start, parent.interval_end
    if add_run(tx, dag, run):
        inbox.post(tx, RunChanged(dag.dag_id, run.id))
        audit.record(tx, "trigger", dag.dag_id, run.run_id)
        return Triggered(run, created=True, paused=dag.paused)
    existing = runs.by_run_id(tx, dag.dag_id, run.run_id) or runs.by_date(tx, dag.dag_id, run.date)
    assert existing
    if request.clear:
        states = FAILED if request.clear == "failed" else None
        write_clear(tx, Selection(dag.dag_id, run_id=existing.run_id, states=states), preview=False, now=now)
    return Triggered(existing, created=False, paused=dag.paused)


def add_run(tx: Connection, dag: DagRecord, run: RunRecord) -> bool:
    """With its first run, a DAG's rules are fixed: from then on an edit of its file does not change them."""
    if dag.pinned_era is None:
        dag.pinned_era = dag.rules.era
        dags.save_progress(tx, dag)
        inbox.post(tx, DagChanged(dag.dag_id))
    return runs.add(tx, run)
