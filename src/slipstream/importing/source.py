"""An Airflow 2 or 3 installation, opened read-only. Its tables differ by version, so each is asked what it has."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from sqlalchemy.exc import DBAPIError

from slipstream.model.connection import ConnectionRecord
from slipstream.model.dag import Era
from slipstream.model.errors import UserError
from slipstream.model.records import PoolRecord, VariableRecord
from slipstream.model.settings import Settings
from slipstream.store.database import database_at

Row = sql.Row[*tuple[Any, ...]]
Select = sql.Select[*tuple[Any, ...]]

_HEARTBEAT = timedelta(seconds=60)
_DRIVERS = {"postgresql": "postgresql+psycopg", "mysql": "mysql+pymysql"}
_READ_ONLY = {
    "postgresql": ["SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY"],
    "mysql": ["SET SESSION TRANSACTION READ ONLY", "SET time_zone = '+00:00'"],
}
# Our name for a column, and the names that versions of Airflow have for it.
_OTHER_NAMES = {"logical_date": "execution_date", "map_index": "region_index"}


def moment(value: str | datetime | None) -> datetime | None:
    """SQLite gives text, MySQL a naive time and PostgreSQL an aware one. All are UTC."""
    if value is None:
        return None
    parsed = datetime.fromisoformat(value) if isinstance(value, str) else value
    return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)


class Home:
    """Airflow's settings alone: neither slipstream.cfg nor our defaults."""

    def __init__(self, ours: Settings, folder: Path | None) -> None:
        self.folder = folder or ours.home
        self.is_ours = self.folder.resolve() == ours.home.resolve()
        # The environment describes the installation in AIRFLOW_HOME, and says nothing about another.
        environment = dict(os.environ) if self.is_ours else {}
        config = environment.get("AIRFLOW_CONFIG") or str(self.folder / "airflow.cfg")
        self.settings = Settings({**environment, "AIRFLOW_HOME": os.devnull, "AIRFLOW_CONFIG": config})

    def setting(self, section: str, key: str) -> str | None:
        found = self.settings.find(section, key)
        return found.value if found and found.source != "default" else None

    @property
    def database_url(self) -> str:
        return self.setting("database", "sql_alchemy_conn") or f"sqlite:///{self.folder / 'airflow.db'}"

    @property
    def log_folder(self) -> Path:
        named = self.setting("logging", "base_log_folder") or self.setting("core", "base_log_folder")
        return self.folder / Path(named or "logs").expanduser()


@contextmanager
def opened(url: str, home: Home, fernet_keys: Sequence[str]) -> Iterator["Source"]:
    engine, name = _engine(url, home.folder)
    try:
        with engine.connect() as connection:
            for statement in _READ_ONLY.get(engine.dialect.name, ()):
                connection.exec_driver_sql(statement)
            connection.commit()
            yield Source(connection, name, fernet_keys)
    except DBAPIError as error:
        if isinstance(error, sql.exc.IntegrityError):  # reading causes none, so it is not about this database
            raise
        raise UserError(f"Cannot read Airflow's database {name}: {error.orig}") from None
    finally:
        engine.dispose()


def _engine(text: str, folder: Path) -> tuple[sql.Engine, str]:
    ours = database_at(text, folder, "Airflow's database URL")  # it refuses a bad URL, or a missing driver
    url = sql.make_url(text)
    if ours.is_shared:
        driver = _DRIVERS["postgresql" if url.get_backend_name().startswith("postgres") else "mysql"]
        return sql.create_engine(url.set(drivername=driver), connect_args={"connect_timeout": 20}), ours.name
    path = (folder / Path(str(url.database)).expanduser()).absolute()
    if not path.is_file():
        raise UserError(f"There is no Airflow database at {path}. Name Airflow's home folder, or its database's URL.")
    address = f"{path.as_uri()}?mode=ro"
    return sql.create_engine("sqlite://", creator=lambda: sqlite3.connect(address, uri=True, timeout=30)), str(path)


