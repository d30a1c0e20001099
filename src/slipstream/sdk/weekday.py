"""Days of the week."""

from collections.abc import Iterable
from datetime import datetime
from enum import IntEnum
from typing import Any

from slipstream.model.errors import did_you_mean


class WeekDay(IntEnum):
    MONDAY = 1
    TUESDAY = 2
    WEDNESDAY = 3
    THURSDAY = 4
    FRIDAY = 5
    SATURDAY = 6
    SUNDAY = 7

    @classmethod
    def get_weekday_number(cls, week_day_str: str) -> "WeekDay":
        name = str(week_day_str).upper()
        if name not in cls.__members__:
            raise AttributeError(f"{week_day_str!r} is no day of the week.{did_you_mean(name, cls.__members__)}")
        return cls[name]

    @classmethod
    def convert(cls, day: "str | WeekDay") -> "WeekDay":
        return day if isinstance(day, WeekDay) else cls.get_weekday_number(day)

    @classmethod
    def validate_week_day(cls, week_day: "Days") -> set[int]:
        return {cls.convert(day) for day in ([week_day] if isinstance(week_day, str | int) else week_day)}


Days = str | WeekDay | Iterable[str | WeekDay]


def date_of_run(context: Any) -> datetime:
    """What `use_task_logical_date` goes by. Under Airflow 3 rules a run may have no logical date."""
    date: datetime = context.get("logical_date") or context["dag_run"].run_after
    return date
