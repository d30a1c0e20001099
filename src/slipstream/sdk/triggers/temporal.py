"""Triggers that fire at a time."""

import datetime as dt
from collections.abc import AsyncIterator
from typing import Any

from pendulum import DateTime

from slipstream.model.clock import utcnow
from slipstream.sdk import timezone
from slipstream.sdk.triggers.base import BaseTrigger, TaskSuccessEvent, TriggerEvent

_LONGEST_SLEEP = 60  # seconds; a sleep does not notice that the clock was set


def as_moment(value: dt.datetime | str) -> DateTime:
    if not isinstance(value, dt.datetime | str):
        raise TypeError(f"A target_time must be a datetime, or text that names one, not {value!r}.")
    return timezone.convert_to_utc(timezone.parse(value) if isinstance(value, str) else value)


class DateTimeTrigger(BaseTrigger):
    def __init__(
        self,
        moment: dt.datetime | None = None,
        *,
        target_time: dt.datetime | str | None = None,
        end_from_trigger: bool = False,
    ) -> None:
        super().__init__()
        if target_time is not None:
            moment = as_moment(target_time)
        if not isinstance(moment, dt.datetime):
            raise TypeError(f"The moment of a DateTimeTrigger must be a datetime, not {moment!r}.")
        if timezone.is_naive(moment):
            raise ValueError(f"The moment of a DateTimeTrigger needs a time zone, and {moment} has none.")
        self.moment, self.end_from_trigger = timezone.convert_to_utc(moment), end_from_trigger

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"moment": self.moment, "end_from_trigger": self.end_from_trigger}
        return "airflow.triggers.temporal.DateTimeTrigger", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio  # slow to import, and a task that only builds the trigger has no use for it

        while (remaining := self.moment.timestamp() - utcnow().timestamp()) > 0:
            await asyncio.sleep(min(remaining, _LONGEST_SLEEP))
        yield TaskSuccessEvent() if self.end_from_trigger else TriggerEvent(self.moment)


class TimeDeltaTrigger(DateTimeTrigger):
    def __init__(self, delta: dt.timedelta, *, end_from_trigger: bool = False) -> None:
        super().__init__(utcnow() + delta, end_from_trigger=end_from_trigger)
