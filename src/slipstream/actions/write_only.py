"""Editing Variables and Connections whose secrets the editor was never shown.

What is sent back may hold *** where a secret was. That stands for the stored secret, and is never stored itself.
"""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
from sqlalchemy import Connection

from slipstream.actions import secrets
from slipstream.actions.site import Site
from slipstream.model.connection import ConnectionRecord, extra_fields
from slipstream.model.errors import ConflictError, UserError
from slipstream.model.masking import HIDDEN, Sensitivity
from slipstream.model.records import VariableRecord
from slipstream.store import secrets as stored


def edit_variable(site: Site, edited: VariableRecord, *, seen_stamp: str | None = None) -> None:
    """With `seen_stamp`, it is refused if the value has changed since the editor read it."""
    with site.action() as tx:
        sealed = stored.get(tx, "variable", edited.key)
        if sealed is None:
            raise secrets.not_found(site, "variable", edited.key)
        if seen_stamp not in (None, sealed.stamp):
            raise ConflictError(f"Variable {edited.key!r} has changed since you opened it. Nothing was stored.")
        value = meant_value(site, tx, edited.key, edited.value)
        secrets.write_variable(site, tx, VariableRecord(edited.key, value, edited.description))


def meant_value(site: Site, tx: Connection, key: str, edited: str) -> str:
    """With the stored secrets in place of ***."""
    if HIDDEN not in edited or (sealed := stored.get(tx, "variable", key)) is None:
        return edited
    old = secrets.open_variable(site, sealed).value
    return _restore_text(edited, old, Sensitivity(site.settings).hide_in_variable(key, old))


def edit_connection(site: Site, conn_id: str, changes: Mapping[str, Any]) -> ConnectionRecord:
    """Fields that `changes` does not name stay as they are."""
    old = secrets.get_connection(site, conn_id)
    if old is None:
        raise secrets.not_found(site, "connection", conn_id)
    new = msgspec.structs.replace(old, **changes)
    if new.password == HIDDEN:
        new.password = old.password
    shown = Sensitivity(site.settings).hide_in_connection(old)
    new.host = _restore(new.host, old.host, shown.host)
    if new.extra and old.extra:
        new.extra = _restore_text(new.extra, old.extra, shown.extra or "")
    secrets.set_connections(site, [new], "overwrite")
    return new


def check_extra(extra: str | None) -> None:
    if extra and extra != HIDDEN and not extra_fields(extra) and "".join(extra.split()) != "{}":
        raise UserError('The extra must be a JSON object, such as {"key": "value"}.')


def _restore_text(edited: str, old: str, shown: str) -> str:
    if edited == shown:
        return old
    if shown in (old, HIDDEN) or HIDDEN not in edited:
        return edited
    try:
        value, before = json.loads(edited), json.loads(old)
    except (ValueError, RecursionError) as error:
        _refuse_hidden(edited)
        raise UserError(f"The text must stay JSON for {HIDDEN} to stand for a stored secret: {error}.") from None
    return json.dumps(_restore(value, before, json.loads(shown)), indent=2, ensure_ascii=False)


def _restore(edited: Any, old: Any, shown: Any) -> Any:
    if edited == shown:
        return old
    if isinstance(edited, dict) and isinstance(shown, dict):
        return {key: _restore(item, old.get(key), shown.get(key)) for key, item in edited.items()}
    if isinstance(edited, list) and isinstance(shown, list):
        # Items are matched by content, since after an edit a position could give one item another's secret.
        return [old[shown.index(item)] if shown.count(item) == 1 else _restore(item, None, None) for item in edited]
    _refuse_hidden(edited)
    return edited


def _refuse_hidden(edited: Any) -> None:
    """In the place of a whole value, or of a URL's password."""
    if any(mark in json.dumps(edited) for mark in (f'"{HIDDEN}"', f":{HIDDEN}@")):
        raise UserError(f"A {HIDDEN} has moved, so it is not clear which secret it stands for. Type the secret again.")
