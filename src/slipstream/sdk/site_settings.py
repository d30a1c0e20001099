"""The constants of `airflow.settings`, read when they are asked for."""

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


def __getattr__(name: str) -> Any:
    if name not in _CONSTANTS:
        raise AttributeError(name)
    return _CONSTANTS[name]()
