"""What a task waits for: a limit, or after giving up its process a time, a trigger, another DAG or a person."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from msgspec import Struct

from slipstream.model.dag import ParamSpec, TriggerSpec
from slipstream.model.states import TaskState

LimitKind = Literal[
    "parallelism", "pool", "max_active_tasks", "max_active_tis_per_dag", "max_active_tis_per_dagrun", "instance"
]


class Blocker(Struct, frozen=True, array_like=True, omit_defaults=True):
    """The one limit that keeps a ready task from starting."""

    kind: LimitKind
    size: int | None  # None: a pool that does not exist
    pool: str | None = None
    needed: int = 1


class Approval(Struct, frozen=True, omit_defaults=True):
    subject: str
    options: tuple[str, ...]
    body: str | None = None  # Markdown
    defaults: tuple[str, ...] = ()
    multiple: bool = False
    params: dict[str, ParamSpec] = {}
    assigned_users: tuple[str, ...] = ()


class Wakening(Struct, frozen=True, omit_defaults=True):
    """How a wait ended."""

    event: str | None = None  # encoded like an XCom
    error: str | None = None
    timed_out: bool = False
    ends_as: TaskState | None = None  # the trigger has ended the task, and no more of the operator runs
    xcoms: dict[str, str] = {}


class Wait(Struct, omit_defaults=True):
    what: str  # completes "Waits for …"
    method: str | None = None  # where the operator goes on; None: from the start, as a rescheduled sensor does
    kwargs: str | None = None  # encoded like an XCom
    until: datetime | None = None  # the wait ends then, with `at_time`
    at_time: Wakening = Wakening()
    trigger: TriggerSpec | None = None
    topics: tuple[str, ...] = ()  # it ends as soon as one of these moves
    approval: Approval | None = None
    ended: Wakening | None = None


def topic(dag_id: str, task_id: str | None = None) -> str:
    """The end of a task of the DAG, or of one of its runs. A bare DAG id is the topic of users' actions on it."""
    return f"{dag_id}/{task_id or ''}"


def topics_of(dag_id: str, task_ids: Iterable[str] = ()) -> tuple[str, ...]:
    return (dag_id, topic(dag_id), *(topic(dag_id, task_id) for task_id in task_ids))
