"""Variables."""

import json
import logging
import os
from typing import Any

from slipstream.model.requests import DeleteVariable, SetVariable
from slipstream.model.sizes import MAX_VARIABLE_BYTES, check_size
from slipstream.sdk import port, secrets
from slipstream.sdk.exceptions import VariableNotFound
from slipstream.sdk.log import hide
from slipstream.sdk.notset import NOTSET
from slipstream.sdk.queryable import Queryable

log = logging.getLogger("airflow.task")


class Variable(metaclass=Queryable):
    _missing = KeyError

    def __init__(self, key: str | None = None, val: Any = None, description: str | None = None, value: Any = None):
        self.key, self.description = key, description
        self.val = self.value = value if val is None else val

    @classmethod
    def get(
        cls,
        key: str,
        default_var: Any = NOTSET,
        deserialize_json: bool = False,
        session: Any = None,
        *,
        default: Any = NOTSET,
    ) -> Any:
        text = cls.get_variable_from_secrets(key)
        if text is None:
            if (fallback := default if default_var is NOTSET else default_var) is NOTSET:
                raise cls._missing(f"Variable {key} does not exist")
            return fallback
        try:
            return json.loads(text) if deserialize_json else text
        except json.JSONDecodeError as error:
            raise json.JSONDecodeError(f"Variable {key} is not valid JSON: {error.msg}", text, error.pos) from None

    @staticmethod
    def get_variable_from_secrets(key: str) -> str | None:
        text = secrets.look_up(f"Variable {key!r}", lambda backend: backend.get_variable(str(key)))
        if text is not None:
            hide(port.sensitivity().in_variable(str(key), str(text)))
        return text

    @staticmethod
    def set(
        key: str, value: Any, description: str | None = None, serialize_json: bool = False, session: Any = None
    ) -> None:
        if isinstance(description, bool):  # before Airflow 2.1 the third argument was serialize_json
            description, serialize_json = None, description
        text = json.dumps(value, indent=2, ensure_ascii=False) if serialize_json else str(value)
        check_size(f"Variable {key!r}", len(text.encode()), MAX_VARIABLE_BYTES)
        hide(port.sensitivity().in_variable(str(key), text))
        if _environment_name(key) in os.environ:
            log.warning("Variable %s is stored, but reading it gives the value of %s.", key, _environment_name(key))
        port.ask(SetVariable(str(key), text, description))

    @classmethod
    def update(cls, key: str, value: Any, serialize_json: bool = False, session: Any = None) -> None:
        cls.get(key)
        cls.set(key, value, serialize_json=serialize_json)

    @classmethod
    def setdefault(cls, key: str, default: Any, description: str | None = None, deserialize_json: bool = False) -> Any:
        if (value := cls.get(key, None, deserialize_json)) is not None:
            return value
        if default is None:
            raise ValueError(f"Variable {key} does not exist, and its default is None.")
        cls.set(key, default, description, deserialize_json)
        return default

    @staticmethod
    def delete(key: str, session: Any = None) -> int:
        return int(port.ask(DeleteVariable(str(key))))


class VariableOfAirflow3(Variable):
    _missing = VariableNotFound


def _environment_name(key: str) -> str:
    return f"{secrets.VAR_ENV_PREFIX}{key}".upper()
