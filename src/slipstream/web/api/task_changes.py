"""Clearing and marking task instances, and their notes."""

from itertools import groupby
from operator import attrgetter
from typing import Annotated, Any, Literal

from msgspec import Struct

from slipstream.actions import lookup, rerun
from slipstream.actions.access import Right
from slipstream.actions.notes import set_note
from slipstream.actions.rerun import Selection, Touched
from slipstream.model.errors import UserError
from slipstream.model.states import FAILED, TaskState
from slipstream.web.api.base import (
    Date,
    Index,
    InvalidError,
    Like,
    NoteText,
    date_of,
    endpoint,
)
from slipstream.web.api.dags import find_spec, tasks_in_group
from slipstream.web.api.runs import RUN, NewNote, Run, current_run
from slipstream.web.api.shaping import V1, V2, Called, Listing
from slipstream.web.api.tasks import (
    MAPPED,
    TASK,
    Pair,
    TaskInstance,
    Which,
    described,
    find_instance,
    get_instance,
    index_in_path,
)
from slipstream.web.call import Call
from slipstream.web.selections import at_index, clear

_GROUP = f"{RUN}/taskGroupInstances/{{group_id}}"

Marking = Literal["success", "failed", "skipped"]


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
    task_group_id: Like = None
    note: V2[NoteText | None] = None
    dag_run_id: str | None = None
    start_date: Date | None = None
    end_date: Date | None = None
    only_failed: bool = True
    only_running: bool = False
    reset_dag_runs: bool = True
    include_subdags: V1[bool] = False
    include_parentdag: V1[bool] = False
    run_on_latest_version: V2[bool] = False


class RunClearing(Struct, kw_only=True):
    dry_run: bool = True
    only_failed: V2[bool] = False
    run_on_latest_version: V2[bool] = False
    note: V2[NoteText | None] = None


class TaskChange(Reach, kw_only=True):
    new_state: Marking | None = None
    note: NoteText | None = None


class NewState(Reach, kw_only=True):
    new_state: Marking
    dry_run: V1[bool] = True


class NewStates(NewState, kw_only=True):
    task_id: str
    dag_run_id: str | None = None
    logical_date: Annotated[Date | None, Called(v1="execution_date")] = None


@endpoint("PATCH", MAPPED, Right.EDIT, only=1)
@endpoint("PATCH", TASK, Right.EDIT, only=1)
def mark_instance(call: Call, body: NewState) -> TaskInstance:
    """Set the state of a task instance."""
    _mark(call, _named(call), -1, body, body.new_state, preview=body.dry_run)
    return get_instance(call)


@endpoint("PATCH", _GROUP, Right.EDIT, only=2)
@endpoint("PATCH", MAPPED, Right.EDIT, only=2)
@endpoint("PATCH", TASK, Right.EDIT, only=2)
def mark_instances(call: Call, query: Which, body: TaskChange) -> Listing[TaskInstance]:
    """Set the state of a task instance and of those around it, or its note. A task group stands for its tasks."""
    if body.new_state is None and body.note is None:
        raise InvalidError("Give a new_state or a note.")
    task_ids, index = _named(call), index_in_path(call, query.map_index)
    touched = _mark(call, task_ids, index, body, body.new_state, preview=not query.allows("new_state"))
    if body.note is not None and query.allows("note"):
        touched += _note(call, task_ids, index, body.note)
    return _touched(call, touched)


@endpoint("PATCH", f"{MAPPED}/setNote", Right.EDIT, only=1)
@endpoint("PATCH", f"{TASK}/setNote", Right.EDIT, only=1)
def set_instance_note(call: Call, body: NewNote) -> TaskInstance:
    """Set the note of a task instance. Empty text removes it."""
    set_note(call.site, call.run.dag_id, call.run.run_id, body.note, [find_instance(call).key])
    call.look_again()
    return get_instance(call)


@endpoint("PATCH", f"{_GROUP}/dry_run", Right.EDIT, only=2)
@endpoint("PATCH", f"{MAPPED}/dry_run", Right.EDIT, only=2)
@endpoint("PATCH", f"{TASK}/dry_run", Right.EDIT, only=2)
def preview_marking(call: Call, query: Which, body: TaskChange) -> Listing[TaskInstance]:
    """List what setting the state would touch."""
    return _touched(call, _mark(call, _named(call), query.map_index, body, body.new_state, preview=True))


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
    if body.task_group_id:
        if body.task_ids is not None:
            raise UserError("Give either task_ids or task_group_id.")
        body.task_ids = [*tasks_in_group(call, body.task_group_id)]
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
    if body.note is not None and not body.dry_run:
        for (dag_id, run_id), of_run in groupby(touched, attrgetter("dag_id", "run_id")):
            set_note(call.site, dag_id, run_id, body.note, [(each.task_id, each.map_index) for each in of_run])
    return _touched(call, touched)


@endpoint("POST", f"{RUN}/clear", Right.EDIT)
def clear_run(call: Call, body: RunClearing) -> Listing[TaskInstance] | Run:
    """Clear a run. A dry run, which is the default, lists the task instances that it would clear."""
    selection = Selection(call.run.dag_id, run_id=call.run.run_id, states=FAILED if body.only_failed else None)
    touched = clear(call, selection, preview=body.dry_run)
    if body.dry_run:
        return _touched(call, touched)
    if body.note is not None:
        set_note(call.site, call.run.dag_id, call.run.run_id, body.note)
    call.look_again()
    return current_run(call)


def _named(call: Call) -> list[str]:
    if "group_id" in call.path:
        return tasks_in_group(call, call.path["group_id"])
    return [find_spec(call, call.path["task_id"]).task_id]


def _mark(
    call: Call, task_ids: list[str], map_index: int, reach: Reach, state: Marking | None, *, preview: bool
) -> list[Touched]:
    index = index_in_path(call, map_index)
    if index >= 0 and "task_id" in call.path:
        find_instance(call, index)
    selection = at_index(reach.select(call.dag.dag_id, task_ids, call.run.run_id), index)
    return rerun.mark_tasks(call.site, selection, TaskState(state), preview=preview) if state else []


def _note(call: Call, task_ids: list[str], index: int, text: str) -> list[Touched]:
    """Without an index, on every instance."""
    run, every = call.run, lookup.tasks_of(call.tx, call.run).values()
    chosen = [task for task in every if task.task_id in task_ids and index in (-1, task.map_index)]
    set_note(call.site, run.dag_id, run.run_id, text, [task.key for task in chosen])
    return [Touched(run.run_id, task.task_id, task.state, task.map_index, run.dag_id) for task in chosen]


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
