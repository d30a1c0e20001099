"""Operators that branch on the date or the time."""

import datetime as dt
from typing import Any

from slipstream.model.clock import utcnow
from slipstream.sdk import timezone
from slipstream.sdk.exceptions import AirflowException
from slipstream.sdk.operators.branch import BaseBranchOperator, Choice
from slipstream.sdk.weekday import Days, WeekDay, date_of_run

Bound = dt.datetime | dt.time | None


class _TwoWayBranch(BaseBranchOperator):
    def __init__(
        self,
        *,
        follow_task_ids_if_true: Choice,
        follow_task_ids_if_false: Choice,
        use_task_logical_date: bool = False,
        use_task_execution_date: bool = False,
        use_task_execution_day: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.follow_task_ids_if_true, self.follow_task_ids_if_false = follow_task_ids_if_true, follow_task_ids_if_false
        self.use_task_logical_date = use_task_logical_date or use_task_execution_date or use_task_execution_day

    def choose_branch(self, context: Any) -> Choice:
        return self.follow_task_ids_if_true if self._holds(context) else self.follow_task_ids_if_false

    def _holds(self, context: Any) -> bool:
        raise NotImplementedError


class BranchDayOfWeekOperator(_TwoWayBranch):
    def __init__(self, *, week_day: Days, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.week_day, self._days = week_day, WeekDay.validate_week_day(week_day)

    def _holds(self, context: Any) -> bool:
        moment = date_of_run(context) if self.use_task_logical_date else utcnow().astimezone(self.dag.timezone)
        return moment.isoweekday() in self._days


class BranchDateTimeOperator(_TwoWayBranch):
    """Both bounds are included. One without a time zone is in the DAG's."""

    def __init__(self, *, target_lower: Bound, target_upper: Bound, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if target_lower is None and target_upper is None:
            raise AirflowException(f"Task {self.task_id!r} needs a target_lower, a target_upper, or both.")
        self.target_lower, self.target_upper = target_lower, target_upper

    def _holds(self, context: Any) -> bool:
        moment = date_of_run(context) if self.use_task_logical_date else utcnow()
        bounds = target_times_as_dates(moment, self.target_lower, self.target_upper)
        lower, upper = (timezone.coerce_datetime(bound, self.dag.timezone) for bound in bounds)
        return (lower or moment) <= moment <= (upper or moment)


def target_times_as_dates(
    base_date: dt.datetime, lower: Bound, upper: Bound
) -> tuple[dt.datetime | None, dt.datetime | None]:
    """As in Airflow, a range of times that passes midnight begins on the day of `base_date` and ends on the next."""
    start, end = (
        dt.datetime.combine(base_date, each) if isinstance(each, dt.time) else each for each in (lower, upper)
    )
    if start and end and (start, end) != (lower, upper) and end < start:
        end += dt.timedelta(days=1)
    return start, end
