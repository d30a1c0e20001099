"""Backfills, which only version 2 has."""

import json
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Annotated, Any, ClassVar

from msgspec import Meta, Struct

from slipstream.actions import backfill as actions
from slipstream.actions.access import Right
from slipstream.actions.history import cancel_backfill, pause_backfill
from slipstream.actions.site import Site
from slipstream.model.errors import NotFoundError, UserError
from slipstream.model.records import BackfillOptions
from slipstream.model.sizes import MAX_COUNT
from slipstream.model.states import RunState
from slipstream.store import history
from slipstream.store.history import BackfillRecord, RunFilter
from slipstream.web.api.base import Count, Date, Paged, body_of, date_of, endpoint
from slipstream.web.api.dags import display_name
from slipstream.web.api.shaping import Listing, Shape
from slipstream.web.call import Call, whole_number


class Backfill(Shape, kw_only=True):
    plural: ClassVar = "backfills"
    id: int
    dag_id: str
    dag_display_name: str
    from_date: datetime
    to_date: datetime
    max_active_runs: int
    created_at: datetime
    updated_at: datetime
    completed_at: datetime | None
    is_paused: bool
    reprocess_behavior: str
    dag_run_conf: dict[str, Any] | None


class BackfillRun(Shape, kw_only=True):
    plural: ClassVar = "backfill_dag_runs"
    id: int
    backfill_id: int
    dag_id: str
    dag_run_id: str
    dag_run_state: RunState
    logical_date: datetime | None
    sort_ordinal: int
    partition_key: None = None
    exception_reason: None = None


class PlannedRun(Shape, kw_only=True):
    plural: ClassVar = "backfills"
    logical_date: datetime


class BackfillQuery(Paged, kw_only=True):
    dag_id: str


class RunsQuery(Struct):
    limit: Count = 100
    offset: Count = 0


class NewBackfill(Struct):
    dag_id: str
    from_date: Date
    to_date: Date
    run_backwards: bool = False
    dag_run_conf: dict[str, Any] | None = None
    reprocess_behavior: actions.Reprocess = actions.Reprocess.NONE
    max_active_runs: Annotated[int, Meta(ge=1, le=MAX_COUNT)] = 10
    run_on_latest_version: bool = True


def _dag_in_query(call: Call) -> str | None:
    return call.query.get("dag_id")


def _dag_in_body(call: Call) -> str:
    return body_of(call, NewBackfill).dag_id


def _dag_of_backfill(call: Call) -> str | None:
    record = history.get_backfill(call.tx, whole_number(call.path["backfill_id"], "backfill_id"))
    return record.dag_id if record else None


@endpoint("GET", "/backfills", Right.READ, only=2, dag_of=_dag_in_query)
def list_backfills(call: Call, query: BackfillQuery) -> Listing[Backfill]:
    """List a DAG's backfills."""
    found, total = history.search_backfills(call.tx, query.dag_id, query.paging)
    return Listing([_described(call, record) for record in found], total)


@endpoint("POST", "/backfills", Right.EDIT, only=2, dag_of=_dag_in_body)
def start_backfill(call: Call, body: NewBackfill) -> Backfill:
    """Queue a run for each logical date in a range."""
    started = _backfill(call, body, preview=False)
    call.look_again()
    return _described(call, _find(call, str(started.id)))


@endpoint("POST", "/backfills/dry_run", Right.EDIT, only=2, dag_of=_dag_in_body)
def preview_backfill(call: Call, body: NewBackfill) -> Listing[PlannedRun]:
    """List the dates that a backfill would run."""
    plan = _backfill(call, body, preview=True).plan
    dates = [PlannedRun(logical_date=each.interval.start) for each in plan if each.action != "keep"]
    return Listing(dates, len(dates))


@endpoint("GET", "/backfills/{backfill_id}", Right.READ, only=2, dag_of=_dag_of_backfill)
def get_backfill(call: Call) -> Backfill:
    """Get a backfill."""
    return _described(call, _find(call, call.path["backfill_id"]))


@endpoint("GET", "/backfills/{backfill_id}/dag_runs", Right.READ, only=2, dag_of=_dag_of_backfill)
def list_backfill_runs(call: Call, query: RunsQuery) -> Listing[BackfillRun]:
    """List a backfill's runs, in the order in which they start."""
    record = _find(call, call.path["backfill_id"])
    order = ["-logical_date" if record.options.backwards else "logical_date"]
    paging = Paged(limit=query.limit, offset=query.offset, order_by=order).paging
    found, total = history.search_runs(call.tx, RunFilter(backfill_id=record.id), paging)
    described = [
        BackfillRun(
            id=run.id,
            backfill_id=record.id,
            dag_id=run.dag_id,
            dag_run_id=run.run_id,
            dag_run_state=run.state,
            logical_date=run.logical_date,
            sort_ordinal=ordinal,
        )
        for ordinal, run in enumerate(found, query.offset + 1)
    ]
    return Listing(described, total)


@endpoint("PUT", "/backfills/{backfill_id}/pause", Right.EDIT, only=2, dag_of=_dag_of_backfill)
def pause(call: Call) -> Backfill:
    """Start no more of a backfill's runs. Those that have started go on."""
    return _change(call, partial(pause_backfill, paused=True))


@endpoint("PUT", "/backfills/{backfill_id}/unpause", Right.EDIT, only=2, dag_of=_dag_of_backfill)
def unpause(call: Call) -> Backfill:
    """Let a paused backfill go on."""
    return _change(call, partial(pause_backfill, paused=False))


@endpoint("PUT", "/backfills/{backfill_id}/cancel", Right.EDIT, only=2, dag_of=_dag_of_backfill)
def cancel(call: Call) -> Backfill:
    """Fail the runs of a backfill that have not started."""
    return _change(call, cancel_backfill)


def _change(call: Call, action: Callable[[Site, BackfillRecord], None]) -> Backfill:
    action(call.site, _find(call, call.path["backfill_id"]))
    call.look_again()
    return get_backfill(call)


def _backfill(call: Call, body: NewBackfill, *, preview: bool) -> actions.Backfill:
    start, end = date_of(call, body.from_date), date_of(call, body.to_date)
    if not (start and end):
        raise UserError("Give both from_date and to_date.")
    options = BackfillOptions(body.max_active_runs, body.run_backwards)
    return actions.backfill(
        call.site,
        body.dag_id,
        start,
        end,
        options,
        reprocess=body.reprocess_behavior,
        conf=body.dag_run_conf,
        preview=preview,
    )


def _find(call: Call, backfill_id: str) -> BackfillRecord:
    if record := history.get_backfill(call.tx, whole_number(backfill_id, "backfill_id")):
        return record
    raise NotFoundError("backfill", backfill_id)


def _described(call: Call, record: BackfillRecord) -> Backfill:
    dag, ended_at = call.dag_named(record.dag_id), history.backfill_end(call.tx, record)
    return Backfill(
        id=record.id,
        dag_id=record.dag_id,
        dag_display_name=display_name(dag),
        from_date=record.from_date,
        to_date=record.to_date,
        max_active_runs=record.options.max_active_runs or dag.spec.max_active_runs,
        created_at=record.created_at,
        updated_at=ended_at or record.created_at,
        completed_at=ended_at,
        is_paused=record.options.paused,
        reprocess_behavior=record.options.reprocess,
        dag_run_conf=json.loads(record.options.conf or "null"),
    )
