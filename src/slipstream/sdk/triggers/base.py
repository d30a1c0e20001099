"""The base of every trigger, and the events that one yields."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from slipstream.model.states import TaskState
from slipstream.sdk.log import LoggingMixin


@dataclass
class StartTriggerArgs:
    """How a task that starts deferred, without running `execute`, builds its trigger and goes on afterwards."""

    trigger_cls: str
    next_method: str
    trigger_kwargs: dict[str, Any] | None = None
    next_kwargs: dict[str, Any] | None = None
    timeout: timedelta | None = None


@dataclass
class TriggerEvent:
    payload: Any = None


class BaseTaskEndEvent(TriggerEvent):
    """Ends the task, without running any more of the operator."""

    task_instance_state: TaskState

    def __init__(self, *, xcoms: dict[str, Any] | None = None) -> None:
        super().__init__(self.task_instance_state.value)
        self.xcoms = xcoms


class TaskSuccessEvent(BaseTaskEndEvent):
    task_instance_state = TaskState.SUCCESS


class TaskFailedEvent(BaseTaskEndEvent):
    task_instance_state = TaskState.FAILED


class TaskSkippedEvent(BaseTaskEndEvent):
    task_instance_state = TaskState.SKIPPED


class BaseTrigger(ABC, LoggingMixin):
    # Set by whoever runs the trigger. They are class attributes because many triggers never call super().__init__.
    task_instance: Any = None
    trigger_id: int | None = None
    queue: str | None = None

    def __init__(self, **kwargs: Any) -> None:
        super().__init__()

    @abstractmethod
    def serialize(self) -> tuple[str, dict[str, Any]]:
        """The import path of the class, and the keyword arguments that build this trigger again."""

    @abstractmethod
    def run(self) -> AsyncIterator[TriggerEvent]:
        """An async generator. The task goes on at its first event."""

    async def cleanup(self) -> None:
        """Called whenever the trigger stops running, for whatever reason."""

    async def on_kill(self) -> None:
        """Called when a user clears or marks the task, to end what it has started elsewhere."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"  # its arguments may hold secrets


class BaseEventTrigger(BaseTrigger):
    """A trigger that may also watch for updates of an asset."""
