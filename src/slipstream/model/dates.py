"""Dates as people type them."""

import re
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from slipstream.model.errors import UserError
from slipstream.model.settings import Settings

_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[ T]+(\d\d?)(?=:))?")


def default_zone(settings: Settings) -> tzinfo | None:
    """None stands for the system's."""
    name = settings.text("core", "default_timezone")
    try:
        return {"system": None, "utc": UTC}[name.lower()] if name.lower() in ("system", "utc") else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise UserError(f"The setting [core] default_timezone is {name!r}, which is no known time zone.") from None


def parse_date(text: str, zone: tzinfo | None) -> datetime:
    """In UTC. The year must come first, since 01/02/2024 could be either of two days."""

    def padded(match: re.Match[str]) -> str:
        return f"{match[1]}-{match[2]:0>2}-{match[3]:0>2}" + (f"T{match[4]:0>2}" if match[4] else "")

    try:
        moment = datetime.fromisoformat(_YEAR_FIRST.sub(padded, text.strip().upper(), count=1))
        return (moment if moment.tzinfo else moment.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UserError(f"{text!r} is not a date. Write it like 2024-01-31 or 2024-01-31T06:00:00+01:00.") from None
