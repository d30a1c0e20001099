"""DAG runs."""

import json
from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Struct

from slipstream.actions import history as actions
from slipstream.actions import rerun, trigger
from slipstream.actions.access import Right
from slipstream.model.errors import UserError
from slipstream.model.records import RunRecord
from slipstream.model.states import RunState, RunType
from slipstream.store import history, overview
from slipstream.store.history import RunFilter
from slipstream.store.paging import Paging
from slipstream.web import facts
from slipstream.web.api.base import ALL, Count, Date, Masked, Paged, bounds_of, date_of, endpoint
from slipstream.web.api.dags import display_name
from slipstream.web.api.shaping import V1, V2, Called, Listing, Shape
from slipstream.web.call import Call
from slipstream.web.routing import Open

RUN = "/dags/{dag_id}/dagRuns/{dag_run_id}"
_RUN_TYPES = {
    1: {RunType.ASSET_TRIGGERED: RunType.DATASET_TRIGGERED},
    2: {RunType.DATASET_TRIGGERED: RunType.ASSET_TRIGGERED},
}


class Run(Shape, kw_only=True):
    plural: ClassVar = "dag_runs"
    dag_run_id: str
    dag_id: str
    dag_display_name: V2[str]
    state: RunState
    run_type: RunType
    external_trigger: V1[bool]
    logical_date: datetime | None
    execution_date: V1[datetime]
    run_after: V2[datetime]
    queued_at: V2[datetime]
    start_date: datetime | None
    end_date: datetime | None
    duration: V2[float | None]
    data_interval_start: datetime | None
    data_interval_end: datetime | None
    conf: dict[str, Any]
    note: None = None
    last_scheduling_decision: None = None
    dag_versions: V2[list[str]] = []
    bundle_version: V2[None] = None
    triggered_by: V2[None] = None
    triggering_user_name: V2[None] = None


class Dated(Struct, kw_only=True):
    logical_date_gte: Annotated[Date | None, Called(v1="execution_date_gte")] = None
    logical_date_lte: Annotated[Date | None, Called(v1="execution_date_lte")] = None
    logical_date_gt: V2[Date | None] = None
    logical_date_lt: V2[Date | None] = None
    run_after_gte: V2[Date | None] = None
    run_after_lte: V2[Date | None] = None
    run_after_gt: V2[Date | None] = None
    run_after_lt: V2[Date | None] = None
    start_date_gte: Date | None = None
    start_date_lte: Date | None = None
    start_date_gt: V2[Date | None] = None
    start_date_lt: V2[Date | None] = None
    end_date_gte: Date | None = None
    end_date_lte: Date | None = None
    end_date_gt: V2[Date | None] = None
    end_date_lt: V2[Date | None] = None


class DatedQuery(Dated, kw_only=True):
    limit: Count = 100
    offset: Count = 0
    order_by: list[str] = []

    @property
    def paging(self) -> Paging:
        return Paged(limit=self.limit, offset=self.offset, order_by=self.order_by).paging


class Batch(Dated, kw_only=True):
    page_limit: Count = 100
    page_offset: Count = 0
    order_by: str | None = None
    dag_ids: list[str] = []

    @property
    def paging(self) -> Paging:
        order = [self.order_by] if self.order_by else []
        return Paged(limit=self.page_limit, offset=self.page_offset, order_by=order).paging


class RunQuery(DatedQuery, kw_only=True):
    state: list[RunState] = []
    run_type: V2[list[RunType]] = []
    run_id_pattern: V2[str | None] = None
    updated_at_gte: Date | None = None
    updated_at_lte: Date | None = None


class RunBatch(Batch, kw_only=True):
    states: list[RunState] = []


class NewRun(Struct):
    dag_run_id: str | None = None
    logical_date: Date | None = None
    execution_date: V1[Date | None] = None
    conf: dict[str, Any] | None = None


class NewRunState(Struct):
    state: Literal["success", "failed", "queued"]


