"""XCom values of classes that are not Python's own: tables, arrays, and users' classes.

A stored value never chooses what code is imported. Its class must be loaded already, or be allowed by the settings.
"""

import base64
import dataclasses
import importlib
import io
import re
import sys
from collections.abc import Callable
from enum import Enum
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, NamedTuple

from slipstream.sdk import port
from slipstream.sdk.exceptions import AirflowException


class _Kind(NamedTuple):
    includes: Callable[[type], bool]
    take_apart: Callable[[Any], Any]
    put_together: Callable[[Any, Any], Any]


def _is_from(module: str, name: str, kind: type) -> bool:
    """Without importing the library: if that is not loaded, no class can be one of its."""
    base = getattr(sys.modules.get(module), name, None)
    return base is not None and issubclass(kind, base)


def _by_own_method(kind: Any, stored: list[Any]) -> Any:
    data, version = stored
    if version > getattr(kind, "__version__", 0):
        raise AirflowException(
            f"The XCom holds version {version} of {kind.__qualname__}, which is newer than its code."
        )
    return kind.deserialize(data, version)


# In the order in which they are tried.
_KINDS = {
    "object": _Kind(
        lambda kind: hasattr(kind, "serialize") and hasattr(kind, "deserialize"),
        lambda value: [value.serialize(), getattr(value, "__version__", 0)],
        _by_own_method,
    ),
    "enum": _Kind(lambda kind: issubclass(kind, Enum), lambda value: value.value, lambda kind, value: kind(value)),
    "pydantic": _Kind(
        partial(_is_from, "pydantic.main", "BaseModel"),
        lambda value: value.model_dump_json(by_alias=True, round_trip=True),
        lambda kind, text: kind.model_validate_json(text),
    ),
    "dataclass": _Kind(
        dataclasses.is_dataclass,
        lambda value: {each.name: getattr(value, each.name) for each in dataclasses.fields(value) if each.init},
        lambda kind, fields: kind(**fields),
    ),
    "attrs": _Kind(
        lambda kind: hasattr(kind, "__attrs_attrs__"),
        lambda value: {each.alias: getattr(value, each.name) for each in value.__attrs_attrs__ if each.init},
        lambda kind, fields: kind(**fields),
    ),
}


def name_of(kind: type) -> tuple[str, str]:
    return kind.__module__, kind.__qualname__


def pack(value: Any) -> tuple[str, Any] | None:
    """The name of its reader, and what that reads."""
    kind = type(value)
    if _is_from("pandas", "DataFrame", kind):
        return "dataframe", _written(value.to_parquet)
    if _is_from("numpy", "ndarray", kind) and not value.dtype.hasobject:
        return "ndarray", _written(lambda file: sys.modules["numpy"].save(file, value, allow_pickle=False))
    for name, each in _KINDS.items():
        if each.includes(kind):
            return name, [*name_of(kind), each.take_apart(value)]
    return None


def _written(write: Callable[[io.BytesIO], object]) -> str:
    write(file := io.BytesIO())
    return base64.b64encode(file.getvalue()).decode()


def _find_class(module: str, name: str) -> type | None:
    if module not in sys.modules and _may_import(f"{module}.{name}"):
        importlib.import_module(module)
    found: Any = sys.modules.get(module)
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)  # a module's __getattr__ could import more
    return found if isinstance(found, type) else None


def _may_import(path: str) -> bool:
    settings = port.settings()
    globs = settings.text("core", "allowed_deserialization_classes").split()
    patterns = settings.text("core", "allowed_deserialization_classes_regexp").split()
    return (
        path.startswith("slipstream.sdk.")
        or any(fnmatchcase(path, each) for each in globs)
        or any(re.match(each, path) for each in patterns)
    )


def _read_object(kind: _Kind, stored: list[Any]) -> Any:
    module, name, parts = stored
    found = _find_class(module, name)
    if found is None or not kind.includes(found):
        raise AirflowException(
            f"The XCom holds a {name}. Import {module} before pulling it, "
            "or list the class in [core] allowed_deserialization_classes."
        )
    return kind.put_together(found, parts)


def _read_namedtuple(stored: list[Any]) -> tuple[Any, ...]:
    """Where its class is not to be had it is a plain tuple, which is all that Airflow ever gives back."""
    module, name, items = stored
    found: Any = _find_class(module, name)
    return found._make(items) if len(getattr(found, "_fields", ())) == len(items) > 0 else tuple(items)


def _read_with(module: str, function: str, text: str) -> Any:
    return getattr(importlib.import_module(module), function)(io.BytesIO(base64.b64decode(text)))


READERS: dict[str, Callable[[Any], Any]] = {
    "dataframe": partial(_read_with, "pandas", "read_parquet"),
    "ndarray": partial(_read_with, "numpy", "load"),  # which refuses pickles
    "namedtuple": _read_namedtuple,
    **{name: partial(_read_object, kind) for name, kind in _KINDS.items()},
}
