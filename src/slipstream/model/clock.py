"""The one place that reads the wall clock. Decisions are handed its value."""

from datetime import UTC, datetime


def utcnow() -> datetime:
    return datetime.now(UTC)
