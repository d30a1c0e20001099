"""Creating the schema, and bringing an older one up to date."""

from pathlib import Path

from sqlalchemy import Column, Connection, MetaData, String, Table, insert, inspect, select

from slipstream.model.errors import UserError
from slipstream.store import cluster, log_chunks, schema, switching_schema, web_schema  # noqa: F401 (for tables)
from slipstream.store.database import Database

REVISION = "0003"  # the newest migration

_version = Table(schema.VERSION_TABLE, MetaData(), Column("version_num", String(32), primary_key=True))


def stored_revision(tx: Connection) -> str | None:
    return tx.scalar(select(_version.c.version_num)) if inspect(tx).has_table(_version.name) else None


def is_current(db: Database) -> bool:
    if not db.exists():
        return False
    with db.read() as tx:
        return stored_revision(tx) == REVISION


def migrate(tx: Connection) -> None:
    revision = stored_revision(tx)
    if revision is None:  # spares a first start the import of Alembic; a test shows that both ways agree
        schema.metadata.create_all(tx)
        _version.create(tx, checkfirst=True)
        tx.execute(insert(_version).values(version_num=REVISION))
    elif revision > REVISION:
        raise UserError(
            f"The database was written by a newer Slipstream (its schema is {revision}; this one knows up to "
            f"{REVISION}). Upgrade Slipstream."
        )
    elif revision != REVISION:
        replay_migrations(tx)


def replay_migrations(tx: Connection, target: str = "head") -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": tx})
    config.set_main_option("script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%"))
    command.upgrade(config, target)


def drop_everything(tx: Connection) -> None:
    """Our own tables, and no others."""
    found = MetaData()
    found.reflect(tx, only=lambda name, _: name.startswith("slipstream_"))
    found.drop_all(tx)
