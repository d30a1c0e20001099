"""Variables and Connections, which are encrypted at rest."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Literal

import msgspec
from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions.site import Site
from slipstream.model.clock import utcnow
from slipstream.model.connection import ConnectionRecord
from slipstream.model.errors import ConflictError, NotFoundError, UserError
from slipstream.model.notices import SecretsChanged
from slipstream.model.records import VariableRecord
from slipstream.model.sizes import MAX_CONNECTION_BYTES, MAX_VARIABLE_BYTES, check_name, check_size
from slipstream.store import alerts, inbox, secrets, variable_history
from slipstream.store.secrets import Kind, Sealed

OnExisting = Literal["overwrite", "skip", "fail"]

_LIMITS: dict[Kind, int] = {"variable": MAX_VARIABLE_BYTES, "connection": MAX_CONNECTION_BYTES}


def get_variable(site: Site, key: str) -> VariableRecord | None:
    with site.db.read() as tx:
        sealed = secrets.get(tx, "variable", key)
    return open_variable(site, sealed) if sealed else None


def list_variables(site: Site) -> list[VariableRecord]:
    with site.db.read() as tx:
        return [open_variable(site, sealed) for sealed in secrets.every(tx, "variable")]


def set_variables(site: Site, variables: Iterable[VariableRecord], on_existing: OnExisting = "overwrite") -> list[str]:
    """Store all of them, or none. Returns the keys that were skipped. A description of None changes nothing."""
    with site.action() as tx:
        written = {each.key: write_variable(site, tx, each, on_existing) for each in variables}
    return [key for key, stored in written.items() if not stored]


def write_variable(site: Site, tx: Connection, variable: VariableRecord, on_existing: OnExisting = "overwrite") -> bool:
    return _write(site, tx, "variable", variable.key, variable.value, variable.description, on_existing)


def open_variable(site: Site, sealed: Sealed) -> VariableRecord:
    return VariableRecord(sealed.name, _open(site, sealed), sealed.description)


def get_connection(site: Site, conn_id: str) -> ConnectionRecord | None:
    with site.db.read() as tx:
        sealed = secrets.get(tx, "connection", conn_id)
    return open_connection(site, sealed) if sealed else None


def list_connections(site: Site) -> list[ConnectionRecord]:
    with site.db.read() as tx:
        return [open_connection(site, sealed) for sealed in secrets.every(tx, "connection")]


def set_connections(site: Site, records: Iterable[ConnectionRecord], on_existing: OnExisting) -> list[str]:
    """Store all of them, or none. Returns the ids that were skipped."""
    with site.action() as tx:
        return [each.conn_id for each in records if not write_connection(site, tx, each, on_existing)]


def write_connection(
    site: Site, tx: Connection, record: ConnectionRecord, on_existing: OnExisting = "overwrite"
) -> bool:
    return _write(site, tx, "connection", record.conn_id, msgspec.json.encode(record).decode(), None, on_existing)


def open_connection(site: Site, sealed: Sealed) -> ConnectionRecord:
    return msgspec.json.decode(_open(site, sealed), type=ConnectionRecord)


def names(site: Site, kind: Kind) -> list[str]:
    with site.db.read() as tx:
        return secrets.names(tx, kind)


def not_found(site: Site, kind: Kind, name: str) -> NotFoundError:
    return NotFoundError(kind.title(), name, names(site, kind))


def delete(site: Site, kind: Kind, name: str) -> None:
    with site.action() as tx:
        removed = write_deletion(tx, kind, name)
    if not removed:
        raise not_found(site, kind, name)


def write_deletion(tx: Connection, kind: Kind, name: str) -> bool:
    if removed := secrets.remove(tx, kind, name):
        inbox.post(tx, SecretsChanged())
        audit.record(tx, f"delete {kind.title()}", detail=name)
        if kind == "variable":
            variable_history.add(tx, name, utcnow(), audit.actor(), None, None)
    return removed


def rotate_key(site: Site) -> int:
    """Seal everything again with the newest key: all of it, or nothing. Returns how many secrets there are."""
    with site.action() as tx:
        stored = [*secrets.every(tx, "variable"), *secrets.every(tx, "connection")]
        texts = [_open(site, each) for each in stored]
        if not site.cipher.is_configured:
            site.cipher.add_own_key()
        for each, text in zip(stored, texts, strict=True):
            each.sealed = site.cipher.seal(text)
            secrets.put(tx, each)
        secrets.reseal_in_xcoms(tx, partial(_reseal, site))
        variable_history.reseal(tx, partial(_reseal, site))
        for rule in alerts.rules(tx):
            rule.sealed_url = _reseal(site, rule.sealed_url)
            alerts.put_rule(tx, rule)
        audit.record(tx, "rotate key")
    return len(stored)


def _reseal(site: Site, token: str) -> str:
    with suppress(UserError):  # an old value whose key is lost cannot be stored again, and must not bar every rotation
        return site.cipher.seal_repeatably(site.cipher.open(token, "It"))
    return token


def _open(site: Site, sealed: Sealed) -> str:
    return site.cipher.open(sealed.sealed, f"{sealed.kind.title()} {sealed.name!r}")


def _write(
    site: Site, tx: Connection, kind: Kind, name: str, text: str, description: str | None, on_existing: OnExisting
) -> bool:
    what = f"{kind.title()} {name!r}"
    check_name(f"name of a {kind.title()}", name)
    try:
        check_size(what, len(text.encode()) + len((description or "").encode()), _LIMITS[kind])
    except UnicodeEncodeError:
        raise UserError(f"{what} is not valid Unicode text.") from None
    new = Sealed(kind, name, os.urandom(16).hex(), description, site.cipher.seal(text))
    if old := secrets.get(tx, kind, name):
        if on_existing == "fail":
            raise ConflictError(f"{what} already exists. Nothing was stored.")
        if on_existing == "skip":
            return False
        new.description = old.description if description is None else description
        with suppress(UserError):  # one that cannot be decrypted can still be replaced
            if _open(site, old) == text:  # files that read it need not be parsed again
                new.stamp = old.stamp
    secrets.put(tx, new)
    if old is None or new.stamp != old.stamp:
        inbox.post(tx, SecretsChanged())
        audit.record(tx, f"set {kind.title()}", detail=name)
        if kind == "variable":
            variable_history.add(tx, name, utcnow(), audit.actor(), new.description, new.sealed)
    return True
