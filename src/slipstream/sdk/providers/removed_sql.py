"""The operators for single databases, which providers dropped in favour of SQLExecuteQueryOperator."""

import re
from collections.abc import Mapping
from typing import Any

from slipstream.sdk.helpers import import_string

_ExecuteQuery: Any = import_string("airflow.providers.common.sql.operators.sql.SQLExecuteQueryOperator")


class _DatabaseOperator(_ExecuteQuery):  # type: ignore[misc]
    """Each subclass spells out the argument for its Connection, because default_args are handed out by name."""

    def _connect(self, conn_id: str, kwargs: dict[str, Any], **hook_params: Any) -> None:
        given = {name: value for name, value in hook_params.items() if value is not None}
        kwargs["hook_params"] = given | (kwargs.get("hook_params") or {})
        super().__init__(**{"conn_id": conn_id, **kwargs})


class PostgresOperator(_DatabaseOperator):
    ui_color = "#ededed"

    def __init__(
        self,
        *,
        postgres_conn_id: str = "postgres_default",
        runtime_parameters: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        # libpq splits its options at whitespace, unless that is escaped.
        settings = (
            re.sub(r"[\s\\]", r"\\\g<0>", f"{name}={value}") for name, value in (runtime_parameters or {}).items()
        )
        self._connect(postgres_conn_id, kwargs, options=" ".join(f"-c {each}" for each in settings) or None)
        self.postgres_conn_id, self.runtime_parameters = postgres_conn_id, runtime_parameters


class MySqlOperator(_DatabaseOperator):
    def __init__(self, *, mysql_conn_id: str = "mysql_default", **kwargs: Any) -> None:
        self._connect(mysql_conn_id, kwargs)
        self.mysql_conn_id = mysql_conn_id


class SqliteOperator(_DatabaseOperator):
    def __init__(self, *, sqlite_conn_id: str = "sqlite_default", **kwargs: Any) -> None:
        self._connect(sqlite_conn_id, kwargs)
        self.sqlite_conn_id = sqlite_conn_id


class MsSqlOperator(_DatabaseOperator):
    def __init__(self, *, mssql_conn_id: str = "mssql_default", **kwargs: Any) -> None:
        self._connect(mssql_conn_id, kwargs)
        self.mssql_conn_id = mssql_conn_id


class OracleOperator(_DatabaseOperator):
    def __init__(self, *, oracle_conn_id: str = "oracle_default", **kwargs: Any) -> None:
        self._connect(oracle_conn_id, kwargs)
        self.oracle_conn_id = oracle_conn_id


class JdbcOperator(_DatabaseOperator):
    def __init__(self, *, jdbc_conn_id: str = "jdbc_default", **kwargs: Any) -> None:
        self._connect(jdbc_conn_id, kwargs)
        self.jdbc_conn_id = jdbc_conn_id


class VerticaOperator(_DatabaseOperator):
    def __init__(self, *, vertica_conn_id: str = "vertica_default", **kwargs: Any) -> None:
        self._connect(vertica_conn_id, kwargs)
        self.vertica_conn_id = vertica_conn_id


class TrinoOperator(_DatabaseOperator):
    def __init__(self, *, trino_conn_id: str = "trino_default", **kwargs: Any) -> None:
        self._connect(trino_conn_id, kwargs)
        self.trino_conn_id = trino_conn_id


class RedshiftSQLOperator(_DatabaseOperator):
    def __init__(self, *, redshift_conn_id: str = "redshift_default", **kwargs: Any) -> None:
        self._connect(redshift_conn_id, kwargs)
        self.redshift_conn_id = redshift_conn_id


class SnowflakeOperator(_DatabaseOperator):
    def __init__(
        self,
        *,
        snowflake_conn_id: str = "snowflake_default",
        warehouse: str | None = None,
        database: str | None = None,
        role: str | None = None,
        schema: str | None = None,
        authenticator: str | None = None,
        session_parameters: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        session = {"warehouse": warehouse, "database": database, "role": role, "schema": schema}
        self._connect(
            snowflake_conn_id, kwargs, **session, authenticator=authenticator, session_parameters=session_parameters
        )
        self.snowflake_conn_id = snowflake_conn_id
        # The base class would put a `database`, even one from default_args, in the place of the hook's schema.
        self.database = None

    def _process_output(self, results: list[Any], descriptions: list[Any]) -> list[Any]:
        """Its rows were dicts."""
        return [
            [_named(row, columns) for row in rows] if rows and columns else rows
            for rows, columns in zip(super()._process_output(results, descriptions), descriptions, strict=True)
        ]


def _named(row: Any, columns: list[Any]) -> Any:
    return dict(zip((column[0] for column in columns), row, strict=True)) if isinstance(row, tuple | list) else row
