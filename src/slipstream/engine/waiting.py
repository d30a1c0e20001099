"""Why a DAG, a run or a task is not moving, in a sentence, from what is stored."""

from collections.abc import Container
from datetime import datetime

from slipstream.engine.graph import Graph
from slipstream.engine.new_runs import upcoming
from slipstream.engine.node import sources_of
from slipstream.model.assets import Condition, in_words
from slipstream.model.dag import Named
from slipstream.model.records import BackfillOptions, DagRecord, RunRecord, TaskRecord
from slipstream.model.states import FINISHED, LIVE, PARKED, RUN_FINISHED, DagStatus, RunState, TaskState
from slipstream.model.waits import Blocker
from slipstream.timetables.timetable import effective_schedule

NO_SCHEDULER = "No scheduler is running. Start one with `slipstream standalone`."


def why_held(dag: DagRecord, *, scheduler_alive: bool, backfill: BackfillOptions | None = None) -> str | None:
    """What keeps everything of this DAG from starting."""
    if dag.status is DagStatus.RETIRED:
        return "No file defines this DAG any more."
    if dag.status is DagStatus.BROKEN:
        return "Its file has an import error. See `slipstream dags list-import-errors`."
    if dag.paused and not (backfill and backfill.runs_while_paused):
        return f"The DAG is paused. Start it with `slipstream dags unpause {dag.dag_id}`."
    return None if scheduler_alive else NO_SCHEDULER


def why_never_due(dag: DagRecord, now: datetime) -> str | None:
    """Set for a DAG that looks scheduled, but whose first run recedes as fast as it is approached."""
    following = next(upcoming(dag, now), None) if dag.spec.start_moves else None
    start = dag.spec.window.start
    if following and start and following.due > now and following.start >= start:
        return (
            "It will never come due: its start_date is computed from the current time, so its next run moves away "
            "each time the file is read. Give it a fixed start_date."
        )
    return None


def why_no_new_run(dag: DagRecord, now: datetime, held: str | None, awaited: Condition | None = None) -> str:
    """`awaited` is the part of its condition on assets that is not met yet."""
    if dag.spec.parent_dag:
        return held or f"It is a SubDAG, and runs when its task in {dag.spec.parent_dag} does."
    if not dag.rules.scheduled:
        return held or "It runs only when triggered, since [scheduler] use_job_schedule is False."
    if dag.spec.assets and dag.spec.schedule == Named("never"):
        full = f"Its assets are updated, and it waits for runs to end: max_active_runs is {dag.spec.max_active_runs}."
        return held or (f"It waits for an update of {in_words(awaited)}." if awaited else full)
    if effective_schedule(dag.spec.schedule, dag.rules) == Named("never"):
        return held or "It has no schedule, and runs only when triggered."
    following = next(upcoming(dag, now), None)
    if following is None:
        return held or "Its schedule has no more runs."
    if reason := why_never_due(dag, now) or held:
        return reason
    if following.due > now:
        return f"The next run starts at {following.due.isoformat()}, with logical date {following.start.isoformat()}."
    return f"The next run is due, and waits for others to end: max_active_runs is {dag.spec.max_active_runs}."


def limit_on_run(run: RunRecord, dag: DagRecord, now: datetime, backfill: BackfillOptions | None) -> int | None:
    """The max_active_runs that keeps a run queued, in a DAG that nothing holds. None: something else does."""
    if run.state is not RunState.QUEUED or run.earliest_start > now or (backfill and backfill.paused):
        return None
    return (backfill and backfill.max_active_runs) or dag.spec.max_active_runs


def limit_on_task(task: TaskRecord) -> Blocker | None:
    return task.blocker if task.state is TaskState.SCHEDULED else None


def own_reason(task: TaskRecord) -> str | None:
    """What the task's record says, whatever holds its run."""
    return _why_blocked(blocker) if (blocker := limit_on_task(task)) else task.reason


def why_run(run: RunRecord, dag: DagRecord, now: datetime, held: str | None, backfill: BackfillOptions | None) -> str:
    if run.state in RUN_FINISHED:
        return run.reason or ""
    if held or run.state is RunState.RUNNING:
        return held or ""
    if backfill and backfill.paused:
        return "Its backfill is paused."
    if (limit := limit_on_run(run, dag, now, backfill)) is None:
        return f"It is not due until {run.earliest_start.isoformat()}."
    return f"Waits for other runs to end: max_active_runs is {limit}."


def why_task(task: TaskRecord, unfinished: Container[str], graph: Graph, run_reason: str) -> str:
    """`unfinished` are the ids of its run's unfinished tasks, and `run_reason` is what `why_run` says of that run."""
    if task.state in FINISHED or task.state in LIVE:
        return task.reason or ""
    if task.retry_at:
        return f"The next try is at {task.retry_at.isoformat(timespec='seconds')}. {task.reason or ''}".strip()
    if task.state in PARKED and task.wait and not task.wait.ended:
        until = (
            f" At the latest it goes on at {task.wait.until.isoformat(timespec='seconds')}." if task.wait.until else ""
        )
        return f"{task.reason}{until}"
    if reason := run_reason or own_reason(task):
        return reason
    parents = graph.upstream.get(task.task_id, [])
    spec = graph.tasks.get(task.task_id)
    others = (*spec.setups, *(sources_of(spec.length) if spec.length else ())) if spec else ()
    pending = [name for name in dict.fromkeys((*parents, *others)) if name in unfinished]
    if not pending:
        return "It is about to start."
    more = f" and {len(pending) - 3} more" if len(pending) > 3 else ""
    return f"Waits for {', '.join(pending[:3])}{more}."


def _why_blocked(blocker: Blocker) -> str:
    size, pool, needed = blocker.size, blocker.pool, blocker.needed
    if blocker.kind == "parallelism":
        return f"Waits for one of the {size} slots of [core] parallelism."
    if blocker.kind == "instance":
        return "Waits for the process of its earlier try to end."
    if blocker.kind != "pool":
        return f"Waits for other tasks to end: {blocker.kind} is {size}."
    if size is None:
        return f"Its pool {pool!r} does not exist. Create it with `slipstream pools set`."
    if needed > size:
        return f"Needs {needed} of the slots of pool {pool!r}, which has only {size}."
    return f"Waits for {needed} of the {size} slots of pool {pool!r} to be free."
