"""Assets: who uses them, their events, and which runs answered those."""

from collections.abc import Collection, Iterable

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, insert, select, tuple_, update

from slipstream.model.assets import AssetEvent, AssetRef, RefKind
from slipstream.model.states import DagStatus
from slipstream.store.rows import Rows
from slipstream.store.schema import asset_alias, asset_delivery, asset_event, asset_use, dag, run


class Use(Struct, frozen=True):
    dag_id: str
    task_id: str | None  # the task that updates the asset; None: the DAG is scheduled on it
    kind: RefKind
    value: str
    name: str | None


_uses = Rows(asset_use, Use)
_events = Rows(asset_event, AssetEvent)
_delivered = _events.select.join(asset_delivery).order_by(asset_event.c.id)
_forget_uses = delete(asset_use).where(asset_use.c.dag_id == bindparam("dag_id"))


def set_uses(tx: Connection, dag_id: str, uses: Iterable[tuple[str | None, AssetRef]]) -> None:
    tx.execute(_forget_uses, {"dag_id": dag_id})
    _uses.insert(tx, [Use(dag_id, task_id, ref.kind, ref.value, ref.name) for task_id, ref in dict.fromkeys(uses)])


def uses(tx: Connection) -> list[Use]:
    """By DAGs that a file still defines."""
    return _uses.all(tx, _uses.select.join(dag).where(dag.c.status != DagStatus.RETIRED).order_by(asset_use.c.id))


def attach_aliases(tx: Connection, uri: str, aliases: Iterable[str]) -> tuple[str, ...]:
    """Returns all the aliases that stand for the asset."""
    known = set(tx.scalars(select(asset_alias.c.alias).where(asset_alias.c.uri == uri)))
    if new := set(aliases) - known:
        tx.execute(insert(asset_alias), [{"uri": uri, "alias": alias} for alias in new])
    return tuple(sorted(known | new))


def add_event(tx: Connection, event: AssetEvent) -> list[str]:
    """Give it its id, and deliver it to the unpaused DAGs that are scheduled on it. Returns their ids."""
    event.id = _events.insert_numbered(tx, event)
    refs = sorted(event.refs)
    consumers = (
        select(asset_use.c.dag_id)
        .distinct()
        .join(dag)
        .where(
            asset_use.c.value.in_([value for _, value in refs]), tuple_(asset_use.c.kind, asset_use.c.value).in_(refs)
        )
        .where(asset_use.c.task_id.is_(None), ~dag.c.paused, dag.c.status != DagStatus.RETIRED)
    )
    if dag_ids := list(tx.scalars(consumers)):
        tx.execute(insert(asset_delivery), [{"dag_id": dag_id, "event": event.id} for dag_id in dag_ids])
    return dag_ids


def pending(tx: Connection, dag_id: str) -> list[AssetEvent]:
    return _events.all(tx, _delivered.where(*_pending_for(dag_id)))


def answer_pending(tx: Connection, dag_id: str, run_id: int) -> None:
    tx.execute(update(asset_delivery).where(*_pending_for(dag_id)).values(run=run_id))


def of_run(tx: Connection, run_id: int) -> list[AssetEvent]:
    return _events.all(tx, _delivered.where(asset_delivery.c.run == run_id))


def events(
    tx: Connection, ref: AssetRef | None = None, *, limit: int | None = None, offset: int = 0
) -> list[AssetEvent]:
    """Newest first."""
    query = _events.select.order_by(asset_event.c.id.desc()).limit(limit).offset(offset)
    return _events.all(tx, query.where(_matches(ref)) if ref else query)


def count_events(tx: Connection, ref: AssetRef | None = None) -> int:
    query = select(func.count()).select_from(asset_event)
    return tx.execute(query.where(_matches(ref)) if ref else query).scalar_one()


def latest_events(tx: Connection) -> list[AssetEvent]:
    """Of each asset that has any."""
    newest = select(func.max(asset_event.c.id)).group_by(asset_event.c.uri)
    return _events.all(tx, _events.select.where(asset_event.c.id.in_(newest)))


def runs_started_by(tx: Connection, event_ids: Collection[int]) -> list[tuple[int, str, str]]:
    """The event's id, the DAG's id and the run id."""
    query = select(asset_delivery.c.event, run.c.dag_id, run.c.run_id).join(run, run.c.id == asset_delivery.c.run)
    return [
        (event, dag_id, run_id)
        for event, dag_id, run_id in tx.execute(query.where(asset_delivery.c.event.in_(event_ids)))
    ]


def _pending_for(dag_id: str) -> tuple[ColumnElement[bool], ...]:
    return asset_delivery.c.run.is_(None), asset_delivery.c.dag_id == dag_id


def _matches(ref: AssetRef) -> ColumnElement[bool]:
    if ref.kind == "alias":
        return asset_event.c.uri.in_(select(asset_alias.c.uri).where(asset_alias.c.alias == ref.value))
    return asset_event.c[ref.kind] == ref.value
