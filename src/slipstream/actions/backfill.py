"""Runs for past dates."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from itertools import islice
from typing import Any, Literal

from msgspec.structs import replace
from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions.lookup import find_runnable_dag, graph_of, tasks_of
from slipstream.actions.rerun import clear_tasks
from slipstream.actions.site import Site
from slipstream.actions.trigger import add_run
from slipstream.engine.new_runs import checked_conf, timetable_run
from slipstream.model.clock import utcnow
from slipstream.model.dag import Cron, Every, Listed, Named
from slipstream.model.errors import UserError
from slipstream.model.notices import RunChanged
from slipstream.model.records import BackfillOptions, DagRecord, Interval, RunRecord
from slipstream.model.sizes import MAX_BACKFILL_RUNS
from slipstream.model.states import FAILED, RUN_FINISHED, RunState, RunType
from slipstream.store import inbox, runs
from slipstream.timetables.timetable import effective_schedule, timetable_for


class Reprocess(StrEnum):
    """What to do about a date that already has a finished run."""

    NONE = "none"
    FAILED_TASKS = "failed_tasks"
    FAILED = "failed"  # all tasks of a failed run
    COMPLETED = "completed"  # all tasks, whatever the run's state


@dataclass(frozen=True)
class Planned:
    interval: Interval
    action: Literal["create", "rerun", "keep"]
    existing: RunRecord | None


@dataclass(frozen=True)
class Backfill:
    id: int | None  # None for a preview
    plan: list[Planned]


def backfill(
    site: Site,
    dag_id: str,
    start: datetime,
    end: datetime,
    options: BackfillOptions = BackfillOptions(),  # noqa: B008 (it is frozen)
    *,
    reprocess: Reprocess = Reprocess.NONE,
    conf: Mapping[str, Any] | None = None,
    listed: Listed | None = None,
    preview: bool = False,
    now: datetime | None = None,
) -> Backfill:
    """Queue a run for each logical date from `start` to `end`, both included, whose interval has passed.

    A user's own timetable is code, which only a child process may run: the caller hands in what it `listed`.
    """
    now = now or utcnow()
    with site.db.read() as tx:
        dag = find_runnable_dag(tx, dag_id)
        graph = graph_of(tx, dag)
    if options.backwards and graph.looks_at_past:
        raise UserError(f"DAG {dag_id!r} cannot be backfilled backwards: it has tasks with depends_on_past.")
    conf_text = checked_conf(dag.spec, conf)
    intervals = _intervals(dag, start, end, now, listed)  # slow for a long range, so no lock is held
    with site.db.read() if preview else site.action() as tx:
        plan = _plan(tx, dag_id, intervals, reprocess)
        if preview:
            return Backfill(None, plan)
        dag = find_runnable_dag(tx, dag_id)
        # As in Airflow, the first run does not wait for what came before the backfill.
        options = replace(options, ignore_past_until=intervals[0].start)
        options = replace(options, reprocess=reprocess.value, conf=None if conf is None else conf_text)
        backfill_id = runs.add_backfill(tx, dag_id, start, end, options, now)
        created = []
        for planned in plan:
            if planned.action == "create":
                run = timetable_run(dag, RunType.BACKFILL_JOB, planned.interval, now, conf_text)
                run.backfill_id = backfill_id
                if add_run(tx, dag, run):
                    created.append(RunChanged(dag_id, run.id))
            elif planned.action == "rerun" and planned.existing:
                run = planned.existing
                run.backfill_id, run.conf = backfill_id, run.conf if conf is None else conf_text
                again = [
                    task
                    for task in tasks_of(tx, run).values()
                    if task.task_id in graph.tasks
                    and (options.only_tasks is None or task.task_id in options.only_tasks)
                    and (reprocess is not Reprocess.FAILED_TASKS or task.state in FAILED)
                ]
                clear_tasks(tx, run, again, graph, now)
                runs.save_conf(tx, run)
        inbox.post(tx, *created)
        audit.record(tx, "backfill", dag_id, detail=f"{start.isoformat()} to {end.isoformat()}")
    return Backfill(backfill_id, plan)


def _intervals(dag: DagRecord, start: datetime, end: datetime, now: datetime, listed: Listed | None) -> list[Interval]:
    if end < start:
        raise UserError(f"The backfill ends ({end.isoformat()}) before it starts ({start.isoformat()}).")
    schedule = effective_schedule(dag.spec.schedule, dag.rules)
    if not isinstance(schedule, Cron | Every | Listed) and schedule != Named("once"):
        raise UserError(f"DAG {dag.dag_id!r} has no schedule to backfill. Use `slipstream dags trigger` with a date.")
    if isinstance(schedule, Listed) and schedule.custom and listed is None:
        raise UserError(
            f"DAG {dag.dag_id!r} has a timetable of its own. Backfill it with `slipstream backfill create`."
        )
    timetable = timetable_for(listed or schedule, dag.rules)
    found = list(islice(timetable.between(start, min(end, now)), MAX_BACKFILL_RUNS + 1))
    if len(found) > MAX_BACKFILL_RUNS:
        raise UserError(f"That range has more than {MAX_BACKFILL_RUNS:,} runs. Backfill it in parts.")
    if found := [interval for interval in found if interval.due <= now]:
        return found
    raise UserError(
        f"DAG {dag.dag_id!r} has no run that is due with a logical date from {start.isoformat()} to {end.isoformat()}."
    )


def _plan(tx: Connection, dag_id: str, intervals: list[Interval], reprocess: Reprocess) -> list[Planned]:
    stored = runs.find(tx, dag_id, start=intervals[0].start, end=intervals[-1].start)
    existing = {run.logical_date: run for run in stored}
    rerun_states = {Reprocess.NONE: set(), Reprocess.COMPLETED: RUN_FINISHED}.get(reprocess, {RunState.FAILED})
    return [
        Planned(interval, "create" if run is None else "rerun" if run.state in rerun_states else "keep", run)
        for interval in intervals
        for run in [existing.get(interval.start)]
    ]
