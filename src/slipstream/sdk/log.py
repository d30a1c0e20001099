"""Logging from operators and hooks."""

import logging
from typing import Any

from slipstream.sdk import port


class LoggingMixin:
    _log: logging.Logger | None = None
    _logger_name: str | None = None

    def __init__(self, context: Any = None) -> None:
        pass

    @classmethod
    def logger(cls) -> logging.Logger:
        return logging.getLogger(f"airflow.task.{cls.__name__}")

    @property
    def log(self) -> logging.Logger:
        if self._log is None and self._logger_name:
            return logging.getLogger(f"airflow.task.{self._logger_name}")
        return self._log or self.logger()


def mask_secret(secret: Any, name: str | None = None) -> None:
    """Hide a value in the task's log. With a name, or in a dict, only what is kept under a sensitive name."""
    named = {name: secret} if name else secret
    port.mask(list(port.sensitivity().in_value(named, secret=not isinstance(named, dict))))


def should_hide_value_for_key(name: str) -> bool:
    return port.sensitivity().of_name(name)
