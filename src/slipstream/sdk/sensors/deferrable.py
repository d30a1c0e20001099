"""What the standard sensors that can wait in a trigger have in common."""

from typing import Any, NoReturn

from slipstream.sdk import port
from slipstream.sdk.exceptions import TaskDeferred
from slipstream.sdk.sensors.base import BaseSensorOperator
from slipstream.sdk.triggers.base import BaseTrigger


class DeferrableSensor(BaseSensorOperator):
    def __init__(
        self,
        *,
        deferrable: bool | None = None,
        start_from_trigger: bool = False,
        end_from_trigger: bool = False,
        trigger_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        """`start_from_trigger` spares Airflow a slow task start. Here the task starts, and defers at once."""
        super().__init__(**kwargs)
        if deferrable is None:
            deferrable = port.settings().boolean("operators", "default_deferrable")
        self.deferrable = deferrable or start_from_trigger
        self.end_from_trigger = end_from_trigger

    def execute_complete(self, context: Any, event: Any = None) -> None:
        self.log.info("The condition is met.")

    def _wait_in(self, trigger: BaseTrigger, timeout: float | None = None) -> NoReturn:
        raise TaskDeferred(trigger=trigger, method_name="execute_complete", timeout=timeout)