def readable(call: Call, dag_ids: Collection[str]) -> Collection[str] | None:
    """The DAGs that a list covers, if those are not all. With no ids, or ~, all that the user may see."""
    if named := [dag_id for dag_id in dag_ids if dag_id != ALL]:
        for dag_id in named:
            call.require(Right.READ, dag_id)
        return named
    return None if call.may(Right.READ) else [entry.dag_id for entry in call.dag_entries()]


@endpoint("GET", "/dags/{dag_id}/dagRuns", Right.READ)
@endpoint("GET", "/dags/~/dagRuns", Open.TO_USERS)  # the lower one is declared, and so matched, first
def list_runs(call: Call, query: RunQuery) -> Listing[Run]:
    """List the runs of a DAG, or with ~ of all that you may see."""
    wanted = RunFilter(
        readable(call, [dag_in_path(call)]),
        states=query.state,
        run_types=query.run_type,
        run_id_like=query.run_id_pattern,
        bounds=bounds_of(call, query),
    )
    return _listing(call, wanted, query.paging)


@endpoint("POST", "/dags/~/dagRuns/list", Open.TO_USERS)
def search_runs(call: Call, body: RunBatch) -> Listing[Run]:
    """List runs, with the filters in the body."""
    wanted = RunFilter(readable(call, body.dag_ids), states=body.states, bounds=bounds_of(call, body))
    return _listing(call, wanted, body.paging)


@endpoint("POST", "/dags/{dag_id}/dagRuns", Right.TRIGGER)
def trigger_run(call: Call, body: NewRun) -> Run:
    """Trigger a run."""
    dates = {date_of(call, text) for text in (body.logical_date, body.execution_date) if text}
    if len(dates) > 1:
        raise UserError("logical_date and execution_date are two names for one date, and must not differ.")
    date = next(iter(dates), None)
    run = trigger.trigger(call.site, call.path["dag_id"], run_id=body.dag_run_id, logical_date=date, conf=body.conf)
    return described(call, [run])[0]


@endpoint("GET", RUN, Right.READ)
def get_run(call: Call) -> Run:
    """Get a run."""
    return described(call, [call.run])[0]


@endpoint("PATCH", RUN, Right.EDIT)
def mark_run(call: Call, query: Masked, body: NewRunState) -> Run:
    """Mark a run as a success or a failure, or queue it again."""
    dag_id, run_id = call.path["dag_id"], call.path["dag_run_id"]
    if query.allows("state") and body.state == "queued":
        actions.requeue_run(call.site, dag_id, run_id)
    elif query.allows("state"):
        rerun.mark_run(call.site, dag_id, run_id, RunState(body.state))
    call.look_again()
    return get_run(call)


@endpoint("DELETE", RUN, Right.DELETE_RUN)
def delete_run(call: Call) -> None:
    """Delete a run that is not running, with its logs."""
    actions.delete_run(call.site, call.path["dag_id"], call.path["dag_run_id"])


def dag_in_path(call: Call) -> str:
    """Its id, once it is known to exist; or ~."""
    return call.dag.dag_id if "dag_id" in call.path else ALL


def described(call: Call, runs: list[RunRecord]) -> list[Run]:
    dags = overview.dags_named(call.tx, {run.dag_id for run in runs})
    return [
        Run(
            dag_run_id=run.run_id,
            dag_id=run.dag_id,
            dag_display_name=display_name(dags[run.dag_id]),
            state=run.state,
            run_type=_RUN_TYPES[call.version].get(run.run_type, run.run_type),
            external_trigger=run.run_type is RunType.MANUAL,
            logical_date=run.logical_date,
            execution_date=run.date,
            run_after=run.run_after,
            queued_at=run.queued_at,
            start_date=run.started_at,
            end_date=run.ended_at,
            duration=facts.duration(run),
            data_interval_start=run.interval_start,
            data_interval_end=run.interval_end,
            conf=json.loads(run.conf),
        )
        for run in runs
    ]


def _listing(call: Call, wanted: RunFilter, paging: Paging) -> Listing[Run]:
    runs, total = history.search_runs(call.tx, wanted, paging)
    return Listing(described(call, runs), total)
