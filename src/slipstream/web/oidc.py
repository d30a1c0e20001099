"""Logging in through an OpenID Connect provider: the authorization code flow, with PKCE."""

import hashlib
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct
from starlette.exceptions import HTTPException

from slipstream.model.errors import UserError
from slipstream.model.settings import Settings
from slipstream.store.accounts import User

log = logging.getLogger(__name__)

CALLBACK_PATH = "/login/oidc/callback"
_TIMEOUT_SECONDS = 10


class Handshake(Struct):
    """What the browser keeps while it is away at the provider."""

    state: str
    nonce: str
    code_verifier: str
    wanted: str


class Provider:
    def __init__(self, settings: Settings) -> None:
        issuer = settings.text("oidc", "issuer")
        if urlsplit(issuer).scheme != "https" and urlsplit(issuer).hostname not in ("localhost", "127.0.0.1"):
            raise UserError(f"The setting [oidc] issuer is {issuer!r}; it must be an https:// address.")
        for key in ("client_id", "roles"):
            if not settings.text("oidc", key):
                raise UserError(f"The setting [oidc] issuer needs [oidc] {key} too.")
        self._issuer = issuer
        self._callback = settings.text("webserver", "base_url").rstrip("/") + CALLBACK_PATH
        self._username_claim = settings.text("oidc", "username_claim")
        self._groups_claim = settings.text("oidc", "groups_claim")
        self._grants = [grant.rpartition("=") for grant in settings.words("oidc", "roles")]
        if not all(group.strip() and role.strip() for group, _, role in self._grants):
            raise UserError("The setting [oidc] roles is written like `platform=Admin, analysts=Viewer`.")
        self._client = _client(
            client_id=settings.text("oidc", "client_id"),
            client_secret=settings.text("oidc", "client_secret") or None,
            issuer=issuer,
            server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={
                "scope": f"openid {settings.text('oidc', 'scopes')}",
                "code_challenge_method": "S256",
                "default_timeout": _TIMEOUT_SECONDS,
            },
        )

    def begin(self, wanted: str) -> tuple[str, Handshake]:
        """Where to send the browser, and what it must bring back."""
        with _failures_explained():
            made = self._client.create_authorization_url(self._callback)
        return made["url"], Handshake(made["state"], made["nonce"], made["code_verifier"], wanted)

    def finish(self, code: str, handshake: Handshake) -> tuple[User, str]:
        """Who it is, and a digest of the identity, which stays the same when a name is given to someone else."""
        with _failures_explained():
            token = self._client.fetch_access_token(self._callback, code=code, code_verifier=handshake.code_verifier)
            claims = self._client.parse_id_token(token, handshake.nonce) or {}
        username = claims.get(self._username_claim)
        if not isinstance(username, str):
            raise HTTPException(401, f"The provider's ID token lacks the claim {self._username_claim!r}.")
        if not (roles := self._roles(claims)):
            raise HTTPException(403, f"{username} is in no group that the setting [oidc] roles names.")
        first, last, email = (str(claims.get(name, "")) for name in ("given_name", "family_name", "email"))
        identity = hashlib.sha256(f"{self._issuer}\n{claims['sub']}".encode()).hexdigest()
        return User(username, "", roles, first, last, email), identity

    def _roles(self, claims: Mapping[str, Any]) -> tuple[str, ...]:
        claimed = claims.get(self._groups_claim)
        groups = ["*", *(claimed if isinstance(claimed, list) else [claimed])]
        return tuple(role.strip() for group, _, role in self._grants if group.strip() in groups)


def configured_provider(settings: Settings) -> Provider | None:
    return Provider(settings) if settings.text("oidc", "issuer") else None


def _client(**options: Any) -> Any:
    try:
        from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
        from authlib.integrations.requests_client import OAuth2Session
    except ImportError:
        raise UserError("The setting [oidc] issuer needs Slipstream to be installed with its extra `oidc`.") from None

    class Client(OAuth2Mixin[Any], OpenIDMixin, BaseApp[Any]):
        client_cls = OAuth2Session

    return Client(FrameworkIntegration("oidc"), **options)


@contextmanager
def _failures_explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # of the network, of OAuth, and of tokens: three libraries' worth
        log.warning("Logging in through the OIDC provider failed: %r", error)
        raise HTTPException(
            401, "The identity provider did not confirm the login. The server's log says why."
        ) from None
