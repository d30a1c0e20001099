"""What a task instance leaves behind: its logs, XComs and extra links."""

import json
from datetime import datetime
from typing import Annotated, Any, ClassVar

from msgspec import Struct
from starlette.responses import Response, StreamingResponse

from slipstream.actions import history as actions
from slipstream.actions import lookup
from slipstream.actions.access import Right
from slipstream.actions.logs import log_file
from slipstream.model.errors import NotFoundError, UserError
from slipstream.model.records import TaskRecord
from slipstream.model.sizes import MAX_XCOM_BYTES, MIB
from slipstream.store import history, tasks
from slipstream.store.history import XComEntry
from slipstream.web import logs
from slipstream.web.api.base import Count, Index, Like, Paged, endpoint, pattern_of
from slipstream.web.api.dags import display_name, wants_text
from slipstream.web.api.shaping import V1, V2, Called, Listing, Shape
from slipstream.web.api.tasks import TASK, Which, find_instance, find_try
from slipstream.web.call import Call, whole_number

_XCOM = f"{TASK}/xcomEntries/{{xcom_key:path}}"
_PIECE_BYTES, _FULL_BYTES = MIB, 32 * MIB


class LogLine(Shape, kw_only=True):
    event: str


class Log(Shape, kw_only=True):
    text: Annotated[str, Called("content", None)]
    content: V2[list[LogLine]]
    continuation_token: str | None


class XComKey(Shape, kw_only=True):
    plural: ClassVar = "xcom_entries"
    key: str
    timestamp: datetime
    dag_id: str
    task_id: str
    map_index: int
    execution_date: V1[datetime]
    logical_date: V2[datetime | None]
    run_id: V2[str]
    run_after: V2[datetime]
    dag_display_name: V2[str]
    task_display_name: V2[str]


class XCom(XComKey, kw_only=True):
    value: Any


class Links(Shape, kw_only=True):
    extra_links: dict[str, str | None]
    total_entries: int


class LinksQuery(Struct):
    map_index: Index = -1
    try_number: V2[Count | None] = None


class LogQuery(Struct):
    map_index: Index = -1
    full_content: bool = False
    token: str = "0"


class XComsQuery(Paged, kw_only=True):
    map_index: Index | None = None
    xcom_key: str | None = None
    xcom_key_pattern: Like = None
    xcom_key_prefix_pattern: Like = None
    map_index_filter: V2[Index | None] = None


class XComQuery(Struct):
    map_index: Index = -1
    deserialize: bool = False
    stringify: bool | None = None


class XComChange(Struct):
    value: Any = None
    map_index: Index = -1


class NewXCom(XComChange, kw_only=True):
    key: str


@endpoint("GET", f"{TASK}/logs/{{try_number}}", Right.READ)
def get_log(call: Call, query: LogQuery) -> Log | Response:
    """Get a try's log: whole as plain text, or as JSON in pieces, each naming the next in its continuation_token."""
    attempt = find_try(call, find_instance(call, query.map_index))
    path, growing = log_file(call.site, attempt.id), attempt.ended_at is None
    if wants_text(call):
        return StreamingResponse(logs.chunks(path), media_type="text/plain")
    start = whole_number(query.token, "token", most=2**62)
    piece = logs.read_from(path, start, _FULL_BYTES if query.full_content else _PIECE_BYTES, growing=growing)
    more = growing or piece.end < piece.size or call.version == 1  # in version 1 a token is never null
    lines = piece.text.splitlines() if call.version == 2 else []
    return Log(
        text=piece.text,
        content=[LogLine(event=line) for line in lines],
        continuation_token=str(piece.end) if more else None,
    )


@endpoint("GET", f"{TASK}/links", Right.READ, only=2)
def get_links(call: Call, query: LinksQuery) -> Links:
    """Get the extra links of a task instance."""
    links = get_urls(call, query)
    return Links(extra_links=links, total_entries=len(links))


