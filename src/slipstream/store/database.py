"""From the setting `[database] sql_alchemy_conn` to a database."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from slipstream.model.errors import UserError
from slipstream.model.settings import Settings
from slipstream.store.backends.base import Database, StorageError
from slipstream.store.backends.sqlite import Sqlite

__all__ = ["Database", "StorageError", "database_at", "database_of"]


def database_of(settings: Settings) -> Database:
    url = settings.text("database", "sql_alchemy_conn")
    return database_at(url, settings.home, "The setting [database] sql_alchemy_conn")


def database_at(text: str, home: Path, what: str) -> Database:
    """Nothing is opened yet. Whichever driver the URL names, ours is used. No error quotes the URL."""
    url = _parse(text, what)
    try:
        return _backend_for(url, home, what)
    except (ArgumentError, ValueError):
        raise UserError(f"{what} has an option, after its ?, whose value cannot be used.") from None


def _backend_for(url: URL, home: Path, what: str) -> Database:
    match url.get_backend_name():
        case "sqlite" if url.database and url.database != ":memory:":
            path = home / Path(url.database).expanduser()
            # Opening Airflow's own file would change its journal mode.
            return Sqlite(path.with_name("slipstream.db") if path.name == "airflow.db" else path)
        case "postgresql" | "postgres":
            _require("psycopg", "psycopg[binary]", what)
            from slipstream.store.backends.postgres import Postgres

            return Postgres(url, home)
        case "mysql" | "mariadb" if url.database:
            _require("pymysql", "pymysql", what)
            from slipstream.store.backends.mysql import MySql

            return MySql(url, home)
        case "sqlite" | "mysql" | "mariadb":
            raise UserError(f"{what} names no database to keep things in. {_EXAMPLES}")
        case other:
            raise UserError(f"{what} names a {other} database, which Slipstream cannot use. {_EXAMPLES}")


_EXAMPLES = "Use sqlite:///slipstream.db, postgresql://USER:PASSWORD@HOST/NAME or mysql://USER:PASSWORD@HOST/NAME."


def _parse(text: str, what: str) -> URL:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise UserError(f"{what} is not a database URL. {_EXAMPLES}") from None
    # The end of such a password would be taken for the host, and shown in messages.
    if url.password is not None and text.split(":", 2)[2].count("@") > 1:
        raise UserError(f"{what} has more than one @. Write an @ in the password as %40.")
    return url


def _require(module: str, requirement: str, what: str) -> None:
    if find_spec(module) is None:
        command = shlex.join([sys.executable, "-m", "pip", "install", requirement])
        raise UserError(f"{what} names a database whose driver is not installed. Install it with: {command}")
