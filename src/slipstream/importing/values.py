"""Airflow's stored XComs and confs as Python values. No class that the data names is ever imported or called."""

import io
import json
import pickle
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, timezone, tzinfo
from decimal import Decimal
from typing import Any, NoReturn
from uuid import UUID
from zoneinfo import ZoneInfo

import pendulum


class UnreadableError(Exception):
    """The value holds an object of a class that only Airflow could rebuild."""


class _PlainDataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> NoReturn:
        raise UnreadableError(f"{module}.{name}")


def read(stored: bytes | memoryview | str | None) -> Any:
    if stored is None:
        return None
    try:
        data = stored if isinstance(stored, str) else bytes(stored)
        if isinstance(data, bytes) and data.startswith(pickle.PROTO):
            return _PlainDataOnly(io.BytesIO(data)).load()
        return json.loads(data, object_hook=_revive)
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise UnreadableError(str(error)) from None


def _revive(fields: dict[str, Any]) -> Any:
    if "__classname__" not in fields or "__data__" not in fields:
        return fields
    return _READERS[fields["__classname__"]](fields["__data__"])


def _zone(stored: Any) -> tzinfo:
    name = stored[0] if isinstance(stored, list | tuple) else stored
    return timezone(timedelta(seconds=name)) if isinstance(name, int) else ZoneInfo(name)


def _datetime(data: dict[str, Any]) -> datetime:
    instant = datetime.fromtimestamp(data["timestamp"], UTC)
    return instant.astimezone(_zone(data["tz"])) if data["tz"] else instant.astimezone().replace(tzinfo=None)


_READERS: dict[str, Callable[[Any], Any]] = {
    "builtins.tuple": tuple,
    "builtins.set": set,
    "builtins.frozenset": frozenset,
    "datetime.datetime": _datetime,
    "pendulum.datetime.DateTime": lambda data: pendulum.instance(_datetime(data), tz=None),
    "datetime.date": date.fromisoformat,
    "pendulum.date.Date": date.fromisoformat,
    "datetime.timedelta": lambda seconds: timedelta(seconds=float(seconds)),
    "decimal.Decimal": lambda number: Decimal(str(number)),
    "uuid.UUID": UUID,
}
