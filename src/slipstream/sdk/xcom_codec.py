"""XCom values as text: JSON, in which other types appear as {"__type__": name, "value": ...}."""

import base64
import dataclasses
import datetime as dt
import json
import pickle
import sys
from collections.abc import Callable, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import pendulum

from slipstream.model.sizes import MAX_XCOM_BYTES, check_size
from slipstream.sdk import port, timezone
from slipstream.sdk.exceptions import AirflowException

_TYPE = "__type__"
_PLAIN = (str, int, float, type(None))


def encode(value: Any, key: str) -> str:
    try:
        text = json.dumps(_to_json(value))
    except TypeError as error:
        if not port.settings().boolean("core", "enable_xcom_pickling"):
            raise TypeError(f"The XCom {key!r} cannot be stored: {error}") from None
        text = json.dumps(_tagged("pickle", base64.b64encode(pickle.dumps(value)).decode()))
    check_size(f"The XCom {key!r}", len(text), MAX_XCOM_BYTES)
    return text


def decode(text: str) -> Any:
    return json.loads(text, object_hook=_from_json if _TYPE in text else None)


def _tagged(name: str, value: Any) -> dict[str, Any]:
    return {_TYPE: name, "value": value}


def _to_json(value: Any) -> Any:
    if isinstance(value, _PLAIN):
        return value
    match value:
        case list():
            return [item if isinstance(item, _PLAIN) else _to_json(item) for item in value]
        case Mapping():
            fields = {str(key): _to_json(item) for key, item in value.items()}  # keys become text, as in Airflow
            return _tagged("dict", list(fields.items())) if _TYPE in fields else fields
        case tuple() | set() | frozenset():
            kind = next(each for each in (tuple, set, frozenset) if isinstance(value, each))
            return _tagged(kind.__name__, _to_json(list(value)))
        case dt.datetime():
            zone = value.tzinfo and timezone.zone_of(value.tzinfo)
            return _tagged(
                "pendulum" if isinstance(value, pendulum.DateTime) else "datetime", [value.isoformat(), zone]
            )
        case dt.date():
            return _tagged("date", value.isoformat())
        case dt.time():
            return _tagged("time", value.isoformat())
        case dt.timedelta():
            return _tagged("timedelta", value.total_seconds())
        case Decimal() | UUID():
            return _tagged(type(value).__name__.lower(), str(value))
        case bytes():
            return _tagged("bytes", base64.b64encode(value).decode())
        case Enum():
            return _to_json(value.value)
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic):
        return _to_json(value.item())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
        return _tagged("dataclass", [type(value).__module__, type(value).__qualname__, _to_json(fields)])
    raise TypeError(f"values of type {type(value).__qualname__} have no JSON form.")


def _datetime(value: list[Any]) -> dt.datetime:
    text, zone = value
    moment = dt.datetime.fromisoformat(text)
    return moment if zone is None else moment.astimezone(timezone.parse_timezone(zone))


def _dataclass(value: list[Any]) -> Any:
    module, name, fields = value
    found: Any = sys.modules.get(module)  # never imported here: a stored value must not choose what code runs
    for part in name.split("."):
        found = getattr(found, part, None)
    if not (isinstance(found, type) and dataclasses.is_dataclass(found)):
        raise AirflowException(f"The XCom holds a {name}. Import {module} before pulling it.")
    return found(**fields)


def _unpickle(value: str) -> Any:
    if not port.settings().boolean("core", "enable_xcom_pickling"):
        raise AirflowException("The XCom is a pickle, and [core] enable_xcom_pickling is off.")
    return pickle.loads(base64.b64decode(value))


_READERS: dict[str, Callable[[Any], Any]] = {
    "dict": dict,
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "datetime": _datetime,
    "pendulum": lambda value: pendulum.instance(_datetime(value), tz=None),
    "date": dt.date.fromisoformat,
    "time": dt.time.fromisoformat,
    "timedelta": lambda seconds: dt.timedelta(seconds=seconds),
    "decimal": Decimal,
    "uuid": UUID,
    "bytes": base64.b64decode,
    "dataclass": _dataclass,
    "pickle": _unpickle,
}


def _from_json(fields: dict[str, Any]) -> Any:
    return _READERS[fields[_TYPE]](fields["value"]) if _TYPE in fields else fields
