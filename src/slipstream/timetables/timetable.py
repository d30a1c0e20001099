"""From a DAG's schedule to its runs."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from slipstream.model.assets import Condition, in_words
from slipstream.model.dag import Cron, Delta, Every, Listed, Named, Schedule, Window
from slipstream.model.records import Interval
from slipstream.model.rules import Rules
from slipstream.timetables.ticks import AnyTicks, CronTicks, NoMoreTicksError, StepTicks, Ticks, to_step

_EPOCH = datetime.fromtimestamp(0, UTC)
_LEAST_GRACE = timedelta(seconds=5)  # the scheduler wakes for a tick a moment after it, and must not pass it over then


class Timetable(ABC):
    """A run is an interval: its logical date is the start, and it is due at the end."""

    def following(self, last: Interval | None, window: Window, *, catchup: bool, now: datetime) -> Interval | None:
        """The run to come after `last`, or None if there will be none."""
        try:
            return self._following(last, window, catchup, now)
        except (NoMoreTicksError, OverflowError):
            return None

    def between(self, start: datetime, end: datetime) -> Iterator[Interval]:
        """The runs from `start` to `end`, both included."""
        interval = None
        while interval := self.following(interval, Window(start, end), catchup=True, now=end):
            yield interval

    def manual_interval(self, moment: datetime) -> Interval:
        return Interval(moment, moment)

    def next_tick(self, moment: datetime) -> datetime | None:
        return None

    def previous_tick(self, moment: datetime) -> datetime | None:
        return None

    @abstractmethod
    def _following(self, last: Interval | None, window: Window, catchup: bool, now: datetime) -> Interval | None: ...


class Never(Timetable):
    def _following(self, last: Interval | None, window: Window, catchup: bool, now: datetime) -> Interval | None:
        return None


class Once(Timetable):
    def _following(self, last: Interval | None, window: Window, catchup: bool, now: datetime) -> Interval | None:
        moment = window.start or now
        return Interval(moment, moment) if last is None and window.holds(moment) else None


class Continuous(Timetable):
    def _following(self, last: Interval | None, window: Window, catchup: bool, now: datetime) -> Interval | None:
        start = last.end if last else window.start or now
        end = max(start + timedelta(microseconds=1), now)
        return Interval(start, end) if window.holds(end) else None


class OneByOne(Timetable):
    def __init__(self, schedule: Listed) -> None:
        self._schedule = schedule

    def _following(self, last: Interval | None, window: Window, catchup: bool, now: datetime) -> Interval | None:
        runs = self._schedule.runs
        first = bisect_right(runs, (last.due, last.start), key=lambda run: (run.due, run.start)) if last else 0
        # A user's timetable has been told the window and whether to catch up, and has had its say on both.
        return next((run for run in runs[first:] if self._schedule.custom or window.holds(run.start)), None)

    def manual_interval(self, moment: datetime) -> Interval:
        runs = self._schedule.runs
        if not (self._schedule.manual_runs_take_last and runs):
            return Interval(moment, moment)
        return next((run for run in reversed(runs) if run.start <= moment), runs[0])


class _Ticking(Timetable):
    def __init__(self, ticks: Ticks) -> None:
        self._ticks = ticks

    def next_tick(self, moment: datetime) -> datetime | None:
        return self._ticks.after(moment)

    def previous_tick(self, moment: datetime) -> datetime | None:
        return self._ticks.before(moment)


class Intervals(_Ticking):
    """Each run covers [tick, next tick), and starts once that has passed."""

    def _following(self, last: Interval | None, window: Window, catchup: bool, now: datetime) -> Interval | None:
        ticks = self._ticks
        candidates = []
        if last:
            resume = ticks.at_or_before(last.end)
            # After an edit to a coarser schedule, that tick may already have had its run.
            candidates.append(resume if resume > last.start else ticks.after(last.start))
        if window.start and not (candidates and candidates[0] >= window.start):
            candidates.append(ticks.at_or_after(window.start))
        if not (catchup and candidates):
            candidates.append(ticks.before(ticks.latest(now, _EPOCH)))
        start = max(candidates)
        return Interval(start, ticks.after(start)) if window.holds(start) else None

    def manual_interval(self, moment: datetime) -> Interval:
        end = self._ticks.at_or_before(moment)
        return Interval(self._ticks.before(end), end)


class Triggers(_Ticking):
    """Each run starts at its tick."""

    def __init__(self, ticks: Ticks, lookback: Delta, run_immediately: bool | float) -> None:
        super().__init__(ticks)
        self._lookback, self._run_immediately = to_step(lookback), run_immediately

    def _following(self, last: Interval | None, window: Window, catchup: bool, now: datetime) -> Interval | None:
        ticks = self._ticks
        candidates = [ticks.after(last.end)] if last else []
        if window.start and not (candidates and candidates[0] >= window.start):
            candidates.append(ticks.at_or_after(window.start))
        if not candidates:
            candidates.append(self._first(now))
        elif not catchup:
            candidates.append(ticks.latest(now, last.end if last else None))
        tick = max(candidates)
        return self.manual_interval(tick) if window.holds(tick) else None

    def _first(self, now: datetime) -> datetime:
        """For a DAG with no start_date: the latest tick if that is recent enough, and otherwise the next."""
        latest = self._ticks.latest(now, None)
        if self._run_immediately is True:
            return latest
        coming = self._ticks.after(latest)
        if self._run_immediately is False:
            grace = max((coming - latest) / 10, timedelta(minutes=5))
        else:
            grace = max(timedelta(seconds=self._run_immediately), _LEAST_GRACE)
        return latest if now - latest <= grace else coming

    def manual_interval(self, moment: datetime) -> Interval:
        return Interval(moment - self._lookback, moment)


def effective_schedule(schedule: Schedule, rules: Rules) -> Schedule:
    if schedule == Named("omitted"):
        return Every(timedelta(days=1).total_seconds()) if rules.daily_by_default else Named("never")
    return schedule


def timetable_for(schedule: Schedule, rules: Rules) -> Timetable:
    ticks: Ticks
    match schedule := effective_schedule(schedule, rules):
        case Cron():
            series = [CronTicks(each, schedule.timezone) for each in (schedule.expression, *schedule.also)]
            ticks, by_rules = AnyTicks(series) if schedule.also else series[0], rules.cron_intervals
        case Listed():
            return OneByOne(schedule)
        case Every():
            ticks, by_rules = StepTicks(schedule.delta), rules.delta_intervals
        case Named("once"):
            return Once()
        case Named("continuous"):
            return Continuous()
        case _:
            return Never()
    data_intervals = by_rules if schedule.data_intervals is None else schedule.data_intervals
    run_immediately = schedule.run_immediately if isinstance(schedule, Cron) else True
    return Intervals(ticks) if data_intervals else Triggers(ticks, schedule.lookback, run_immediately)


def schedule_text(schedule: Schedule, rules: Rules, assets: Condition | None = None) -> str:
    """The schedule as its author would write it."""
    if assets:
        by_time = "" if schedule == Named("never") else f"{schedule_text(schedule, rules)}, or "
        return f"{by_time}on {in_words(assets)}"
    match schedule := effective_schedule(schedule, rules):
        case Cron():
            return ", ".join((schedule.expression, *schedule.also))
        case Listed():
            return schedule.summary
        case Every():
            return str(to_step(schedule.delta))
        case Named(name):
            return "None" if name == "never" else f"@{name}"
