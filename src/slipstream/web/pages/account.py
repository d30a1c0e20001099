"""Logging in and out, and the user's own settings."""

import hmac
import re
from contextlib import suppress
from datetime import timedelta
from functools import cache
from urllib.parse import quote, unquote
from zoneinfo import available_timezones

import msgspec
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse, Response

from slipstream.actions import accounts
from slipstream.model.errors import UserError
from slipstream.store.accounts import User
from slipstream.web.call import Call
from slipstream.web.oidc import CALLBACK_PATH, Handshake, Provider
from slipstream.web.pages.base import FieldError, action, done, page, render
from slipstream.web.routing import LOGIN_BODY_LIMIT, Open, status_of, text_of
from slipstream.web.viewer import LANGUAGES
from slipstream.web.viewer import gettext as _

_HANDSHAKE_COOKIE = "slipstream_oidc"
_HANDSHAKE_TIME = timedelta(minutes=10)
_LONGEST_WANTED = 1000  # it must fit in a cookie


@page("/login", Open.TO_ALL)
def login_form(call: Call) -> Response:
    return _login_page(call, "", 200)


@action("/login", Open.TO_ALL, body_limit=LOGIN_BODY_LIMIT)
def log_in(call: Call) -> Response:
    try:
        user = call.shared.gate.by_password(call.request, call.field("username").strip(), call.field("password"))
    except HTTPException as refusal:
        return _login_page(call, refusal.detail, refusal.status_code)
    return _welcome(call, user, call.field("next"))


@page("/login/oidc", Open.TO_ALL)
def leave_for_provider(call: Call) -> Response:
    try:
        url, handshake = _provider(call).begin(call.field("next")[:_LONGEST_WANTED])
    except HTTPException as refusal:
        return _login_page(call, refusal.detail, refusal.status_code)
    response = RedirectResponse(url, 303)
    _set_cookie(call, response, _HANDSHAKE_COOKIE, quote(msgspec.json.encode(handshake), safe=""), _HANDSHAKE_TIME)
    return response


@page(CALLBACK_PATH, Open.TO_ALL)
def return_from_provider(call: Call) -> Response:
    try:
        handshake = _handshake(call)
        user = accounts.admit_external_user(call.site, *_provider(call).finish(call.field("code"), handshake))
        response = _welcome(call, user, handshake.wanted)
    except (HTTPException, UserError) as refusal:
        response = _login_page(call, text_of(refusal), status_of(refusal))
    _set_cookie(call, response, _HANDSHAKE_COOKIE, "", timedelta())
    return response


@action("/logout", Open.TO_USERS)
def log_out(call: Call) -> Response:
    accounts.close_session(call.site, call.shared.gate.token(call.request))
    response = done(location=call.url("login"))
    _set_cookie(call, response, call.shared.gate.cookie, "", timedelta())
    return response


@page("/settings", Open.TO_USERS)
def settings(call: Call) -> Response:
    return render(
        call, "settings", has_password=not accounts.is_external(call.user), languages=LANGUAGES, zones=_zones()
    )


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


def _provider(call: Call) -> Provider:
    if call.shared.provider is None:
        raise HTTPException(404, "No identity provider is set up.")
    return call.shared.provider


def _handshake(call: Call) -> Handshake:
    """It shows that this browser began the login that the provider is answering."""
    with suppress(ValueError):
        handshake = msgspec.json.decode(unquote(call.request.cookies.get(_HANDSHAKE_COOKIE, "")), type=Handshake)
        if call.field("code") and hmac.compare_digest(handshake.state.encode(), call.field("state").encode()):
            return handshake
    raise HTTPException(400, "That login was cancelled, took too long, or began at another address. Try again.")


def _welcome(call: Call, user: User, wanted: str) -> Response:
    is_own = re.fullmatch(r"/(?![/\\])[!-~]*", wanted)
    return _with_session(call, user, RedirectResponse(wanted if is_own else call.url(), 303))


def _with_session(call: Call, user: User, response: Response) -> Response:
    token = accounts.open_session(call.site, user, for_api=False)
    _set_cookie(call, response, call.shared.gate.cookie, token, accounts.session_lifetime(call.site))
    return response


def _set_cookie(call: Call, response: Response, name: str, value: str, lifetime: timedelta) -> None:
    headers, public = call.request.headers, call.shared.base_url
    at_public_address = public.netloc in (headers.get("host"), headers.get("origin", "").removeprefix("https://"))
    secure = call.request.scope["scheme"] == "https" or (public.scheme == "https" and at_public_address)
    path = call.shared.prefix or "/"
    response.set_cookie(name, value, int(lifetime.total_seconds()), path=path, secure=secure, httponly=True)


@cache
def _zones() -> list[str]:
    return sorted(name for name in available_timezones() if "/" in name and not name.startswith("Etc/"))
