"""Task instances: listing, clearing and marking them."""

import uuid
from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Struct
from msgspec.structs import replace

from slipstream.actions import lookup, rerun
from slipstream.actions.access import Right
from slipstream.actions.rerun import Selection, Touched
from slipstream.model.dag import TaskSpec
from slipstream.model.errors import UserError
from slipstream.model.records import AttemptRecord, RunRecord, TaskRecord
from slipstream.model.states import FAILED, RunState, TaskState
from slipstream.store import history, overview, tasks
from slipstream.store.history import RunFilter, TaskFilter
from slipstream.store.paging import Paging
from slipstream.web import facts
from slipstream.web.api.base import ALL, Date, Index, Masked, bounds_of, date_of, endpoint
from slipstream.web.api.dags import display_name, find_spec
from slipstream.web.api.runs import RUN, Batch, DatedQuery, Run, dag_in_path, get_run, readable
from slipstream.web.api.shaping import V1, V2, Called, Listing, Shape
from slipstream.web.call import Call, whole_number
from slipstream.web.routing import Open
from slipstream.web.selections import at_index, clear

TASK = f"{RUN}/taskInstances/{{task_id}}"
MAPPED = f"{TASK}/{{map_index:signed}}"
_NO_STATE = ("none", "no_status", "null")

Marking = Literal["success", "failed", "skipped"]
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
    note: None = None


class TaskQuery(DatedQuery, kw_only=True):
    state: list[str] = []
    task_id: V2[list[str]] = []
    map_index: V2[list[Index]] = []


class TaskBatch(Batch, kw_only=True):
    dag_run_ids: list[str] = []
    task_ids: list[str] = []
    state: list[str | None] = []


class Which(Masked, kw_only=True):
    map_index: Index = -1


class Reach(Struct, kw_only=True):
    include_upstream: bool = False
    include_downstream: bool = False
    include_past: bool = False
    include_future: bool = False

    def select(self, dag_id: str, task_ids: list[str] | None, run_id: str | None, **more: Any) -> Selection:
        up, down, past, future = self.include_upstream, self.include_downstream, self.include_past, self.include_future
        return Selection(dag_id, task_ids, up, down, run_id, past, future, **more)


class Clearing(Reach, kw_only=True):
    dry_run: bool = True
    task_ids: list[str | tuple[str, Index]] | None = None
    dag_run_id: str | None = None
    start_date: Date | None = None
    end_date: Date | None = None
    only_failed: bool = True
    only_running: bool = False
    reset_dag_runs: bool = True
    include_subdags: V1[bool] = False
    include_parentdag: V1[bool] = False
    run_on_latest_version: V2[bool] = False


class RunClearing(Struct):
    dry_run: bool = True
    only_failed: V2[bool] = False
    run_on_latest_version: V2[bool] = False


class NewState(Reach, kw_only=True):
    new_state: Marking
    dry_run: V1[bool] = True


class NewStates(NewState, kw_only=True):
    task_id: str
    dag_run_id: str | None = None
    logical_date: Annotated[Date | None, Called(v1="execution_date")] = None


@endpoint("GET", f"{RUN}/taskInstances", Right.READ)
@endpoint("GET", "/dags/~/dagRuns/~/taskInstances", Open.TO_USERS)
def list_instances(call: Call, query: TaskQuery) -> Listing[TaskInstance]:
    """List the task instances of a run. ~ stands for every run, or every DAG that you may see."""
    run_ids = [] if call.path.get("dag_run_id", ALL) == ALL else [call.run.run_id]
    task_ids = [call.path["task_id"]] if "task_id" in call.path else query.task_id
    wanted = TaskFilter(task_ids, _states(query.state), query.map_index, bounds_of(call, query))
    runs = RunFilter(readable(call, [dag_in_path(call)]), run_ids)
    if run_ids and call.run.state is RunState.QUEUED:  # its tasks are not stored until it starts
        with call.site.db.draft() as tx:
            lookup.tasks_of(tx, lookup.find_run(tx, call.run.dag_id, call.run.run_id), store_new=True)
            found, total = history.search_tasks(tx, runs, wanted, query.paging)
        return Listing(described(call, found), total)
    return _listing(call, runs, wanted, query.paging)


