"""Counts of what is under way. Each uses an index, so its cost does not grow with history."""

from sqlalchemy import Connection, func, select

from slipstream.model.states import FINISHED, RUN_FINISHED, DagStatus, RunState, TaskState
from slipstream.store.schema import dag, dag_file, run, task
from slipstream.store.web_schema import not_a_success


def dags(tx: Connection) -> dict[str, int]:
    counts = dict.fromkeys([*DagStatus, "paused"], 0)
    for status, paused, count in tx.execute(
        select(dag.c.status, dag.c.paused, func.count()).group_by(dag.c.status, dag.c.paused)
    ):
        counts["paused" if paused and status is DagStatus.ACTIVE else status] += count
    return counts


def import_errors(tx: Connection) -> int:
    return tx.execute(select(func.count()).where(dag_file.c.error.is_not(None))).scalar_one()


def unfinished_runs(tx: Connection) -> dict[str, int]:
    zeros: dict[str, int] = {state: 0 for state in RunState if state not in RUN_FINISHED}
    query = select(run.c.state, func.count()).where(run.c.state.in_(zeros)).group_by(run.c.state)
    return zeros | dict(tx.execute(query).all())


def unfinished_tasks(tx: Connection) -> dict[str, int]:
    zeros: dict[str, int] = {state: 0 for state in TaskState if state not in FINISHED}
    query = select(task.c.state, func.count()).where(not_a_success, task.c.state.in_(zeros)).group_by(task.c.state)
    return zeros | dict(tx.execute(query).all())
