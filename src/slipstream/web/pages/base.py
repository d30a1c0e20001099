"""Declaring pages and their forms, and drawing them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from starlette.exceptions import HTTPException
from starlette.responses import HTMLResponse, RedirectResponse, Response

from slipstream import __version__
from slipstream.actions.access import Right
from slipstream.model.errors import UserError
from slipstream.model.links import is_showable
from slipstream.store.paging import Paging
from slipstream.web import facts, markup, static_files, viewer, wording
from slipstream.web.call import Call, segment
from slipstream.web.routing import ROUTES, Failure, Handler, Open, Route, json_response, status_of, text_of
from slipstream.web.viewer import gettext as _

PAGE_SIZE = 50


def page(path: str, needs: Right | Open) -> Callable[[Handler], Handler]:
    return _declare("GET", path, needs)


def action(path: str, needs: Right | Open, **options: Any) -> Callable[[Handler], Handler]:
    """Where a form is sent. The script sends it, so that after an error the form still holds what was typed."""
    return _declare("POST", path, needs, **options)


def render(call: Call, template: str, *, status: int = 200, **values: Any) -> Response:
    page = _environment().get_template(f"{template}.html")
    html = page.render(call=call, url=call.url, viewer=viewer.current.get(), **values)
    return HTMLResponse(html.encode(errors="backslashreplace"), status)


def done(notice: str = "", location: str | None = None) -> Response:
    """An action's answer. Without `location`, the browser stays where it is."""
    return json_response({"notice": notice, "location": location})


class FieldError(UserError):
    """The browser puts the cursor at `position` in that field."""

    def __init__(self, message: str, field: str, position: int = 0) -> None:
        super().__init__(message)
        self.field, self.position = field, position


def parse_json(text: str, field: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        message = _("This is not valid JSON: {problem}, at line {line}, column {column}.")
        message = message.format(problem=error.msg.removesuffix(" at"), line=error.lineno, column=error.colno)
        raise FieldError(message, field, error.pos) from None
    except (ValueError, RecursionError) as error:
        raise FieldError(str(error), field) from None


def parse_json_object(call: Call, field: str) -> dict[str, Any]:
    value = parse_json(call.field(field).rstrip() or "{}", field)
    if not isinstance(value, dict):
        raise FieldError(_("This must be a JSON object, in braces."), field)
    return value


def pretty_json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


@dataclass(frozen=True)
class Pager:
    paging: Paging
    total: int


def paging_of(call: Call, *order_by: str, size: int = PAGE_SIZE) -> Paging:
    return Paging(size, call.number("offset", 0), order_by)


def sections(call: Call) -> list[tuple[str, str, str, str]]:
    """The path, name, icon and key of each part of the UI that the user may open."""
    every = (
        ("", _("DAGs"), "queue-list", "d", None),
        ("runs", _("Runs"), "play-circle", "r", None),
        ("plan", _("Plan"), "calendar-days", "l", None),
        ("assets", _("Assets"), "circle-stack", "s", Right.READ_SITE),
        ("approvals", _("Approvals"), "hand-raised", "o", None),
        ("variables", _("Variables"), "variable", "v", Right.CONFIGURE),
        ("connections", _("Connections"), "link", "c", Right.CONFIGURE),
        ("pools", _("Pools"), "square-3-stack-3d", "p", Right.READ_SITE),
        ("alerts", _("Alerts"), "bell", "e", Right.CONFIGURE),
        ("check", _("Check DAG files"), "check-badge", "h", Right.CONFIGURE),
        ("import-airflow", _("Import from Airflow"), "arrow-down-on-square", "i", Right.ADMINISTER),
        ("users", _("Users"), "users", "u", Right.ADMINISTER),
        ("audit", _("Audit log"), "clipboard-document-list", "a", Right.ADMINISTER),
    )
    return [(path, name, icon, key) for path, name, icon, key, right in every if right is None or call.may(right)]


def own_page(call: Call, href: str) -> str | None:
    """The path, if the link is to this UI. The browser may know the server by another address than `base_url`."""
    base = f"{call.shared.base_url.geturl().rstrip('/')}/dags/"
    return f"{call.shared.prefix}/dags/{href.removeprefix(base)}" if href.startswith(base) else None


def explain(call: Call, failure: Failure) -> Response:
    viewer.current.set(viewer.viewer_of(call))
    status, text = status_of(failure), viewer.translate_sentence(text_of(failure))
    headers = failure.headers if isinstance(failure, HTTPException) else None
    if call.request.method == "POST":
        place = {"field": failure.field, "position": failure.position} if isinstance(failure, FieldError) else {}
        response = json_response({"error": text, **place}, status)
    elif status == 401:
        response = RedirectResponse(call.url("login", next=None if call.here() == call.url() else call.here()), 303)
    else:
        response = render(call, "error", status=status, code=status, text=text)
    response.headers.update(headers or {})
    return response


def _declare(method: str, path: str, needs: Right | Open, **options: Any) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        def with_viewer(call: Call) -> Response:
            viewer.current.set(viewer.viewer_of(call))  # each request has a context of its own
            return handler(call)

        ROUTES.append(Route(method, path, needs, with_viewer, explain, **options))
        return handler

    return register


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent.with_name("templates")),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
    )
    helpers: tuple[Callable[..., object], ...] = (
        *(wording.when, wording.local, wording.span, wording.size, wording.state_name, wording.reason),
        *(
            wording.remedy,
            wording.schedule_in_words,
            facts.duration,
            markup.icon,
            markup.markdown,
            pretty_json,
            sections,
            own_page,
        ),
    )
    environment.filters["segment"] = segment
    environment.globals.update({helper.__name__: helper for helper in helpers})
    environment.globals.update(
        _=_,
        is_showable=is_showable,
        ngettext=viewer.ngettext,
        Right=Right,
        static_files=static_files,
        version=__version__,
    )
    return environment
