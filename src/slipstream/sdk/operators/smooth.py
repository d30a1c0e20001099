"""Airflow's joke operator, which DAGs use as a placeholder."""

from typing import Any

from slipstream.sdk.baseoperator import BaseOperator


class SmoothOperator(BaseOperator):
    ui_color = "#e8f7e4"

    def execute(self, context: Any) -> None:
        self.log.info("That went smoothly.")
