"""The runs that schedules would make, whether or not their DAGs are paused."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import Connection

from slipstream.engine.new_runs import upcoming
from slipstream.engine.waiting import why_never_due
from slipstream.model.dag import Cron, Every, Interval, Listed, Named, Schedule, Window, Zone
from slipstream.model.errors import UserError
from slipstream.model.records import DagRecord
from slipstream.model.rules import Rules
from slipstream.model.states import DagStatus
from slipstream.store.dags import version_tasks
from slipstream.timetables.timetable import effective_schedule, timetable_for

MOST_RUNS = 100_000
_MOST_OVERDUE_LISTED = 100
_WEEK = timedelta(days=7)
_MOST_SAMPLED = 7 * 24 * 12
_KEPT_FOR = timedelta(hours=6)

OwnTimetable = Callable[[DagRecord, datetime, datetime], Listed | None]


class PlannedRun(Struct):
    dag_id: str
    starts_at: datetime  # in the DAG's time zone, as the interval is
    interval_start: datetime
    interval_end: datetime
    ds: date
    overdue: bool  # it would start as soon as the DAG is unpaused
    paused: bool
    clock_change: str | None


class BusyHour(Struct):
    hour: datetime
    runs: int
    tasks: int
    dag_ids: list[str]


class Plan(Struct):
    runs: list[PlannedRun]
    hours: list[BusyHour]  # those in which runs start, in order; overdue runs are not counted
    notes: list[str]


class _Outlook(Struct):
    """One DAG's part of a plan."""

    notes: list[str]
    runs: list[PlannedRun] = []
    task_count: int = 0


