"""Health, the version, tokens and the audit log."""

from datetime import datetime
from typing import Any, ClassVar

from msgspec import Struct
from starlette.responses import Response

from slipstream import __version__
from slipstream.actions import accounts
from slipstream.actions.access import Right
from slipstream.model.errors import NotFoundError
from slipstream.model.records import AuditRecord
from slipstream.store import audit, migrate
from slipstream.store.database import StorageError
from slipstream.store.paging import Paging
from slipstream.web.api.base import Date, Like, Paged, body_of, date_of, endpoint, explain, pattern_of
from slipstream.web.api.shaping import Listing, Shape, shaped
from slipstream.web.call import Call, whole_number
from slipstream.web.routing import LOGIN_BODY_LIMIT, ROUTES, Open, Route, json_response


class Health(Shape, kw_only=True):
    metadatabase: dict[str, Any]
    scheduler: dict[str, Any]
    triggerer: dict[str, Any]
    dag_processor: dict[str, Any]


class Version(Shape, kw_only=True):
    version: str = __version__
    git_version: None = None


class Event(Shape, kw_only=True):
    plural: ClassVar = "event_logs"
    event_log_id: int
    when: datetime
    event: str
    owner: str
    dag_id: str | None
    run_id: str | None
    extra: str


class EventQuery(Paged, kw_only=True):
    dag_id: str | None = None
    run_id: str | None = None
    owner: str | None = None
    event: str | None = None
    before: Date | None = None
    after: Date | None = None
    included_events: list[str] = []
    excluded_events: list[str] = []
    dag_id_pattern: Like = None
    dag_id_prefix_pattern: Like = None
    run_id_pattern: Like = None
    run_id_prefix_pattern: Like = None
    owner_pattern: Like = None
    owner_prefix_pattern: Like = None
    event_pattern: Like = None
    event_prefix_pattern: Like = None


class Credentials(Struct):
    username: str
    password: str


@endpoint("GET", "/health", Open.TO_ALL, only=1)
@endpoint("GET", "/monitor/health", Open.TO_ALL, only=2)
def get_health(call: Call) -> Health:
    """Tell whether the database can be read and a scheduler is running. That also parses files and runs triggers."""
    try:
        readable = migrate.is_current(call.site.db)
    except StorageError:
        readable = False
    alive = call.site.scheduler_alive
    parts = {
        name: {"status": _health(alive), f"latest_{name}_heartbeat": call.now.isoformat() if alive else None}
        for name in ("scheduler", "triggerer", "dag_processor")
    }
    return Health(metadatabase={"status": _health(readable)}, **parts)


@endpoint("GET", "/version", Open.TO_ALL)
def get_version(call: Call) -> Version:
    """Get Slipstream's version."""
    return Version()


@endpoint("GET", "/eventLogs", Right.ADMINISTER)
def list_events(call: Call, query: EventQuery) -> Listing[Event]:
    """List the audit log."""
    columns = {"dag_id": "dag_id", "run_id": "run_id", "actor": "owner", "event": "event"}
    bounds = {"at_lt": date_of(call, query.before), "at_gt": date_of(call, query.after)}
    entries, total = audit.search(
        call.tx,
        {column: getattr(query, name) for column, name in columns.items()},
        query.paging,
        patterns={column: pattern_of(query, name) for column, name in columns.items()},
        bounds={name: moment for name, moment in bounds.items() if moment},
        events=query.included_events,
        except_events=query.excluded_events,
    )
    return Listing([_event(*each) for each in entries.items()], total)


@endpoint("GET", "/eventLogs/{event_log_id}", Right.ADMINISTER)
def get_event(call: Call) -> Event:
    """Get an entry of the audit log."""
    number = whole_number(call.path["event_log_id"], "event_log_id", 1)
    if entry := audit.search(call.tx, {"id": number}, Paging())[0].get(number):
        return _event(number, entry)
    raise NotFoundError("entry of the audit log numbered", str(number))


def _event(number: int, entry: AuditRecord) -> Event:
    return Event(
        event_log_id=number,
        when=entry.at,
        event=entry.event,
        owner=entry.actor,
        dag_id=entry.dag_id,
        run_id=entry.run_id,
        extra=entry.detail,
    )


def _issue_token(call: Call) -> Response:
    given = body_of(call, Credentials)
    user = call.shared.gate.by_password(call.request, given.username, given.password)
    return json_response({"access_token": accounts.open_session(call.site, user, for_api=True)}, 201)


def _health(good: bool) -> str:
    return "healthy" if good else "unhealthy"


# Airflow serves these two outside /api.
ROUTES.append(Route("POST", "/auth/token", Open.TO_ALL, _issue_token, explain, 2, body_limit=LOGIN_BODY_LIMIT))
ROUTES.append(Route("GET", "/health", Open.TO_ALL, lambda call: json_response(shaped(get_health(call), 1)), explain, 1))
