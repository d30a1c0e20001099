"""What DAG code may ask of the installation. Each request names the type of its answer."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar, get_args

from msgspec import Struct

from slipstream.model.assets import AssetEvent, AssetRef
from slipstream.model.connection import ConnectionRecord
from slipstream.model.jobs import Stop, TriggerJob
from slipstream.model.records import UNMAPPED, Interval, RunRecord, TaskRecord
from slipstream.model.states import RunState

Answer = TypeVar("Answer")


class Request(Struct, Generic[Answer], tag=True):
    @classmethod
    def answer_type(cls) -> Any:
        return get_args(cls.__orig_bases__[0])[0]  # type: ignore[attr-defined]


class GetVariable(Request[str | None]):
    key: str


class SetVariable(Request[None]):
    key: str
    value: str
    description: str | None = None


class DeleteVariable(Request[bool]):
    key: str


class GetConnection(Request[ConnectionRecord | None]):
    conn_id: str


class PushXCom(Request[None]):
    run: int
    task_id: str
    key: str
    value: str
    map_index: int = UNMAPPED


class Pulled(Struct, array_like=True):
    task_id: str
    map_index: int
    value: str


class PullXComs(Request[list[Pulled]]):
    """In the order of the task ids, and then of the map indexes. Without task ids, only the newest of all."""

    dag_id: str
    run_id: str
    task_ids: list[str] | None
    key: str | None
    include_prior: bool = False
    map_indexes: list[int] | None = None


class PullItem(Request[str | None]):
    """One item of the result that a task is mapped over, encoded like an XCom. None: pull the whole result."""

    run: int
    task_id: str
    position: int
    of_mapped_task: bool
    revision: tuple[datetime, int]  # the run's queued_at, which every clear changes, and the length of the result


class Triggered(Struct):
    run: RunRecord
    created: bool
    paused: bool


class TriggerRun(Request[Triggered]):
    dag_id: str
    run_id: str | None
    logical_date: datetime | None
    conf: str
    clear: Literal["all", "failed"] | None = None
    unless_paused: bool = False
    like: RunRecord | None = None  # a SubDAG's run takes its parent's type and interval


class FoundRuns(Struct):
    task_ids: list[str] | None  # those of the tasks asked for that the DAG has; None: there is no such DAG
    runs: list[tuple[RunRecord, list[TaskRecord]]] = []


class FindRuns(Request[FoundRuns]):
    """Runs by logical date or run id (all runs, given neither), each with the instances of some tasks."""

    dag_id: str
    dates: list[datetime] | None = None
    run_ids: list[str] | None = None
    task_ids: list[str] | None = None  # None: all, or those of the group
    group_id: str | None = None


class AwaitMove(Request[bool]):
    """Wait up to so many seconds for one of the topics to move, counting from the previous such request."""

    topics: tuple[str, ...]
    seconds: float


class GetAssetEvents(Request[list[AssetEvent]]):
    """Those that started a run, or those of an asset. Oldest first."""

    run: int | None = None
    asset: AssetRef | None = None


class GetLastScheduled(Request[Interval | None]):
    dag_id: str


class GetDurations(Request[list[float] | None]):
    """The seconds that the DAG's latest successful runs took."""

    dag_id: str
    most: int


class FetchTriggers(Request[tuple[list[TriggerJob], list[Stop]]]):
    """From a process that runs triggers: which to start, and which to stop."""


class GetTasks(Request[list[TaskRecord]]):
    run: int


class GetPreviousRun(Request[RunRecord | None]):
    dag_id: str
    before: datetime
    state: RunState | None = None


class Mask(Request[None]):
    """Keep these out of the log from now on."""

    secrets: list[str]


class Seal(Request[str | None]):
    """Encrypt a secret. None: there is no installation, so nothing will be stored either."""

    secret: str


class Unseal(Request[str]):
    token: str


class WhyStopped(Request[Stop | None]):
    pass


AnyRequest = (
    GetVariable
    | SetVariable
    | DeleteVariable
    | GetConnection
    | PushXCom
    | PullXComs
    | PullItem
    | TriggerRun
    | FindRuns
    | AwaitMove
    | GetAssetEvents
    | GetLastScheduled
    | GetDurations
    | FetchTriggers
    | GetTasks
    | GetPreviousRun
    | Mask
    | Seal
    | Unseal
    | WhyStopped
)