@endpoint("GET", f"{TASK}/listMapped", Right.READ)
def list_mapped(call: Call, query: TaskQuery) -> Listing[TaskInstance]:
    """List the instances of a mapped task."""
    return list_instances(call, query)


@endpoint("POST", "/dags/~/dagRuns/~/taskInstances/list", Open.TO_USERS)
def search_instances(call: Call, body: TaskBatch) -> Listing[TaskInstance]:
    """List task instances, with the filters in the body."""
    wanted = TaskFilter(body.task_ids, _states(body.state), bounds=bounds_of(call, body))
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


@endpoint("GET", f"{MAPPED}/tries", Right.READ)
@endpoint("GET", f"{TASK}/tries", Right.READ)
def list_tries(call: Call, query: Which) -> Listing[TaskInstance]:
    """List the tries of a task instance."""
    task = find_instance(call, query.map_index)
    attempts = tasks.attempts_of(call.tx, task.run, task.task_id, task.map_index)
    return Listing(described(call, [(call.run, _as_tried(task, each)) for each in attempts]), len(attempts))


@endpoint("GET", f"{MAPPED}/tries/{{try_number}}", Right.READ)
@endpoint("GET", f"{TASK}/tries/{{try_number}}", Right.READ)
def get_try(call: Call, query: Which) -> TaskInstance:
    """Get one try of a task instance."""
    task = find_instance(call, query.map_index)
    return described(call, [(call.run, _as_tried(task, find_try(call, task)))])[0]


@endpoint("PATCH", MAPPED, Right.EDIT, only=1)
@endpoint("PATCH", TASK, Right.EDIT, only=1)
def mark_instance(call: Call, body: NewState) -> TaskInstance:
    """Set the state of a task instance."""
    _mark(call, -1, body, preview=body.dry_run)
    return get_instance(call)


@endpoint("PATCH", MAPPED, Right.EDIT, only=2)
@endpoint("PATCH", TASK, Right.EDIT, only=2)
def mark_instances(call: Call, query: Which, body: NewState) -> Listing[TaskInstance]:
    """Set the state of a task instance, and of those around it."""
    return _mark(call, query.map_index, body, preview=not query.allows("new_state"))


@endpoint("PATCH", f"{MAPPED}/dry_run", Right.EDIT, only=2)
@endpoint("PATCH", f"{TASK}/dry_run", Right.EDIT, only=2)
def preview_marking(call: Call, query: Which, body: NewState) -> Listing[TaskInstance]:
    """List what setting the state would touch."""
    return _mark(call, query.map_index, body, preview=True)


@endpoint("POST", "/dags/{dag_id}/updateTaskInstancesState", Right.EDIT, only=1)
def mark_by_date(call: Call, body: NewStates) -> Listing[TaskInstance]:
    """Set the state of a task in a run, and of those around it."""
    if bool(body.dag_run_id) == bool(body.logical_date):
        raise UserError("Give either dag_run_id or execution_date.")
    date = date_of(call, body.logical_date)
    run = lookup.find_run(call.tx, call.dag.dag_id, body.dag_run_id or str(body.logical_date), date)
    selection = body.select(run.dag_id, [find_spec(call, body.task_id).task_id], run.run_id)
    return _touched(call, rerun.mark_tasks(call.site, selection, TaskState(body.new_state), preview=body.dry_run))


