"""Connections."""

from typing import Any

from starlette.responses import Response

from slipstream.actions import secrets, write_only
from slipstream.actions.access import Right
from slipstream.model.connection import ConnectionRecord
from slipstream.model.masking import HIDDEN
from slipstream.store import secrets as stored
from slipstream.web import facts
from slipstream.web.call import Call
from slipstream.web.pages.base import Pager, action, done, page, paging_of, parse_json, render
from slipstream.web.viewer import gettext as _

_TEXTS = ("conn_type", "description", "host", "login", "password", "schema", "extra")


@page("/connections", Right.CONFIGURE)
def connections(call: Call) -> Response:
    words, paging = call.field("q").casefold(), paging_of(call)
    names = [name for name in stored.names(call.tx, "connection") if words in name.casefold()]
    shown = [facts.shown_connection(call, name) for name in paging.of_list(names)]
    return render(call, "connections", connections=shown, pager=Pager(paging, len(names)))


@page("/connections/edit", Right.CONFIGURE)
def edit_form(call: Call) -> Response:
    name = call.field("name")
    return render(call, "connection", connection=facts.shown_connection(call, name) if name else ConnectionRecord(""))


@action("/connections/edit", Right.CONFIGURE)
def save(call: Call) -> Response:
    name = call.field("name")
    fields: dict[str, Any] = {each: call.field(each) or None for each in _TEXTS}
    fields["port"] = call.number("port", 0, most=65535) or None
    if fields["extra"] not in (None, HIDDEN):
        parse_json(fields["extra"], "extra")
        write_only.check_extra(fields["extra"])
    if call.field("exists"):
        if not (fields["password"] or call.field("remove_password")):
            del fields["password"]
        write_only.edit_connection(call.site, name, fields)
    else:
        secrets.set_connections(call.site, [ConnectionRecord(name.strip(), **fields)], "fail")
    return done(_("Saved {name}", name=name))


@action("/connections/delete", Right.CONFIGURE)
def delete(call: Call) -> Response:
    secrets.delete(call.site, "connection", call.field("name"))
    return done(_("Deleted {name}", name=call.field("name")))
