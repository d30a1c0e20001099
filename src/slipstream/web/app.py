"""The ASGI application: every route, the static files, and the headers that all responses carry."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio.to_thread
from starlette import routing
from starlette.applications import Starlette
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from slipstream.actions.site import Site
from slipstream.web import api, pages
from slipstream.web.call import Call, Shared
from slipstream.web.routing import ROUTES
from slipstream.web.static_files import STATIC_FOLDER, fingerprint

_THREADS = 8  # more would only queue for the interpreter
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def create_app(site: Site) -> ASGIApp:
    shared = Shared(site)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        anyio.to_thread.current_default_thread_limiter().total_tokens = _THREADS
        yield
        site.db.close()

    def no_route(request: Request, error: Exception) -> Response:
        path = request.scope["path"]
        version = next((each for each in api.VERSIONS if path.startswith(f"/api/v{each}/")), 0)
        if not isinstance(error, HTTPException):
            error = HTTPException(500, "Something went wrong. The web server's log has the details.")
        return (api.explain if version else pages.explain)(Call(shared, request, version), error)

    routes: list[routing.BaseRoute] = [routing.Mount(f"/static/{fingerprint()}", StaticFiles(directory=STATIC_FOLDER))]
    routes += [routing.Route(route.path, route.respond, methods=[route.method]) for route in ROUTES]
    app = Starlette(routes=routes, lifespan=lifespan, exception_handlers={HTTPException: no_route, 500: no_route})
    app.router.redirect_slashes = False
    app.state.shared = shared
    return _Front(app, shared.prefix)


class _Front:
    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app, self._compressed, self._prefix = app, GZipMiddleware(app, compresslevel=1), prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        # Routes match the path while it is still quoted, since a run id or a key may hold a slash.
        path = scope["raw_path"].decode("latin-1").replace("%7E", "~").rstrip("/")
        if f"{path}/".startswith(f"{self._prefix}/"):  # a proxy may or may not have taken the prefix off
            path = path.removeprefix(self._prefix)
        scope["path"] = path or "/"
        static = path.startswith("/static/")

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                lasting = static and message["status"] == 200
                headers["Cache-Control"] = "max-age=31536000, immutable" if lasting else "no-store"
            await send(message)

        # Pages are not compressed: their size would give away the CSRF token next to text that a link can choose.
        await (self._compressed if static else self._app)(scope, receive, send_with_headers)
