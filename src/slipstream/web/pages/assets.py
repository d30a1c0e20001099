"""Assets and their events."""

import json

from starlette.responses import Response

from slipstream.actions import assets as actions
from slipstream.actions.access import Right
from slipstream.store import asset_history
from slipstream.web.call import Call
from slipstream.web.pages.base import Pager, action, done, page, paging_of, parse_json_object, render
from slipstream.web.viewer import gettext as _


@page("/assets", Right.READ_SITE)
def assets(call: Call) -> Response:
    words, paging = call.field("q").casefold(), paging_of(call)
    found = [each for each in actions.list_assets(call.tx) if words in f"{each.name} {each.uri}".casefold()]
    return render(call, "assets", assets=paging.of_list(found), pager=Pager(paging, len(found)))


@page("/assets/events", Right.READ_SITE)
def events(call: Call) -> Response:
    asset, paging = actions.find_asset(call.tx, call.field("uri")), paging_of(call, "-id")
    found, total = asset_history.search_events(call.tx, {"uri": asset.uri}, paging)
    return render(
        call,
        "asset",
        asset=asset,
        events=[(event, call.shared.sensitivity.hide(json.loads(event.extra))) for event in found],
        started=asset_history.runs_by_event(call.tx, [event.id for event in found]),
        pager=Pager(paging, total),
    )


@page("/assets/update", Right.ANNOUNCE)
def update_form(call: Call) -> Response:
    return render(call, "asset_update", asset=actions.find_asset(call.tx, call.field("uri")))


@action("/assets/update", Right.ANNOUNCE)
def update(call: Call) -> Response:
    event = actions.announce(call.site, call.field("uri"), parse_json_object(call, "extra"))
    return done(_("Recorded an update of {name}", name=event.name))
