"""The earlier values of a Variable, and going back to one."""

from datetime import datetime

from msgspec import Struct
from sqlalchemy import Connection

from slipstream.actions import audit, secrets
from slipstream.actions.site import Site
from slipstream.model.errors import NotFoundError, UserError
from slipstream.model.masking import Sensitivity
from slipstream.model.records import VariableRecord
from slipstream.store import variable_history as stored
from slipstream.store.variable_history import Version


class Change(Struct):
    version: int
    at: datetime | None
    actor: str | None
    value: str | None  # with its secrets hidden; None: it was deleted


def history(site: Site, key: str) -> list[Change]:
    """Newest first."""
    with site.db.read() as tx:
        versions = _versions(tx, key)
    sensitivity = Sensitivity(site.settings)

    def shown(version: Version) -> str | None:
        try:
            return version.sealed and sensitivity.hide_in_variable(key, _open(site, version))
        except UserError:
            return "(stored under another key)"

    return [Change(each.number, each.at, each.actor, shown(each)) for each in versions]


def earlier(site: Site, key: str, number: int | None = None) -> tuple[int, VariableRecord]:
    """That version, or else the value that it had before its last change."""
    with site.db.read() as tx:
        versions = _versions(tx, key)
    wanted = versions[1:] if number is None else [each for each in versions if each.number == number]
    if version := next((each for each in wanted if each.sealed), None):
        return version.number, VariableRecord(key, _open(site, version), version.description)
    raise UserError(f"Variable {key!r} has no earlier value{'' if number is None else f' numbered {number}'}.")


def restore(site: Site, key: str, number: int | None = None) -> int:
    """It is stored as a new version, so restoring can be undone in turn. Returns the number of the one restored."""
    number, variable = earlier(site, key, number)
    secrets.set_variables(site, [variable])
    return number


def forget(site: Site, key: str) -> int:
    """Erase every value but the present one, for example after a secret was stored by mistake."""
    with site.db.write() as tx:
        newest = _versions(tx, key)[0]
        audit.record(tx, "erase Variable history", detail=key)
        return stored.forget(tx, key, newest.number - bool(newest.sealed))


def _versions(tx: Connection, key: str) -> list[Version]:
    if versions := stored.of(tx, key):
        return versions
    raise NotFoundError("Variable", key, stored.names(tx))


def _open(site: Site, version: Version) -> str:
    return site.cipher.open(version.sealed or "", f"Version {version.number} of Variable {version.name!r}")
