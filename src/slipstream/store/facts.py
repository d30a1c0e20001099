"""Single values that the installation remembers about itself."""

from typing import Literal

from msgspec import Struct
from sqlalchemy import Connection, select

from slipstream.store.rows import Rows
from slipstream.store.schema import fact

Name = Literal["dags_folder"]


class _Fact(Struct):
    name: str
    value: str


_facts = Rows(fact, _Fact)


def get(tx: Connection, name: Name) -> str | None:
    value: str | None = tx.scalar(select(fact.c.value).where(fact.c.name == name))
    return value


def put(tx: Connection, name: Name, value: str) -> None:
    _facts.put(tx, _Fact(name, value))
