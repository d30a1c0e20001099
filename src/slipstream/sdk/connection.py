"""Connections and the base of hooks: AIRFLOW_CONN_* in the environment first, then the database."""

import json
import os
from contextlib import suppress
from typing import Any, Self

from msgspec.structs import asdict

from slipstream.model import connection as texts
from slipstream.model.connection import ConnectionRecord
from slipstream.model.requests import GetConnection
from slipstream.sdk import port
from slipstream.sdk.exceptions import AirflowException, AirflowNotFoundException, UnsupportedFeature
from slipstream.sdk.log import LoggingMixin


class Connection(LoggingMixin):
    def __init__(
        self,
        conn_id: str | None = None,
        conn_type: str | None = None,
        description: str | None = None,
        host: str | None = None,
        login: str | None = None,
        password: str | None = None,
        schema: str | None = None,
        port: int | None = None,
        extra: str | dict[str, Any] | None = None,
        uri: str | None = None,
    ) -> None:
        self.conn_id, self.conn_type, self.description = conn_id, conn_type, description
        self.host, self.port, self.schema = host, port, schema
        self.login, self.password = login, password
        self.extra = json.dumps(extra) if isinstance(extra, dict) else extra
        if uri and any((conn_type, host, login, password, schema, port, extra)):
            raise AirflowException("A Connection takes either a uri or separate fields, not both.")
        if uri:
            vars(self).update(asdict(texts.from_uri(conn_id or "", uri)), conn_id=conn_id, description=description)

    @classmethod
    def get(cls, conn_id: str) -> Self:
        text = os.environ.get(f"AIRFLOW_CONN_{conn_id}".upper())
        record = texts.parse_connection(conn_id, text) if text else port.ask(GetConnection(str(conn_id)))
        if record is None:
            raise AirflowNotFoundException(f"The conn_id `{conn_id}` isn't defined")
        port.mask(port.sensitivity().in_connection(record))
        return cls(**asdict(record))

    @classmethod
    def get_connection_from_secrets(cls, conn_id: str) -> Self:
        return cls.get(conn_id)

    @classmethod
    def from_json(cls, value: str, conn_id: str | None = None) -> Self:
        return cls(**asdict(texts.from_json(conn_id or "", value)))

    @classmethod
    def from_uri(cls, uri: str, conn_id: str) -> Self:
        return cls(conn_id, uri=uri)

    @property
    def extra_dejson(self) -> dict[str, Any]:
        return texts.extra_fields(self.extra)

    def get_extra_dejson(self, nested: bool = False) -> dict[str, Any]:
        fields = self.extra_dejson
        for key, value in fields.items() if nested else ():
            with suppress(ValueError, TypeError):
                fields[key] = json.loads(value)
        return fields

    def get_password(self) -> str | None:
        return self.password

    def set_password(self, value: str | None) -> None:
        self.password = value

    def get_extra(self) -> str | None:
        return self.extra

    def set_extra(self, value: str | None) -> None:
        self.extra = value

    def get_uri(self) -> str:
        return texts.to_uri(self.as_record())

    def as_json(self) -> str:
        fields = {name: value for name, value in asdict(self.as_record()).items() if value and name != "conn_id"}
        return json.dumps(fields | ({"extra": self.extra_dejson} if self.extra_dejson else {}))

    def as_record(self) -> ConnectionRecord:
        return ConnectionRecord(*(getattr(self, name) for name in ConnectionRecord.__struct_fields__))

    def get_hook(self, *, hook_params: dict[str, Any] | None = None) -> Any:
        raise UnsupportedFeature(f"No hook is known for the connection type {self.conn_type!r}.")

    def __repr__(self) -> str:
        return self.conn_id or ""


class BaseHook(LoggingMixin):
    def __init__(self, logger_name: str | None = None, source: Any = None) -> None:
        super().__init__()
        self._logger_name = logger_name

    @classmethod
    def get_connection(cls, conn_id: str) -> Connection:
        return Connection.get(conn_id)

    @classmethod
    def get_connections(cls, conn_id: str) -> list[Connection]:
        return [cls.get_connection(conn_id)]

    @classmethod
    def get_hook(cls, conn_id: str, hook_params: dict[str, Any] | None = None) -> Any:
        return cls.get_connection(conn_id).get_hook(hook_params=hook_params)

    def get_conn(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define get_conn.")

    @classmethod
    def get_connection_form_widgets(cls) -> dict[str, Any]:
        return {}

    @classmethod
    def get_ui_field_behaviour(cls) -> dict[str, Any]:
        return {}
