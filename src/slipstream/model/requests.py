"""What DAG code may ask of the installation. Each request names the type of its answer."""

from datetime import datetime
from typing import Any, Generic, TypeVar, get_args

from msgspec import Struct

from slipstream.model.connection import ConnectionRecord
from slipstream.model.jobs import Stop
from slipstream.model.records import RunRecord, TaskRecord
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


class PullXComs(Request[dict[str, str]]):
    """The newest value for each task, by task id, newest first. Without task ids, only the newest of all."""

    dag_id: str
    run_id: str
    task_ids: list[str] | None
    key: str | None
    include_prior: bool = False


class GetTasks(Request[list[TaskRecord]]):
    run: int


class GetPreviousRun(Request[RunRecord | None]):
    dag_id: str
    before: datetime
    state: RunState | None = None


class Mask(Request[None]):
    """Keep these out of the log from now on."""

    secrets: list[str]


class WhyStopped(Request[Stop | None]):
    pass


AnyRequest = (
    GetVariable
    | SetVariable
    | DeleteVariable
    | GetConnection
    | PushXCom
    | PullXComs
    | GetTasks
    | GetPreviousRun
    | Mask
    | WhyStopped
)
