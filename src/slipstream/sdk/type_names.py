"""Names that DAG code imports from Airflow only to annotate its own functions."""

from collections.abc import Callable, Collection
from datetime import timedelta
from typing import Any, Literal, ParamSpec, TypeVar

from dateutil.relativedelta import relativedelta

from slipstream.sdk.assets import BaseAsset
from slipstream.sdk.baseoperator import BaseOperator
from slipstream.sdk.notset import ArgNotSet
from slipstream.sdk.schedules import Timetable

Delta = timedelta | relativedelta
ScheduleInterval = str | Delta | None
ScheduleIntervalArg = ArgNotSet | ScheduleInterval
ScheduleArg = ScheduleIntervalArg | Timetable | BaseAsset | Collection[BaseAsset]
SLAMissCallback = Callable[[Any, str, str, list[Any], list[Any]], None]
TaskPreExecuteHook = Callable[[Any], None]
TaskPostExecuteHook = Callable[[Any, Any], None]
TimeUnit = Literal["days", "hours", "minutes", "seconds"]
FParams = ParamSpec("FParams")
FReturn = TypeVar("FReturn")
OperatorSubclass = TypeVar("OperatorSubclass", bound=BaseOperator)
