"""Many changes in one request, which only version 2 has. Each is made by the route that would make it alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeVar

import msgspec
from msgspec import Struct
from starlette.exceptions import HTTPException
from starlette.responses import Response

from slipstream.actions.access import Right
from slipstream.model.errors import ConflictError, NotFoundError, UserError
from slipstream.store import history
from slipstream.web.api import config, runs, task_changes, tasks
from slipstream.web.api.base import ALL, Index, InvalidError, endpoint
from slipstream.web.api.shaping import Listing, Shape, read, shaped
from slipstream.web.call import Call
from slipstream.web.routing import json_response, status_of, text_of

T = TypeVar("T")
Fields = dict[str, Any]
Verb = Literal["create", "update", "delete"]


class Action(Struct):
    action: Verb
    entities: list[Fields | str]  # a string is a name
    action_on_existence: Literal["fail", "skip", "overwrite"] = "fail"
    action_on_non_existence: Literal["fail", "skip"] = "fail"
    update_mask: list[str] = []


class Actions(Struct):
    actions: list[Action]


class Result(Shape, kw_only=True):
    success: list[str] = []
    errors: list[Fields] = []


class Results(Shape, kw_only=True):
    create: Result | None = None
    update: Result | None = None
    delete: Result | None = None


class NamedRun(runs.RunChange, kw_only=True):
    dag_run_id: str
    dag_id: str | None = None


class NamedTask(task_changes.TaskChange, kw_only=True):
    task_id: str
    map_index: Index = -1
    dag_run_id: str | None = None
    dag_id: str | None = None


class NamedPool(config.PoolChange, kw_only=True):
    name: str


class RunsClearing(task_changes.RunClearing, kw_only=True):
    dag_runs: list[Fields]


@dataclass(frozen=True)
class _Kind:
    """A kind of thing, with the handlers of its own routes."""

    entity: type[Struct]
    path: dict[str, str]  # the field of an entity that gives each part of its path; the last is its name
    get: Callable[[Call], object]
    update: Callable[[Call, Any, Any], object]
    delete: Callable[[Call], object] | None = None
    create: Callable[[Call, Any], object] | None = None
    new_entity: type[Struct] | None = None
    label: str = "{name}"


def _find_task(call: Call) -> None:
    """Without an index, a mapped task stands for all its instances."""
    if call.path["map_index"] != "-1" or not history.instances_of(call.tx, [call.run.id], call.path["task_id"]):
        tasks.find_instance(call)


_IN_RUN = {"dag_id": "dag_id", "dag_run_id": "dag_run_id"}
_VARIABLES = _Kind(
    config.VariableBody,
    {"name": "key"},
    config.get_variable,
    config.change_variable,
    config.delete_variable,
    config.add_variable,
)
_CONNECTIONS = _Kind(
    config.ConnectionBody,
    {"name": "connection_id"},
    config.get_connection,
    config.change_connection,
    config.delete_connection,
    config.add_connection,
)
_POOLS = _Kind(
    NamedPool,
    {"name": "name"},
    config.get_pool,
    config.change_pool,
    config.delete_pool,
    config.add_pool,
    config.NewPool,
)
_RUNS = _Kind(NamedRun, _IN_RUN, runs.current_run, runs.mark_run, runs.delete_run, label="{dag_id}.{dag_run_id}")
_TASKS = _Kind(
    NamedTask,
    {**_IN_RUN, "map_index": "map_index", "task_id": "task_id"},
    _find_task,
    task_changes.mark_instances,
    label="{dag_id}.{dag_run_id}.{task_id}[{map_index}]",
)


@endpoint("PATCH", "/variables", Right.CONFIGURE, only=2, body_limit=config.VARIABLE_BODY)
def change_variables(call: Call, body: Actions) -> Results:
    """Add, change and delete Variables."""
    return _perform(call, _VARIABLES, body)


@endpoint("PATCH", "/connections", Right.CONFIGURE, only=2)
def change_connections(call: Call, body: Actions) -> Results:
    """Add, change and delete Connections."""
    return _perform(call, _CONNECTIONS, body)


@endpoint("PATCH", "/pools", Right.CONFIGURE, only=2)
def change_pools(call: Call, body: Actions) -> Results:
    """Add, change and delete pools."""
    return _perform(call, _POOLS, body)


@endpoint("PATCH", "/dags/{dag_id}/dagRuns", Right.EDIT, only=2)
def change_runs(call: Call, body: Actions) -> Results:
    """Mark runs, set their notes, and delete them. With ~ in the path, each names its DAG."""
    return _perform(call, _RUNS, body)


@endpoint("PATCH", f"{runs.RUN}/taskInstances", Right.EDIT, only=2)
def change_instances(call: Call, body: Actions) -> Results:
    """Mark task instances, and set their notes. With ~ in the path, each names its DAG or run."""
    return _perform(call, _TASKS, body)


@endpoint("POST", "/dags/{dag_id}/clearDagRuns", Right.EDIT, only=2)
def clear_runs(call: Call, body: RunsClearing) -> Listing[tasks.TaskInstance] | Response:
    """Clear runs, and list them. A dry run, which is the default, lists the task instances that it would clear."""
    places = [_place(call, _RUNS, _read(each, NamedRun)) for each in body.dag_runs]
    for place in places:
        with _at(call, place, "update"):
            runs.current_run(call)
    cleared: list[Any] = []
    for place in places:
        with _at(call, place, "update"):
            result = task_changes.clear_run(call, body)
            cleared += result.items if isinstance(result, Listing) else [result]
    listing = Listing(cleared, len(cleared))
    return listing if body.dry_run else json_response(shaped(listing, call.version, runs.Run.plural))


def _perform(call: Call, kind: _Kind, body: Actions) -> Results:
    """A malformed entity refuses the request; one that exists or is absent against its action's wish, that action."""
    planned = [(action, [_entity(call, kind, action, each) for each in action.entities]) for action in body.actions]
    results: dict[str, Result] = {}
    for action, entities in planned:
        result = results.setdefault(action.action, Result())
        with _reported(result):
            for place, entity, handle in _steps(call, kind, action, entities):
                with _reported(result), _at(call, place, action.action):
                    handle(entity)
                    result.success.append(kind.label.format(**place))
    return Results(**results)


