"""Health, the version, tokens and the audit log."""

from datetime import datetime
from typing import Any, ClassVar

from msgspec import Struct
from starlette.responses import Response

from slipstream import __version__
from slipstream.actions import accounts
from slipstream.actions.access import Right
from slipstream.store import audit, migrate
from slipstream.store.database import StorageError
from slipstream.web.api.base import Paged, body_of, endpoint, explain
from slipstream.web.api.shaping import Listing, Shape, shaped
from slipstream.web.call import Call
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
    equal = {"dag_id": query.dag_id, "run_id": query.run_id, "actor": query.owner, "event": query.event}
    entries, total = audit.search(call.tx, equal, query.paging)
    events = [
        Event(
            event_log_id=number,
            when=entry.at,
            event=entry.event,
            owner=entry.actor,
            dag_id=entry.dag_id,
            run_id=entry.run_id,
            extra=entry.detail,
        )
        for number, entry in entries.items()
    ]
    return Listing(events, total)


def _issue_token(call: Call) -> Response:
    given = body_of(call, Credentials)
    user = call.shared.gate.by_password(call.request, given.username, given.password)
    return json_response({"access_token": accounts.open_session(call.site, user, for_api=True)}, 201)


def _health(good: bool) -> str:
    return "healthy" if good else "unhealthy"


# Airflow serves these two outside /api.
ROUTES.append(Route("POST", "/auth/token", Open.TO_ALL, _issue_token, explain, 2, body_limit=LOGIN_BODY_LIMIT))
ROUTES.append(Route("GET", "/health", Open.TO_ALL, lambda call: json_response(shaped(get_health(call), 1)), explain, 1))
