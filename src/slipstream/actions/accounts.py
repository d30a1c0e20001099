"""Users, their passwords and their sessions."""

import hashlib
import secrets
from collections.abc import Iterable
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace
from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions.access import ADMIN, ROLES
from slipstream.actions.site import Site
from slipstream.model.clock import utcnow
from slipstream.model.errors import ConflictError, NotFoundError, UserError
from slipstream.model.sizes import check_name
from slipstream.store import accounts
from slipstream.store.accounts import Session, User

if TYPE_CHECKING:
    from argon2 import PasswordHasher

FIRST_USER = "admin"
MAX_PASSWORD_LENGTH = 1024
_TOKEN_LIFETIME = timedelta(hours=24)
_EXTERNAL_LIFETIME = timedelta(hours=12)  # the provider's word on who may come in is heard only at a login
_EXTERNAL = "external:"  # leads the identity that stands in place of a password's hash


def random_password() -> str:
    return secrets.token_hex(10)


def first_password_file(site: Site) -> Path:
    return site.settings.home / "slipstream-admin-password.txt"


def ensure_first_user(site: Site) -> str | None:
    """If there are no users, make an administrator, and return the password."""
    with site.db.read() as tx:
        if accounts.every(tx):
            return None
    password = random_password()
    admin = User(FIRST_USER, _hash(password), (ADMIN,))
    with site.db.write() as tx:
        if accounts.every(tx):
            return None
        file = first_password_file(site)
        file.unlink(missing_ok=True)
        file.touch(mode=0o600, exist_ok=False)
        file.write_text(f"{password}\n", encoding="utf-8")
        accounts.put(tx, admin)
        audit.record(tx, "create user", detail=FIRST_USER)
    return password


def find_user(tx: Connection, username: str) -> User:
    if user := accounts.get(tx, username):
        return user
    raise NotFoundError("user", username, (each.username for each in accounts.every(tx)))


def create_user(site: Site, user: User, password: str) -> None:
    _check_username(user.username)
    user = replace(user, password_hash=_hash(password), roles=_checked_roles(user.roles))
    with site.db.write() as tx:
        if accounts.get(tx, user.username):
            raise ConflictError(f"The user {user.username!r} already exists.")
        accounts.put(tx, user)
        audit.record(tx, "create user", detail=f"{user.username}: {', '.join(user.roles)}")


def admit_external_user(site: Site, user: User, identity: str) -> User:
    """Store someone whom an identity provider vouches for. A name that is already another's is not taken over."""
    _check_username(user.username)
    user = replace(user, password_hash=_EXTERNAL + identity, roles=_checked_roles(user.roles))
    with site.db.write() as tx, audit.acting_as(user.username):
        known = accounts.get(tx, user.username)
        if known and known.password_hash != user.password_hash:
            raise ConflictError(f"The name {user.username!r} belongs to another user. Ask an administrator.")
        accounts.put(tx, user)
        if not known or known.roles != user.roles:
            audit.record(
                tx, "change user" if known else "create user", detail=f"{user.username}: {', '.join(user.roles)}"
            )
    return user


def is_external(user: User) -> bool:
    return user.password_hash.startswith(_EXTERNAL)


def update_user(site: Site, username: str, roles: Iterable[str], **details: str) -> None:
    """`details` are first_name, last_name and email."""
    with site.db.write() as tx:
        user = replace(find_user(tx, username), roles=_checked_roles(roles), **details)
        accounts.put(tx, user)
        audit.record(tx, "change user", detail=f"{username}: {', '.join(user.roles)}")


def set_password(site: Site, username: str, password: str) -> None:
    """It also ends all the user's sessions and tokens."""
    password_hash = _hash(password)
    with site.db.write() as tx:
        accounts.put(tx, replace(find_user(tx, username), password_hash=password_hash))
        accounts.end_sessions_of(tx, username)
        audit.record(tx, "set password", detail=username)
    _forget_first_password(site, username)


def delete_user(site: Site, username: str) -> None:
    with site.db.write() as tx:
        accounts.remove(tx, find_user(tx, username).username)
        audit.record(tx, "delete user", detail=username)
    _forget_first_password(site, username)


def password_matches(user: User | None, password: str) -> bool:
    """It takes as long for a user who does not exist, or has no password."""
    from argon2.exceptions import VerificationError

    user = None if user and is_external(user) else user
    try:
        return _hasher().verify(user.password_hash if user else _decoy_hash(), password) and user is not None
    except VerificationError:
        return False


def session_lifetime(site: Site) -> timedelta:
    return timedelta(minutes=site.settings.number("webserver", "session_lifetime_minutes"))


def open_session(site: Site, user: User, *, for_api: bool) -> str:
    """Returns the token, for a user whose password or identity has just been checked."""
    token, now = secrets.token_urlsafe(32), utcnow()
    lifetime = _TOKEN_LIFETIME if for_api else session_lifetime(site)
    expires_at = now + (min(lifetime, _EXTERNAL_LIFETIME) if is_external(user) else lifetime)
    with site.db.write() as tx, audit.acting_as(user.username):
        stored = find_user(tx, user.username)
        if stored.password_hash != user.password_hash:
            raise ConflictError("The password has just been changed. Log in again.")
        accounts.drop_expired_sessions(tx, now)
        accounts.add_sessions(tx, [Session(_digest(token), user.username, for_api, now, expires_at)])
        accounts.put(tx, replace(stored, last_login=now))
        audit.record(tx, "get token" if for_api else "log in")
    return token


def user_of_session(site: Site, token: str, *, for_api: bool) -> User | None:
    with site.db.read() as tx:
        return accounts.of_session(tx, _digest(token), utcnow(), for_api=for_api)


def close_session(site: Site, token: str) -> None:
    with site.db.write() as tx:
        accounts.end_session(tx, _digest(token))


def revoke_sessions(site: Site, username: str) -> None:
    with site.db.write() as tx:
        accounts.end_sessions_of(tx, find_user(tx, username).username)
        audit.record(tx, "end sessions", detail=username)


def _check_username(username: str) -> None:
    check_name("user name", username)
    if ":" in username or username != username.strip():
        raise UserError("A user name cannot hold a colon, or begin or end with a space.")


def _checked_roles(roles: Iterable[str]) -> tuple[str, ...]:
    built_in = {name.lower(): name for name in ROLES}
    named = tuple(dict.fromkeys(built_in.get(role.lower(), role) for role in roles))
    for role in named:
        check_name("role", role)
    return named


def _forget_first_password(site: Site, username: str) -> None:
    if username == FIRST_USER:
        first_password_file(site).unlink(missing_ok=True)


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _hash(password: str) -> str:
    if not 0 < len(password) <= MAX_PASSWORD_LENGTH:
        raise UserError(f"A password has from 1 to {MAX_PASSWORD_LENGTH:,} characters.")
    return _hasher().hash(password)


@cache
def _hasher() -> "PasswordHasher":
    from argon2 import PasswordHasher

    # Past 32 MiB, malloc hands the memory back at once; a smaller block would stay with the idle server.
    return PasswordHasher(time_cost=1, memory_cost=46 * 1024, parallelism=1)


@cache
def _decoy_hash() -> str:
    return _hash(random_password())
