"""Assets, which version 1 calls datasets, and their events."""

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
from slipstream.web.api.asset_ids import asset_by_id, every_asset, id_in_path, id_of
from slipstream.web.api.base import Date, Index, Like, Paged, bounds_of, endpoint, pattern_of
from slipstream.web.api.runs import RUN
from slipstream.web.api.shaping import V1, V2, Called, Listing, Shape
from slipstream.web.call import Call

_UNRECORDED = datetime.fromtimestamp(0, UTC)  # clients insist on a date


class Consumer(Shape, kw_only=True):
    dag_id: str
    created_at: datetime = _UNRECORDED
    updated_at: datetime = _UNRECORDED


class Producer(Consumer, kw_only=True):
    task_id: str


class Alias(Shape, kw_only=True):
    plural: ClassVar = "asset_aliases"
    id: int
    name: str
    group: str = "asset"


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
    aliases: V2[list[Alias]]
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


class ByName(Paged, kw_only=True):
    name_pattern: Like = None
    name_prefix_pattern: Like = None


class AssetQuery(ByName, kw_only=True):
    uri: V2[list[str]] = []
    uri_pattern: str | None = None
    uri_prefix_pattern: Like = None
    dag_ids: list[str] = []


class AssetEventQuery(ByName, kw_only=True):
    asset_id: Annotated[int | None, Called(v1="dataset_id")] = None
    source_dag_id: str | None = None
    source_run_id: str | None = None
    source_task_id: str | None = None
    source_map_index: Index | None = None
    timestamp_gte: V2[Date | None] = None
    timestamp_gt: V2[Date | None] = None
    timestamp_lte: V2[Date | None] = None
    timestamp_lt: V2[Date | None] = None


class NewAssetEvent(Struct):
    asset_id: V2[int] = 0
    dataset_uri: V1[str] = ""
    extra: dict[str, Any] | None = None


@endpoint("GET", "/datasets", Right.READ_SITE, only=1)
@endpoint("GET", "/assets", Right.READ_SITE, only=2)
def list_assets(call: Call, query: AssetQuery) -> Listing[Asset]:
    """List the assets that a DAG names or that have had an event."""
    uri, name, aliases = pattern_of(query, "uri"), pattern_of(query, "name"), asset_history.aliases(call.tx)
    matching = (
        _asset(each, aliases)
        for each in every_asset(call)
        if uri.matches(each.uri)
        and (not query.uri or each.uri in query.uri)
        and name.matches(each.name)
        and (not query.dag_ids or set(query.dag_ids) & {*each.consumers, *(dag_id for dag_id, _ in each.producers)})
    )
    found, total = query.page_of(matching, {name: attrgetter(name) for name in ("id", "uri", "name")})
    return Listing(list(found), total)


@endpoint("GET", "/datasets/events", Right.READ_SITE, only=1)
@endpoint("GET", "/assets/events", Right.READ_SITE, only=2)
def list_events(call: Call, query: AssetEventQuery) -> Listing[AssetUpdated]:
    """List the updates of assets."""
    equal = {name: getattr(query, name) for name in query.__struct_fields__ if name.startswith("source_")}
    equal["uri"] = None if query.asset_id is None else asset_by_id(call, query.asset_id).uri
    found, total = asset_history.search_events(
        call.tx, equal, query.paging, pattern_of(query, "name"), bounds_of(call, query)
    )
    return Listing(_events(call, found), total)


@endpoint("POST", "/datasets/events", Right.ANNOUNCE, only=1)
@endpoint("POST", "/assets/events", Right.ANNOUNCE, only=2)
def record_event(call: Call, body: NewAssetEvent) -> AssetUpdated:
    """Record an update of an asset."""
    uri = body.dataset_uri if call.version == 1 else asset_by_id(call, body.asset_id).uri
    event = actions.announce(call.site, uri, body.extra)
    call.look_again()
    return _events(call, [event])[0]


@endpoint("GET", "/datasets/{uri:path}", Right.READ_SITE, only=1)
@endpoint("GET", "/assets/{asset_id:signed}", Right.READ_SITE, only=2)
def get_asset(call: Call) -> Asset:
    """Get an asset."""
    aliases = asset_history.aliases(call.tx)
    if call.version == 1:
        return _asset(actions.find_asset(call.tx, call.path["uri"]), aliases)
    return _asset(asset_by_id(call, id_in_path(call, "asset_id")), aliases)


@endpoint("GET", "/assets/aliases", Right.READ_SITE, only=2)
def list_aliases(call: Call, query: ByName) -> Listing[Alias]:
    """List the aliases that a DAG names or that an asset has been attached to."""
    matching = map(_alias, filter(pattern_of(query, "name").matches, _alias_names(call)))
    found, total = query.page_of(matching, {name: attrgetter(name) for name in ("id", "name")})
    return Listing(list(found), total)


@endpoint("GET", "/assets/aliases/{asset_alias_id}", Right.READ_SITE, only=2)
def get_alias(call: Call) -> Alias:
    """Get an alias."""
    wanted = id_in_path(call, "asset_alias_id")
    if name := next((each for each in _alias_names(call) if id_of(each) == wanted), None):
        return _alias(name)
    raise NotFoundError("alias with the id", str(wanted))


@endpoint("GET", f"{RUN}/upstreamDatasetEvents", Right.READ_SITE, only=1)
@endpoint("GET", f"{RUN}/upstreamAssetEvents", Right.READ_SITE, only=2)
def list_causes(call: Call) -> Listing[AssetUpdated]:
    """List the updates that started a run."""
    found = assets.of_run(call.tx, call.run.id)
    return Listing(_events(call, found), len(found))


def _alias_names(call: Call) -> list[str]:
    named = {use.value for use in assets.uses(call.tx) if use.kind == "alias"}
    return sorted(named.union(*asset_history.aliases(call.tx).values()))


def _alias(name: str) -> Alias:
    return Alias(id=id_of(name), name=name)


def _asset(asset: actions.Asset, aliases: dict[str, list[str]]) -> Asset:
    return Asset(
        id=id_of(asset.uri),
        uri=asset.uri,
        name=asset.name,
        aliases=[_alias(name) for name in aliases.get(asset.uri, ())],
        scheduled_dags=[Consumer(dag_id=dag_id) for dag_id in asset.consumers],
        producing_tasks=[Producer(dag_id=dag_id, task_id=task_id) for dag_id, task_id in asset.producers],
        last_asset_event={"id": asset.latest.id, "timestamp": asset.latest.at} if asset.latest else None,
    )


def _events(call: Call, events: list[AssetEvent]) -> list[AssetUpdated]:
    started = asset_history.runs_by_event(call.tx, [event.id for event in events])
    return [
        AssetUpdated(
            id=event.id,
            asset_id=id_of(event.uri),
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
