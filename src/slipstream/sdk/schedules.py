"""The forms that a DAG's `schedule` may take: the built-in timetables, and the base of users' own."""

from collections.abc import Iterable
from datetime import datetime, timedelta, tzinfo
from typing import Any, NamedTuple, Self

from dateutil.relativedelta import relativedelta
from pendulum import DateTime

from slipstream.model.clock import utcnow
from slipstream.model.dag import Cron, Every, Interval, Listed, Named, Schedule, Window, Zone
from slipstream.model.rules import Rules
from slipstream.model.states import RunType
from slipstream.sdk import timezone as timezones
from slipstream.sdk.assets import AssetAll, BaseAsset
from slipstream.sdk.exceptions import AirflowTimetableInvalid
from slipstream.sdk.notset import NOTSET
from slipstream.timetables import timetable as plain
from slipstream.timetables.ticks import CronTicks, StepTicks, Ticks, to_delta

Step = timedelta | relativedelta

_ANY_RULES = Rules(2, "", cron_intervals=True, delta_intervals=True, catchup_by_default=True)


class DataInterval(NamedTuple):
    start: DateTime
    end: DateTime

    @classmethod
    def exact(cls, at: DateTime) -> Self:
        return cls(at, at)

    @classmethod
    def of(cls, interval: Interval) -> Self:
        return cls(timezones.coerce_datetime(interval.start), timezones.coerce_datetime(interval.end))


class TimeRestriction(NamedTuple):
    earliest: DateTime | None
    latest: DateTime | None
    catchup: bool


class DagRunInfo(NamedTuple):
    run_after: DateTime
    data_interval: DataInterval

    @classmethod
    def exact(cls, at: DateTime) -> Self:
        return cls(at, DataInterval(at, at))

    @classmethod
    def interval(cls, start: DateTime, end: DateTime) -> Self:
        return cls(end, DataInterval(start, end))

    @classmethod
    def of(cls, interval: Interval) -> Self:
        return cls(timezones.coerce_datetime(interval.due), DataInterval.of(interval))

    @property
    def logical_date(self) -> DateTime:
        return self.data_interval.start


class Timetable:
    """A subclass is asked for its coming runs whenever its DAG's file is parsed. The scheduler never runs it."""

    description = ""
    periodic = can_be_scheduled = True
    active_runs_limit: int | None = None

    @property
    def summary(self) -> str:
        return type(self).__name__

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> Self:
        return cls()

    def serialize(self) -> dict[str, Any]:
        return {}

    def validate(self) -> None:
        pass

    def infer_manual_data_interval(self, *, run_after: DateTime) -> DataInterval:
        raise NotImplementedError(f"{type(self).__name__} does not define infer_manual_data_interval.")

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        raise NotImplementedError(f"{type(self).__name__} does not define next_dagrun_info.")

    def generate_run_id(self, *, run_type: RunType, **dates: Any) -> str:
        return f"{run_type}__{(dates.get('logical_date') or dates['run_after']).isoformat()}"


class BuiltIn(Timetable):
    def __init__(self, schedule: Schedule, rules: Rules = _ANY_RULES) -> None:
        self.schedule, self._rules = schedule, rules

    @property
    def summary(self) -> str:
        return plain.schedule_text(self.schedule, self._rules)

    def infer_manual_data_interval(self, *, run_after: DateTime) -> DataInterval:
        timetable = plain.timetable_for(self.schedule, self._rules)
        return DataInterval.of(timetable.manual_interval(timezones.plain_utc(run_after)))

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last = as_interval(last_automated_data_interval) if last_automated_data_interval else None
        window = Window(*(date and timezones.plain_utc(date) for date in restriction[:2]))
        timetable = plain.timetable_for(self.schedule, self._rules)
        following = timetable.following(last, window, catchup=restriction.catchup, now=utcnow())
        return DagRunInfo.of(following) if following else None


class _Ticking(BuiltIn):
    """Users' subclasses step through the ticks with these."""

    def _ticks(self) -> Ticks:
        schedule = self.schedule
        assert isinstance(schedule, Cron | Every)
        return (
            CronTicks(schedule.expression, schedule.timezone)
            if isinstance(schedule, Cron)
            else StepTicks(schedule.delta)
        )

    def _get_next(self, current: DateTime) -> DateTime:
        return timezones.coerce_datetime(self._ticks().after(timezones.plain_utc(current)))

    def _get_prev(self, current: DateTime) -> DateTime:
        return timezones.coerce_datetime(self._ticks().before(timezones.plain_utc(current)))

    def _align_to_next(self, current: DateTime) -> DateTime:
        return timezones.coerce_datetime(self._ticks().at_or_after(timezones.plain_utc(current)))

    def _align_to_prev(self, current: DateTime) -> DateTime:
        return timezones.coerce_datetime(self._ticks().at_or_before(timezones.plain_utc(current)))


class CronMixin(_Ticking):
    def __init__(self, cron: str, timezone: str | tzinfo, **details: Any) -> None:
        zone = timezones.zone_of(timezone)
        self._expression, self._timezone = cron, timezones.parse_timezone(zone)
        super().__init__(Cron(cron, zone, **{"data_intervals": True, **details}))


class CronDataIntervalTimetable(CronMixin):
    pass


class CronTriggerTimetable(CronMixin):
    def __init__(
        self,
        cron: str,
        *,
        timezone: str | tzinfo,
        interval: Step = timedelta(),
        run_immediately: bool | timedelta | None = True,
    ) -> None:
        self._interval = interval
        super().__init__(cron, timezone, **_triggering(interval, run_immediately))


