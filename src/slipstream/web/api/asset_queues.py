"""The updates of assets that a DAG has received, and is yet to answer with a run."""

from datetime import datetime
from typing import ClassVar

from msgspec import Struct

from slipstream.actions import assets as actions
from slipstream.actions.access import Right
from slipstream.model.errors import NotFoundError
from slipstream.store import asset_history, overview
from slipstream.web.api.asset_ids import asset_by_id, id_in_path, id_of
from slipstream.web.api.base import Date, date_of, endpoint
from slipstream.web.api.dags import display_name
from slipstream.web.api.shaping import V1, V2, Called, Listing, Shape
from slipstream.web.call import Call

# In versions 1 and 2.
_OF_DAG = "/dags/{dag_id}/datasets/queuedEvent", "/dags/{dag_id}/assets/queuedEvents"
_OF_ASSET = "/datasets/queuedEvent/{uri:path}", "/assets/{asset_id:signed}/queuedEvents"
_OF_BOTH = "/dags/{dag_id}/datasets/queuedEvent/{uri:path}", "/dags/{dag_id}/assets/{asset_id:signed}/queuedEvents"


class QueuedEvent(Shape, kw_only=True):
    plural: ClassVar = Called("datasets", "queued_events")
    dag_id: str
    dag_display_name: V2[str]
    uri: V1[str]
    asset_id: V2[int]
    created_at: datetime


class Before(Struct):
    before: Date | None = None


@endpoint("GET", _OF_DAG[0], Right.READ, only=1)
@endpoint("GET", _OF_DAG[1], Right.READ, only=2)
@endpoint("GET", _OF_ASSET[0], Right.READ_SITE, only=1)
@endpoint("GET", _OF_ASSET[1], Right.READ_SITE, only=2)
def list_queued(call: Call, query: Before) -> Listing[QueuedEvent]:
    """List them, once for each DAG and asset."""
    found = asset_history.queued(call.tx, *_scope(call, query))
    dags = overview.dags_named(call.tx, {each.dag_id for each in found})
    described = [
        QueuedEvent(
            dag_id=dag_id, dag_display_name=display_name(dags[dag_id]), uri=uri, asset_id=id_of(uri), created_at=at
        )
        for dag_id, uri, at in found
    ]
    return Listing(described, len(described))


@endpoint("GET", _OF_BOTH[0], Right.READ, only=1)
@endpoint("GET", _OF_BOTH[1], Right.READ, only=2)
def get_queued(call: Call, query: Before) -> QueuedEvent:
    """Get the one of a DAG and an asset."""
    if found := list_queued(call, query).items:
        return found[0]
    raise _nothing_queued(call)


@endpoint("DELETE", _OF_DAG[0], Right.EDIT, only=1)
@endpoint("DELETE", _OF_DAG[1], Right.EDIT, only=2)
@endpoint("DELETE", _OF_ASSET[0], Right.EDIT, only=1)
@endpoint("DELETE", _OF_ASSET[1], Right.EDIT, only=2)
@endpoint("DELETE", _OF_BOTH[0], Right.EDIT, only=1)
@endpoint("DELETE", _OF_BOTH[1], Right.EDIT, only=2)
def drop_queued(call: Call, query: Before) -> None:
    """Keep them from counting towards a run."""
    if not actions.drop_queued(call.site, *_scope(call, query)):
        raise _nothing_queued(call)


def _scope(call: Call, query: Before) -> tuple[str | None, str | None, datetime | None]:
    uri = None
    if "asset_id" in call.path:
        uri = asset_by_id(call, id_in_path(call, "asset_id")).uri
    elif "uri" in call.path:
        uri = actions.find_asset(call.tx, call.path["uri"]).uri if call.may(Right.READ_SITE) else call.path["uri"]
    return call.dag.dag_id if "dag_id" in call.path else None, uri, date_of(call, query.before)


def _nothing_queued(call: Call) -> NotFoundError:
    return NotFoundError("queued event of", ", ".join(call.path.values()))
