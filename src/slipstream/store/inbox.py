"""The scheduler's inbox. Rows are deleted as they are taken, in the transaction that acts on them."""

from sqlalchemy import Connection, bindparam, delete, insert, select

from slipstream.model.notices import Notice
from slipstream.store.schema import inbox

_post = insert(inbox)
_all = select(inbox.c.id, inbox.c.notice).order_by(inbox.c.id)
_any = select(inbox.c.id).limit(1)
_remove = delete(inbox).where(inbox.c.id == bindparam("which"))


def post(tx: Connection, *notices: Notice) -> None:
    if notices:
        tx.execute(_post, [{"notice": notice} for notice in notices])


def is_empty(tx: Connection) -> bool:
    return tx.scalar(_any) is None


def take(tx: Connection) -> list[Notice]:
    rows = tx.execute(_all).all()
    if rows:
        tx.execute(_remove, [{"which": id} for id, _ in rows])
    return [notice for _, notice in rows]
