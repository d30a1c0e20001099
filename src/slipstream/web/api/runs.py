"""DAG runs."""

import json
from collections.abc import Collection
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Struct

from slipstream.actions import history as actions
from slipstream.actions import rerun, trigger
from slipstream.actions.access import Right
from slipstream.actions.notes import set_note
from slipstream.model.errors import UserError
from slipstream.model.records import Interval, RunRecord
from slipstream.model.states import RunState, RunType
from slipstream.store import history, notes, overview
from slipstream.store.history import RunFilter
from slipstream.store.paging import Paging
from slipstream.web import facts
from slipstream.web.api.base import (
    ALL,
    Count,
    Date,
    InvalidError,
    Like,
    Masked,
    NoteText,
    Paged,
    Seconds,
    Selecting,
    Selection,
    bounds_of,
    date_of,
    endpoint,
    pattern_of,
)
from slipstream.web.api.dags import display_name, has_tags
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
    note: str | None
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
    duration_gte: Seconds | None = None
    duration_lte: Seconds | None = None
    duration_gt: V2[Seconds | None] = None
    duration_lt: V2[Seconds | None] = None


class DatedQuery(Dated, kw_only=True):
    limit: Count = 100
    offset: Count = 0
    order_by: list[str] = []
    updated_at_gte: Date | None = None
    updated_at_lte: Date | None = None
    updated_at_gt: V2[Date | None] = None
    updated_at_lt: V2[Date | None] = None
    dag_id_pattern: Like = None
    dag_id_prefix_pattern: Like = None
    run_id_pattern: Like = None
    run_id_prefix_pattern: Like = None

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
    fields: Selection = []
    state: list[RunState] = []
    run_type: V2[list[RunType]] = []
    conf_contains: Like = None
    tags: V2[list[str]] = []
    tags_match_mode: V2[Literal["any", "all"]] = "any"


class RunBatch(Batch, kw_only=True):
    states: list[RunState] = []
    conf_contains: Like = None


class NewRun(Struct):
    dag_run_id: str | None = None
    logical_date: Date | None = None
    execution_date: V1[Date | None] = None
    data_interval_start: Date | None = None
    data_interval_end: Date | None = None
    run_after: V2[Date | None] = None
    conf: dict[str, Any] | None = None
    note: NoteText | None = None


class RunChange(Struct, kw_only=True):
    state: Literal["success", "failed", "queued"] | None = None
    note: V2[NoteText | None] = None


class NewNote(Struct):
    note: NoteText


def readable(call: Call, dag_ids: Collection[str]) -> Collection[str] | None:
    """The DAGs that a list covers, if those are not all. With no ids, or ~, all that the user may see."""
    if named := [dag_id for dag_id in dag_ids if dag_id != ALL]:
        for dag_id in named:
            call.require(Right.READ, dag_id)
        return named
    return None if call.may(Right.READ) else [entry.dag_id for entry in call.dag_entries()]


def covered_dags(
    call: Call, query: DatedQuery, tags: Collection[str] = (), mode: str = "any"
) -> Collection[str] | None:
    """Those of the path that the query lets through, if they are not all."""
    in_path, pattern = dag_in_path(call), pattern_of(query, "dag_id")
    if not (pattern or tags):
        return readable(call, [in_path])
    return [
        entry.dag_id
        for entry in call.dag_entries()
        if in_path in (ALL, entry.dag_id) and pattern.matches(entry.dag_id) and has_tags(entry, tags, mode)
    ]


@endpoint("GET", "/dags/{dag_id}/dagRuns", Right.READ)
@endpoint("GET", "/dags/~/dagRuns", Open.TO_USERS)  # the lower one is declared, and so matched, first
def list_runs(call: Call, query: RunQuery) -> Listing[Run]:
    """List the runs of a DAG, or with ~ of all that you may see."""
    wanted = RunFilter(
        covered_dags(call, query, query.tags, query.tags_match_mode),
        states=query.state,
        run_types=query.run_type,
        run_id_like=pattern_of(query, "run_id"),
        conf_contains=query.conf_contains,
        bounds=bounds_of(call, query),
    )
    return _listing(call, wanted, query.paging)


