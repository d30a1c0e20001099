"""Airflow's REST API, /api/v1 and /api/v2. Importing a module declares its routes."""

from slipstream.web.api import (  # noqa: F401
    approvals,
    assets,
    backfills,
    config,
    dags,
    openapi,
    runs,
    service,
    switching,
    task_data,
    tasks,
)
from slipstream.web.api.base import VERSIONS, explain

__all__ = ["VERSIONS", "explain"]
