"""Series of instants: those of a cron expression in a time zone, or those a fixed step apart."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import copy
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta, weekday

from slipstream.model.dag import Delta, Zone

if TYPE_CHECKING:
    from croniter import croniter

PRESETS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
}

_INSTANT = timedelta(microseconds=1)
_LONGEST_SHIFT = timedelta(hours=3)


class NoMoreTicksError(Exception):
    """The series has ended, or has left the years that a datetime can hold."""


class Ticks(ABC):
    @abstractmethod
    def after(self, moment: datetime) -> datetime: ...

    @abstractmethod
    def before(self, moment: datetime) -> datetime: ...

    def at_or_after(self, moment: datetime) -> datetime:
        return self.after(moment - _INSTANT)

    def at_or_before(self, moment: datetime) -> datetime:
        return self.before(moment + _INSTANT)

    def latest(self, now: datetime, anchor: datetime | None) -> datetime:
        """The last tick up to `now`. A series without fixed ticks counts its steps from `anchor`."""
        return self.at_or_before(now)


class CronTicks(Ticks):
    """Clock changes are treated as Airflow treats them.

    An expression that fires in every hour follows real time: it fires in both passes of a repeated hour, and not in a
    skipped one. Any other fires once per wall-clock time: in the second pass, or moved forward by the skipped span.
    """

    def __init__(self, expression: str, zone: Zone) -> None:
        self._expression = PRESETS.get(expression.lower(), expression)
        self._zone = to_tzinfo(zone)
        self._every_hour = _parsed(self._expression).expanded[1] == ["*"]

    def after(self, moment: datetime) -> datetime:
        return self._nearest(moment, 1)

    def before(self, moment: datetime) -> datetime:
        return self._nearest(moment, -1)

    def _nearest(self, moment: datetime, sign: int) -> datetime:
        # Near a clock change, wall times do not come in the order of their instants. So start from the furthest wall
        # time that could still lie on the wanted side, and go on until none could beat the best found.
        nearer, further = (min, max) if sign > 0 else (max, min)
        wall = nearer(self._walls_around(moment))
        if wall.microsecond:  # croniter counts in float seconds
            wall = wall.replace(microsecond=0) + timedelta(seconds=sign < 0)
        best = None
        while best is None or (further(self._walls_around(best)) - wall) * sign > timedelta(0):
            try:
                wall = _next_wall(self._expression, wall, sign)
            except ValueError:  # as are all of croniter's errors
                if best is None:
                    raise NoMoreTicksError from None
                break
            for instant in self._instants(wall):
                if (instant - moment) * sign > timedelta(0):
                    best = nearer(instant, best or instant)
        return best

    def _walls_around(self, moment: datetime) -> list[datetime]:
        """How `moment` reads under each UTC offset that is in force near it."""
        nearby = (moment - _LONGEST_SHIFT, moment + _LONGEST_SHIFT)
        naive = moment.replace(tzinfo=None)
        return [naive + (each.astimezone(self._zone).utcoffset() or timedelta(0)) for each in nearby]

    def _instants(self, wall: datetime) -> list[datetime]:
        first, second = (wall.replace(tzinfo=self._zone, fold=fold).astimezone(UTC) for fold in (0, 1))
        if not self._every_hour:
            return [max(first, second)]
        return [] if second < first else [first, second]  # the folds of a skipped time come out reversed


class AnyTicks(Ticks):
    """The ticks of several series together."""

    def __init__(self, series: Sequence[Ticks]) -> None:
        self._series = series

    def after(self, moment: datetime) -> datetime:
        return min(each.after(moment) for each in self._series)

    def before(self, moment: datetime) -> datetime:
        return max(each.before(moment) for each in self._series)


class StepTicks(Ticks):
    """Any instant can be a tick; the next is one step later, counted in UTC."""

    def __init__(self, delta: Delta) -> None:
        self._step = to_step(delta)

    def after(self, moment: datetime) -> datetime:
        try:
            following = moment + self._step
        except (OverflowError, ValueError):
            raise NoMoreTicksError from None
        if following <= moment:  # a relativedelta with absolute fields can stand still
            raise NoMoreTicksError
        return following

    def before(self, moment: datetime) -> datetime:
        try:
            return moment - self._step
        except (OverflowError, ValueError):
            raise NoMoreTicksError from None

    def at_or_after(self, moment: datetime) -> datetime:
        return moment

    def at_or_before(self, moment: datetime) -> datetime:
        return moment

    def latest(self, now: datetime, anchor: datetime | None) -> datetime:
        if anchor is None or anchor > now:
            return now
        step = self._step
        if isinstance(step, relativedelta):  # Airflow's rounding: a month has 30 days
            days = step.years * 365 + step.months * 30 + step.days
            step = timedelta(days=days, hours=step.hours, minutes=step.minutes, seconds=step.seconds)
        return now - (now - anchor) % step if step else now


@lru_cache(maxsize=1024)
def _parsed(expression: str) -> "croniter":
    from croniter import croniter  # most commands, and workers, never need it

    return croniter(expression)


@lru_cache(maxsize=256)  # thousands of DAGs may share an expression, and ask about the same moment
def _next_wall(expression: str, wall: datetime, sign: int) -> datetime:
    cron = copy(_parsed(expression))  # it remembers its place, and threads may share it
    return (cron.get_next if sign > 0 else cron.get_prev)(datetime, wall)


@lru_cache(maxsize=256)
def to_tzinfo(zone: Zone) -> tzinfo:
    return ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))


def to_step(delta: Delta) -> timedelta | relativedelta:
    if not isinstance(delta, dict):
        return timedelta(seconds=delta)
    fields = dict(delta)
    day = weekday(fields.pop("weekday"), fields.pop("weekday_n", 1)) if "weekday" in fields else None
    return relativedelta(weekday=day, **fields)  # type: ignore[arg-type]


def to_delta(step: timedelta | relativedelta) -> Delta:
    if isinstance(step, timedelta):
        return step.total_seconds()
    step = step.normalized()
    fields = {name: value for name, value in vars(step).items() if name[0] != "_" and isinstance(value, int)}
    if step.weekday:
        fields |= {"weekday": step.weekday.weekday, "weekday_n": step.weekday.n or 1}
    return {name: value for name, value in fields.items() if value or not name.endswith("s")}
