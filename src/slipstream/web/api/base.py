"""Declaring the routes of the REST API. A handler's annotations say what it takes and returns."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Any, TypeVar, get_args, get_origin, get_type_hints

import msgspec
from msgspec import Meta, Struct
from starlette.exceptions import HTTPException
from starlette.responses import Response

from slipstream.actions.access import Right
from slipstream.actions.notes import LONGEST_NOTE
from slipstream.model.dates import default_zone, parse_date
from slipstream.model.errors import UserError
from slipstream.model.sizes import MAX_COUNT
from slipstream.store.filters import COMPARISONS, Pattern
from slipstream.store.paging import Paging
from slipstream.web.api.shaping import V1, V2, Called, Listing, fields_of, is_list, read, shaped
from slipstream.web.call import Call
from slipstream.web.routing import ROUTES, Failure, Open, Route, json_response, status_of, text_of

T = TypeVar("T")
Function = TypeVar("Function", bound=Callable[..., Any])

VERSIONS = (1, 2)
MOST_PER_PAGE = 1000
ALL = "~"  # in place of an id

Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Index = Annotated[int, Meta(ge=-1, le=MAX_COUNT)]
Seconds = Annotated[float, Meta(ge=0, le=1e12)]
NoteText = Annotated[str, Meta(max_length=LONGEST_NOTE)]
Like = V2[str | None]
Selection = V1[Annotated[list[str], Meta(description="Answer with only these fields.")]]
Date = Annotated[str, Meta(description="ISO 8601. Without an offset, in [core] default_timezone.")]


class InvalidError(UserError):
    """The request does not have the form that its route takes."""


class Paged(Struct, kw_only=True):
    limit: Count = 100
    offset: Count = 0
    order_by: list[str] = []

    @property
    def paging(self) -> Paging:
        return Paging(min(self.limit or 100, MOST_PER_PAGE), self.offset, self.order_by)

    def page_of(self, items: Iterable[T], keys: dict[str, Callable[[T], Any]]) -> tuple[Sequence[T], int]:
        ordered = list(items)
        for key, descends in reversed(self.paging.sort_keys(keys)):
            ordered.sort(key=key, reverse=descends)
        return self.paging.of_list(ordered), len(ordered)


class Masked(Struct, kw_only=True):
    update_mask: list[str] = []

    def allows(self, name: str) -> bool:
        return not self.update_mask or name in ",".join(self.update_mask).split(",")


class Selecting(Struct):
    fields: Selection = []


@dataclass(frozen=True)
class Operation:
    """What the OpenAPI document is made from."""

    method: str
    path: str
    version: int
    status: int
    needs: Right | Open
    function: Callable[..., Any]
    hints: dict[str, Any]  # of `query`, `body` and `return`


OPERATIONS: list[Operation] = []


def endpoint(
    method: str, path: str, needs: Right | Open, *, only: int | None = None, v2_status: int = 0, **options: Any
) -> Callable[[Function], Function]:
    """Serve it in both versions, or `only` in one. A handler that returns None answers 204."""

    def register(function: Function) -> Function:
        hints = get_type_hints(function)
        for version in (only,) if only else VERSIONS:
            status = (v2_status if version == 2 else 0) or (204 if hints["return"] is type(None) else 200)
            operation = Operation(method, f"/api/v{version}{path}", version, status, needs, function, hints)
            OPERATIONS.append(operation)
            ROUTES.append(Route(method, operation.path, needs, _handler(operation), explain, version, **options))
        return function

    return register


def explain(call: Call, failure: Failure) -> Response:
    status, detail = status_of(failure), text_of(failure)
    if call.version == 1:
        problem = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail}
        response = json_response(problem, status, "application/problem+json")
    elif isinstance(failure, InvalidError):
        response = json_response({"detail": [{"type": "value_error", "loc": [], "msg": detail}]}, 422)
    else:
        response = json_response({"detail": detail}, status)
    if status == 401:  # not Basic, for which a browser would ask, remember the password, and send it unasked
        response.headers["WWW-Authenticate"] = "Bearer"
    response.headers.update((failure.headers if isinstance(failure, HTTPException) else None) or {})
    return response


def body_of(call: Call, struct: type[T]) -> T:
    try:
        return read(msgspec.json.decode(call.body or b"{}", type=dict[str, Any]), struct, call.version)
    except (ValueError, RecursionError) as error:
        raise InvalidError(f"The body is not valid: {error}.") from None


def date_of(call: Call, text: str | None) -> datetime | None:
    # A + that was not quoted in a URL arrives as a space.
    return (
        parse_date(re.sub(r"(:\d\d[.\d]*) (\d\d:?\d\d)$", r"\1+\2", text), default_zone(call.site.settings))
        if text
        else None
    )


def bounds_of(call: Call, query: Struct) -> dict[str, datetime | float]:
    """From its fields such as start_date_gte and duration_lt."""
    given = {name: getattr(query, name) for name in query.__struct_fields__ if name.rpartition("_")[2] in COMPARISONS}
    bounds = {name: date_of(call, value) if isinstance(value, str) else value for name, value in given.items()}
    return {name: bound for name, bound in bounds.items() if bound is not None}


def pattern_of(query: Struct, name: str) -> Pattern:
    """From a pair of its fields, such as dag_id_pattern and dag_id_prefix_pattern."""
    return Pattern(getattr(query, f"{name}_pattern"), getattr(query, f"{name}_prefix_pattern"))


def plural_of(hint: Any, version: int) -> str:
    plural = get_args(hint)[0].plural if get_origin(hint) is Listing else ""
    return str(plural.in_version(version) if isinstance(plural, Called) else plural)


def _handler(operation: Operation) -> Callable[[Call], Response]:
    hints = operation.hints
    plural = "".join(plural_of(each, operation.version) for each in (hints["return"], *get_args(hints["return"])))

    def handle(call: Call) -> Response:
        arguments = {"query": _query_of(call, hints.get("query", Struct))}
        if "body" in hints:
            arguments["body"] = body_of(call, hints["body"])
        if selection := getattr(arguments["query"], "fields", []):
            _check_selection(selection, hints["return"], call.version)
        result = operation.function(call, **{name: value for name, value in arguments.items() if name in hints})
        if isinstance(result, Response):
            return result
        if operation.status == 204:
            return Response(status_code=204)
        return json_response(shaped(result, call.version, plural, selection), operation.status)

    return handle


def _check_selection(selection: list[str], returned: Any, version: int) -> None:
    shape = get_args(returned)[0] if get_origin(returned) is Listing else returned
    known = [field.name for field in fields_of(shape, version)]
    if unknown := [name for name in selection if name not in known]:
        raise InvalidError(f"There is no field {unknown[0]!r}. These are: {', '.join(known)}.")


def _query_of(call: Call, struct: type[Struct]) -> Struct:
    lists = {field.name for field in fields_of(struct, call.version) if is_list(field.type)}
    given: dict[str, Any] = {
        name: call.query.getlist(name) if name in lists else call.query[name] for name in call.query
    }
    if call.version == 1:  # its lists may also be written with commas
        given |= {name: ",".join(given[name]).split(",") for name in lists & given.keys()}
    try:
        return read(given, struct, call.version)
    except msgspec.ValidationError as error:
        raise InvalidError(f"The query is not valid: {error}.") from None
