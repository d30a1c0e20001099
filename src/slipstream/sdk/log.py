"""Logging from operators and hooks."""

import logging
from collections.abc import Iterable
from typing import Any

from slipstream.model.masking import Masker
from slipstream.sdk import port

_LOGGING_OPTIONS = ("exc_info", "extra", "stack_info", "stacklevel")
_secrets: set[str] = set()  # those that this process has met


class _KeywordLogger(logging.Logger):
    """Airflow 3's loggers take any keywords, as in `log.info("Done", job_id=7)`."""

    def _log(self, level: int, msg: object, args: Any, *more: Any, **fields: Any) -> None:
        options = {name: fields.pop(name) for name in _LOGGING_OPTIONS if name in fields}
        options["stacklevel"] = options.get("stacklevel", 1) + 1
        if fields:
            text = "".join(f" {name}={value!r}" for name, value in fields.items())
            msg = f"{msg}{text.replace('%', '%%') if args else text}"
        super()._log(level, msg, args, *more, **options)


def _task_logger(name: str) -> logging.Logger:
    logger = logging.getLogger(f"airflow.task.{name}")
    if type(logger) is logging.Logger:
        logger.__class__ = _KeywordLogger
    return logger


class LoggingMixin:
    _log: logging.Logger | None = None
    _logger_name: str | None = None

    def __init__(self, context: Any = None) -> None:
        pass

    @classmethod
    def logger(cls) -> logging.Logger:
        return _task_logger(cls.__name__)

    @property
    def log(self) -> logging.Logger:
        return self._log or _task_logger(self._logger_name or type(self).__name__)


def hide(secrets: Iterable[str]) -> None:
    """Keep these out of whatever is stored from this process, and out of what `redact` returns."""
    _secrets.update(found := list(secrets))
    port.mask(found)


def known_secrets() -> list[str]:
    return list(_secrets)


def mask_secret(secret: Any, name: str | None = None) -> None:
    """Hide a value in the task's log. With a name, or in a dict, only what is kept under a sensitive name."""
    named = {name: secret} if name else secret
    hide(port.sensitivity().in_value(named, secret=not isinstance(named, dict)))


def redact(value: Any, name: str | None = None, max_depth: int | None = None) -> Any:
    """For what leaves by another way than the log, such as mail."""
    sensitivity = port.sensitivity()
    return Masker(_secrets).hide_nested(sensitivity.hide(value, secret=sensitivity.of_name(name or "")))


def should_hide_value_for_key(name: str) -> bool:
    return port.sensitivity().of_name(name)
