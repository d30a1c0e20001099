"""Variables and Connections, as they are stored: sealed."""

import re
from collections.abc import Callable
from typing import Literal

from msgspec import Struct
from sqlalchemy import Connection, bindparam, delete, select, update

from slipstream.model.masking import SEALED, TYPE_KEY
from slipstream.store.rows import Rows
from slipstream.store.schema import secret, xcom

Kind = Literal["variable", "connection"]

_BEFORE_TOKEN = f'{{"{TYPE_KEY}": "{SEALED}", "value": "'
_TOKEN = re.compile(f'(?<={re.escape(_BEFORE_TOKEN)})[^"]+')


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


def reseal_in_xcoms(tx: Connection, reseal: Callable[[str], str]) -> None:
    holders = select(*xcom.primary_key).where(xcom.c.value.contains(_BEFORE_TOKEN, autoescape=True))
    for key in tx.execute(holders).all():
        row = [column == value for column, value in zip(xcom.primary_key, key, strict=True)]
        old = tx.execute(select(xcom.c.value).where(*row)).scalar_one()
        tx.execute(update(xcom).where(*row).values(value=_TOKEN.sub(lambda found: reseal(found[0]), old)))


def remove(tx: Connection, kind: Kind, name: str) -> bool:
    return bool(tx.execute(delete(secret).where(secret.c.kind == kind, secret.c.name == name)).rowcount)
