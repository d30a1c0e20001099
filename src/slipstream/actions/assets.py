"""Assets and their events."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions.site import Site
from slipstream.model.assets import AssetEvent, AssetUpdate, normal_uri
from slipstream.model.clock import utcnow
from slipstream.model.errors import NotFoundError
from slipstream.model.notices import AssetsUpdated
from slipstream.model.records import RunRecord, TaskRecord
from slipstream.model.sizes import MAX_CONF_BYTES, check_size
from slipstream.store import asset_history, assets, inbox
from slipstream.store.asset_history import Queued


@dataclass
class Asset:
    uri: str
    name: str
    is_alias: bool = False
    producers: list[tuple[str, str]] = field(default_factory=list)  # DAG id and task id
    consumers: list[str] = field(default_factory=list)  # DAG ids
    latest: AssetEvent | None = None


def list_assets(tx: Connection) -> list[Asset]:
    """Those that a DAG names or that have had an event, and aliases, by name."""
    found = {(False, event.uri): Asset(event.uri, event.name, latest=event) for event in assets.latest_events(tx)}
    for use in sorted(assets.uses(tx), key=lambda use: use.kind == "name"):
        uri = use.value
        if use.kind == "name":
            uri = next((each.uri for each in found.values() if each.name == use.value), uri)
        is_alias = use.kind == "alias"
        asset = found.setdefault((is_alias, uri), Asset(uri, use.name or uri, is_alias))
        if use.task_id:
            asset.producers.append((use.dag_id, use.task_id))
        else:
            asset.consumers.append(use.dag_id)
    return sorted(found.values(), key=lambda asset: asset.name)


def find_asset(tx: Connection, name_or_uri: str) -> Asset:
    known = {key: asset for asset in list_assets(tx) if not asset.is_alias for key in (asset.name, asset.uri)}
    found = known.get(name_or_uri) or known.get(normal_uri(name_or_uri))
    if found is None:
        raise NotFoundError("asset", name_or_uri, known)
    return found


def announce(site: Site, name_or_uri: str, extra: Mapping[str, Any] | None = None) -> AssetEvent:
    """Say by hand that an asset has been updated."""
    text = json.dumps(extra or {})
    check_size("The extra", len(text), MAX_CONF_BYTES)
    with site.action() as tx:
        asset = find_asset(tx, name_or_uri)
        audit.record(tx, "update asset", detail=asset.name)
        return record_updates(tx, [AssetUpdate(asset.uri, asset.name, text)], utcnow())[0]


def drop_queued(site: Site, dag_id: str | None, uri: str | None, before: datetime | None) -> list[Queued]:
    """Those updates no longer count towards a run. They stay in their assets' history."""
    with site.db.write() as tx:
        dropped = asset_history.queued(tx, dag_id, uri, before)
        asset_history.drop_queued(tx, dag_id, uri, before)
        for each in dropped:
            audit.record(tx, "drop queued updates", each.dag_id, detail=each.uri)
    return dropped


def record_updates(
    tx: Connection, updates: Iterable[AssetUpdate], now: datetime, source: tuple[RunRecord, TaskRecord] | None = None
) -> list[AssetEvent]:
    events = []
    for update in updates:
        event = AssetEvent(
            0, update.uri, update.name, update.extra, assets.attach_aliases(tx, update.uri, update.aliases), now
        )
        if source:
            run, task = source
            event.source_dag_id, event.source_run_id = run.dag_id, run.run_id
            event.source_task_id, event.source_map_index = task.key
            event.interval_start, event.interval_end = run.interval_start, run.interval_end
        inbox.post(tx, *map(AssetsUpdated, assets.add_event(tx, event)))
        events.append(event)
    return events
