"""Sensors that wait for a time."""

import datetime as dt
import time
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from slipstream.model.clock import utcnow
from slipstream.sdk import timezone
from slipstream.sdk.sensors.base import BaseSensorOperator
from slipstream.sdk.sensors.deferrable import DeferrableSensor
from slipstream.sdk.triggers.temporal import DateTimeTrigger, TimeDeltaTrigger, as_moment
from slipstream.sdk.weekday import Days, WeekDay, date_of_run


class _MomentSensor(DeferrableSensor):
    def _target(self, context: Any) -> dt.datetime:
        raise NotImplementedError

    def poke(self, context: Any) -> bool:
        self.log.info("Waiting until %s.", target := self._target(context))
        return utcnow() > target

    def execute(self, context: Any) -> Any:
        return self._defer(context) if self.deferrable else super().execute(context)

    def _defer(self, context: Any, timeout: float | None = None) -> Any:
        self._wait_in(DateTimeTrigger(self._target(context), end_from_trigger=self.end_from_trigger), timeout)


class TimeSensor(_MomentSensor):
    """Waits for a time of the present day, in the DAG's time zone."""

    def __init__(self, *, target_time: dt.time, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_time = target_time

    @cached_property
    def target_datetime(self) -> dt.datetime:
        zone = self.dag.timezone
        return timezone.convert_to_utc(dt.datetime.combine(utcnow().astimezone(zone), self.target_time, zone))

    def _target(self, context: Any) -> dt.datetime:
        return self.target_datetime


class TimeSensorAsync(TimeSensor):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "deferrable": True})


class DateTimeSensor(_MomentSensor):
    template_fields: Sequence[str] = ("target_time",)

    def __init__(self, *, target_time: str | dt.datetime, **kwargs: Any) -> None:
        super().__init__(**{"deferrable": False, **kwargs})
        self.target_time = target_time.isoformat() if isinstance(target_time, dt.datetime) else target_time

    def _target(self, context: Any) -> dt.datetime:
        return as_moment(self.target_time)


class DateTimeSensorAsync(DateTimeSensor):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "deferrable": True})


class TimeDeltaSensor(_MomentSensor):
    """Waits until `delta` after the end of the run's data interval."""

    template_fields: Sequence[str] = ("delta",)

    def __init__(self, delta: dt.timedelta | int | str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.delta = delta

    def _target(self, context: Any) -> dt.datetime:
        base: dt.datetime = context.get("data_interval_end") or context["dag_run"].run_after
        return base + _span(self.delta)

    def _defer(self, context: Any, timeout: float | None = None) -> Any:
        return self.poke(context) or super()._defer(context, self.timeout)


class TimeDeltaSensorAsync(TimeDeltaSensor):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "deferrable": True})


class WaitSensor(DeferrableSensor):
    """Waits for a span that begins when the task does."""

    template_fields: Sequence[str] = ("time_to_wait",)

    def __init__(self, time_to_wait: dt.timedelta | int | str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.time_to_wait = time_to_wait

    def execute(self, context: Any) -> None:
        span = _span(self.time_to_wait)
        if self.deferrable:
            self._wait_in(TimeDeltaTrigger(span, end_from_trigger=True))
        time.sleep(span.total_seconds())


class DayOfWeekSensor(BaseSensorOperator):
    def __init__(
        self,
        *,
        week_day: Days,
        use_task_logical_date: bool = False,
        use_task_execution_day: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.week_day, self._days = week_day, WeekDay.validate_week_day(week_day)
        self.use_task_logical_date = use_task_logical_date or use_task_execution_day

    def poke(self, context: Any) -> bool:
        return (date_of_run(context) if self.use_task_logical_date else utcnow()).isoweekday() in self._days


def _span(value: Any) -> dt.timedelta:
    """A number, or a template that gave one, counts minutes."""
    span: dt.timedelta = dt.timedelta(minutes=float(value)) if isinstance(value, int | float | str) else value
    return span
