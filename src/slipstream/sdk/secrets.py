"""Where Variables and Connections are looked up: the secrets backend if one is set, the environment, the database."""

import logging
import os
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from slipstream.model import secret_files
from slipstream.model.connection import ConnectionRecord, parse_connection
from slipstream.model.requests import GetConnection, GetVariable
from slipstream.model.settings import Settings
from slipstream.sdk import port
from slipstream.sdk.configuration import conf
from slipstream.sdk.exceptions import AirflowConfigException, AirflowException
from slipstream.sdk.helpers import import_string
from slipstream.sdk.log import hide

if TYPE_CHECKING:
    from slipstream.sdk.connection import Connection

log = logging.getLogger("airflow.secrets")

Found = TypeVar("Found")

CONN_ENV_PREFIX, VAR_ENV_PREFIX = "AIRFLOW_CONN_", "AIRFLOW_VAR_"
_inside_backend = ContextVar("inside_backend", default=False)  # a backend may need a Connection of its own


class BaseSecretsBackend:
    """A subclass defines those of `get_conn_value`, `get_connection` and `get_variable` that it can answer."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__()

    @staticmethod
    def build_path(path_prefix: str, secret_id: str, sep: str = "/") -> str:
        return f"{path_prefix}{sep}{secret_id}"

    def get_conn_value(self, conn_id: str) -> str | None:
        return self.get_conn_uri(conn_id)

    def get_conn_uri(self, conn_id: str) -> str | None:
        """The name of `get_conn_value` before Airflow 2.3."""
        return None

    def get_connection(self, conn_id: str, team_name: str | None = None) -> "Connection | None":
        value = self.get_conn_value(conn_id)
        return self.deserialize_connection(conn_id, value) if value else None

    def deserialize_connection(self, conn_id: str, value: str) -> "Connection":
        return _as_connection(parse_connection(conn_id, value))

    def get_variable(self, key: str) -> str | None:
        return None

    def get_config(self, key: str) -> str | None:
        return None

    def _get_connection_class(self) -> "type[Connection]":
        from slipstream.sdk.connection import Connection

        return Connection


class EnvironmentVariablesBackend(BaseSecretsBackend):
    def get_conn_value(self, conn_id: str) -> str | None:
        return os.environ.get(f"{CONN_ENV_PREFIX}{conn_id}".upper())

    def get_variable(self, key: str) -> str | None:
        return os.environ.get(f"{VAR_ENV_PREFIX}{key}".upper())


class MetastoreBackend(BaseSecretsBackend):
    def get_connection(self, conn_id: str, team_name: str | None = None) -> "Connection | None":
        record = port.ask(GetConnection(conn_id))
        return _as_connection(record) if record else None

    def get_variable(self, key: str) -> str | None:
        return port.ask(GetVariable(key))


class LocalFilesystemBackend(BaseSecretsBackend):
    """Reads the files that `variables import` and `connections import` take, afresh at each look-up."""

    def __init__(self, variables_file_path: str | None = None, connections_file_path: str | None = None) -> None:
        self.variables_file, self.connections_file = variables_file_path, connections_file_path

    def get_connection(self, conn_id: str, team_name: str | None = None) -> "Connection | None":
        records = secret_files.read_connections(Path(self.connections_file)) if self.connections_file else []
        return next((_as_connection(each) for each in records if each.conn_id == conn_id), None)

    def get_variable(self, key: str) -> str | None:
        return load_variables(self.variables_file).get(key) if self.variables_file else None


def load_variables(file_path: str) -> dict[str, str]:
    return {each.key: each.value for each in secret_files.read_variables(Path(file_path))}


def load_connections_dict(file_path: str) -> dict[str, "Connection"]:
    return {each.conn_id: _as_connection(each) for each in secret_files.read_connections(Path(file_path))}


_BUILT_IN = (EnvironmentVariablesBackend(), MetastoreBackend())


def get_custom_secret_backend() -> BaseSecretsBackend | None:
    return _configured_backend(port.settings())


def ensure_secrets_loaded() -> list[BaseSecretsBackend]:
    custom = get_custom_secret_backend()
    return [custom, *_BUILT_IN] if custom else list(_BUILT_IN)


def look_up(what: str, ask: Callable[[BaseSecretsBackend], Found | None]) -> Found | None:
    """A backend that fails is passed over, as in Airflow. But its failure never counts as "there is no such secret"."""
    failure: Exception | None = None
    if not _inside_backend.get():
        entered = _inside_backend.set(True)
        try:
            if backend := get_custom_secret_backend():
                try:
                    if (found := ask(backend)) is not None:
                        return found
                except Exception as error:
                    log.warning("The secrets backend failed when it was asked for %s: %r", what, error)
                    failure = error
        finally:
            _inside_backend.reset(entered)
    for backend in _BUILT_IN:
        if (found := ask(backend)) is not None:
            return found
    if failure:
        raise AirflowException(f"The secrets backend failed when it was asked for {what}: {failure}") from failure
    return None


@cache
def _configured_backend(settings: Settings) -> BaseSecretsBackend | None:
    if not (path := settings.text("secrets", "backend")):
        return None
    arguments = conf.getjson("secrets", "backend_kwargs", fallback={})
    hide(port.sensitivity().in_value(arguments))
    try:
        backend: BaseSecretsBackend = import_string(path)(**arguments)
    except TypeError as error:
        raise AirflowConfigException(f"[secrets] backend_kwargs does not suit {path}: {error}") from None
    return backend


def _as_connection(record: ConnectionRecord) -> "Connection":
    from slipstream.sdk.connection import Connection

    return Connection.from_record(record)