class MultipleCronTriggerTimetable(CronMixin):
    def __init__(
        self,
        cron: str,
        *more: str,
        timezone: str | tzinfo,
        interval: Step = timedelta(),
        run_immediately: bool | timedelta | None = True,
    ) -> None:
        super().__init__(cron, timezone, also=more, **_triggering(interval, run_immediately))


class DeltaDataIntervalTimetable(_Ticking):
    def __init__(self, delta: Step) -> None:
        self._delta = delta
        super().__init__(Every(_positive(delta), data_intervals=True))


class DeltaTriggerTimetable(_Ticking):
    def __init__(self, delta: Step, *, interval: Step = timedelta()) -> None:
        self._delta, self._interval = delta, interval
        super().__init__(Every(_positive(delta), data_intervals=False, lookback=to_delta(interval)))


class EventsTimetable(BuiltIn):
    def __init__(
        self,
        event_dates: Iterable[datetime],
        restrict_to_events: bool = False,
        presorted: bool = False,
        description: str | None = None,
    ) -> None:
        self.event_dates = sorted(set(event_dates))
        runs = tuple(Interval(date, date) for date in map(timezones.plain_utc, self.event_dates))
        super().__init__(Listed(description or f"{len(runs)} events", runs, manual_runs_take_last=restrict_to_events))


class NullTimetable(BuiltIn):
    def __init__(self) -> None:
        super().__init__(Named("never"))


class OnceTimetable(BuiltIn):
    def __init__(self) -> None:
        super().__init__(Named("once"))


class ContinuousTimetable(BuiltIn):
    def __init__(self) -> None:
        super().__init__(Named("continuous"))


class AssetOrTimeSchedule(Timetable):
    def __init__(self, *, timetable: Timetable, assets: Any = None, datasets: Any = None) -> None:
        self.timetable, self.asset_condition = timetable, split_schedule(assets or datasets)[1]


class AssetTriggeredTimetable(AssetOrTimeSchedule):
    def __init__(self, assets: Any = None, datasets: Any = None) -> None:
        super().__init__(timetable=NullTimetable(), assets=assets or datasets)


class UsersTimetable(plain.Timetable):
    """A user's own timetable, behind the interface of ours."""

    def __init__(self, timetable: Any, rules: Rules) -> None:
        self._timetable, self._rules = timetable, rules

    def _following(self, last: Interval | None, window: Window, catchup: bool, now: datetime) -> Interval | None:
        info = self._timetable.next_dagrun_info(
            last_automated_data_interval=DataInterval.of(last) if last else None,
            restriction=TimeRestriction(
                timezones.coerce_datetime(window.start), timezones.coerce_datetime(window.end), catchup
            ),
        )
        if info is None:
            return None
        due = timezones.plain_utc(info.run_after)
        span = as_interval(info.data_interval) if info.data_interval else Interval(due, due)
        if last and (due, span.start) <= (last.due, last.start):
            raise AirflowTimetableInvalid(
                f"{type(self._timetable).__name__} does not advance: after a run due at {last.due} came {due}."
            )
        return Interval(span.start, span.end, None if due == span.end else due, self._run_id(info))

    def manual_interval(self, moment: datetime) -> Interval:
        return as_interval(self._timetable.infer_manual_data_interval(run_after=timezones.coerce_datetime(moment)))

    def _run_id(self, info: DagRunInfo) -> str | None:
        if getattr(type(self._timetable), "generate_run_id", None) in (None, Timetable.generate_run_id):
            return None
        date = (
            {"logical_date": info.logical_date}
            if self._rules.run_ids_name_logical_date
            else {"run_after": info.run_after}
        )
        return str(
            self._timetable.generate_run_id(run_type=RunType.SCHEDULED, data_interval=info.data_interval, **date)
        )


def as_interval(dates: Iterable[datetime]) -> Interval:
    start, end = map(timezones.plain_utc, dates)
    return Interval(start, end)


def split_schedule(given: Any) -> tuple[Any, BaseAsset | None]:
    """What it says about time, and what it says about assets."""
    if isinstance(given, AssetOrTimeSchedule):
        return given.timetable, given.asset_condition
    if isinstance(given, BaseAsset):
        return None, given
    if isinstance(given, list | tuple | set):
        return None, AssetAll(*given) if given else None
    return given, None


def as_schedule(given: Any, zone: Zone) -> Schedule | None:
    """None for a user's own timetable. A cron is checked after the file has loaded, since every task would pay here."""
    if given is NOTSET:
        return Named("omitted")
    if given is None:
        return Named("never")
    if isinstance(given, str):
        special = {"@once": Named("once"), "@continuous": Named("continuous")}
        return special.get(given.strip().lower()) or Cron(given.strip(), zone)
    if isinstance(given, Step):
        return Every(_positive(given))
    if isinstance(given, BuiltIn) and type(given).__module__ == __name__:
        return given.schedule
    if not hasattr(given, "next_dagrun_info") or isinstance(given, type):
        raise AirflowTimetableInvalid(
            f"{given!r} is no schedule. Use a cron expression, a preset, a timedelta, a timetable, assets, or None."
        )
    return None


def _triggering(interval: Step, run_immediately: bool | timedelta | None) -> dict[str, Any]:
    first = run_immediately.total_seconds() if isinstance(run_immediately, timedelta) else bool(run_immediately)
    return {"data_intervals": False, "lookback": to_delta(interval), "run_immediately": first}


def _positive(step: Step) -> float | dict[str, int]:
    moment = datetime(2000, 1, 1)
    if not (step > timedelta(0) if isinstance(step, timedelta) else moment + step > moment):
        raise AirflowTimetableInvalid(f"A schedule's interval must be positive, and {step!r} is not.")
    return to_delta(step)
