"""Clearing and marking. Each action can be previewed: it then returns what it would touch, and changes nothing."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions.lookup import find_dag, find_run, graph_of, tasks_of
from slipstream.actions.site import Site
from slipstream.engine.graph import Graph
from slipstream.model.clock import utcnow
from slipstream.model.dates import parse_date
from slipstream.model.errors import UserError
from slipstream.model.notices import RunChanged
from slipstream.model.records import UNMAPPED, RunRecord, TaskAddress, TaskRecord
from slipstream.model.states import FAILED, FINISHED, LIVE, RUN_FINISHED, CutOff, RunState, TaskState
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
    map_indexes: Collection[int] | None = (
        None  # only these instances of `task_ids`, and those that follow them by index
    )


@dataclass(frozen=True)
class Touched:
    run_id: str
    task_id: str
    state: TaskState | None  # before the action
    map_index: int = UNMAPPED
    dag_id: str = ""


def clear(site: Site, selection: Selection, *, preview: bool = False, now: datetime | None = None) -> list[Touched]:
    """Make tasks run again, each with a fresh allowance of retries. Running ones are stopped first."""
    with site.db.read() if preview else site.action() as tx:
        return write_clear(tx, selection, preview=preview, now=now or utcnow())


def write_clear(tx: Connection, selection: Selection, *, preview: bool, now: datetime) -> list[Touched]:
    touched: dict[Touched, None] = {}
    pending, seen = [selection], set[TaskAddress]()
    while pending:
        selection = pending.pop()
        graph = graph_of(tx, find_dag(tx, selection.dag_id))
        parts = [selection]
        if selection.task_ids is not None:
            related = graph.relatives(selection.task_ids, upstream=selection.upstream, downstream=selection.downstream)
            if extra := graph.with_setups_and_teardowns(related) - related:
                parts.append(replace(selection, task_ids=extra, upstream=False, downstream=False, map_indexes=None))
        for run, found in (each for part in parts for each in _select(tx, part, graph, store_new=not preview)):
            if chosen := [task for task in found if task.address not in seen]:
                seen.update(task.address for task in chosen)
                touched |= dict.fromkeys(_touched(run, chosen))
                pending += _elsewhere(tx, selection, run, chosen, graph)
                if not preview:
                    clear_tasks(tx, run, chosen, graph, now)
                    audit.record(tx, "clear", run.dag_id, run.run_id, _names(chosen))
    return list(touched)


def _elsewhere(
    tx: Connection, selection: Selection, run: RunRecord, chosen: list[TaskRecord], graph: Graph
) -> Iterator[Selection]:
    """What is cleared in other DAGs along with these tasks: their SubDAGs, and what their ExternalTaskMarkers name."""
    for task in chosen:
        operator = graph.tasks[task.task_id].operator
        subdag = f"{run.dag_id}.{task.task_id}"
        if operator == "SubDagOperator" and runs.by_run_id(tx, subdag, run.run_id):
            yield Selection(subdag, run_id=run.run_id, states=selection.states)
        elif operator == "ExternalTaskMarker" and (selection.downstream or selection.task_ids is None):
            for attempt in tasks.attempts_of(tx, run.id, *task.key)[-1:]:
                named = attempt.rendered or {}
                with suppress(KeyError, UserError):
                    date = parse_date(named["logical_date"], UTC)
                    dag_id = find_dag(tx, named["external_dag_id"]).dag_id
                    yield Selection(dag_id, [named["external_task_id"]], downstream=True, start=date, end=date)


def clear_tasks(tx: Connection, run: RunRecord, chosen: list[TaskRecord], graph: Graph, now: datetime) -> None:
    for task in chosen:
        spec = graph.tasks.get(task.task_id)
        task.max_tries = task.try_number + (spec.retries if spec else 0)
        set_state(task, None, None, None)
        task.started_at = task.length = None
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
        for run, chosen in _select(tx, selection, graph, store_new=not preview):
            marked = [task for task in chosen if task.state is not state]
            chosen_ids = {task.task_id for task in chosen}
            below = graph.relatives((task.task_id for task in marked), downstream=True) - chosen_ids
            freed = tasks.matching(tx, run.id, below, FAILED)
            freed = [task for task in freed if _index_is_wanted(task, selection, graph)]
            freed = [] if state is TaskState.FAILED else freed
            touched += _touched(run, marked + freed)
            if marked and not preview:
                for task in marked:
                    set_state(task, state, f"It was marked {state}.", now)
                tasks.save(tx, marked)
                clear_tasks(tx, run, freed, graph, now)
                audit.record(tx, f"mark {state}", run.dag_id, run.run_id, _names(marked))
    return touched


def mark_run(
    site: Site, dag_id: str, run_id: str, state: RunState, *, preview: bool = False, now: datetime | None = None
) -> list[Touched]:
    """End a run. A success makes every task one; a failure fails running tasks and skips those that wait."""
    now = now or utcnow()
    succeeded, reason = state is RunState.SUCCESS, f"{CutOff.MARKED} {state}."
    with site.db.read() if preview else site.action() as tx:
        run = find_run(tx, dag_id, run_id)
        settled = {TaskState.SUCCESS, TaskState.REMOVED} if succeeded else FINISHED
        marked = [task for task in tasks_of(tx, run, store_new=not preview).values() if task.state not in settled]
        touched = _touched(run, marked)
        if preview:
            return touched
        for task in marked:
            otherwise = TaskState.FAILED if task.state in LIVE else TaskState.SKIPPED
            set_state(task, TaskState.SUCCESS if succeeded else otherwise, reason, now)
        run.state, run.ended_at, run.reason = state, now, reason
        tasks.save(tx, marked)
        runs.save(tx, [run])
        inbox.post(tx, RunChanged(dag_id, run.id))
        audit.record(tx, f"mark run {state}", dag_id, run_id)
    return touched


def _select(
    tx: Connection, selection: Selection, graph: Graph, *, store_new: bool
) -> Iterator[tuple[RunRecord, list[TaskRecord]]]:
    """Each run that has selected tasks, oldest first, with those."""
    wanted = selection.task_ids
    if wanted is not None:
        wanted = graph.relatives(wanted, upstream=selection.upstream, downstream=selection.downstream)
    for run in reversed(_select_runs(tx, selection)):
        # A long history is narrowed by the database. An unfinished run may have tasks that are not stored yet.
        candidates = (
            tasks.matching(tx, run.id, wanted, selection.states)
            if run.state in RUN_FINISHED
            else tasks_of(tx, run, store_new=store_new).values()
        )
        chosen = [
            task
            for task in candidates
            if (wanted is None or task.task_id in wanted)
            and (selection.states is None or task.state in selection.states)
            and task.task_id in graph.tasks  # one that the DAG no longer has could not run again
            and _index_is_wanted(task, selection, graph)
        ]
        if chosen:
            yield run, sorted(chosen, key=lambda task: (graph.position[task.task_id], task.map_index))


def _index_is_wanted(task: TaskRecord, selection: Selection, graph: Graph) -> bool:
    if selection.map_indexes is None or task.map_index in selection.map_indexes or task.map_index == UNMAPPED:
        return True
    named = graph.tasks.keys() & set(selection.task_ids or graph.tasks)
    return not any(task.task_id == each or graph.by_index(each, task.task_id) for each in named)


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
    return [Touched(run.run_id, task.task_id, task.state, task.map_index, run.dag_id) for task in chosen]


def set_state(task: TaskRecord, state: TaskState | None, reason: str | None, ended_at: datetime | None) -> None:
    """Without its attempt id, whatever a running attempt writes from here on is refused."""
    task.state, task.reason, task.ended_at = state, reason, ended_at
    task.attempt_id = task.retry_at = task.skips = task.wait = task.blocker = None


def _reopen(tx: Connection, run: RunRecord, now: datetime) -> None:
    if run.state in RUN_FINISHED:
        run.state, run.started_at, run.ended_at, run.reason = RunState.QUEUED, None, None, None
        run.clear_number += 1
    run.queued_at = now
    runs.save(tx, [run])
    inbox.post(tx, RunChanged(run.dag_id, run.id))
