"""`macros` in templates, and `airflow.macros`."""

import json
import time
import uuid
from datetime import UTC, datetime, timedelta
from random import random
from typing import Any

import dateutil  # its submodules load when they are first used
import pendulum

from slipstream.sdk import plugins

__all__ = [
    "datetime", "datetime_diff_for_humans", "dateutil", "ds_add", "ds_format", "ds_format_locale", "json", "random",
    "time", "timedelta", "uuid",
]  # fmt: skip


def ds_add(ds: str, days: int) -> str:
    return (datetime.strptime(str(ds), "%Y-%m-%d") + timedelta(days=days)).strftime("%Y-%m-%d") if days else str(ds)


def ds_format(ds: str, input_format: str, output_format: str) -> str:
    return datetime.strptime(str(ds), input_format).strftime(output_format)


def ds_format_locale(ds: str, input_format: str, output_format: str, locale: Any = None) -> str:
    from babel.dates import format_datetime

    moment = datetime.strptime(str(ds), input_format).replace(tzinfo=UTC)
    return format_datetime(moment, output_format, locale=locale or "en_US")


def datetime_diff_for_humans(dt: datetime, since: datetime | None = None) -> str:
    return pendulum.instance(dt).diff_for_humans(pendulum.instance(since) if since else None)


def __getattr__(name: str) -> Any:
    if name == "yaml":
        import yaml

        return yaml
    if name.startswith(("_", "jinja_")):
        raise AttributeError(name)
    if (offered := plugins.offered("macros", name)) is not None:
        return offered
    if failures := plugins.failures():  # Jinja would swallow an AttributeError, and the cause with it
        raise ImportError(f"There is no macro {name!r}.{failures}")
    raise AttributeError(name)
