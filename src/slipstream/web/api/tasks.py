"""Reading task instances."""

import uuid
from collections.abc import Iterable
from datetime import datetime
from typing import Any, ClassVar

from msgspec.structs import replace

from slipstream.actions import lookup
from slipstream.actions.access import Right
from slipstream.engine.waiting import own_reason
from slipstream.model.dag import TaskSpec
from slipstream.model.errors import UserError
from slipstream.model.records import AttemptRecord, RunRecord, TaskRecord
from slipstream.model.states import FINISHED, RunState, TaskState
from slipstream.store import notes, overview, tasks
from slipstream.store.history import RunFilter
from slipstream.store.paging import Paging
from slipstream.store.task_search import TaskFilter, Trait, search_tasks
from slipstream.web import facts
from slipstream.web.api.base import (
    ALL,
    Count,
    Index,
    Like,
    Masked,
    bounds_of,
    endpoint,
    pattern_of,
)
from slipstream.web.api.dags import display_name
from slipstream.web.api.runs import RUN, Batch, DatedQuery, covered_dags, readable
from slipstream.web.api.shaping import V1, V2, Listing, Shape
from slipstream.web.call import Call, whole_number
from slipstream.web.routing import Open

TASK = f"{RUN}/taskInstances/{{task_id}}"
MAPPED = f"{TASK}/{{map_index:signed}}"
_TRAITS = ("pool", "queue", "operator")
_NO_STATE = ("none", "no_status", "null")

Pair = tuple[RunRecord, TaskRecord]


class TaskInstance(Shape, kw_only=True):
    plural: ClassVar = "task_instances"
    id: V2[str]
    task_id: str
    task_display_name: str
    dag_id: str
    dag_display_name: V2[str]
    dag_run_id: str
    map_index: int
    execution_date: V1[str]
    logical_date: V2[datetime | None]
    run_after: V2[datetime]
    start_date: datetime | None
    end_date: datetime | None
    duration: float | None
    state: TaskState | None
    state_reason: V2[str | None]
    try_number: int
    max_tries: int
    pool: str
    pool_slots: int
    queue: str
    priority_weight: int
    operator: str
    operator_name: V2[str]
    rendered_fields: dict[str, Any]
    hostname: str = ""
    unixname: str = ""
    executor_config: str = "{}"
    executor: None = None
    pid: None = None
    queued_when: None = None
    rendered_map_index: str | None
    note: str | None


class Dependency(Shape, kw_only=True):
    name: str
    reason: str


class Dependencies(Shape, kw_only=True):
    dependencies: list[Dependency]


class TaskQuery(DatedQuery, kw_only=True):
    state: list[str] = []
    task_id: V2[list[str]] = []
    map_index: V2[list[Index]] = []
    try_number: V2[list[Count]] = []
    task_group_id: Like = None
    pool: list[str] = []
    queue: list[str] = []
    operator: V2[list[str]] = []
    pool_name_pattern: Like = None
    pool_name_prefix_pattern: Like = None
    queue_name_pattern: Like = None
    queue_name_prefix_pattern: Like = None
    operator_name_pattern: Like = None
    operator_name_prefix_pattern: Like = None
    task_display_name_pattern: Like = None
    task_display_name_prefix_pattern: Like = None
    rendered_map_index_pattern: Like = None
    rendered_map_index_prefix_pattern: Like = None


class TaskBatch(Batch, kw_only=True):
    dag_run_ids: list[str] = []
    task_ids: list[str] = []
    state: list[str | None] = []
    pool: list[str] = []
    queue: list[str] = []


class Which(Masked, kw_only=True):
    map_index: Index = -1


@endpoint("GET", f"{RUN}/taskInstances", Right.READ)
@endpoint("GET", "/dags/~/dagRuns/~/taskInstances", Open.TO_USERS)
def list_instances(call: Call, query: TaskQuery) -> Listing[TaskInstance]:
    """List the task instances of a run. ~ stands for every run, or every DAG that you may see."""
    run_ids = [] if call.path.get("dag_run_id", ALL) == ALL else [call.run.run_id]
    task_ids = [call.path["task_id"]] if "task_id" in call.path else query.task_id
    traits = {name: Trait(getattr(query, name), pattern_of(query, f"{name}_name")) for name in _TRAITS}
    wanted = TaskFilter(
        task_ids,
        _states(query.state),
        query.map_index,
        query.try_number,
        pattern_of(query, "rendered_map_index"),
        bounds_of(call, query),
        traits | {"name": Trait(pattern=pattern_of(query, "task_display_name"))},
        query.task_group_id,
    )
    runs = RunFilter(covered_dags(call, query), run_ids, run_id_like=pattern_of(query, "run_id"))
    if run_ids and call.run.state is RunState.QUEUED:  # its tasks are not stored until it starts
        with call.site.db.draft() as tx:
            lookup.tasks_of(tx, lookup.find_run(tx, call.run.dag_id, call.run.run_id), store_new=True)
            found, total = search_tasks(tx, runs, wanted, query.paging)
        return Listing(described(call, found), total)
    return _listing(call, runs, wanted, query.paging)


@endpoint("GET", f"{TASK}/listMapped", Right.READ)
def list_mapped(call: Call, query: TaskQuery) -> Listing[TaskInstance]:
    """List the instances of a mapped task."""
    return list_instances(call, query)


