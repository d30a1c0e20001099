"""A task that does nothing. Unless it has callbacks, the scheduler starts no process for it."""

from typing import Any

from slipstream.sdk.baseoperator import BaseOperator


class EmptyOperator(BaseOperator):
    ui_color = "#e8f7e4"

    def execute(self, context: Any) -> None:
        pass


DummyOperator = EmptyOperator
