"""Airflow's REST API, /api/v1 and /api/v2. Importing a module declares its routes."""

from slipstream.web.api import (  # noqa: F401
    approvals,
    asset_queues,  # before assets, where version 1 takes any path below /datasets for a URI
    assets,
    backfills,
    bulk,
    config,
    dag_summaries,
    dags,
    openapi,
    runs,
    service,
    switching,
    task_changes,
    task_data,
    tasks,
)
from slipstream.web.api.base import VERSIONS, explain

__all__ = ["VERSIONS", "explain"]
