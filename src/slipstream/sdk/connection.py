"""Connections, and the base of hooks."""

import json
from contextlib import suppress
from typing import Any, Self

from msgspec.structs import asdict

from slipstream.model import connection as texts
from slipstream.model.connection import ConnectionRecord
from slipstream.sdk import port, secrets
from slipstream.sdk.exceptions import AirflowException, AirflowNotFoundException
from slipstream.sdk.log import LoggingMixin, hide
from slipstream.sdk.queryable import Queryable


class Connection(LoggingMixin, metaclass=Queryable):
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
        _hide_secrets(self)

    @classmethod
    def get(cls, conn_id: str) -> "Connection":
        found = secrets.look_up(f"Connection {conn_id!r}", lambda backend: backend.get_connection(str(conn_id)))
        if found is None:
            raise AirflowNotFoundException(f"The conn_id `{conn_id}` isn't defined")
        _hide_secrets(found)  # a backend may have set its fields one by one
        return found

    @classmethod
    def get_connection_from_secrets(cls, conn_id: str) -> "Connection":
        return cls.get(conn_id)

    @classmethod
    def from_record(cls, record: ConnectionRecord) -> Self:
        return cls(**asdict(record))

    @classmethod
    def from_json(cls, value: str, conn_id: str | None = None) -> Self:
        return cls.from_record(texts.from_json(conn_id or "", value))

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

    def debug_info(self) -> str:
        """With neither the password nor the extra fields."""
        return f"id: {self.conn_id}. Host: {self.host}, Port: {self.port}, Schema: {self.schema}, Login: {self.login}"

    log_info = debug_info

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
        return texts.to_json(self.as_record())

    def to_dict(self, *, prune_empty: bool = False, validate: bool = True) -> dict[str, Any]:
        fields = asdict(self.as_record()) | {"extra": self.extra_dejson}
        return {name: value for name, value in fields.items() if not (prune_empty and value in (None, {}))}

    def as_record(self) -> ConnectionRecord:
        return ConnectionRecord(*(getattr(self, name) for name in ConnectionRecord.__struct_fields__))

    def get_hook(self, *, hook_params: dict[str, Any] | None = None) -> Any:
        from slipstream.sdk.providers.manager import hook_class

        hook = hook_class(self.conn_type or "")
        return hook(**{hook.conn_name_attr: self.conn_id}, **(hook_params or {}))

    def test_connection(self) -> tuple[bool, str]:
        try:
            hook = self.get_hook()
            if not hasattr(hook, "test_connection"):
                return False, f"{type(hook).__name__} has no way to test a Connection."
            works, message = hook.test_connection()
        except Exception as error:
            return False, str(error)
        return works, message

    def __repr__(self) -> str:
        return self.conn_id or ""


def _hide_secrets(connection: Connection) -> None:
    hide(port.sensitivity().in_connection(connection.as_record()))


class BaseHook(LoggingMixin):
    def __init__(self, logger_name: str | None = None, source: Any = None) -> None:
        super().__init__()
        self._logger_name = logger_name

    @classmethod
    def get_connection(cls, conn_id: str) -> Connection:
        return Connection.get(conn_id)

    @classmethod
    async def aget_connection(cls, conn_id: str) -> Connection:
        import asyncio

        return await asyncio.to_thread(cls.get_connection, conn_id)  # a secrets backend may be slow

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