@endpoint("POST", "/dags/~/dagRuns/~/taskInstances/list", Open.TO_USERS)
def search_instances(call: Call, body: TaskBatch) -> Listing[TaskInstance]:
    """List task instances, with the filters in the body."""
    traits = {"pool": Trait(body.pool), "queue": Trait(body.queue)}
    wanted = TaskFilter(body.task_ids, _states(body.state), bounds=bounds_of(call, body), traits=traits)
    return _listing(call, RunFilter(readable(call, body.dag_ids), body.dag_run_ids), wanted, body.paging)


@endpoint("GET", MAPPED, Right.READ)
@endpoint("GET", TASK, Right.READ)
def get_instance(call: Call) -> TaskInstance:
    """Get a task instance, with its rendered fields."""
    task = find_instance(call)
    instance = described(call, [(call.run, task)])[0]
    for attempt in tasks.attempts_of(call.tx, task.run, task.task_id, task.map_index)[-1:]:
        instance.rendered_fields = dict(attempt.rendered or {})
    return instance


@endpoint("GET", f"{MAPPED}/dependencies", Right.READ)
@endpoint("GET", f"{TASK}/dependencies", Right.READ)
def get_dependencies(call: Call, query: Which) -> Dependencies:
    """Say what keeps a task instance from starting."""
    task = find_instance(call, query.map_index)
    waits = task.state not in FINISHED and task.state is not TaskState.RUNNING
    reasons = [why for each, why in call.status.of_tasks(call.dag, call.run) if each.key == task.key] if waits else []
    blocker = call.status.blocker_of(call.dag, call.run, task)
    name = blocker.kind if blocker else "waiting"
    return Dependencies(dependencies=[Dependency(name=name, reason=reason) for reason in reasons])


@endpoint("GET", f"{MAPPED}/tries", Right.READ)
@endpoint("GET", f"{TASK}/tries", Right.READ)
def list_tries(call: Call, query: Which) -> Listing[TaskInstance]:
    """List the tries of a task instance."""
    task = find_instance(call, query.map_index)
    attempts = tasks.attempts_of(call.tx, task.run, task.task_id, task.map_index)
    return Listing(described(call, [(call.run, as_tried(task, each)) for each in attempts]), len(attempts))


@endpoint("GET", f"{MAPPED}/tries/{{try_number}}", Right.READ)
@endpoint("GET", f"{TASK}/tries/{{try_number}}", Right.READ)
def get_try(call: Call, query: Which) -> TaskInstance:
    """Get one try of a task instance."""
    task = find_instance(call, query.map_index)
    return described(call, [(call.run, as_tried(task, find_try(call, task)))])[0]


def find_instance(call: Call, map_index: int = -1) -> TaskRecord:
    """A map index in the path wins."""
    return lookup.find_task(call.tx, call.run, call.path["task_id"], index_in_path(call, map_index))


def find_try(call: Call, task: TaskRecord) -> AttemptRecord:
    number = whole_number(call.path["try_number"], "try_number")
    return lookup.find_attempt(call.tx, call.run, task.task_id, number, task.map_index)


def index_in_path(call: Call, otherwise: int) -> int:
    return whole_number(call.path.get("map_index", str(otherwise)), "map_index", -1)


def _states(names: Iterable[str | None]) -> list[TaskState | None]:
    try:
        return [None if name is None or name.lower() in _NO_STATE else TaskState(name) for name in names]
    except ValueError as error:
        raise UserError(f"{error}. Use one of: {', '.join(TaskState)}, none.") from None


def as_tried(task: TaskRecord, attempt: AttemptRecord) -> TaskRecord:
    shared = ("state", "try_number", "started_at", "ended_at", "reason")
    return replace(task, **{name: getattr(attempt, name) for name in shared})


def _listing(call: Call, runs: RunFilter, wanted: TaskFilter, paging: Paging) -> Listing[TaskInstance]:
    found, total = search_tasks(call.tx, runs, wanted, paging)
    return Listing(described(call, found), total)


def described(call: Call, pairs: list[Pair]) -> list[TaskInstance]:
    dags = overview.dags_named(call.tx, {run.dag_id for run, _ in pairs})
    noted = notes.in_runs(call.tx, {run.id for run, _ in pairs})
    return [
        TaskInstance(
            id=str(uuid.uuid5(uuid.NAMESPACE_OID, f"{run.id}/{task.task_id}/{task.map_index}/{task.try_number}")),
            task_id=task.task_id,
            task_display_name=spec.display_name or task.task_id,
            dag_id=run.dag_id,
            dag_display_name=display_name(dags[run.dag_id]),
            dag_run_id=run.run_id,
            map_index=task.map_index,
            execution_date=run.date.isoformat(),
            logical_date=run.logical_date,
            run_after=run.run_after,
            start_date=task.started_at,
            end_date=task.ended_at,
            duration=facts.duration(task),
            state=task.state,
            state_reason=own_reason(task),
            try_number=task.try_number,
            max_tries=task.max_tries,
            pool=spec.pool,
            pool_slots=spec.pool_slots,
            queue=spec.queue,
            priority_weight=spec.priority,
            operator=spec.operator,
            operator_name=spec.operator,
            rendered_fields={},
            rendered_map_index=task.label,
            note=noted[task.address].text if task.address in noted else None,
        )
        for run, task in pairs
        for spec in [call.graph(run).tasks.get(task.task_id) or TaskSpec(task.task_id)]
    ]
