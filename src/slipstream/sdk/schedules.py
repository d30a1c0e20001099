"""The forms that a DAG's `schedule` may take, and the built-in timetables."""

from datetime import datetime, timedelta, tzinfo
from typing import Any, NamedTuple, Self

from dateutil.relativedelta import relativedelta
from pendulum import DateTime

from slipstream.model.dag import Cron, Every, Named, Schedule, Zone
from slipstream.model.records import Interval
from slipstream.sdk import timezone as timezones
from slipstream.sdk.exceptions import AirflowTimetableInvalid, UnsupportedFeature
from slipstream.sdk.notset import NOTSET
from slipstream.timetables.ticks import to_delta

Step = timedelta | relativedelta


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

    @property
    def logical_date(self) -> DateTime:
        return self.data_interval.start


class _BuiltIn:
    schedule: Schedule


class CronDataIntervalTimetable(_BuiltIn):
    def __init__(self, cron: str, timezone: str | tzinfo) -> None:
        self.schedule = Cron(cron, timezones.zone_of(timezone), data_intervals=True)


class CronTriggerTimetable(_BuiltIn):
    def __init__(
        self, cron: str, *, timezone: str | tzinfo, interval: Step = timedelta(), run_immediately: Any = False
    ) -> None:
        self.schedule = Cron(cron, timezones.zone_of(timezone), data_intervals=False, lookback=to_delta(interval))


class DeltaDataIntervalTimetable(_BuiltIn):
    def __init__(self, delta: Step) -> None:
        self.schedule = Every(_positive(delta), data_intervals=True)


class DeltaTriggerTimetable(_BuiltIn):
    def __init__(self, delta: Step, *, interval: Step = timedelta()) -> None:
        self.schedule = Every(_positive(delta), data_intervals=False, lookback=to_delta(interval))


class NullTimetable(_BuiltIn):
    schedule = Named("never")


class OnceTimetable(_BuiltIn):
    schedule = Named("once")


class ContinuousTimetable(_BuiltIn):
    schedule = Named("continuous")


def as_schedule(given: Any, zone: Zone) -> Schedule:
    """A cron expression is checked when the file has been loaded, and not here, where every task would pay for it."""
    if given is NOTSET:
        return Named("omitted")
    if given is None:
        return Named("never")
    if isinstance(given, str):
        special = {"@once": Named("once"), "@continuous": Named("continuous")}
        return special.get(given.strip().lower()) or Cron(given.strip(), zone)
    if isinstance(given, Step):
        return Every(_positive(given))
    if type(given).__module__ == __name__ and isinstance(given, _BuiltIn):
        return given.schedule
    raise UnsupportedFeature(
        f"The schedule {given!r} is not supported. Use a cron expression, a preset, a timedelta, a built-in cron or "
        "delta timetable, or None."
    )


def _positive(step: Step) -> float | dict[str, int]:
    moment = datetime(2000, 1, 1)
    if not (step > timedelta(0) if isinstance(step, timedelta) else moment + step > moment):
        raise AirflowTimetableInvalid(f"A schedule's interval must be positive, and {step!r} is not.")
    return to_delta(step)
