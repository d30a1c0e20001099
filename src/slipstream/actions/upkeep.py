"""What DAGs do to the records through Airflow's ORM: setting one state and nothing else, and deleting history."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from sqlalchemy import Connection

from slipstream.actions import audit, history, rerun
from slipstream.actions.lookup import find_dag, find_task, graph_of, tasks_of
from slipstream.actions.site import Site
from slipstream.model.clock import utcnow
from slipstream.model.errors import ConflictError, UserError
from slipstream.model.notices import RunChanged
from slipstream.model.records import RunRecord, TaskAddress, TaskRecord
from slipstream.model.states import FAILED, RUN_FINISHED, SUCCEEDED, RunState, TaskState
from slipstream.store import inbox, runs, tasks, upkeep


def set_task_state(tx: Connection, address: TaskAddress, state: str | None) -> None:
    """Unlike a mark, this leaves the tasks below it, and a run that has ended, as they are."""
    if state is None:
        clear_instances(tx, [address])
        return
    if state not in SUCCEEDED | FAILED:
        raise UserError(
            f"Slipstream does not support setting a task's state to {str(state)!r}, which is the scheduler's to give. "
            "Set it to None to make the task run again."
        )
    run, (task,) = _instances(tx, address[0], [address])
    rerun.set_state(task, TaskState(state), f"It was marked {state}.", utcnow())
    tasks.save(tx, [task])
    inbox.post(tx, RunChanged(run.dag_id, run.id))
    audit.record(tx, f"mark {state}", run.dag_id, run.run_id, task.task_id)


def clear_instances(tx: Connection, addresses: Iterable[TaskAddress]) -> None:
    by_run = defaultdict(list)
    for address in addresses:
        by_run[address[0]].append(address)
    for run_id, of_run in by_run.items():
        run, chosen = _instances(tx, run_id, of_run)
        rerun.clear_tasks(tx, run, chosen, graph_of(tx, find_dag(tx, run.dag_id)), utcnow())
        audit.record(tx, "clear", run.dag_id, run.run_id, ", ".join(task.task_id for task in chosen))


def set_run_state(site: Site, tx: Connection, run_id: int, state: str) -> None:
    """`site` must join its actions to `tx`."""
    run = _run(tx, run_id)
    if state not in tuple(RunState):
        raise UserError(f"A run cannot be in the state {state!r}.")
    if state in RUN_FINISHED:
        rerun.mark_run(site, run.dag_id, run.run_id, RunState(state))
    elif run.state in RUN_FINISHED:
        history.requeue_run(site, run.dag_id, run.run_id)
    elif run.state != state:
        raise UserError(f"Slipstream does not support moving a run from {run.state} to {state}; the scheduler does.")


# Those that return attempts leave their logs, to be deleted once the transaction has been committed.


def delete_runs(tx: Connection, ids: Sequence[int]) -> list[str]:
    _check_ended(tx, ids)
    attempts = tasks.attempt_ids(tx, ids)
    upkeep.remove_runs(tx, ids)
    audit.record(tx, "delete runs", detail=str(len(ids)))
    return attempts


def delete_tasks(tx: Connection, addresses: Sequence[TaskAddress]) -> list[str]:
    _check_ended(tx, {address[0] for address in addresses})
    attempts = [attempt.id for address in addresses for attempt in tasks.attempts_of(tx, *address)]
    upkeep.remove_tasks(tx, addresses)
    audit.record(tx, "delete task instances", detail=str(len(addresses)))
    return attempts


def delete_attempts(tx: Connection, ids: list[str]) -> list[str]:
    upkeep.remove_attempts(tx, ids)
    audit.record(tx, "delete failed tries", detail=str(len(ids)))
    return ids


def delete_rendered(tx: Connection, attempt_ids: Sequence[str]) -> None:
    upkeep.remove_rendered(tx, attempt_ids)
    audit.record(tx, "delete rendered fields", detail=str(len(attempt_ids)))


def delete_xcoms(tx: Connection, keys: Sequence[tuple[int, str, int, str]]) -> None:
    upkeep.remove_xcoms(tx, keys)
    audit.record(tx, "delete XComs", detail=str(len(keys)))


def delete_audit(tx: Connection, ids: Sequence[int]) -> None:
    upkeep.remove_audit(tx, ids)
    audit.record(tx, "delete audit records", detail=str(len(ids)))


def _run(tx: Connection, run_id: int) -> RunRecord:
    if run := runs.get(tx, run_id):
        return run
    raise ConflictError("The run is not stored: it was deleted, or it is a test run.")


def _instances(tx: Connection, run_id: int, addresses: list[TaskAddress]) -> tuple[RunRecord, list[TaskRecord]]:
    run = _run(tx, run_id)
    every = tasks_of(tx, run, store_new=True)
    return run, [every.get(address[1:]) or find_task(tx, run, *address[1:]) for address in addresses]


def _check_ended(tx: Connection, run_ids: Iterable[int]) -> None:
    busy = {run.id for run in runs.unfinished(tx)} | {each.run for each in tasks.live_attempts(tx)}
    busy |= {each.run for each in tasks.owed_callbacks(tx)}
    for run_id in busy.intersection(run_ids):
        run = _run(tx, run_id)
        raise ConflictError(
            f"Run {run.run_id!r} of DAG {run.dag_id!r} has not ended, so neither it nor its tasks can be deleted. "
            "Nothing was deleted. Leave it out, or mark it failed first."
        )
