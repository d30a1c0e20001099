"""Searching task instances, of which there may be millions. No common search reads them all."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache
from itertools import compress
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, Select, Text, and_, bindparam, false, func, or_, select, type_coerce

from slipstream.model.dag import TaskSpec
from slipstream.model.records import RunRecord, TaskRecord
from slipstream.model.states import TaskState
from slipstream.store.backends.seconds import SecondsBetween
from slipstream.store.filters import ANYTHING, Bounds, Condition, Pattern, within
from slipstream.store.history import OF_RUN, RunFilter, runs_numbered
from slipstream.store.paging import Paging, count
from slipstream.store.rows import Rows
from slipstream.store.schema import dag_version, run, task
from slipstream.store.web_schema import not_a_success, stateless_or_not_a_success

Query = Select[*tuple[Any, ...]]

_FEW = 3000  # so many rows are sorted sooner than a way around that is found
_MANY, _MANY_RUNS = 200_000, 20_000

Version = tuple[str, str]  # a DAG's id and the version


@dataclass(frozen=True)
class Trait:
    """A condition on something that the DAG says of a task, and that its instances therefore do not store."""

    among: Collection[str] = ()
    pattern: Pattern = ANYTHING

    def __bool__(self) -> bool:
        return bool(self.among or self.pattern)

    def fits(self, value: str) -> bool:
        return (not self.among or value in self.among) and self.pattern.matches(value)


@dataclass(frozen=True)
class TaskFilter:
    task_ids: Collection[str] = ()
    states: Collection[TaskState | None] = ()
    map_indexes: Collection[int] = ()
    try_numbers: Collection[int] = ()
    label: Pattern = ANYTHING
    bounds: Bounds = field(default_factory=dict)
    traits: Mapping[str, Trait] = field(default_factory=dict)  # by pool, queue, operator or name
    group: str | None = None


class _Division(NamedTuple):
    kept: Condition
    rest: Condition | None = None  # given if those are few, and quick to find


_DEFAULT = TaskSpec("")


class _Traits(Struct, gc=False):
    """The part of a TaskSpec that can be searched. Decoding all of it, for thousands of DAGs, takes too long."""

    task_id: str
    pool: str = _DEFAULT.pool
    queue: str = _DEFAULT.queue
    operator: str = _DEFAULT.operator
    display_name: str | None = None
    groups: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.display_name or self.task_id


_tasks, _traits = Rows(task, TaskRecord), msgspec.json.Decoder(list[_Traits])
_BY_RUN = {name: OF_RUN[name] for name in ("dag_id", "logical_date", "execution_date", "run_after")}
_INDEXED = {"start_date": task.c.started_at, "end_date": task.c.ended_at}
_OWN: dict[str, ColumnElement[Any]] = {
    **_INDEXED,
    **{name: task.c[name] for name in ("task_id", "map_index", "state", "try_number")},
    "id": task.c.run,
    "duration": SecondsBetween(task.c.started_at, task.c.ended_at),
}
_ORDERS = _BY_RUN | _OWN
_LACKS: dict[str, Condition] = {
    **{name: _ORDERS[name].is_(None) for name in (*_INDEXED, "logical_date", "execution_date", "state")},
    "duration": task.c.started_at.is_(None) | task.c.ended_at.is_(None),
}


def search_tasks(
    tx: Connection, runs: RunFilter, wanted: TaskFilter, paging: Paging
) -> tuple[list[tuple[RunRecord, TaskRecord]], int]:
    """A page of them, and how many there are in all. Those that lack what is ordered by come last."""
    paging.sort_keys(_ORDERS)
    of_runs = [*runs.conditions(), *within(wanted.bounds, _BY_RUN)]
    query = _tasks.select.where(*_own_conditions(wanted))
    if runs.dag_ids is None and (since := wanted.bounds.get("updated_at_gte") or wanted.bounds.get("updated_at_gt")):
        query = query.where(*_in_runs_changed(tx, since))
    if of_runs:
        query = query.where(_in_runs(*of_runs))
    divisions = _by_traits(tx, runs, wanted)
    if wanted.states:
        most = TaskState.SUCCESS in wanted.states and not of_runs  # only the others are in an index
        others = {None, *TaskState}.difference(wanted.states)
        divisions.append(_Division(_in_states(wanted.states), _in_states(others) if most else None))
    query, total = _narrowed(tx, query, divisions)
    if within(wanted.bounds, _INDEXED) and 0 < total < _MANY and not paging.order_by:
        # Recent rows come last, so skip to them. The sum keeps the planner on the index of dates.
        query = query.where(task.c.run >= tx.scalar(query.with_only_columns(func.min(task.c.run + 0))))
    found = _page(tx, query, of_runs, paging, total) if total > paging.offset else []
    owners = runs_numbered(tx, {each.run for each in found})
    return [(owners[each.run], each) for each in found], total


def _narrowed(tx: Connection, query: Query, divisions: list[_Division]) -> tuple[Query, int]:
    """With its count. A database counts a whole table far sooner than it finds that nearly each row fits."""
    query = query.where(*(each.kept for each in divisions if each.rest is None))
    total = count(tx, query)
    for kept, rest in divisions:
        if rest is not None:
            total -= count(tx, query.where(rest))
            query = query.where(kept)
    return query, total


def _page(tx: Connection, query: Query, of_runs: list[Condition], paging: Paging, total: int) -> list[TaskRecord]:
    def fetch(narrowed: Query) -> list[TaskRecord]:
        return _tasks.all(tx, paging.of_query(narrowed, _ORDERS, *task.primary_key))

    names = [name.removeprefix("-") for name in paging.order_by]
    if not names:
        return fetch(query)
    if not {*_INDEXED, "id", "task_id"} & set(names):
        # Rows are read in the order of their keys. Were ties settled backwards, each would displace one in the page.
        paging = replace(paging, order_by=[*paging.order_by, "id"])
    if _BY_RUN.keys() & names:
        query = query.join(run)
    if total > _FEW and (front := _front(tx, of_runs, paging, total)) is not None:
        found = fetch(query.where(front))
        if len(found) == min(paging.limit, total - paging.offset):
            return found
    return fetch(query.order_by(_LACKS[names[0]]) if names[0] in _LACKS else query)


def _front(tx: Connection, of_runs: list[Condition], paging: Paging, total: int) -> Condition | None:
    """Rows that are quick to order, and that all come before the rest. If they fill the page, the rest is spared."""
    name, (first, descends) = paging.order_by[0].removeprefix("-"), paging.sort_keys(_ORDERS)[0]
    if name in _INDEXED:
        return first.is_not(None)
    if name not in _BY_RUN:
        return None
    ordered = select(first).where(first.is_not(None), *of_runs).order_by(first.desc() if descends else first)
    per_run = max(1, total // (4 * count(tx, ordered.order_by(None)) or 1))  # a low guess at how many rows a run has
    last = tx.scalar(ordered.offset((paging.offset + paging.limit) // per_run).limit(1))
    return None if last is None else _in_runs(first >= last if descends else first <= last)


def _in_runs(*conditions: Condition) -> Condition:
    return task.c.run.in_(select(run.c.id).where(*conditions).correlate(None))


def _in_states(states: Collection[TaskState | None]) -> Condition:
    named = task.c.state.in_(sorted(filter(None, states)))
    among = or_(named, task.c.state.is_(None)) if None in states else named
    return among if TaskState.SUCCESS in states else among & stateless_or_not_a_success


def _own_conditions(wanted: TaskFilter) -> list[Condition]:
    among = {"task_id": wanted.task_ids, "map_index": wanted.map_indexes, "try_number": wanted.try_numbers}
    found = [*(task.c[name].in_(values) for name, values in among.items() if values), *within(wanted.bounds, _OWN)]
    found += within(wanted.bounds, {"updated_at": func.coalesce(task.c.ended_at, task.c.started_at)})
    return found + wanted.label.on(func.coalesce(task.c.label, task.c.map_index.cast(Text)))


def _in_runs_changed(tx: Connection, since: datetime | float) -> list[Condition]:
    """No one index serves updated_at, but two between them give the runs to look in."""
    changed = (task.c.ended_at >= since, not_a_success & task.c.ended_at.is_(None))
    ids = {each for condition in changed for each in tx.scalars(select(task.c.run + 0).where(condition).distinct())}
    return [_among(task.c.run, ids)] if len(ids) < _MANY_RUNS else []


def _by_traits(tx: Connection, runs: RunFilter, wanted: TaskFilter) -> list[_Division]:
    tests = [(name, cache(trait.fits)) for name, trait in wanted.traits.items() if trait]
    if not (tests or wanted.group):
        return []
    query = select(dag_version.c.dag_id, dag_version.c.version, type_coerce(dag_version.c.tasks, Text))
    versions = tx.execute(query if runs.dag_ids is None else query.where(dag_version.c.dag_id.in_(runs.dag_ids))).all()
    inside: dict[Version, frozenset[str] | None] = {}  # None: all its tasks
    outside: dict[Version, frozenset[str] | None] = {}
    marks = [each for name, trait in wanted.traits.items() if (each := _marks_in_json(name, trait))]
    # Most versions leave a pool or a queue at its default throughout, which is then not written out.
    keys = [f'"{name}":' for name, _ in tests]
    defaults_fit = not wanted.group and all(name != "name" and fits(getattr(_DEFAULT, name)) for name, fits in tests)
    for dag_id, version, text in versions:
        if defaults_fit and not any(key in text for key in keys):
            inside[dag_id, version] = None
            continue
        every = _traits.decode(text) if all(any(mark in text for mark in each) for each in marks) else []
        fitting = [each for each in every if wanted.group in each.groups] if wanted.group else every
        for name, fits in tests:
            fitting = list(compress(fitting, map(fits, map(attrgetter(name), fitting))))
        if len(fitting) in (0, len(every)):
            (inside if fitting else outside)[dag_id, version] = None
        else:
            inside[dag_id, version] = task_ids = frozenset(each.task_id for each in fitting)
            outside[dag_id, version] = frozenset(each.task_id for each in every) - task_ids
    if not outside:
        return []
    if len(inside) <= len(outside):
        return [_Division(_of_tasks(inside, runs))]
    rest = _of_tasks(outside, runs)
    return [_Division(~rest, rest)]


def _of_tasks(chosen: Mapping[Version, frozenset[str] | None], runs: RunFilter) -> Condition:
    dag_ids, versions = {dag_id for dag_id, _ in chosen}, {version for _, version in chosen}
    found = [_in_runs(_among(run.c.dag_id, dag_ids), _among(run.c.version, versions), *runs.conditions())]
    partial = {version: task_ids for (_, version), task_ids in chosen.items() if task_ids}
    if versions == partial.keys():
        found.append(_among(task.c.task_id, frozenset[str]().union(*partial.values())))
    if len(set(chosen.values())) > 1:  # which tasks count differs between versions
        owner = run.alias()
        version_of = select(owner.c.version).where(owner.c.id == task.c.run).correlate(task).scalar_subquery()
        pairs = [f"{version} {task_id}" for version, task_ids in partial.items() for task_id in task_ids]
        found.append(_among(version_of, versions - partial.keys()) | _among(version_of + " " + task.c.task_id, pairs))
    return and_(*found)


def _marks_in_json(name: str, trait: Trait) -> list[str]:
    """A version that holds none of them need not be decoded. There are none for a default, which is not written out."""
    if not trait.among or getattr(_DEFAULT, name) in trait.among:
        return []
    return [msgspec.json.encode(value).decode() for value in trait.among]


def _among(column: ColumnElement[Any], values: Collection[str] | Collection[int]) -> Condition:
    """Written into the statement, since there may be more than a database takes parameters."""
    if not values:
        return false()
    return column.in_(bindparam(None, sorted(values), type_=column.type, expanding=True, literal_execute=True))
