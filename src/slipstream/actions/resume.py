"""Resuming failed runs: what failed runs again, with what that kept from running. Successes stay."""

from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions.lookup import find_dag, find_run, graph_of, tasks_of
from slipstream.actions.rerun import Touched, clear_tasks
from slipstream.actions.site import Site
from slipstream.engine.graph import Graph
from slipstream.model.clock import utcnow
from slipstream.model.records import RunRecord, TaskRecord
from slipstream.model.states import FAILED, FINISHED, CutOff, RunState, TaskState
from slipstream.store import runs


def resume(
    site: Site,
    dag_ids: Sequence[str],
    run_ids: Sequence[str] | None = None,
    *,
    start: datetime | None = None,
    end: datetime | None = None,
    preview: bool = False,
) -> list[Touched]:
    """The named runs, or else every failed run dated from `start` to `end`: all of them, or none."""
    touched: list[Touched] = []
    with site.db.read() if preview else site.action() as tx:
        for dag_id in dag_ids:
            graph = graph_of(tx, find_dag(tx, dag_id))
            if run_ids is None:
                chosen = runs.find(tx, dag_id, start=start, end=end, state=RunState.FAILED)[::-1]
            else:
                chosen = [find_run(tx, dag_id, run_id) for run_id in dict.fromkeys(run_ids)]
            for run in chosen:
                touched += _resume_run(tx, run, graph, preview=preview)
    return touched


def _resume_run(tx: Connection, run: RunRecord, graph: Graph, *, preview: bool) -> list[Touched]:
    every = [task for task in tasks_of(tx, run).values() if task.task_id in graph.tasks]
    chosen = sorted(_to_repeat(run, every, graph), key=lambda task: (graph.position[task.task_id], task.map_index))
    touched = [Touched(run.run_id, task.task_id, task.state, task.map_index, run.dag_id) for task in chosen]
    for task in chosen:
        subdag = runs.by_run_id(tx, f"{run.dag_id}.{task.task_id}", run.run_id)
        if subdag and graph.tasks[task.task_id].operator == "SubDagOperator":
            touched += _resume_run(tx, subdag, graph_of(tx, find_dag(tx, subdag.dag_id)), preview=preview)
    if chosen and not preview:
        clear_tasks(tx, run, chosen, graph, utcnow())
        audit.record(tx, "resume", run.dag_id, run.run_id, ", ".join(dict.fromkeys(task.task_id for task in chosen)))
    return touched


def _to_repeat(run: RunRecord, every: list[TaskRecord], graph: Graph) -> list[TaskRecord]:
    skipped = [task for task in every if task.state is TaskState.SKIPPED]
    chosen = [task for task in every if task.state in FAILED]
    if run.state is RunState.FAILED:
        chosen += [task for task in skipped if (task.reason or "").startswith(tuple(CutOff))]
        chosen += [task for task in every if task.state not in FINISHED]
        chosen = chosen or skipped  # Airflow keeps no reason for the skips of a run that timed out
    task_ids = {task.task_id for task in chosen}
    below = graph.relatives(task_ids, downstream=True) - task_ids
    chosen += [task for task in skipped if task.task_id in below]  # their trigger rules are applied afresh
    # A teardown has removed what its setup made, so both run again.
    around = graph.with_setups_and_teardowns(task_ids) - task_ids
    return list({task.key: task for task in (*chosen, *(task for task in every if task.task_id in around))}.values())
