"""`airflow.utils.timezone`."""

import datetime as dt
from typing import Any, cast, overload

import pendulum
from pendulum.tz.local_timezone import get_local_timezone
from pendulum.tz.timezone import FixedTimezone, Timezone

from slipstream.model.dag import Zone
from slipstream.sdk import port

utc = pendulum.UTC


def parse_timezone(name: str | int) -> Timezone | FixedTimezone:
    if isinstance(name, int):
        return FixedTimezone(name)
    return utc if name.lower() == "utc" else Timezone(name)


def default_timezone() -> Timezone | FixedTimezone:
    name = port.settings().text("core", "default_timezone")
    return get_local_timezone() if name.lower() == "system" else parse_timezone(name)


def zone_of(timezone: dt.tzinfo | str) -> Zone:
    """A time zone of any library, as plain data."""
    if isinstance(timezone, str):
        return parse_timezone(timezone).name
    for attribute in ("key", "zone"):  # zoneinfo and pendulum; pytz
        if name := getattr(timezone, attribute, None):
            return str(name)
    if "/zoneinfo/" in (path := getattr(timezone, "_filename", "")):  # dateutil
        return str(path).rpartition("/zoneinfo/")[2]
    offset = timezone.utcoffset(None)
    if offset is None:
        raise ValueError(f"The time zone {timezone!r} has no name. Use one from pendulum.timezone or zoneinfo.")
    return int(offset.total_seconds()) or "UTC"


def utcnow() -> dt.datetime:
    return dt.datetime.now(utc)


def utc_epoch() -> dt.datetime:
    return dt.datetime(1970, 1, 1, tzinfo=utc)


def is_localized(value: dt.datetime) -> bool:
    return value.utcoffset() is not None


def is_naive(value: dt.datetime) -> bool:
    return value.utcoffset() is None


def make_aware(value: dt.datetime, timezone: dt.tzinfo | None = None) -> dt.datetime:
    if is_localized(value):
        raise ValueError(f"make_aware takes a datetime without a time zone, not {value}.")
    zone = parse_timezone(zone_of(timezone)) if timezone else default_timezone()
    return zone.convert(value.replace(fold=1))  # of a repeated hour, the second pass


def make_naive(value: dt.datetime, timezone: dt.tzinfo | None = None) -> dt.datetime:
    if is_naive(value):
        raise ValueError(f"make_naive takes a datetime with a time zone, not {value}.")
    local = value.astimezone(timezone or default_timezone())
    return dt.datetime.combine(local.date(), local.time())


@overload
def coerce_datetime(value: None, tz: dt.tzinfo | None = None) -> None: ...
@overload
def coerce_datetime(value: dt.datetime, tz: dt.tzinfo | None = None) -> pendulum.DateTime: ...
def coerce_datetime(value: dt.datetime | None, tz: dt.tzinfo | None = None) -> pendulum.DateTime | None:
    if value is None:
        return None
    if is_naive(value):
        value = make_aware(value, tz)
    if value.tzinfo is dt.UTC:  # every date of a run; pendulum.instance takes ten times as long
        return pendulum.DateTime(*value.timetuple()[:6], value.microsecond, tzinfo=utc)
    return value if isinstance(value, pendulum.DateTime) else pendulum.instance(value)


@overload
def convert_to_utc(value: None) -> None: ...
@overload
def convert_to_utc(value: dt.datetime) -> pendulum.DateTime: ...
def convert_to_utc(value: dt.datetime | None) -> pendulum.DateTime | None:
    if value is None or (isinstance(value, pendulum.DateTime) and value.tzinfo is utc):
        return value
    return coerce_datetime(plain_utc(value))


def plain_utc(value: dt.datetime) -> dt.datetime:
    """A standard datetime in UTC, which is what leaves the process."""
    aware = value if is_localized(value) else make_aware(value)
    wall = dt.datetime(aware.year, aware.month, aware.day, aware.hour, aware.minute, aware.second, aware.microsecond)
    return (wall - (aware.utcoffset() or dt.timedelta())).replace(tzinfo=dt.UTC)


def datetime(*args: Any, **kwargs: Any) -> dt.datetime:
    return dt.datetime(*args, **{"tzinfo": default_timezone(), **kwargs})


def parse(string: str, timezone: Any = None, *, strict: bool = False) -> pendulum.DateTime:
    return cast(pendulum.DateTime, pendulum.parse(string, tz=timezone or default_timezone(), strict=strict))


def from_timestamp(timestamp: float, tz: Any = utc) -> pendulum.DateTime:
    return pendulum.from_timestamp(timestamp, tz=tz)
