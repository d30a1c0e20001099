"""Pools."""

from starlette.responses import Response

from slipstream.actions import pools as actions
from slipstream.actions.access import Right
from slipstream.model.records import PoolRecord
from slipstream.web import facts
from slipstream.web.call import Call
from slipstream.web.pages.base import action, done, page, render
from slipstream.web.viewer import gettext as _


@page("/pools", Right.READ_SITE)
def pools(call: Call) -> Response:
    return render(call, "pools", pools=actions.list_pools(call.site), usage=facts.pool_usage(call))


@page("/pools/edit", Right.CONFIGURE)
def edit_form(call: Call) -> Response:
    name = call.field("name")
    return render(call, "pool", pool=actions.get_pool(call.site, name) if name else PoolRecord("", 1))


@action("/pools/edit", Right.CONFIGURE)
def save(call: Call) -> Response:
    name, deferred = call.field("name"), bool(call.field("include_deferred"))
    if not call.field("exists"):
        facts.refuse_existing_pool(call, name := name.strip())
    actions.set_pools(call.site, [PoolRecord(name, call.number("slots", 0, -1), call.field("description"), deferred)])
    return done(_("Saved {name}", name=name))


@action("/pools/delete", Right.CONFIGURE)
def delete(call: Call) -> Response:
    return done(_("Deleted {name}", name=actions.delete_pool(call.site, call.field("name")).name))