class Source:
    def __init__(self, connection: sql.Connection, name: str, fernet_keys: Sequence[str]) -> None:
        self.name, self._connection = name, connection
        self._inspector = sql.inspect(connection)
        self._table_names = set(self._inspector.get_table_names())
        self._tables: dict[str, sql.TableClause] = {}
        if not {"dag", "dag_run", "task_instance"} <= self._table_names:
            raise UserError(f"{name} is not an Airflow database: it lacks Airflow's tables.")
        if not (self.has("task_instance", "map_index") and self.has("log_template")):
            raise UserError(f"{name} is from before Airflow 2.3. Upgrade a copy of it with `airflow db upgrade`.")
        self.era: Era = 3 if self.has("dag_run", "run_after") else 2
        try:
            self._keys = MultiFernet([Fernet(key) for key in fernet_keys]) if fernet_keys else None
        except ValueError:
            raise UserError("Airflow's Fernet key is not 32 bytes in URL-safe base64.") from None

    def has(self, table: str, column: str | None = None) -> bool:
        return table in self._table_names and (column is None or self._find(table, column) is not None)

    def table(self, name: str) -> sql.TableClause:
        """Its columns have no types, so values come as the driver gives them and nothing is unpickled."""
        if name not in self._tables:
            self._tables[name] = sql.table(name, *(sql.column(c["name"]) for c in self._inspector.get_columns(name)))
        return self._tables[name]

    def column(self, table: str, name: str) -> sql.ColumnElement[Any]:
        """NULL, in a version that lacks it."""
        found = self._find(table, name)
        return sql.null() if found is None else found

    def select(self, table: str, names: str) -> Select:
        columns = (self.column(table, name).label(name) for name in names.split())
        return sql.select(*columns).select_from(self.table(table))

    def stored_value(self, table: str, name: str) -> sql.Label[Any]:
        """Bytes in Airflow 2, and in Airflow 3 the text of a JSON column."""
        column = self.column(table, name)
        return (sql.cast(column, sql.Text) if self.era == 3 else column).label(name)

    def rows(self, query: sql.Executable) -> Sequence[Row]:
        return self._connection.execute(query).all()

    def stream(self, query: Select) -> Iterator[Row]:
        """For rows that may each be large."""
        yield from self._connection.execute(query.execution_options(stream_results=True, max_row_buffer=50))

    def count(self, table: str, *where: sql.ColumnElement[bool]) -> int:
        return int(self.rows(sql.select(sql.func.count()).select_from(self.table(table)).where(*where))[0][0])

    def scheduler_is_alive(self, now: datetime) -> bool:
        job = self.table("job").c
        query = sql.select(sql.func.max(job.latest_heartbeat)).where(job.job_type == "SchedulerJob")
        beat = moment(self.rows(query.where(job.state == "running"))[0][0])
        return beat is not None and now - beat < _HEARTBEAT

    def variables(self) -> list[VariableRecord]:
        rows = self.rows(self.select("variable", "key val description is_encrypted"))
        return [
            VariableRecord(key, self._plain(value, sealed, f"Variable {key!r}") or "", description)
            for key, value, description, sealed in rows
        ]

    def connections(self) -> list[ConnectionRecord]:
        names = "conn_id conn_type description host login password schema port extra is_encrypted is_extra_encrypted"
        found = []
        for *fields, password_sealed, extra_sealed in self.rows(self.select("connection", names)):
            found.append(record := ConnectionRecord(*fields))
            record.password = self._plain(record.password, password_sealed, f"Connection {record.conn_id!r}")
            record.extra = self._plain(record.extra, extra_sealed, f"Connection {record.conn_id!r}")
        return found

    def pools(self) -> list[PoolRecord]:
        rows = self.rows(self.select("slot_pool", "pool slots description include_deferred"))
        return [PoolRecord(name, slots or 0, text or "", bool(deferred)) for name, slots, text, deferred in rows]

    def _find(self, table: str, name: str) -> sql.ColumnClause[Any] | None:
        columns = self.table(table).c
        return columns.get(name if name in columns else _OTHER_NAMES.get(name, name))

    def _plain(self, text: str | None, sealed: bool, what: str) -> str | None:
        if not (text and sealed):
            return text
        with suppress(InvalidToken):
            if self._keys:
                return self._keys.decrypt(text).decode()
        problem = "Airflow's Fernet key does not open it" if self._keys else "no Fernet key is set"
        raise UserError(
            f"{what} is encrypted, and {problem}. Nothing was imported. Give the key that Airflow runs with in "
            "AIRFLOW__CORE__FERNET_KEY, or leave Variables and Connections out with --no-secrets."
        )
