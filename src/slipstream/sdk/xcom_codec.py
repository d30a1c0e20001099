"""XCom values as text: JSON, in which other types appear as {"__type__": name, "value": ...}."""

import base64
import datetime as dt
import inspect
import json
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from types import SimpleNamespace
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

import pendulum

from slipstream.model.masking import JOINED, SEALED, TYPE_KEY
from slipstream.model.sizes import MAX_XCOM_BYTES, check_size
from slipstream.sdk import port, timezone, xcom_objects
from slipstream.sdk.exceptions import AirflowException
from slipstream.sdk.helpers import import_string
from slipstream.sdk.sealing import seal_secrets, unseal

_TYPE = TYPE_KEY
_PLAIN = (str, int, float, type(None))
_FROM_BACKEND = json.dumps({_TYPE: "backend"}).removesuffix("}")
_DEFAULT_BACKENDS = ("airflow.models.", "airflow.sdk.")


class _NoJsonFormError(TypeError):
    pass


def encode(value: Any, key: str, ti: Any = None) -> str:
    """Through the installation's XCom backend, if it has one. `ti` is whatever names the task, the run and the DAG."""
    if backend := custom_backend():
        return _checked(f"The XCom {key!r}", lambda: _wrap(_call_backend(backend, value, key, ti)))
    return encode_plainly(value, f"The XCom {key!r}")


def encode_plainly(value: Any, what: str) -> str:
    return _checked(what, lambda: dumps(value))


def decode(text: str) -> Any:
    if not text.startswith(_FROM_BACKEND):
        return loads(text)
    if not (backend := custom_backend()):
        raise AirflowException("The XCom was stored through a backend, and [core] xcom_backend now names none.")
    return backend.deserialize_value(SimpleNamespace(value=without_backend(text)))


def without_backend(text: str) -> Any:
    """The value, or if a backend stored it, what the backend left in its place."""
    if not text.startswith(_FROM_BACKEND):
        return loads(text)
    fields = json.loads(text, object_hook=_unsealed)
    return fields["value"].encode("latin-1") if fields["bytes"] else fields["value"]


def dumps(value: Any) -> str:
    """With pickling on, whatever JSON would change is pickled: DAGs that turn it on count on exact copies."""
    if port.settings().boolean("core", "enable_xcom_pickling") and not _is_plain_json(value):
        return json.dumps(_tagged("pickle", base64.b64encode(pickle.dumps(value)).decode()))
    return json.dumps(to_json(value))


def loads(text: str) -> Any:
    return json.loads(text, object_hook=from_json_object if _TYPE in text else None)


def custom_backend() -> Any:
    path = port.settings().text("core", "xcom_backend")
    # Generated airflow.cfg files spell out the default, under whichever path their version has for it.
    return None if not path or path.startswith(_DEFAULT_BACKENDS) else import_string(path)


def _checked(what: str, make_text: Callable[[], str]) -> str:
    try:
        text = make_text()
    except _NoJsonFormError as error:
        raise TypeError(f"{what} cannot be stored: {error}") from None
    check_size(what, len(text), MAX_XCOM_BYTES)
    return seal_secrets(text)


def _call_backend(backend: Any, value: Any, key: str, ti: Any) -> Any:
    """Older backends take fewer arguments."""
    place = {name: getattr(ti, name, None) for name in ("task_id", "dag_id", "run_id", "map_index")} | {"key": key}
    taken = inspect.signature(backend.serialize_value).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in taken.values())
    return backend.serialize_value(value, **{name: place[name] for name in place if takes_any or name in taken})


def _unsealed(fields: dict[str, Any]) -> Any:
    return from_json_object(fields) if fields.get(_TYPE) in (SEALED, JOINED) else fields


def _wrap(left: Any) -> str:
    """Backends for Airflow 2 leave bytes, and those for Airflow 3 leave JSON values. Each gets back what it left."""
    is_bytes = isinstance(left, bytes)
    return json.dumps({**_tagged("backend", left.decode("latin-1") if is_bytes else left), "bytes": is_bytes})


def _is_plain_json(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _is_plain_json(item) for key, item in value.items())
    return all(map(_is_plain_json, value)) if type(value) is list else type(value) in (*_PLAIN, bool)


def _tagged(name: str, value: Any) -> dict[str, Any]:
    return {_TYPE: name, "value": value}


def to_json(value: Any) -> Any:
    if isinstance(value, _PLAIN):
        return value
    match value:
        case list():
            return [item if isinstance(item, _PLAIN) else to_json(item) for item in value]
        case Mapping():
            fields = {str(key): to_json(item) for key, item in value.items()}  # keys become text, as in Airflow
            return _tagged("dict", list(fields.items())) if _TYPE in fields else fields
        case tuple() if hasattr(value, "_fields"):
            return _tagged("namedtuple", [*xcom_objects.name_of(type(value)), to_json(list(value))])
        case tuple() | set() | frozenset():
            kind = next(each for each in (tuple, set, frozenset) if isinstance(value, each))
            return _tagged(kind.__name__, to_json(list(value)))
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
            return _tagged("uuid" if isinstance(value, UUID) else "decimal", str(value))
        case bytes():
            return _tagged("bytes", base64.b64encode(value).decode())
        case dt.tzinfo():
            return _tagged("timezone", [timezone.zone_of(value), type(value) is ZoneInfo])
        case Sequence():
            return to_json(list(value))
    if (numpy := sys.modules.get("numpy")) and isinstance(value, numpy.generic):
        return to_json(value.item())
    if packed := xcom_objects.pack(value):
        return _tagged(packed[0], to_json(packed[1]))
    raise _NoJsonFormError(f"values of type {type(value).__qualname__} have no JSON form.")


def _datetime(value: list[Any]) -> dt.datetime:
    text, zone = value
    moment = dt.datetime.fromisoformat(text)
    return moment if zone is None else moment.astimezone(timezone.parse_timezone(zone))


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
    "timezone": lambda value: ZoneInfo(value[0]) if value[1] else timezone.parse_timezone(value[0]),
    "pickle": _unpickle,
    **xcom_objects.READERS,
    JOINED: "".join,
    SEALED: unseal,
}


def from_json_object(fields: dict[str, Any]) -> Any:
    return _READERS[fields[_TYPE]](fields["value"]) if _TYPE in fields else fields
