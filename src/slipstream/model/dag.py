"""A DAG as plain data: all that the scheduler knows of a DAG file. It is stored as JSON."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import asdict, replace

from slipstream.model.assets import AssetRef, AssetUpdate, Condition
from slipstream.model.states import TriggerRule

DEFAULT_POOL = "default_pool"

Era = Literal[2, 3]
Zone = str | int  # an IANA name, or seconds east of UTC
Delta = float | dict[str, int]  # seconds, or the fields of a relativedelta


class Interval(Struct, frozen=True, omit_defaults=True):
    """A run's data interval. Its logical date is the start; it is due at the end, or at `run_after`."""

    start: datetime
    end: datetime
    run_after: datetime | None = None
    run_id: str | None = None  # if a custom timetable names its runs

    @property
    def due(self) -> datetime:
        return self.run_after or self.end


class Cron(Struct, frozen=True, tag="cron", omit_defaults=True):
    expression: str
    timezone: Zone = "UTC"
    data_intervals: bool | None = None  # None leaves it to the DAG's rules
    lookback: Delta = 0.0  # how far back from its tick a run reaches, when there are no data intervals
    also: tuple[str, ...] = ()  # further expressions, whose ticks count too
    # Without a start_date, whether the tick before the first look gets a run: True, False, or if at most this old.
    run_immediately: bool | float = True


class Every(Struct, frozen=True, tag="every", omit_defaults=True):
    delta: Delta
    data_intervals: bool | None = None
    lookback: Delta = 0.0


class Named(Struct, frozen=True, tag="named"):
    name: Literal["once", "continuous", "never", "omitted"]


class Listed(Struct, frozen=True, tag="listed", omit_defaults=True):
    """Runs given one by one: all those of an EventsTimetable, or the next few of a user's own timetable."""

    summary: str
    runs: tuple[Interval, ...]
    custom: bool = False  # the list begins after the last scheduled run, and each parse continues it
    manual_runs_take_last: bool = False


Schedule = Cron | Every | Named | Listed


class Length(Struct, frozen=True, omit_defaults=True):
    """How many instances a mapped task has: a count, the length of a task's result, or a combination of such."""

    count: int = 0
    task_id: str | None = None
    combine: Literal["product", "sum", "min", "max"] | None = None
    parts: tuple["Length", ...] = ()


class TriggerSpec(Struct, frozen=True):
    classpath: str
    kwargs: str  # encoded like an XCom; encrypted whenever it is outside the worker


class Deadline(Struct, frozen=True, omit_defaults=True):
    name: str
    reference: Literal["logical_date", "queued_at", "run_after"]
    seconds: float
    task_id: str | None = None  # for an SLA
    fixed: datetime | None = None  # in place of the reference


class Watcher(Struct, frozen=True):
    """A trigger each of whose events updates an asset."""

    asset: AssetUpdate
    trigger: TriggerSpec
    digest: str  # of both, before the trigger's arguments were encrypted


class Placement(Struct, frozen=True):
    """Where a try waits for its turn. The fields are those of TaskSpec."""

    pool: str
    pool_slots: int
    priority: int
    queue: str


class TaskSpec(Struct, frozen=True, omit_defaults=True):
    task_id: str
    operator: str = "BaseOperator"
    downstream: tuple[str, ...] = ()
    trigger_rule: TriggerRule = TriggerRule.ALL_SUCCESS
    retries: int = 0
    retry_delay: float = 300.0
    backoff: float = 0.0  # the factor by which the delay grows with each try; 0 keeps it fixed
    max_retry_delay: float | None = None
    pool: str = DEFAULT_POOL
    pool_slots: int = 1
    priority: int = 1  # after the weight rule has been applied
    queue: str = "default"
    max_active_per_dag: int | None = None
    max_active_per_run: int | None = None
    depends_on_past: bool = False
    wait_for_downstream: bool = False
    ignore_first_depends_on_past: bool | None = None  # None leaves it to the DAG's rules
    past_before_skipping: bool = False
    does_nothing: bool = False  # succeeds without a process
    has_failure_callbacks: bool = False
    owner: str = "airflow"
    groups: tuple[str, ...] = ()  # the ids of the task groups that it is in, outermost first
    edge_labels: dict[str, str] = {}  # by downstream task
    display_name: str | None = None
    length: Length | None = None  # set if it is mapped
    mapped_group: str | None = None  # within which each instance follows those of its own index
    outer_groups: dict[str, Length] = {}  # the mapped groups around that one, outermost first
    is_setup: bool = False
    is_teardown: bool = False
    fails_run: bool = False  # for a teardown: whether its failure counts
    setups: tuple[str, ...] = ()  # those in whose scope it is
    outlets: tuple[AssetRef, ...] = ()
    links: tuple[str, ...] = ()  # the names of its operator's extra links
    later_tries: tuple[Placement, ...] = ()  # from the second on, if they differ; the last holds for all after it

    def on_try(self, number: int) -> "TaskSpec":
        if number < 2 or not self.later_tries:
            return self
        return replace(self, **asdict(self.later_tries[: number - 1][-1]))


class Window(Struct, frozen=True, omit_defaults=True):
    """The logical dates that get a run or a task, both ends included."""

    start: datetime | None = None
    end: datetime | None = None

    def holds(self, date: datetime) -> bool:
        return (self.start is None or self.start <= date) and (self.end is None or date <= self.end)


class ParamSpec(Struct, frozen=True, omit_defaults=True):
    default: Any = None
    required: bool = False
    description: str | None = None
    schema: dict[str, Any] = {}


class DagSpec(Struct, frozen=True, omit_defaults=True):
    """A DAG's settings. Its tasks are kept apart, as its version, which holds nothing that moves with the clock."""

    dag_id: str
    schedule: Schedule = Named("omitted")
    timezone: Zone = "UTC"
    window: Window = Window()
    task_windows: dict[str, Window] = {}  # only of tasks whose dates differ from the DAG's
    start_moves: bool = False  # start_date is computed from the current time
    catchup: bool | None = None  # None leaves it to the DAG's rules
    max_active_runs: int = 16
    max_active_tasks: int = 16
    max_consecutive_failures: int = 0
    run_timeout: float | None = None
    fail_fast: bool = False
    assets: Condition | None = None  # updates that start a run
    watchers: tuple[Watcher, ...] = ()
    deadlines: tuple[Deadline, ...] = ()
    parent_dag: str | None = None  # of a SubDAG
    announces_start: bool = False  # a listener wants to hear of each run that starts
    paused_at_creation: bool = True
    has_success_callback: bool = False
    has_failure_callback: bool = False
    params: dict[str, ParamSpec] = {}
    looks_like: Era | None = None  # what the file itself proves
    proof: str = ""
    line: int = 0
    display_name: str | None = None
    description: str | None = None
    doc_md: str | None = None
    tags: tuple[str, ...] = ()
    owners: tuple[str, ...] = ()
    owner_links: dict[str, str] = {}
    task_docs: dict[str, str] = {}  # Markdown
    access_control: dict[str, tuple[str, ...]] | None = None  # by role: can_read, can_edit and so on
    warnings: tuple[str, ...] = ()


class ParsedDag(Struct, frozen=True):
    spec: DagSpec
    version: str  # a digest of the tasks
    tasks: tuple[TaskSpec, ...]