@endpoint("GET", f"{TASK}/links", Right.READ, only=1)
def get_urls(call: Call, query: LinksQuery) -> dict[str, str | None]:
    """Get the URLs of an operator's extra links, by name. Each is null until a try has given it."""
    task = find_instance(call, query.map_index)
    spec = call.graph(call.run).tasks.get(task.task_id)
    links: dict[str, str | None] = dict.fromkeys(spec.links if spec else ())
    if query.try_number or tasks.attempts_of(call.tx, task.run, *task.key):
        links |= lookup.find_attempt(call.tx, call.run, task.task_id, query.try_number, task.map_index).links or {}
    return links


@endpoint("GET", f"{TASK}/xcomEntries", Right.READ)
def list_xcoms(call: Call, query: XComsQuery) -> Listing[XComKey]:
    """List a task's XComs, without their values."""
    entries = history.xcom_entries(call.tx, call.run.id, call.path["task_id"], query.map_index)
    key = pattern_of(query, "xcom_key")
    matching = (
        entry
        for entry in entries
        if query.xcom_key in (None, entry.key) and key.matches(entry.key)
        if query.map_index_filter in (None, entry.map_index)
    )
    found, total = query.page_of(matching, {"key": lambda entry: entry.key, "map_index": lambda entry: entry.map_index})
    return Listing([XComKey(**_fields(call, entry)) for entry in found], total)


@endpoint("GET", _XCOM, Right.READ)
def get_xcom(call: Call, query: XComQuery) -> XCom:
    """Get an XCom. In version 1 its value is text unless stringify is false."""
    xcom = _xcom(call, find_instance(call, query.map_index), call.path["xcom_key"])
    if call.version == 1 if query.stringify is None else query.stringify:
        xcom.value = str(xcom.value)
    return xcom


@endpoint("POST", f"{TASK}/xcomEntries", Right.EDIT, only=2, v2_status=201, body_limit=MAX_XCOM_BYTES + MIB)
def add_xcom(call: Call, body: NewXCom) -> XCom:
    """Add an XCom."""
    return _write(call, body.key, body, new=True)


@endpoint("PATCH", _XCOM, Right.EDIT, only=2, body_limit=MAX_XCOM_BYTES + MIB)
def change_xcom(call: Call, body: XComChange) -> XCom:
    """Replace an XCom's value."""
    return _write(call, call.path["xcom_key"], body, new=False)


@endpoint("DELETE", _XCOM, Right.EDIT, only=2)
def delete_xcom(call: Call, query: Which) -> None:
    """Delete an XCom."""
    actions.write_xcom(
        call.site, call.run, find_instance(call, query.map_index), call.path["xcom_key"], None, new=False
    )


def _write(call: Call, key: str, body: XComChange, *, new: bool) -> XCom:
    task, text = find_instance(call, body.map_index), json.dumps(body.value)
    if '"__type__":' in text:  # tasks would decode it as an object of that type
        raise UserError("An XCom's value cannot have the key __type__.")
    actions.write_xcom(call.site, call.run, task, key, text, new=new)
    call.look_again()
    return _xcom(call, task, key)


def _xcom(call: Call, task: TaskRecord, key: str) -> XCom:
    entries = {entry.key: entry for entry in history.xcom_entries(call.tx, task.run, task.task_id, task.map_index)}
    if key not in entries:
        raise NotFoundError("XCom", key, entries)
    return XCom(**_fields(call, entries[key]), value=json.loads(history.xcom_value(call.tx, task, key) or "null"))


def _fields(call: Call, entry: XComEntry) -> dict[str, Any]:
    run, task_id = call.run, call.path["task_id"]
    spec = call.graph(run).tasks.get(task_id)
    return {
        "key": entry.key,
        "timestamp": entry.created_at,
        "dag_id": run.dag_id,
        "task_id": task_id,
        "map_index": entry.map_index,
        "execution_date": run.date,
        "logical_date": run.logical_date,
        "run_id": run.run_id,
        "run_after": run.run_after,
        "dag_display_name": display_name(call.dag),
        "task_display_name": (spec and spec.display_name) or task_id,
    }