@endpoint("POST", "/dags/{dag_id}/clearTaskInstances", Right.EDIT)
def clear_instances(call: Call, body: Clearing) -> Listing[TaskInstance]:
    """Clear task instances. Unless told otherwise it is a dry run, and takes only failed ones."""
    if body.only_failed and body.only_running:
        raise UserError("only_failed and only_running cannot both be true.")
    if body.dag_run_id and (body.start_date or body.end_date):
        raise UserError("Give either dag_run_id, or start_date and end_date.")
    by_index: dict[int, list[str] | None] = {-1: None} if body.task_ids is None else {}
    for entry in body.task_ids or ():
        task_id, index = (entry, -1) if isinstance(entry, str) else entry
        by_index[index] = [*(by_index.get(index) or ()), find_spec(call, task_id).task_id]
    limits = {
        "start": None if body.include_past else date_of(call, body.start_date),
        "end": None if body.include_future else date_of(call, body.end_date),
        "states": FAILED if body.only_failed else [TaskState.RUNNING] if body.only_running else None,
    }
    touched = []
    for index, task_ids in by_index.items():
        selection = at_index(body.select(call.dag.dag_id, task_ids, body.dag_run_id, **limits), index)
        touched += clear(call, selection, preview=body.dry_run)
    return _touched(call, touched)


@endpoint("POST", f"{RUN}/clear", Right.EDIT)
def clear_run(call: Call, body: RunClearing) -> Listing[TaskInstance] | Run:
    """Clear a run. A dry run, which is the default, lists the task instances that it would clear."""
    selection = Selection(call.run.dag_id, run_id=call.run.run_id, states=FAILED if body.only_failed else None)
    touched = _touched(call, clear(call, selection, preview=body.dry_run))
    return touched if body.dry_run else get_run(call)


def find_instance(call: Call, map_index: int = -1) -> TaskRecord:
    """A map index in the path wins."""
    return lookup.find_task(call.tx, call.run, call.path["task_id"], _index(call, map_index))


def find_try(call: Call, task: TaskRecord) -> AttemptRecord:
    number = whole_number(call.path["try_number"], "try_number")
    return lookup.find_attempt(call.tx, call.run, task.task_id, number, task.map_index)


def _index(call: Call, otherwise: int) -> int:
    return whole_number(call.path.get("map_index", str(otherwise)), "map_index", -1)


def _mark(call: Call, map_index: int, body: NewState, *, preview: bool) -> Listing[TaskInstance]:
    task_id, index = find_spec(call, call.path["task_id"]).task_id, _index(call, map_index)
    if index >= 0:
        find_instance(call, index)
    selection = at_index(body.select(call.dag.dag_id, [task_id], call.run.run_id), index)
    return _touched(call, rerun.mark_tasks(call.site, selection, TaskState(body.new_state), preview=preview))


def _touched(call: Call, touched: list[Touched]) -> Listing[TaskInstance]:
    """As they are now."""
    call.look_again()
    found: dict[tuple[str, str, str, int], Pair] = {}
    for dag_id, run_id in {(each.dag_id, each.run_id) for each in touched}:
        run = lookup.find_run(call.tx, dag_id, run_id)
        found |= {(dag_id, run_id, *task.key): (run, task) for task in lookup.tasks_of(call.tx, run).values()}
    keys = dict.fromkeys((each.dag_id, each.run_id, each.task_id, each.map_index) for each in touched)
    instances = described(call, [found[key] for key in keys if key in found])
    return Listing(instances, len(instances))


def _states(names: Iterable[str | None]) -> list[TaskState | None]:
    try:
        return [None if name is None or name.lower() in _NO_STATE else TaskState(name) for name in names]
    except ValueError as error:
        raise UserError(f"{error}. Use one of: {', '.join(TaskState)}, none.") from None


def _as_tried(task: TaskRecord, attempt: AttemptRecord) -> TaskRecord:
    shared = ("state", "try_number", "started_at", "ended_at", "reason")
    return replace(task, **{name: getattr(attempt, name) for name in shared})


def _listing(call: Call, runs: RunFilter, wanted: TaskFilter, paging: Paging) -> Listing[TaskInstance]:
    found, total = history.search_tasks(call.tx, runs, wanted, paging)
    return Listing(described(call, found), total)


def described(call: Call, pairs: list[Pair]) -> list[TaskInstance]:
    dags = overview.dags_named(call.tx, {run.dag_id for run, _ in pairs})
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
            state_reason=task.reason,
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
        )
        for run, task in pairs
        for spec in [call.graph(run).tasks.get(task.task_id) or TaskSpec(task.task_id)]
    ]
