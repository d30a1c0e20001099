"""The values that Variables have had, sealed like the present ones."""

from collections.abc import Callable
from datetime import datetime

from msgspec import Struct
from sqlalchemy import Connection, delete, func, select

from slipstream.store.rows import Rows
from slipstream.store.switching_schema import variable_version as table

KEPT = 50  # of each Variable


class Version(Struct):
    name: str
    number: int
    at: datetime | None
    actor: str | None
    description: str | None
    sealed: str | None  # None: it was deleted


_versions = Rows(table, Version)


def add(tx: Connection, name: str, at: datetime, actor: str, description: str | None, sealed: str | None) -> None:
    number = (tx.scalar(select(func.max(table.c.number)).where(table.c.name == name)) or 0) + 1
    _versions.insert(tx, [Version(name, number, at, actor, description, sealed)])
    if number > KEPT:
        forget(tx, name, number - KEPT)


def of(tx: Connection, name: str) -> list[Version]:
    """Newest first."""
    return _versions.all(tx, _versions.select.where(table.c.name == name).order_by(table.c.number.desc()))


def names(tx: Connection) -> list[str]:
    return list(tx.scalars(select(table.c.name).distinct().order_by(table.c.name)))


def forget(tx: Connection, name: str, up_to: int) -> int:
    return tx.execute(delete(table).where(table.c.name == name, table.c.number <= up_to)).rowcount


def reseal(tx: Connection, sealed_again: Callable[[str], str]) -> None:
    for name in names(tx):
        versions = of(tx, name)
        for each in versions:
            each.sealed = each.sealed and sealed_again(each.sealed)
        _versions.update(tx, versions)
