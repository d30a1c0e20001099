"""Airflow's REST API, /api/v1 and /api/v2. Importing a module declares its routes."""

from slipstream.web.api import approvals, assets, backfills, config, dags, openapi, runs, service, task_data, tasks  # noqa: F401
from slipstream.web.api.base import VERSIONS, explain

__all__ = ["VERSIONS", "explain"]
