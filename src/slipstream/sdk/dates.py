"""`airflow.utils.dates`."""

import datetime as dt
from collections.abc import Collection
from typing import Any

from dateutil.relativedelta import relativedelta

from slipstream.sdk import timezone
from slipstream.timetables.ticks import PRESETS, CronTicks, StepTicks, Ticks, to_delta

cron_presets = PRESETS

_SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400}


def days_ago(n: float, hour: int = 0, minute: int = 0, second: int = 0, microsecond: int = 0) -> dt.datetime:
    today = dt.datetime.now(timezone.default_timezone())
    return today.replace(hour=hour, minute=minute, second=second, microsecond=microsecond) - dt.timedelta(days=n)


def parse_execution_date(execution_date_str: str) -> dt.datetime:
    return timezone.parse(execution_date_str)


def date_range(
    start_date: dt.datetime,
    end_date: dt.datetime | None = None,
    num: int | None = None,
    delta: str | dt.timedelta | relativedelta | None = None,
) -> list[dt.datetime]:
    """From `start_date`, either up to `end_date` or `num` dates; a negative `num` goes back in time."""
    if end_date and num:
        raise ValueError("date_range takes end_date or num, not both.")
    if not delta:
        return []
    ticks = _ticks(delta, start_date)
    step = ticks.before if num and num < 0 else ticks.after
    last = timezone.plain_utc(end_date or timezone.utcnow())
    found: list[dt.datetime] = []
    moment = timezone.plain_utc(start_date)
    while len(found) < abs(num) if num else moment <= last:
        found.append(moment.astimezone(start_date.tzinfo or timezone.default_timezone()))
        moment = step(moment)
    return sorted(found)


def round_time(dt: Any, delta: Any, start_date: Any = None) -> Any:
    """The time nearest to `dt` that is a whole number of steps after `start_date`."""
    if isinstance(delta, str):
        return _ticks(delta, dt).at_or_before(timezone.plain_utc(dt))
    start_date = start_date or dt.min.replace(tzinfo=dt.tzinfo)
    steps = 0
    while (rest := (dt - (start_date + delta * steps)) // (start_date + delta * 2 - start_date)) > 0:
        steps += rest
    candidates = (start_date + delta * each for each in range(steps + 2, steps - 1, -1))
    return min(candidates, key=lambda candidate: abs(candidate - dt))


def infer_time_unit(time_seconds_arr: Collection[float]) -> str:
    longest = max(time_seconds_arr, default=3 * 3600)
    return next((unit for unit in ("days", "hours", "minutes") if longest > 2 * _SECONDS[unit]), "seconds")


def scale_time_units(time_seconds_arr: Collection[float], unit: str) -> list[float]:
    return [seconds / _SECONDS[unit] for seconds in time_seconds_arr]


def datetime_to_nano(datetime: dt.datetime | None) -> int | None:
    return int(datetime.timestamp() * 1e9) if datetime else None


def _ticks(delta: str | dt.timedelta | relativedelta, moment: dt.datetime) -> Ticks:
    if isinstance(delta, str):
        return CronTicks(delta, timezone.zone_of(moment.tzinfo or timezone.default_timezone()))
    return StepTicks(to_delta(abs(delta) if isinstance(delta, dt.timedelta) else delta))
