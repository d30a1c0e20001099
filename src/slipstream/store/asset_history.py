"""Searching assets' events, the runs that they started, and those that they are yet to start."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Connection, delete, func, select

from slipstream.model.assets import AssetEvent
from slipstream.model.records import RunRecord
from slipstream.store.filters import ANYTHING, UNBOUNDED, Bounds, Condition, Pattern, within
from slipstream.store.paging import Paging, count
from slipstream.store.rows import Rows
from slipstream.store.schema import asset_alias, asset_delivery, asset_event, run


class Queued(NamedTuple):
    """An asset has been updated, first `at` that time, and the DAG is yet to answer with a run."""

    dag_id: str
    uri: str
    at: datetime


_events, _runs = Rows(asset_event, AssetEvent), Rows(run, RunRecord)
_ORDERS = {"id": asset_event.c.id, "timestamp": asset_event.c.id}


def search_events(
    tx: Connection, equal: Mapping[str, object], paging: Paging, name: Pattern = ANYTHING, bounds: Bounds = UNBOUNDED
) -> tuple[list[AssetEvent], int]:
    """A page of those whose columns have the values that are not None, and how many there are in all."""
    query = _events.select.where(*(asset_event.c[key] == value for key, value in equal.items() if value is not None))
    query = query.where(*name.on(asset_event.c.name), *within(bounds, {"timestamp": asset_event.c.at}))
    return _events.all(tx, paging.of_query(query, _ORDERS, asset_event.c.id)), count(tx, query)


def runs_by_event(tx: Connection, event_ids: Collection[int]) -> dict[int, list[RunRecord]]:
    query = _runs.select.add_columns(asset_delivery.c.event).join(asset_delivery, asset_delivery.c.run == run.c.id)
    found = defaultdict[int, list[RunRecord]](list)
    for row in tx.execute(query.where(asset_delivery.c.event.in_(event_ids)).order_by(run.c.id)):
        found[row[-1]].append(RunRecord(*row[:-1]))
    return found


def aliases(tx: Connection) -> dict[str, list[str]]:
    """By the URI of the asset that they have been attached to."""
    found = defaultdict[str, list[str]](list)
    for uri, alias in tx.execute(select(asset_alias.c.uri, asset_alias.c.alias).order_by(asset_alias.c.id)):
        found[uri].append(alias)
    return found


def queued(tx: Connection, dag_id: str | None, uri: str | None, before: datetime | None) -> list[Queued]:
    key = (asset_delivery.c.dag_id, asset_event.c.uri)
    query = select(*key, func.min(asset_event.c.at)).join_from(asset_delivery, asset_event)
    query = query.where(*_undelivered(dag_id), *_of_asset(uri, before))
    return [Queued(*row) for row in tx.execute(query.group_by(*key).order_by(*key))]


def drop_queued(tx: Connection, dag_id: str | None, uri: str | None, before: datetime | None) -> None:
    events = select(asset_event.c.id).where(*_of_asset(uri, before))
    tx.execute(delete(asset_delivery).where(*_undelivered(dag_id), asset_delivery.c.event.in_(events)))


def _undelivered(dag_id: str | None) -> list[Condition]:
    return [asset_delivery.c.run.is_(None), *([asset_delivery.c.dag_id == dag_id] if dag_id else [])]


def _of_asset(uri: str | None, before: datetime | None) -> list[Condition]:
    return [*([asset_event.c.uri == uri] if uri else []), *([asset_event.c.at < before] if before else [])]
