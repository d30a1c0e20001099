"""Assets, which version 1 calls datasets, and their events."""

import hashlib
import json
from datetime import UTC, datetime
from operator import attrgetter
from typing import Annotated, Any, ClassVar

from msgspec import Struct

from slipstream.actions import assets as actions
from slipstream.actions.access import Right
from slipstream.model.assets import AssetEvent
from slipstream.model.errors import NotFoundError
from slipstream.store import asset_history, assets
from slipstream.web.api.base import Index, Paged, endpoint, like
from slipstream.web.api.runs import RUN
from slipstream.web.api.shaping import V1, V2, Called, Listing, Shape
from slipstream.web.call import Call, whole_number

_UNRECORDED = datetime.fromtimestamp(0, UTC)  # clients insist on a date


class Consumer(Shape, kw_only=True):
    dag_id: str
    created_at: datetime = _UNRECORDED
    updated_at: datetime = _UNRECORDED


class Producer(Consumer, kw_only=True):
    task_id: str


class Asset(Shape, kw_only=True):
    plural: ClassVar = Called("datasets", "assets")
    id: int
    uri: str
    name: V2[str]
    group: V2[str] = "asset"
    scheduled_dags: Annotated[list[Consumer], Called(v1="consuming_dags")]
    producing_tasks: list[Producer]
    last_asset_event: V2[dict[str, Any] | None]
    consuming_tasks: V2[list[str]] = []
    aliases: V2[list[str]] = []
    watchers: V2[list[str]] = []
    created_at: datetime = _UNRECORDED
    updated_at: datetime = _UNRECORDED


class StartedRun(Shape, kw_only=True):
    dag_id: str
    run_id: str
    state: str
    start_date: datetime
    end_date: datetime | None
    triggering: V2[bool] = True


class AssetUpdated(Shape, kw_only=True):
    plural: ClassVar = Called("dataset_events", "asset_events")
    id: int
    asset_id: Annotated[int, Called(v1="dataset_id")]
    uri: Annotated[str, Called(v1="dataset_uri")]
    name: V2[str]
    extra: dict[str, Any]
    timestamp: datetime
    source_dag_id: str | None
    source_run_id: str | None
    source_task_id: str | None
    source_map_index: int
    created_dagruns: list[StartedRun]


class AssetQuery(Paged, kw_only=True):
    uri_pattern: str | None = None
    name_pattern: V2[str | None] = None
    dag_ids: list[str] = []


class AssetEventQuery(Paged, kw_only=True):
    asset_id: Annotated[int | None, Called(v1="dataset_id")] = None
    source_dag_id: str | None = None
    source_run_id: str | None = None
    source_task_id: str | None = None
    source_map_index: Index | None = None


class NewAssetEvent(Struct):
    asset_id: V2[int] = 0
    dataset_uri: V1[str] = ""
    extra: dict[str, Any] | None = None


@endpoint("GET", "/datasets", Right.READ_SITE, only=1)
@endpoint("GET", "/assets", Right.READ_SITE, only=2)
def list_assets(call: Call, query: AssetQuery) -> Listing[Asset]:
    """List the assets that a DAG names or that have had an event."""
    matching = (
        _asset(each)
        for each in _every(call)
        if like(query.uri_pattern, each.uri)
        and like(query.name_pattern, each.name)
        and (not query.dag_ids or set(query.dag_ids) & {*each.consumers, *(dag_id for dag_id, _ in each.producers)})
    )
    found, total = query.page_of(matching, {name: attrgetter(name) for name in ("id", "uri", "name")})
    return Listing(list(found), total)


@endpoint("GET", "/datasets/events", Right.READ_SITE, only=1)
@endpoint("GET", "/assets/events", Right.READ_SITE, only=2)
def list_events(call: Call, query: AssetEventQuery) -> Listing[AssetUpdated]:
    """List the updates of assets."""
    equal = {name: getattr(query, name) for name in query.__struct_fields__ if name.startswith("source_")}
    equal["uri"] = None if query.asset_id is None else _by_id(call, query.asset_id).uri
    found, total = asset_history.search_events(call.tx, equal, query.paging)
    return Listing(_events(call, found), total)


@endpoint("POST", "/datasets/events", Right.ANNOUNCE, only=1)
@endpoint("POST", "/assets/events", Right.ANNOUNCE, only=2)
def record_event(call: Call, body: NewAssetEvent) -> AssetUpdated:
    """Record an update of an asset."""
    uri = body.dataset_uri if call.version == 1 else _by_id(call, body.asset_id).uri
    event = actions.announce(call.site, uri, body.extra)
    call.look_again()
    return _events(call, [event])[0]


@endpoint("GET", "/datasets/{uri:path}", Right.READ_SITE, only=1)
@endpoint("GET", "/assets/{asset_id:signed}", Right.READ_SITE, only=2)
def get_asset(call: Call) -> Asset:
    """Get an asset."""
    if call.version == 1:
        return _asset(actions.find_asset(call.tx, call.path["uri"]))
    return _asset(_by_id(call, whole_number(call.path["asset_id"], "asset_id", most=2**63)))


@endpoint("GET", f"{RUN}/upstreamDatasetEvents", Right.READ_SITE, only=1)
@endpoint("GET", f"{RUN}/upstreamAssetEvents", Right.READ_SITE, only=2)
def list_causes(call: Call) -> Listing[AssetUpdated]:
    """List the updates that started a run."""
    found = assets.of_run(call.tx, call.run.id)
    return Listing(_events(call, found), len(found))


def _id_of(uri: str) -> int:
    """Assets are kept by URI, and have no number of their own. This one is small enough for JavaScript."""
    return int.from_bytes(hashlib.sha256(uri.encode()).digest()[:6])


def _every(call: Call) -> list[actions.Asset]:
    return [each for each in actions.list_assets(call.tx) if not each.is_alias]


def _by_id(call: Call, asset_id: int) -> actions.Asset:
    if found := next((each for each in _every(call) if _id_of(each.uri) == asset_id), None):
        return found
    raise NotFoundError("asset with the id", str(asset_id))


def _asset(asset: actions.Asset) -> Asset:
    return Asset(
        id=_id_of(asset.uri),
        uri=asset.uri,
        name=asset.name,
        scheduled_dags=[Consumer(dag_id=dag_id) for dag_id in asset.consumers],
        producing_tasks=[Producer(dag_id=dag_id, task_id=task_id) for dag_id, task_id in asset.producers],
        last_asset_event={"id": asset.latest.id, "timestamp": asset.latest.at} if asset.latest else None,
    )


def _events(call: Call, events: list[AssetEvent]) -> list[AssetUpdated]:
    started = asset_history.runs_by_event(call.tx, [event.id for event in events])
    return [
        AssetUpdated(
            id=event.id,
            asset_id=_id_of(event.uri),
            uri=event.uri,
            name=event.name,
            extra=json.loads(event.extra),
            timestamp=event.at,
            source_dag_id=event.source_dag_id,
            source_run_id=event.source_run_id,
            source_task_id=event.source_task_id,
            source_map_index=event.source_map_index,
            created_dagruns=[
                StartedRun(
                    dag_id=run.dag_id,
                    run_id=run.run_id,
                    state=run.state,
                    start_date=run.started_at or run.queued_at,
                    end_date=run.ended_at,
                )
                for run in started[event.id]
            ],
        )
        for event in events
    ]
