"""What is stored about DAGs, runs, tasks and attempts. Field names are column names."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from slipstream.model.dag import DagSpec, Era
from slipstream.model.dag import Interval as Interval
from slipstream.model.rules import Rules
from slipstream.model.states import DagStatus, RunState, RunType, TaskState
from slipstream.model.waits import Blocker, Wait

RETURN_KEY = "return_value"
UNMAPPED = -1

TaskKey = tuple[str, int]  # a task id and a map index
TaskAddress = tuple[int, str, int]  # the same, after its run
CallbackEvent = Literal["success", "failure", "retry", "running", "sla", "deadline"]


def job_id(attempt_id: str, leg: int) -> str:
    """A try that waits in the middle has several processes, one after another. Each is a leg."""
    return f"{attempt_id}+{leg}" if leg else attempt_id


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
    paused: bool = False  # no more of its runs start
    reprocess: str = "none"  # this and the conf (JSON) are only a record of what was asked for
    conf: str | None = None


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
    missed: tuple[str, ...] = ()  # the names of the SLAs and deadlines that passed before it ended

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
    map_index: int = UNMAPPED  # its place among the instances of a mapped task
    label: str | None = None  # from map_index_template
    length: int | None = None  # of its result: None if it has none, -1 if that is no list or dict
    leg: int = 0
    wait: Wait | None = None
    blocker: Blocker | None = None  # counts only while it is scheduled

    @property
    def key(self) -> TaskKey:
        return self.task_id, self.map_index

    @property
    def address(self) -> TaskAddress:
        return self.run, self.task_id, self.map_index

    @property
    def job_id(self) -> str:
        return job_id(self.attempt_id or "", self.leg)

    @property
    def resumes(self) -> bool:
        """Whether its next process goes on with the same try."""
        return bool(self.wait and self.attempt_id and self.started_at)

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
    map_index: int = UNMAPPED
    rendered: dict[str, str] | None = None  # its template fields as text, with secrets hidden
    leg: int = 0
    links: dict[str, str] | None = None  # its operator's extra links: URLs by name

    @property
    def job_id(self) -> str:
        return job_id(self.id, self.leg)


class CallbackRecord(Struct):
    """A callback that is owed: a DAG's, or that of a task whose process was lost."""

    id: str
    run: int
    dag_id: str
    event: CallbackEvent
    reason: str
    task_id: str | None = None
    map_index: int = UNMAPPED
    worker: str = ""

    @property
    def job_id(self) -> str:
        return self.id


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
