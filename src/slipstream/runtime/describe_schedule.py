"""The parts of a DAG that say when it runs and when it is late, as plain data."""

import hashlib
from datetime import datetime
from itertools import islice

import msgspec
from croniter import CroniterError

from slipstream.model.assets import AssetUpdate
from slipstream.model.clock import utcnow
from slipstream.model.dag import Cron, Deadline, Interval, Listed, Named, Schedule, Watcher
from slipstream.model.requests import GetLastScheduled
from slipstream.model.sizes import MAX_BACKFILL_RUNS
from slipstream.runtime.waiting import trigger_spec
from slipstream.sdk import port, timezone
from slipstream.sdk.dag import DAG
from slipstream.sdk.exceptions import AirflowTimetableInvalid
from slipstream.sdk.schedules import as_schedule, split_schedule
from slipstream.timetables.ticks import CronTicks, NoMoreTicksError

Span = tuple[datetime, datetime]

LONGEST_SECONDS = 100 * 365 * 86400.0  # any longer span is as good as this one, and could overflow a date
_MOST_LISTED = 200
_LISTED_AHEAD = 10


def schedule_of(dag: DAG, span: Span | None) -> Schedule:
    if dag.parent_dag:
        return Named("never")
    given = split_schedule(dag.schedule)[0]
    schedule = as_schedule(given, timezone.zone_of(dag.timezone))
    if schedule is None:
        getattr(given, "validate", lambda: None)()
        return Listed(str(getattr(given, "summary", type(given).__name__)), _coming_runs(dag, span), custom=True)
    if isinstance(schedule, Cron):
        for expression in (schedule.expression, *schedule.also):
            _check_cron(expression, schedule, dag)
    return schedule


def watchers_of(dag: DAG) -> tuple[Watcher, ...]:
    condition = split_schedule(dag.schedule)[1]
    pairs = [
        (AssetUpdate(asset.uri, asset.name), trigger_spec(watcher.trigger))
        for asset in (condition.iter_assets() if condition else ())
        for watcher in asset.watchers
    ]
    return tuple(Watcher(*pair, hashlib.sha256(msgspec.json.encode(pair)).hexdigest()[:32]) for pair in pairs)


def deadlines_of(dag: DAG) -> tuple[Deadline, ...]:
    def bounded(seconds: float) -> float:
        return max(-LONGEST_SECONDS, min(seconds, LONGEST_SECONDS))

    slas = [
        Deadline(f"sla of {task.task_id}", "run_after", bounded(task.sla.total_seconds()), task.task_id)
        for task in dag.tasks
        if task.sla
    ]
    alerts = [
        Deadline(
            name, alert.reference.field, bounded(offset + alert.interval.total_seconds()), fixed=alert.reference.fixed
        )
        for name, alert in dag.named_deadlines.items()
        if (offset := alert.reference.offset(dag.dag_id)) is not None
    ]
    return (*slas, *alerts)


def _coming_runs(dag: DAG, span: Span | None) -> tuple[Interval, ...]:
    """All that are due, up to a limit, and a few more. When they are used up the file is parsed again."""
    timetable, now = dag.make_timetable(), utcnow()
    if span:
        return tuple(islice(timetable.between(*span), MAX_BACKFILL_RUNS + 1))
    runs: list[Interval] = []
    last, window, ahead = port.ask(GetLastScheduled(dag.dag_id)), dag.window, 0
    while len(runs) < _MOST_LISTED and ahead < _LISTED_AHEAD:
        if not (last := timetable.following(last, window, catchup=dag.catchup, now=now)):
            break
        runs.append(last)
        ahead += last.due > now
    return tuple(runs)


def _check_cron(expression: str, schedule: Cron, dag: DAG) -> None:
    what = f"The schedule {expression!r} of DAG {dag.dag_id!r}"
    try:
        CronTicks(expression, schedule.timezone).after(datetime.fromisoformat("2000-01-01T00:00Z"))
    except (CroniterError, ValueError) as error:
        hint = " Write None without quotes." if expression.lower() in ("none", "@none") else ""
        raise AirflowTimetableInvalid(f"{what} is not a valid cron expression: {error}{hint}") from None
    except NoMoreTicksError:
        raise AirflowTimetableInvalid(f"{what} matches no date.") from None
