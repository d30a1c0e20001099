"""Finding what a user named, with the nearest match when it is not there."""

from datetime import datetime

from sqlalchemy import Connection

from slipstream.engine.graph import Graph
from slipstream.model.errors import ConflictError, NotFoundError
from slipstream.model.records import AttemptRecord, BackfillOptions, DagRecord, RunRecord, TaskKey, TaskRecord
from slipstream.model.states import RUN_FINISHED, DagStatus, RunState
from slipstream.store import dags, runs, tasks


def find_dag(tx: Connection, dag_id: str) -> DagRecord:
    if dag := dags.get(tx, dag_id):
        return dag
    hint = "Some files have import errors: see `slipstream dags list-import-errors`." if dags.broken_files(tx) else ""
    raise NotFoundError("DAG", dag_id, dags.ids(tx), hint=hint)


def find_runnable_dag(tx: Connection, dag_id: str) -> DagRecord:
    dag = find_dag(tx, dag_id)
    if dag.status is DagStatus.BROKEN:
        raise ConflictError(
            f"DAG {dag_id!r} cannot run: {dag.fileloc} has an import error. See `slipstream dags list-import-errors`."
        )
    if dag.status is DagStatus.RETIRED:
        raise ConflictError(f"DAG {dag_id!r} cannot run: {dag.fileloc} no longer defines it.")
    return dag


def find_run(tx: Connection, dag_id: str, run_id: str, date: datetime | None = None) -> RunRecord:
    """`date` is what `run_id` means if it is read as a logical date."""
    if run := runs.by_run_id(tx, dag_id, run_id) or (date and runs.by_date(tx, dag_id, date)):
        return run
    find_dag(tx, dag_id)
    known = [] if date else [each.run_id for each in runs.newest(tx, dag_id, 500)]
    raise NotFoundError(f"run of {dag_id} for", run_id, known, hint=f"See `slipstream dags list-runs {dag_id}`.")


def find_task(tx: Connection, run: RunRecord, task_id: str, map_index: int = -1) -> TaskRecord:
    if stored := tasks.get(tx, run.id, task_id, map_index):
        return stored
    known = {task.task_id: task for task in tasks_of(tx, run).values()}
    if task_id not in known:
        raise NotFoundError(f"task in run {run.run_id} named", task_id, known)
    if known[task_id].map_index != map_index:
        hint = "The task is mapped, so name one of its instances." if map_index < 0 else ""
        raise NotFoundError(f"instance of {task_id} with the map index", str(map_index), hint=hint)
    return known[task_id]


def find_attempt(
    tx: Connection, run: RunRecord, task_id: str, try_number: int | None = None, map_index: int = -1
) -> AttemptRecord:
    """The latest, unless `try_number` is given."""
    attempts = {each.try_number: each for each in tasks.attempts_of(tx, run.id, task_id, map_index)}
    if not attempts:
        raise NotFoundError(f"try in run {run.run_id} of task", task_id, hint="It has had no process.")
    if try_number is not None and try_number not in attempts:
        raise NotFoundError(f"try of {task_id} numbered", str(try_number), hint=f"The latest is {max(attempts)}.")
    return attempts[try_number or max(attempts)]


def graph_of(tx: Connection, subject: DagRecord | RunRecord) -> Graph:
    """A DAG's tasks as they are now, or a run's as it ran them."""
    return Graph(dags.version_tasks(tx, subject.dag_id, subject.version))


def backfill_of(tx: Connection, run: RunRecord) -> BackfillOptions | None:
    return runs.backfill_options(tx, run.backfill_id) if run.backfill_id else None


def tasks_of(tx: Connection, run: RunRecord, *, store_new: bool = False) -> dict[TaskKey, TaskRecord]:
    """A run's tasks. Their rows are written when it starts, so for a queued run some may not be stored yet."""
    stored = {task.key: task for task in tasks.of_run(tx, run.id)}
    if run.state is not RunState.QUEUED and (stored or run.state in RUN_FINISHED):
        return stored
    dag = find_dag(tx, run.dag_id)
    expected = graph_of(tx, dag).tasks_for(run, dag.spec, backfill_of(tx, run))
    present = {task_id for task_id, _ in stored}
    new = [TaskRecord(run.id, spec.task_id, max_tries=spec.retries) for spec in expected if spec.task_id not in present]
    if store_new:
        tasks.add(tx, new)
    return stored | {task.key: task for task in new}
