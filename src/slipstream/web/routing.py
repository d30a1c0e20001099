"""The table of routes, and the one way in to all of them. No route can be declared without saying who may call it."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import partial

import msgspec
from starlette.concurrency import run_in_threadpool
from starlette.convertors import StringConvertor, register_url_convertor
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message

from slipstream.actions import audit
from slipstream.actions.access import Right
from slipstream.model.errors import ConflictError, NotFoundError, UserError
from slipstream.model.sizes import MIB, in_mib
from slipstream.store.database import StorageError
from slipstream.web.call import Call, Shared
from slipstream.web.gate import refuse_other_sites


class Open(Enum):
    """In place of a right."""

    TO_ALL = "anyone"
    TO_USERS = "anyone who is logged in"  # the handler shows only what the user may see


Failure = UserError | HTTPException
Handler = Callable[[Call], Response]

DEFAULT_BODY_LIMIT = 8 * MIB
LOGIN_BODY_LIMIT = MIB


class _Signed(StringConvertor):
    """For `{name:signed}` in a path. It leaves words in that place to other routes."""

    regex = "-?[0-9]+"


register_url_convertor("signed", _Signed())


def dag_in_path(call: Call) -> str | None:
    return call.path.get("dag_id")


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    needs: Right | Open
    handler: Handler
    explain: Callable[[Call, Failure], Response]
    version: int = 0  # of the REST API; 0 for a page
    dag_of: Callable[[Call], str | None] = dag_in_path  # the DAG whose access_control counts
    body_limit: int = DEFAULT_BODY_LIMIT

    async def respond(self, request: Request) -> Response:
        shared: Shared = request.app.state.shared
        call = Call(shared, request, self.version)
        try:
            if self.method == "GET":
                return await run_in_threadpool(self._run, call, self._admit, self.handler)
            refuse_other_sites(request)
            await run_in_threadpool(self._run, call, self._admit)  # a stranger's body is never read
            await self._read_body(call)
            try:
                return await run_in_threadpool(self._run, call, self._check_right, self.handler)
            finally:
                await call.form.close()
        except (UserError, HTTPException) as failure:
            return await run_in_threadpool(self._run, call, partial(self._explain, failure))

    def _explain(self, failure: Failure, call: Call) -> Response:
        return self.explain(call, failure)

    def _run(self, call: Call, *steps: Callable[[Call], Response | None]) -> Response:
        try:
            for step in steps:
                with audit.acting_as(call.user.username):
                    response = step(call)
            return response or Response()
        finally:
            call.look_again()

    def _admit(self, call: Call) -> None:
        if self.needs is not Open.TO_ALL:
            gate = call.shared.gate
            call.user = gate.by_header(call.request) if self.version else gate.by_cookie(call.request)
        if self.method == "GET":
            call.pulse = call.shared.pulse()  # before anything is read, so that no change goes unnoticed
            self._check_right(call)

    def _check_right(self, call: Call) -> None:
        if isinstance(self.needs, Right) and not call.may(self.needs):
            call.require(self.needs, self.dag_of(call))

    async def _read_body(self, call: Call) -> None:
        request, size = call.request, 0
        too_large = HTTPException(413, f"The request is too large: the limit is {in_mib(self.body_limit)}.")
        if int(request.headers.get("content-length", 0)) > self.body_limit:
            raise too_large

        async def counted() -> Message:
            nonlocal size
            message = await request.receive()
            if (size := size + len(message.get("body", b""))) > self.body_limit:
                raise too_large
            return message

        limited = Request(request.scope, counted)
        if self.version:
            call.body = await limited.body()
        else:
            call.form = await limited.form(max_part_size=self.body_limit)


ROUTES: list[Route] = []


def status_of(failure: Failure) -> int:
    if isinstance(failure, HTTPException):
        return failure.status_code
    kinds = ((NotFoundError, 404), (ConflictError, 409), (StorageError, 503))
    return next((status for kind, status in kinds if isinstance(failure, kind)), 400)


def text_of(failure: Failure) -> str:
    return failure.detail if isinstance(failure, HTTPException) else str(failure)


def json_response(value: object, status: int = 200, media_type: str = "application/json") -> Response:
    return Response(msgspec.json.encode(value), status, media_type=media_type)
