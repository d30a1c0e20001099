"""Constants from all over Airflow. Those that follow a setting are read when they are asked for."""

from datetime import timedelta
from enum import Enum
from typing import Any

from slipstream.model.dag import DEFAULT_POOL
from slipstream.model.states import TriggerRule
from slipstream.sdk import port
from slipstream.sdk.baseoperator import site_defaults

DEFAULT_POOL_NAME = DEFAULT_POOL
DEFAULT_POOL_SLOTS = DEFAULT_PRIORITY_WEIGHT = 1
DEFAULT_TRIGGER_RULE = TriggerRule.ALL_SUCCESS
DEFAULT_SCHEDULE_INTERVAL = timedelta(days=1)
DEFAULT_EXECUTOR = None

LOCAL_EXECUTOR = "LocalExecutor"
SEQUENTIAL_EXECUTOR = "SequentialExecutor"
CELERY_EXECUTOR = "CeleryExecutor"
KUBERNETES_EXECUTOR = "KubernetesExecutor"
CELERY_KUBERNETES_EXECUTOR = "CeleryKubernetesExecutor"
LOCAL_KUBERNETES_EXECUTOR = "LocalKubernetesExecutor"
DEBUG_EXECUTOR = "DebugExecutor"

MAX_XCOM_SIZE = 49344  # what Airflow advises; operators check their results against it
KILOBYTE = 1024
MEGABYTE = KILOBYTE**2
LOG_FORMAT = "[%(asctime)s] {%(filename)s:%(lineno)d} %(levelname)s - %(message)s"
SIMPLE_LOG_FORMAT = "%(asctime)s %(levelname)s - %(message)s"

DEFAULT_FORMAT_PREFIX = "airflow.ctx."
ENV_VAR_FORMAT_PREFIX = "AIRFLOW_CTX_"
AIRFLOW_VAR_NAME_FORMAT_MAPPING = {
    f"AIRFLOW_CONTEXT_{name.upper()}": {
        "default": DEFAULT_FORMAT_PREFIX + name,
        "env_var_format": ENV_VAR_FORMAT_PREFIX + name.upper(),
    }
    for name in (
        *("dag_id", "task_id", "execution_date", "logical_date"),
        *("try_number", "dag_run_id", "dag_owner", "dag_email"),
    )
}


class DagRunTriggeredByType(Enum):
    CLI = "cli"
    OPERATOR = "operator"
    REST_API = "rest_api"
    UI = "ui"
    TEST = "test"
    TIMETABLE = "timetable"
    ASSET = "asset"
    BACKFILL = "backfill"


def __getattr__(name: str) -> Any:
    """DEFAULT_OWNER, DEFAULT_RETRIES and so on."""
    if not name.startswith("DEFAULT_"):
        raise AttributeError(name)
    return getattr(site_defaults(port.settings()), name.removeprefix("DEFAULT_").removeprefix("TASK_").lower())