def _steps(
    call: Call, kind: _Kind, action: Action, entities: list[tuple[dict[str, str], Struct]]
) -> list[tuple[dict[str, str], Struct, Callable[[Struct], object]]]:
    create, delete, mask = kind.create, kind.delete, tasks.Which(update_mask=action.update_mask)
    handlers: dict[str, Callable[[Struct], object] | None] = {
        "create": partial(create, call) if create else None,
        "update": partial(kind.update, call, mask),
        "delete": (lambda _: delete(call)) if delete else None,
    }
    if handlers[action.action] is None:
        raise HTTPException(405, f"This route cannot {action.action}.")
    steps = []
    for place, entity in entities:
        with _at(call, place, action.action):
            if (verb := _verb_for(call, kind, action)) and (handle := handlers[verb]):
                steps.append((place, entity, handle))
    return steps


def _verb_for(call: Call, kind: _Kind, action: Action) -> Verb | None:
    """What to do about the entity of the path, given whether it exists. None: skip it."""
    try:
        kind.get(call)
    except NotFoundError:
        if action.action != "create" and action.action_on_non_existence == "fail":
            raise
        return "create" if action.action == "create" else None
    if action.action != "create":
        return action.action
    if action.action_on_existence == "fail":
        raise ConflictError(f"{kind.label.format(**call.path)!r} already exists. Nothing of this action was done.")
    return "update" if action.action_on_existence == "overwrite" else None


def _entity(call: Call, kind: _Kind, action: Action, given: Fields | str) -> tuple[dict[str, str], Struct]:
    fields = {[*kind.path.values()][-1]: given} if isinstance(given, str) else given
    entity = _read(fields, (action.action == "create" and kind.new_entity) or kind.entity)
    return _place(call, kind, entity), entity


def _read(fields: Fields, struct: type[T]) -> T:
    try:
        return read(fields, struct, 2)
    except msgspec.ValidationError as error:
        raise InvalidError(f"An entity is not valid: {error}.") from None


def _place(call: Call, kind: _Kind, entity: Struct) -> dict[str, str]:
    place = {}
    for part, field in kind.path.items():
        value = getattr(entity, field)
        place[part] = call.path.get(part, ALL) if value in (None, "") else str(value)
        if place[part] == ALL and value != ALL:
            raise InvalidError(f"An entity lacks its {field}.")
    return place


@contextmanager
def _at(call: Call, place: dict[str, str], verb: Verb) -> Iterator[None]:
    """As if the request were for that path. It may be in another DAG than the one whose right let the request in."""
    own, call.path = call.path, place
    call.look_again()
    try:
        if "dag_id" in place:
            call.require(Right.DELETE_RUN if verb == "delete" else Right.EDIT, place["dag_id"])
        yield
    finally:
        call.path = own


@contextmanager
def _reported(result: Result) -> Iterator[None]:
    try:
        yield
    except (UserError, HTTPException) as failure:
        result.errors.append({"error": text_of(failure), "status_code": status_of(failure)})
