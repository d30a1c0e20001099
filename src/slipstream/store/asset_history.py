"""Searching assets' events, and the runs that they started."""

from collections import defaultdict
from collections.abc import Collection, Mapping

from sqlalchemy import Connection

from slipstream.model.assets import AssetEvent
from slipstream.model.records import RunRecord
from slipstream.store.paging import Paging, count
from slipstream.store.rows import Rows
from slipstream.store.schema import asset_delivery, asset_event, run

_events, _runs = Rows(asset_event, AssetEvent), Rows(run, RunRecord)
_ORDERS = {"id": asset_event.c.id, "timestamp": asset_event.c.id}


def search_events(tx: Connection, equal: Mapping[str, object], paging: Paging) -> tuple[list[AssetEvent], int]:
    """A page of those whose columns have the values that are not None, and how many there are in all."""
    query = _events.select.where(*(asset_event.c[name] == value for name, value in equal.items() if value is not None))
    return _events.all(tx, paging.of_query(query, _ORDERS, asset_event.c.id)), count(tx, query)


def runs_by_event(tx: Connection, event_ids: Collection[int]) -> dict[int, list[RunRecord]]:
    query = _runs.select.add_columns(asset_delivery.c.event).join(asset_delivery, asset_delivery.c.run == run.c.id)
    found = defaultdict[int, list[RunRecord]](list)
    for row in tx.execute(query.where(asset_delivery.c.event.in_(event_ids)).order_by(run.c.id)):
        found[row[-1]].append(RunRecord(*row[:-1]))
    return found
