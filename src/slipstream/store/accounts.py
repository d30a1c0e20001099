"""Users and their sessions."""

from datetime import datetime

from msgspec import Struct
from sqlalchemy import Connection, bindparam, delete, func, select

from slipstream.store.rows import Rows
from slipstream.store.web_schema import session, user


class User(Struct):
    username: str
    password_hash: str = ""
    roles: tuple[str, ...] = ()
    first_name: str = ""
    last_name: str = ""
    email: str = ""
    last_login: datetime | None = None


class Session(Struct):
    digest: str
    username: str
    for_api: bool
    created_at: datetime
    expires_at: datetime


_users = Rows(user, User)
_by_name = _users.select.where(user.c.username == bindparam("username"))
_by_session = _users.select.join(session).where(
    session.c.digest == bindparam("digest"),
    session.c.for_api == bindparam("for_api"),
    session.c.expires_at > bindparam("now"),
)

put = _users.put
add_sessions = Rows(session, Session).insert


def get(tx: Connection, username: str) -> User | None:
    return _users.first(tx, _by_name, {"username": username})


def every(tx: Connection) -> list[User]:
    return _users.all(tx, _users.select.order_by(user.c.username))


def remove(tx: Connection, username: str) -> None:
    tx.execute(delete(user).where(user.c.username == username))


def of_session(tx: Connection, digest: str, now: datetime, *, for_api: bool) -> User | None:
    return _users.first(tx, _by_session, {"digest": digest, "for_api": for_api, "now": now})


def session_counts(tx: Connection, now: datetime) -> dict[str, int]:
    query = select(session.c.username, func.count()).where(session.c.expires_at > now).group_by(session.c.username)
    return dict(tx.execute(query).all())


def end_session(tx: Connection, digest: str) -> None:
    tx.execute(delete(session).where(session.c.digest == digest))


def end_sessions_of(tx: Connection, username: str) -> None:
    tx.execute(delete(session).where(session.c.username == username))


def drop_expired_sessions(tx: Connection, now: datetime) -> None:
    tx.execute(delete(session).where(session.c.expires_at <= now))
