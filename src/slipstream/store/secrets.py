"""Variables and Connections, as they are stored: sealed."""

from typing import Literal

from msgspec import Struct
from sqlalchemy import Connection, bindparam, delete, select

from slipstream.store.rows import Rows
from slipstream.store.schema import secret

Kind = Literal["variable", "connection"]


class Sealed(Struct):
    kind: Kind
    name: str
    stamp: str
    description: str | None
    sealed: str


_secrets = Rows(secret, Sealed)
_named = (secret.c.kind == bindparam("kind"), secret.c.name == bindparam("name"))
_one = _secrets.select.where(*_named)
_stamp = select(secret.c.stamp).where(*_named)

put = _secrets.put


def get(tx: Connection, kind: Kind, name: str) -> Sealed | None:
    return _secrets.first(tx, _one, {"kind": kind, "name": name})


def stamp(tx: Connection, kind: Kind, name: str) -> str | None:
    found: str | None = tx.scalar(_stamp, {"kind": kind, "name": name})
    return found


def every(tx: Connection, kind: Kind) -> list[Sealed]:
    return _secrets.all(tx, _secrets.select.where(secret.c.kind == kind).order_by(secret.c.name))


def names(tx: Connection, kind: Kind) -> list[str]:
    return list(tx.scalars(select(secret.c.name).where(secret.c.kind == kind).order_by(secret.c.name)))


def remove(tx: Connection, kind: Kind, name: str) -> bool:
    return bool(tx.execute(delete(secret).where(secret.c.kind == kind, secret.c.name == name)).rowcount)