class PlanMemory:
    """Stepping through thousands of crons takes seconds, so each DAG's part is kept until it changes or comes due."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[DagRecord, datetime, _Outlook]] = {}

    def recall(self, dag: DagRecord, now: datetime, work_out: Callable[[DagRecord], _Outlook]) -> _Outlook:
        if not isinstance(dag.spec.schedule, Cron):
            return work_out(dag)
        known = self._known.get(dag.dag_id)
        if known is None or known[0] != dag or known[1] <= now:
            outlook = work_out(dag)
            until = min([now + _KEPT_FOR, *(run.starts_at for run in outlook.runs if not run.overdue)])
            known = self._known[dag.dag_id] = dag, until, outlook
        return known[2]


def plan(
    tx: Connection,
    dags: Sequence[DagRecord],
    start: datetime | None,
    end: datetime | None,
    now: datetime,
    *,
    zone: tzinfo | None = UTC,
    own_timetable: OwnTimetable = lambda *_: None,
    memory: PlanMemory | None = None,
) -> Plan:
    """Runs that come due from `start` to `end`: by default a week for one DAG, and a day for several.

    Without `start`, overdue runs are included. `zone` is that of the busy hours.
    """
    lower = max(start or now, now)
    memory = None if start or end or len(dags) == 1 else memory
    if lower.year > 9000:
        raise UserError("That is too far ahead to plan.")
    end = end or lower + (_WEEK if len(dags) == 1 else timedelta(days=1))
    if start and end < start:
        raise UserError(f"The end, {end.isoformat()}, is before the start, {start.isoformat()}.")
    single = len(dags) == 1
    reach = end + _KEPT_FOR if memory else end
    planner = _Planner(tx, start, lower, reach, now, _MOST_OVERDUE_LISTED if single else 1, own_timetable)
    planned: list[PlannedRun] = []
    notes: list[str] = []
    sizes: dict[str, int] = {}
    for dag in dags:
        outlook = memory.recall(dag, now, planner.outlook) if memory else planner.outlook(dag)
        planned += [run for run in outlook.runs if run.starts_at <= end]
        if len(planned) > MOST_RUNS:
            raise UserError(f"That is more than {MOST_RUNS:,} runs. Choose a shorter span, or fewer DAGs.")
        notes += outlook.notes
        sizes[dag.dag_id] = outlook.task_count
    planned.sort(key=lambda run: (run.starts_at.timestamp(), run.dag_id))
    return Plan(planned, _busy_hours(planned, sizes, zone), notes)


@dataclass
class _Planner:
    tx: Connection
    start: datetime | None
    lower: datetime
    end: datetime
    now: datetime
    most_overdue: int
    own_timetable: OwnTimetable
    _shared: dict[str, list[Interval]] = field(default_factory=dict)  # many DAGs have the same few schedules

    def outlook(self, dag: DagRecord) -> _Outlook:
        start, lower, end, now = self.start, self.lower, self.end, self.now
        if dag.status is not DagStatus.ACTIVE:
            return _Outlook([f"{dag.dag_id} is left out: it is {dag.status}."])
        if dag.spec.schedule == Named("continuous"):
            return _Outlook([f"{dag.dag_id} is left out: it runs continuously."])
        if never := why_never_due(dag, now):
            return _Outlook([f"{dag.dag_id}: {never}"])
        notes, overdue = [], []
        if start is None or start < now:
            owed = list(islice(_due_by(upcoming(dag, now), min(now, end)), self.most_overdue))
            overdue = [each for each in owed if start is None or each.due >= start]
            if (owed or end < now) and (backlog := owed_runs(dag, now)) > 1:
                notes.append(f"{dag.dag_id} would first catch up on about {backlog:,} runs.")
        if listed := self.own_timetable(dag, lower - timedelta(days=366), end):
            dag = replace(dag, spec=replace(dag.spec, schedule=listed))
        key = repr((dag.spec.schedule, dag.rules, dag.spec.catchup, dag.spec.window, dag.last_scheduled))
        if key not in self._shared:
            ahead = (each for each in _from(dag, lower, now) if each.due >= lower and each.due > now)
            self._shared[key] = list(islice(_due_by(ahead, end), MOST_RUNS + 1))
        task_count = len(version_tasks(self.tx, dag.dag_id, dag.version)) if self._shared[key] else 0
        return _Outlook(notes, list(_described(dag, overdue + self._shared[key], now)), task_count)


def owed_runs(dag: DagRecord, now: datetime) -> int:
    """About how many runs unpausing would make at once. Past the first few, it goes by a week of the schedule."""
    first = list(islice(_due_by(upcoming(dag, now), now), 3))
    if len(first) < 3:
        return len(first)
    schedule = effective_schedule(dag.spec.schedule, dag.rules)
    if not isinstance(schedule, Cron | Every):
        return sum(1 for _ in _due_by(upcoming(dag, now), now))
    spacing = _spacing(schedule, dag.rules) if isinstance(schedule, Cron) else (first[2].due - first[0].due) / 2
    last = min(now, min(now, dag.spec.window.end or now) + (first[0].due - first[0].start))
    return max(3, 1 + (last - first[0].due) // spacing)


@lru_cache(maxsize=1024)
def _spacing(schedule: Schedule, rules: Rules) -> timedelta:
    monday = datetime(2024, 1, 1, tzinfo=UTC)
    ticks: list[datetime] = []
    for interval in islice(timetable_for(schedule, rules).between(monday, monday + 5000 * _WEEK), _MOST_SAMPLED + 1):
        ticks.append(interval.start)
        if len(ticks) > 2 and ticks[-1] - ticks[0] >= _WEEK:
            break
    return (ticks[-1] - ticks[0]) / (len(ticks) - 1) if len(ticks) > 1 else _WEEK


def _due_by(intervals: Iterator[Interval], limit: datetime) -> Iterator[Interval]:
    return takewhile(lambda interval: interval.due <= limit, intervals)


def _from(dag: DagRecord, lower: datetime, now: datetime) -> Iterator[Interval]:
    """The coming runs, having leapt to just before `lower`, which may be millions of runs away."""
    timetable, last = timetable_for(dag.spec.schedule, dag.rules), next(upcoming(dag, now), None)
    match effective_schedule(dag.spec.schedule, dag.rules):
        case Cron() if last and last.due < lower:
            last = timetable.following(last, Window(dag.spec.window.start), catchup=False, now=lower)
        case Every((float() | int()) as seconds) if last and last.due < lower:
            step = timedelta(seconds=seconds)
            leap = (lower - last.due) // step * step
            last = Interval(last.start + leap, last.end + leap)
    while last and (dag.spec.window.holds(last.start) or isinstance(dag.spec.schedule, Listed)):
        yield last
        last = timetable.following(last, dag.spec.window, catchup=True, now=now)


def _described(dag: DagRecord, intervals: list[Interval], now: datetime) -> Iterator[PlannedRun]:
    zone = _tzinfo(dag.spec.timezone)
    previous = dag.last_scheduled.due if dag.last_scheduled and intervals and intervals[0].due <= now else None
    for each in intervals:
        due, start, end = (moment.astimezone(zone) for moment in (each.due, each.start, each.end))
        before = start if start != due else (previous or each.due - timedelta(hours=1)).astimezone(zone)
        change = None
        if shift := ((due.utcoffset() or timedelta()) - (before.utcoffset() or timedelta())) / timedelta(hours=1):
            change = f"Clocks go {'forward' if shift > 0 else 'back'} {abs(shift):g} h in {zone}"
            change += f": the interval is {(each.end - each.start) / timedelta(hours=1):g} h." if start != end else "."
        yield PlannedRun(dag.dag_id, due, start, end, each.start.astimezone(UTC).date(), due <= now, dag.paused, change)
        previous = each.due


def _busy_hours(planned: list[PlannedRun], sizes: dict[str, int], zone: tzinfo | None) -> list[BusyHour]:
    by_hour: dict[float, Counter[str]] = {}  # by timestamp, since the hour that clocks repeat equals itself
    for run in planned:
        if not run.overdue:
            hour = run.starts_at.astimezone(zone).replace(minute=0, second=0, microsecond=0)
            by_hour.setdefault(hour.timestamp(), Counter())[run.dag_id] += 1
    return [
        BusyHour(
            datetime.fromtimestamp(hour, UTC).astimezone(zone),
            runs.total(),
            sum(sizes[dag_id] * count for dag_id, count in runs.items()),
            sorted(runs, key=lambda dag_id: -sizes[dag_id] * runs[dag_id]),
        )
        for hour, runs in by_hour.items()
    ]


def _tzinfo(zone: Zone) -> tzinfo:
    return ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))
