"""Changing what is recorded: deleting or requeueing a run, pausing or cancelling a backfill, and editing XComs."""

from msgspec.structs import replace

from slipstream.actions import audit
from slipstream.actions.logs import remove_log
from slipstream.actions.lookup import find_run, find_task, graph_of
from slipstream.actions.rerun import clear_tasks
from slipstream.actions.site import Site
from slipstream.model.clock import utcnow
from slipstream.model.errors import ConflictError, NotFoundError
from slipstream.model.notices import BackfillChanged, RunChanged
from slipstream.model.records import RunRecord, TaskRecord
from slipstream.model.sizes import MAX_BACKFILL_RUNS, MAX_XCOM_BYTES, check_name, check_size
from slipstream.model.states import RunState
from slipstream.store import history, inbox, runs, tasks
from slipstream.store.history import BackfillRecord


def delete_run(site: Site, dag_id: str, run_id: str) -> None:
    """With its logs. The schedule does not make it again."""
    with site.action() as tx:
        run = find_run(tx, dag_id, run_id)
        busy = {each.run for each in tasks.live_attempts(tx)} | {each.run for each in tasks.owed_callbacks(tx)}
        if run.state is RunState.RUNNING or run.id in busy:
            raise ConflictError(f"The run {run_id!r} is still running. Mark it failed, and let its tasks stop.")
        attempt_ids = tasks.attempt_ids(tx, [run.id])
        history.remove_run(tx, run.id)
        inbox.post(tx, RunChanged(dag_id, run.id))
        audit.record(tx, "delete run", dag_id, run_id)
    for attempt_id in attempt_ids:
        remove_log(site, attempt_id)


def requeue_run(site: Site, dag_id: str, run_id: str) -> None:
    """Open an ended run again, leaving its tasks as they are."""
    with site.action() as tx:
        run = find_run(tx, dag_id, run_id)
        clear_tasks(tx, run, [], graph_of(tx, run), utcnow())
        audit.record(tx, "mark run queued", dag_id, run_id)


def pause_backfill(site: Site, backfill: BackfillRecord, *, paused: bool) -> None:
    """While it is paused none of its runs starts. Those that have started go on."""
    with site.action() as tx:
        if not runs.unfinished_of_backfill(tx, backfill.id, 1):
            raise ConflictError(f"Backfill {backfill.id} has ended.")
        runs.save_backfill_options(tx, backfill.id, replace(backfill.options, paused=paused))
        inbox.post(tx, BackfillChanged(backfill.dag_id, backfill.id))
        audit.record(tx, "pause backfill" if paused else "unpause backfill", backfill.dag_id, detail=str(backfill.id))


def cancel_backfill(site: Site, backfill: BackfillRecord) -> None:
    """As in Airflow, its runs that have not started fail, and those that have go on."""
    now = utcnow()
    with site.action() as tx:
        unfinished = runs.unfinished_of_backfill(tx, backfill.id, MAX_BACKFILL_RUNS)
        queued = [run for run in unfinished if run.state is RunState.QUEUED]
        for run in queued:
            run.state, run.ended_at, run.reason = RunState.FAILED, now, "Its backfill was cancelled."
        runs.save(tx, queued)
        runs.save_backfill_options(tx, backfill.id, replace(backfill.options, paused=False))  # or a clear would hang
        inbox.post(tx, BackfillChanged(backfill.dag_id, backfill.id))
        inbox.post(tx, *(RunChanged(run.dag_id, run.id) for run in queued))
        audit.record(tx, "cancel backfill", backfill.dag_id, detail=f"{len(queued)} runs")


def write_xcom(site: Site, run: RunRecord, task: TaskRecord, key: str, value: str | None, *, new: bool) -> None:
    """Add a `new` one, or else replace one; a value of None deletes it."""
    check_name("XCom key", key)
    check_size(f"The XCom {key!r}", len(value or ""), MAX_XCOM_BYTES)
    with site.db.write() as tx:
        find_task(tx, find_run(tx, run.dag_id, run.run_id), task.task_id, task.map_index)
        existed = history.remove_xcom(tx, task, key)
        if new and existed:
            raise ConflictError(f"The XCom {key!r} already exists.")
        if not (new or existed):
            raise NotFoundError("XCom", key)
        if value is not None:
            history.add_xcom(tx, task, key, value, utcnow())
        event = "delete XCom" if value is None else "set XCom"
        audit.record(tx, event, run.dag_id, run.run_id, f"{task.task_id}: {key}")
