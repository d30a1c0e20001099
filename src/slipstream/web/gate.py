"""Telling who is calling: passwords with a limit on attempts, tokens, cookies, and a guard against forgery."""

import base64
import hashlib
import hmac
import logging
import math
import os
import threading
import time
from collections import deque

from starlette.exceptions import HTTPException
from starlette.requests import Request

from slipstream.actions import accounts
from slipstream.actions.site import Site
from slipstream.store import accounts as stored
from slipstream.store.accounts import User

log = logging.getLogger(__name__)

FAILURES_PER_USER = 10  # from one address, so that nobody can lock another person out
FAILURES_PER_ADDRESS = 100
_WINDOW_SECONDS = 300.0


class Gate:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._failures: deque[tuple[float, str, str]] = deque()  # when, from where, and as whom; oldest first
        self._turn = threading.Lock()
        self._key = os.urandom(32)
        self._proven: dict[str, bytes] = {}  # spares a script that sends its password each time the slow hash
        # Browsers share cookies between ports, and two installations on one machine should not log each other out.
        self.cookie = f"slipstream_session_{hashlib.sha256(os.fsencode(site.db.name)).hexdigest()[:8]}"

    def by_password(self, request: Request, username: str, password: str) -> User:
        address = request.client.host if request.client else ""
        self._refuse_if_throttled(address, username)
        with self._site.db.read() as tx:
            user = stored.get(tx, username)
        proof = hmac.digest(self._key, f"{user and user.password_hash}\n{password}".encode(), "sha256")
        known = hmac.compare_digest(self._proven.get(username, b""), proof)
        if (known or accounts.password_matches(user, password)) and user:
            self._proven[username] = proof
            return user
        with self._turn:
            self._failures.append((time.monotonic(), address, username[:250]))
        log.warning("A login from %s failed%s.", address, f" for {username}" if user else "")
        raise HTTPException(401, "The user name or the password is wrong.")

    def by_header(self, request: Request) -> User:
        """For the REST API, which takes no cookies."""
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            try:
                username, _, password = base64.b64decode(credentials).decode().partition(":")
            except ValueError:
                raise HTTPException(401, "The Authorization header is not UTF-8 in base64.") from None
            return self.by_password(request, username, password)
        if scheme.lower() != "bearer":
            raise HTTPException(401, "Log in with basic authentication, or with a token from POST /auth/token.")
        if user := accounts.user_of_session(self._site, credentials.strip(), for_api=True):
            return user
        raise HTTPException(401, "The token is not valid, or has expired.")

    def by_cookie(self, request: Request) -> User:
        if user := accounts.user_of_session(self._site, self.token(request), for_api=False):
            if request.method not in ("GET", "HEAD"):
                sent = request.headers.get("x-csrf-token", "")
                if not hmac.compare_digest(sent.encode(), self.csrf_token(request).encode()):
                    raise HTTPException(403, "This page belongs to an earlier login. Reload it.")
            return user
        raise HTTPException(401, "You have been logged out. Log in again.")

    def token(self, request: Request) -> str:
        return request.cookies.get(self.cookie, "")

    def csrf_token(self, request: Request) -> str:
        return hmac.digest(self.token(request).encode(), b"csrf", "sha256").hex()

    def _refuse_if_throttled(self, address: str, username: str) -> None:
        now = time.monotonic()
        with self._turn:
            while self._failures and self._failures[0][0] < now - _WINDOW_SECONDS:
                self._failures.popleft()
            of_address = [each for each in self._failures if each[1] == address]
        of_user = [each for each in of_address if each[2] == username]
        for failures, limit in ((of_user, FAILURES_PER_USER), (of_address, FAILURES_PER_ADDRESS)):
            if len(failures) >= limit:
                wait = math.ceil(failures[-limit][0] + _WINDOW_SECONDS - now)
                message = f"Too many failed logins. Try again in {wait} seconds."
                raise HTTPException(429, message, {"Retry-After": str(wait)})


def refuse_other_sites(request: Request) -> None:
    """A browser says where a request comes from. This also covers logging in, which has no CSRF token yet."""
    if site := request.headers.get("sec-fetch-site"):
        foreign = site not in ("same-origin", "none")
    else:
        origin = request.headers.get("origin")
        hosts = (request.headers.get("host"), request.headers.get("x-forwarded-host"))
        foreign = origin is not None and origin.partition("://")[2] not in hosts
    if foreign:
        raise HTTPException(403, "The request came from another site.")
