"""The constants of `airflow.settings`, read when they are asked for."""

import importlib.util
from collections.abc import Callable
from typing import Any

from slipstream.sdk import port, timezone

_CONSTANTS: dict[str, Callable[[], Any]] = {
    "AIRFLOW_HOME": lambda: str(port.settings().home),
    "DAGS_FOLDER": lambda: str(port.settings().dags_folder),
    "PLUGINS_FOLDER": lambda: str(port.settings().plugins_folder),
    "LOGGING_LEVEL": lambda: port.settings().text("logging", "logging_level"),
    "TIMEZONE": timezone.default_timezone,
}


def pod_mutation_hook(pod: Any) -> None:
    """KubernetesPodOperator hands over each pod, for the function of this name in airflow_local_settings.py."""
    if importlib.util.find_spec("airflow_local_settings"):
        own = getattr(importlib.import_module("airflow_local_settings"), "pod_mutation_hook", None)
        if own:
            own(pod)


def __getattr__(name: str) -> Any:
    if name not in _CONSTANTS:
        raise AttributeError(name)
    return _CONSTANTS[name]()
