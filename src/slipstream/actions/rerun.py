"""Clearing and marking. Each action can be previewed: it then returns what it would touch, and changes nothing."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions.lookup import find_dag, find_run, graph_of, tasks_of
from slipstream.actions.site import Site
from slipstream.engine.graph import Graph
from slipstream.model.clock import utcnow
from slipstream.model.notices import RunChanged
from slipstream.model.records import RunRecord, TaskRecord
from slipstream.model.states import FAILED, FINISHED, RUN_FINISHED, RunState, TaskState
from slipstream.store import inbox, runs, tasks


@dataclass(frozen=True)
class Selection:
    dag_id: str
    task_ids: Collection[str] | None = None  # None: all
    upstream: bool = False
    downstream: bool = False
    run_id: str | None = None  # one run, widened by `past` and `future`; None: every run from `start` to `end`
    past: bool = False
    future: bool = False
    start: datetime | None = None
    end: datetime | None = None
    states: Collection[TaskState | None] | None = None  # None: any


@dataclass(frozen=True)
class Touched:
    run_id: str
    task_id: str
    state: TaskState | None  # before the action
    map_index: int = -1


def clear(site: Site, selection: Selection, *, preview: bool = False, now: datetime | None = None) -> list[Touched]:
    """Make tasks run again, each with a fresh allowance of retries. Running ones are stopped first."""
    touched = []
    with site.db.read() if preview else site.action() as tx:
        graph = graph_of(tx, find_dag(tx, selection.dag_id))
        for run, _, chosen in _select(tx, selection, graph, store_new=not preview):
            touched += _touched(run, chosen)
            if not preview:
                clear_tasks(tx, run, chosen, graph, now or utcnow())
                audit.record(tx, "clear", run.dag_id, run.run_id, _names(chosen))
    return touched


def clear_tasks(tx: Connection, run: RunRecord, chosen: list[TaskRecord], graph: Graph, now: datetime) -> None:
    for task in chosen:
        spec = graph.tasks.get(task.task_id)
        task.max_tries = task.try_number + (spec.retries if spec else 0)
        _set(task, None, None, None)
        task.started_at = None
    tasks.save(tx, chosen)
    _reopen(tx, run, now)


def mark_tasks(
    site: Site, selection: Selection, state: TaskState, *, preview: bool = False, now: datetime | None = None
) -> list[Touched]:
    """Set tasks to success, failed or skipped. As in Airflow, tasks below them that had failed get to run again."""
    touched = []
    now = now or utcnow()
    with site.db.read() if preview else site.action() as tx:
        graph = graph_of(tx, find_dag(tx, selection.dag_id))
        for run, every, chosen in _select(tx, selection, graph, store_new=not preview):
            marked = [task for task in chosen if task.state is not state]
            chosen_ids = {task.task_id for task in chosen}
            below = graph.relatives((task.task_id for task in marked), downstream=True) - chosen_ids
            freed = [task for task_id, task in every.items() if task_id in below and task.state in FAILED]
            freed = [] if state is TaskState.FAILED else freed
            touched += _touched(run, marked + freed)
            if marked and not preview:
                for task in marked:
                    _set(task, state, f"It was marked {state}.", now)
                tasks.save(tx, marked)
                clear_tasks(tx, run, freed, graph, now)
                audit.record(tx, f"mark {state}", run.dag_id, run.run_id, _names(marked))
    return touched


def mark_run(
    site: Site, dag_id: str, run_id: str, state: RunState, *, preview: bool = False, now: datetime | None = None
) -> list[Touched]:
    """End a run. A success makes every task one; a failure fails running tasks and skips those that wait."""
    now = now or utcnow()
    succeeded, reason = state is RunState.SUCCESS, f"The run was marked {state}."
    with site.db.read() if preview else site.action() as tx:
        run = find_run(tx, dag_id, run_id)
        settled = {TaskState.SUCCESS, TaskState.REMOVED} if succeeded else FINISHED
        marked = [task for task in tasks_of(tx, run, store_new=not preview).values() if task.state not in settled]
        touched = _touched(run, marked)
        if preview:
            return touched
        for task in marked:
            otherwise = TaskState.FAILED if task.state is TaskState.RUNNING else TaskState.SKIPPED
            _set(task, TaskState.SUCCESS if succeeded else otherwise, reason, now)
        run.state, run.ended_at, run.reason = state, now, reason
        tasks.save(tx, marked)
        runs.save(tx, [run])
        inbox.post(tx, RunChanged(dag_id, run.id))
        audit.record(tx, f"mark run {state}", dag_id, run_id)
    return touched


def _select(
    tx: Connection, selection: Selection, graph: Graph, *, store_new: bool
) -> Iterator[tuple[RunRecord, dict[str, TaskRecord], list[TaskRecord]]]:
    """Each run that has a selected task, oldest first, with all its tasks and the selected ones."""
    wanted = selection.task_ids
    if wanted is not None:
        wanted = graph.relatives(wanted, upstream=selection.upstream, downstream=selection.downstream)
    for run in reversed(_select_runs(tx, selection)):
        every = tasks_of(tx, run, store_new=store_new)
        chosen = [
            task
            for task_id, task in every.items()
            if (wanted is None or task_id in wanted)
            and (selection.states is None or task.state in selection.states)
            and task_id in graph.tasks  # one that the DAG no longer has could not run again
        ]
        if chosen:
            yield run, every, sorted(chosen, key=lambda task: graph.position[task.task_id])


def _select_runs(tx: Connection, selection: Selection) -> list[RunRecord]:
    if selection.run_id is None:
        return runs.find(tx, selection.dag_id, start=selection.start, end=selection.end)
    run = find_run(tx, selection.dag_id, selection.run_id)
    if not (selection.past or selection.future):
        return [run]
    start, end = None if selection.past else run.date, None if selection.future else run.date
    return runs.find(tx, selection.dag_id, start=start, end=end)


def _names(chosen: list[TaskRecord]) -> str:
    return ", ".join(dict.fromkeys(task.task_id for task in chosen))


def _touched(run: RunRecord, chosen: list[TaskRecord]) -> list[Touched]:
    return [Touched(run.run_id, task.task_id, task.state, task.map_index) for task in chosen]


def _set(task: TaskRecord, state: TaskState | None, reason: str | None, ended_at: datetime | None) -> None:
    """Without its attempt id, whatever a running attempt writes from here on is refused."""
    task.state, task.reason, task.ended_at = state, reason, ended_at
    task.attempt_id = task.retry_at = task.skips = None


def _reopen(tx: Connection, run: RunRecord, now: datetime) -> None:
    if run.state in RUN_FINISHED:
        run.state, run.started_at, run.ended_at, run.reason = RunState.QUEUED, None, None, None
        run.clear_number += 1
    run.queued_at = now
    runs.save(tx, [run])
    inbox.post(tx, RunChanged(run.dag_id, run.id))
