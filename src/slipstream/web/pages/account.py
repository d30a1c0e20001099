"""Logging in and out, and the user's own settings."""

import re
from functools import cache
from zoneinfo import available_timezones

from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from slipstream.actions import accounts
from slipstream.store.accounts import User
from slipstream.web.call import Call
from slipstream.web.pages.base import FieldError, action, done, page, render
from slipstream.web.routing import LOGIN_BODY_LIMIT, Open
from slipstream.web.viewer import LANGUAGES
from slipstream.web.viewer import gettext as _


@page("/login", Open.TO_ALL)
def login_form(call: Call) -> Response:
    return _login_page(call, "", 200)


@action("/login", Open.TO_ALL, body_limit=LOGIN_BODY_LIMIT)
def log_in(call: Call) -> Response:
    try:
        user = call.shared.gate.by_password(call.request, call.field("username").strip(), call.field("password"))
    except HTTPException as refusal:
        return _login_page(call, refusal.detail, refusal.status_code)
    wanted = call.field("next")
    is_own = re.fullmatch(r"/(?![/\\])[!-~]*", wanted)
    return _with_session(call, user, RedirectResponse(wanted if is_own else call.url(), 303))


@action("/logout", Open.TO_USERS)
def log_out(call: Call) -> Response:
    accounts.close_session(call.site, call.shared.gate.token(call.request))
    response = done(location=call.url("login"))
    response.delete_cookie(call.shared.gate.cookie, path=call.shared.prefix or "/")
    return response


@page("/settings", Open.TO_USERS)
def settings(call: Call) -> Response:
    return render(call, "settings", languages=LANGUAGES, zones=_zones())


@page("/password", Open.TO_USERS)
def password_form(call: Call) -> Response:
    return render(call, "password")


@action("/password", Open.TO_USERS)
def change_password(call: Call) -> Response:
    username = call.user.username
    try:
        call.shared.gate.by_password(call.request, username, call.field("current"))
    except HTTPException as refusal:
        raise FieldError(refusal.detail, "current") from None
    accounts.set_password(call.site, username, call.field("password"))
    return _with_session(call, accounts.find_user(call.tx, username), done(_("Password changed")))


def _login_page(call: Call, error: str, status: int) -> Response:
    file = accounts.first_password_file(call.site)
    return render(call, "login", status=status, error=error, hint=file.name if file.exists() else "")


def _with_session(call: Call, user: User, response: Response) -> Response:
    request, public = call.request, call.shared.base_url
    response.set_cookie(
        call.shared.gate.cookie,
        accounts.open_session(call.site, user, for_api=False),
        max_age=int(accounts.session_lifetime(call.site).total_seconds()),
        path=call.shared.prefix or "/",
        secure=request.scope["scheme"] == "https" or request.headers.get("origin") == f"https://{public.netloc}",
        httponly=True,
    )
    return response


@cache
def _zones() -> list[str]:
    return sorted(name for name in available_timezones() if "/" in name and not name.startswith("Etc/"))
