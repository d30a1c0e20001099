"""Deadline alerts."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from slipstream.model.requests import GetDurations
from slipstream.sdk import port, timezone
from slipstream.sdk.exceptions import UnsupportedFeature
from slipstream.sdk.helpers import import_string


@dataclass(frozen=True)
class Reference:
    field: Literal["logical_date", "queued_at"]
    fixed: datetime | None = None

    def offset(self, dag_id: str) -> float | None:
        """The seconds to add to the field, or None if there is no deadline yet."""
        return 0.0


@dataclass(frozen=True, kw_only=True)
class AverageRuntime(Reference):
    max_runs: int
    min_runs: int

    def offset(self, dag_id: str) -> float | None:
        durations = port.ask(GetDurations(dag_id, self.max_runs)) or []
        return sum(durations) / len(durations) if len(durations) >= self.min_runs else None


class DeadlineReference:
    DAGRUN_LOGICAL_DATE = Reference("logical_date")
    DAGRUN_QUEUED_AT = Reference("queued_at")

    @staticmethod
    def FIXED_DATETIME(datetime: datetime) -> Reference:
        return Reference("queued_at", timezone.plain_utc(datetime))

    @staticmethod
    def AVERAGE_RUNTIME(max_runs: int = 0, min_runs: int | None = None) -> Reference:
        max_runs = max_runs or 10
        min_runs = max_runs if min_runs is None else min_runs
        if not (isinstance(max_runs, int) and 1 <= min_runs <= max_runs):
            raise ValueError(f"AVERAGE_RUNTIME needs 1 <= min_runs <= max_runs, and not {min_runs} and {max_runs}.")
        return AverageRuntime("queued_at", max_runs=max_runs, min_runs=min_runs)


class Callback:
    """It runs in a process of its own, whether or not it is a coroutine."""

    def __init__(
        self, callback_callable: Callable[..., Any] | str, kwargs: dict[str, Any] | None = None, executor: Any = None
    ) -> None:
        self._target, self.kwargs = callback_callable, kwargs or {}

    def __call__(self, context: Any) -> Any:
        target = import_string(self._target) if isinstance(self._target, str) else self._target
        if isinstance(target, type):  # a notifier
            return target(**self.kwargs)(context)
        parameters = inspect.signature(target).parameters.values()
        wants_context = any(each.name == "context" or each.kind is each.VAR_KEYWORD for each in parameters)
        return target(**self.kwargs, **({"context": context} if wants_context else {}))


@dataclass
class DeadlineAlert:
    reference: Reference
    interval: timedelta
    callback: Callback
    name: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.reference, Reference):
            raise UnsupportedFeature(f"The deadline reference {self.reference!r} is not supported.")
