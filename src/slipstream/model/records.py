"""What is stored about DAGs, runs, tasks and attempts. Field names are column names."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from slipstream.model.dag import DagSpec, Era
from slipstream.model.rules import Rules
from slipstream.model.states import DagStatus, RunState, RunType, TaskState

RETURN_KEY = "return_value"


class Interval(Struct, frozen=True):
    start: datetime
    end: datetime


class DagRecord(Struct):
    dag_id: str
    fileloc: str
    spec: DagSpec
    version: str
    rules: Rules
    status: DagStatus = DagStatus.ACTIVE
    paused: bool = True
    pinned_era: Era | None = None
    last_scheduled: Interval | None = None


class BackfillOptions(Struct, frozen=True, omit_defaults=True):
    max_active_runs: int | None = None  # a limit of its own; None shares the DAG's
    backwards: bool = False
    runs_while_paused: bool = False
    only_tasks: frozenset[str] | None = None
    pool: str | None = None
    no_retries: bool = False
    mark_success: bool = False
    ignore_past_until: datetime | None = None


class RunRecord(Struct):
    id: int
    dag_id: str
    run_id: str
    run_type: RunType
    state: RunState
    logical_date: datetime | None
    interval_start: datetime | None
    interval_end: datetime | None
    run_after: datetime
    queued_at: datetime
    version: str
    conf: str = "{}"  # JSON
    started_at: datetime | None = None
    ended_at: datetime | None = None
    reason: str | None = None
    backfill_id: int | None = None
    clear_number: int = 0

    @property
    def date(self) -> datetime:
        """Its place in the DAG's history. Under Airflow 3 rules a run may have no logical date."""
        return self.logical_date or self.run_after

    @property
    def earliest_start(self) -> datetime:
        return max(self.date, self.run_after)


class TaskRecord(Struct):
    run: int
    task_id: str
    state: TaskState | None = None
    try_number: int = 0
    max_tries: int = 0
    attempt_id: str | None = None  # the one attempt whose writes count
    started_at: datetime | None = None
    ended_at: datetime | None = None
    retry_at: datetime | None = None
    reason: str | None = None  # why it waits, or why it ended as it did
    skips: frozenset[str] | None = None  # the tasks that it chose to skip
    map_index: int = -1  # its place among the instances of a mapped task

    @property
    def may_retry(self) -> bool:
        return self.try_number <= self.max_tries


class AttemptRecord(Struct):
    id: str
    run: int
    dag_id: str
    task_id: str
    try_number: int
    pool: str
    pool_slots: int
    started_at: datetime
    worker: str = ""
    ended_at: datetime | None = None
    state: TaskState = TaskState.RUNNING
    reason: str | None = None
    peak_memory: int | None = None
    map_index: int = -1
    rendered: dict[str, str] | None = None  # its template fields as text, with secrets hidden


class CallbackRecord(Struct):
    """A callback that is owed: a DAG's, or that of a task whose process was lost."""

    id: str
    run: int
    dag_id: str
    event: Literal["success", "failure", "retry"]
    reason: str
    task_id: str | None = None
    map_index: int = -1
    worker: str = ""


class PoolRecord(Struct, frozen=True):
    name: str
    slots: int  # -1: no limit
    description: str = ""
    include_deferred: bool = False


class VariableRecord(Struct, frozen=True):
    key: str
    value: str
    description: str | None = None


class AuditRecord(Struct, frozen=True):
    """Who did what. It names Variables and Connections, and never holds their values or a run's conf."""

    at: datetime
    actor: str
    event: str
    dag_id: str | None = None
    run_id: str | None = None
    detail: str = ""
