"""Showing, inside a form, what sending it would do. Sending it again unchanged goes ahead."""

from typing import Any

from starlette.responses import Response

from slipstream.web.call import Call
from slipstream.web.pages import previews
from slipstream.web.pages.base import render
from slipstream.web.routing import json_response
from slipstream.worker.variable_preview import preview_variable


def shown(call: Call, template: str, reviewed: str = "", **values: Any) -> Response:
    html = bytes(render(call, template, reviewed=reviewed, **values).body).decode()
    return json_response({"review": html})


def of_variable(call: Call, key: str, value: str | None) -> Response | None:
    """None if the change may be made: it does nothing to any DAG, or the user has seen just what it does."""
    preview = preview_variable(call.site, key, value)
    # An error's text may hold the time, so only the place where it arises counts.
    reviewed = previews.digest([value is None, preview.dags, *(error.partition(": ")[0] for error in preview.errors)])
    if not preview.matters or call.field("reviewed") == reviewed:
        return None
    return shown(call, "_variable_review", reviewed, preview=preview)