@endpoint("POST", "/dags/~/dagRuns/list", Open.TO_USERS)
def search_runs(call: Call, body: RunBatch) -> Listing[Run]:
    """List runs, with the filters in the body."""
    wanted = RunFilter(
        readable(call, body.dag_ids), states=body.states, conf_contains=body.conf_contains, bounds=bounds_of(call, body)
    )
    return _listing(call, wanted, body.paging)


@endpoint("POST", "/dags/{dag_id}/dagRuns", Right.TRIGGER)
def trigger_run(call: Call, body: NewRun) -> Run:
    """Trigger a run."""
    dates = {date_of(call, text) for text in (body.logical_date, body.execution_date) if text}
    if len(dates) > 1:
        raise UserError("logical_date and execution_date are two names for one date, and must not differ.")
    start, end = date_of(call, body.data_interval_start), date_of(call, body.data_interval_end)
    if bool(start) != bool(end):
        raise UserError("Give both data_interval_start and data_interval_end, or neither.")
    run = trigger.trigger(
        call.site,
        call.path["dag_id"],
        run_id=body.dag_run_id,
        logical_date=next(iter(dates), None),
        conf=body.conf,
        interval=Interval(start, end) if start and end else None,
        run_after=date_of(call, body.run_after),
        note=body.note,
    )
    call.look_again()
    return described(call, [run])[0]


@endpoint("GET", RUN, Right.READ)
def get_run(call: Call, query: Selecting) -> Run:
    """Get a run."""
    return current_run(call)


def current_run(call: Call) -> Run:
    return described(call, [call.run])[0]


@endpoint("PATCH", RUN, Right.EDIT)
def mark_run(call: Call, query: Masked, body: RunChange) -> Run:
    """Mark a run as a success or a failure, or queue it again. In version 2, also set its note."""
    if body.state is None and body.note is None:
        raise InvalidError(f"Give a state{' or a note' * (call.version == 2)}.")
    dag_id, run_id = call.path["dag_id"], call.path["dag_run_id"]
    if query.allows("state") and body.state == "queued":
        actions.requeue_run(call.site, dag_id, run_id)
    elif query.allows("state") and body.state:
        rerun.mark_run(call.site, dag_id, run_id, RunState(body.state))
    if query.allows("note") and body.note is not None:
        set_note(call.site, dag_id, run_id, body.note)
    call.look_again()
    return current_run(call)


@endpoint("PATCH", f"{RUN}/setNote", Right.EDIT, only=1)
def set_run_note(call: Call, body: NewNote) -> Run:
    """Set a run's note. Empty text removes it."""
    return mark_run(call, Masked(), RunChange(note=body.note))


@endpoint("DELETE", RUN, Right.DELETE_RUN)
def delete_run(call: Call) -> None:
    """Delete a run that is not running, with its logs."""
    actions.delete_run(call.site, call.path["dag_id"], call.path["dag_run_id"])


def dag_in_path(call: Call) -> str:
    """Its id, once it is known to exist; or ~."""
    return call.dag.dag_id if "dag_id" in call.path else ALL


def described(call: Call, runs: list[RunRecord]) -> list[Run]:
    dags = overview.dags_named(call.tx, {run.dag_id for run in runs})
    noted = notes.of_runs(call.tx, [run.id for run in runs])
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
            note=noted[run.id].text if run.id in noted else None,
        )
        for run in runs
    ]


def _listing(call: Call, wanted: RunFilter, paging: Paging) -> Listing[Run]:
    runs, total = history.search_runs(call.tx, wanted, paging)
    return Listing(described(call, runs), total)
