"""Deadline alerts."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal, NoReturn

from slipstream.sdk import timezone
from slipstream.sdk.exceptions import UnsupportedFeature
from slipstream.sdk.helpers import import_string


@dataclass(frozen=True)
class Reference:
    field: Literal["logical_date", "queued_at"]
    fixed: datetime | None = None


class DeadlineReference:
    DAGRUN_LOGICAL_DATE = Reference("logical_date")
    DAGRUN_QUEUED_AT = Reference("queued_at")

    @staticmethod
    def FIXED_DATETIME(datetime: datetime) -> Reference:
        return Reference("queued_at", timezone.plain_utc(datetime))

    @staticmethod
    def AVERAGE_RUNTIME(*args: Any, **kwargs: Any) -> NoReturn:
        raise UnsupportedFeature("DeadlineReference.AVERAGE_RUNTIME is not supported.")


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
