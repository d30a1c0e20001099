"""Airflow's ORM classes. A row has its table's columns, and for all else defers to the class that DAGs know."""

import json
import logging
from collections.abc import Collection, Iterable
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

from sqlalchemy import ForeignKeyConstraint, Table, Text, TypeDecorator, inspect, inspection, orm, type_coerce
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm.attributes import set_committed_value

from slipstream.actions import upkeep
from slipstream.actions.lookup import find_dag, find_run, find_task
from slipstream.model.connection import ConnectionRecord
from slipstream.model.dag import DEFAULT_POOL
from slipstream.model.states import TaskState
from slipstream.orm import tables
from slipstream.orm.site import reading, running_task, writing
from slipstream.sdk import queryable, xcom_codec
from slipstream.sdk.connection import Connection
from slipstream.sdk.dag import DAG
from slipstream.sdk.dagrun import DagRun
from slipstream.sdk.exceptions import AirflowNotFoundException, PoolNotFound
from slipstream.sdk.session import create_session
from slipstream.sdk.taskinstance import TaskInstance
from slipstream.sdk.variable import Variable
from slipstream.sdk.xcom import BaseXCom

_registry = orm.registry(metadata=tables.metadata)
_ROWS: dict[type, type["Row"]] = {}

for _child in (tables.task_instance, tables.xcom_value):
    _child.append_constraint(ForeignKeyConstraint(["dag_run_id"], [tables.dag_run.c.id]))
for _child in (tables.dag_run, tables.dag_tag):
    _child.append_constraint(ForeignKeyConstraint(["dag_id"], [tables.dag_model.c.dag_id]))


class Row:
    stands_for: ClassVar[type]
    copied: ClassVar[Collection[str]] = ()  # what a session takes from an object of `stands_for`
    __table__: ClassVar[Table]

    def __init_subclass__(cls, stands_for: type, table: Table, **properties: Any) -> None:
        cls.stands_for, _ROWS[stands_for], cls.__tablename__ = stands_for, cls, table.name  # type: ignore[attr-defined]
        _registry.map_imperatively(cls, table, properties=properties)

    def __init__(self, **values: Any) -> None:
        for name, value in values.items():
            if name not in self.__table__.columns:
                raise TypeError(f"The table {self.__table__.name} has no column {name!r}.")
            setattr(self, name, value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or (live := self._live()) is None:
            raise AttributeError(f"Slipstream does not support {self.stands_for.__name__}.{name}")
        return getattr(live, name)

    if TYPE_CHECKING:  # columns are attributes

        def __setattr__(self, name: str, value: Any) -> None: ...

    def __repr__(self) -> str:
        return f"<{self.stands_for.__name__} {' '.join(map(str, inspect(self, raiseerr=True).identity or ()))}>"

    @classmethod
    def key_of(cls, instance: Any) -> dict[str, Any]:
        return {column.name: getattr(instance, column.name) for column in cls.__table__.primary_key}

    @classmethod
    def stored(cls, session: orm.Session, instance: Any) -> Self | None:
        return session.query(cls).filter_by(**cls.key_of(instance)).first()

    @classmethod
    def required(cls, session: orm.Session, instance: Any) -> Self:
        if row := cls.stored(session, instance):
            return row
        raise AirflowNotFoundException(f"{instance!r} is not in the database.")

    @classmethod
    def added(cls, session: orm.Session, instance: Any) -> Self:
        """The row for an object that is given to `session.add`."""
        return cls(**cls.key_of(instance))

    def values_from(self, instance: Any) -> dict[str, Any]:
        return {name: getattr(instance, name) for name in self.copied}

    def _live(self) -> Any:
        return None


def row_class(known: type) -> Any:
    row = next(_ROWS[each] for each in known.__mro__ if each in _ROWS)
    if row.__table__.name in tables.NEVER_FILLED:
        _warn_of_emptiness(row.__table__.name)
    return row


@cache
def _warn_of_emptiness(table: str) -> None:
    logging.getLogger("airflow.task").warning("In Slipstream the table %s is always empty.", table)


# So that session.get, aliased and the like take the classes that DAGs know.
inspection._inspects(queryable.Queryable)(lambda known: inspect(row_class(known)))


def _live_run(dag_id: str, run_id: str) -> DagRun:
    """Another DAG's file is not run for this: an empty DAG with its rules is all that reading XComs needs."""
    with reading() as tx:
        record, stored = find_run(tx, dag_id, run_id), find_dag(tx, dag_id)
    if (ti := running_task()) and ti.dag_id == dag_id:
        return DagRun(record, ti.dag_run.dag)
    dag = DAG(dag_id, schedule=None)
    dag.rules = stored.rules
    return DagRun(record, dag)


class _Stateful:
    """An object of a task's context has the state that it was made with, unless DAG code has set another."""

    stands_for: ClassVar[type]

    @classmethod
    def added(cls: Any, session: orm.Session, instance: Any) -> Any:
        return cls.required(session, instance)

    def values_from(self, instance: Any) -> dict[str, Any]:
        """Of these only the state can be stored. The others are passed on in order to be refused, and not lost."""
        record = instance.record
        given = {"state": instance.given_state}
        given |= {"conf": json.loads(record.conf)} if self.stands_for is DagRun else {"max_tries": record.max_tries}
        return {name: value for name in given if (value := getattr(instance, name)) != given[name]}


class DagRunRow(
    _Stateful,
    Row,
    stands_for=DagRun,
    table=tables.dag_run,
    _state=orm.synonym("state"),
    task_instances=orm.relationship("TaskInstanceRow", viewonly=True),
    dag_model=orm.relationship("DagModelRow", viewonly=True),
):
    def get_state(self) -> Any:
        return self.state

    def set_state(self, state: str) -> None:
        queryable.orm("runs").set_run_state(self.id, state)
        set_committed_value(self, "state", state)

    def get_task_instances(self, state: Iterable[str | None] | str | None = None, session: Any = None) -> list[Any]:
        wanted = [state] if isinstance(state, str) else list(state or ())
        with create_session() as own:
            found = own.query(TaskInstanceRow).filter_by(dag_run_id=self.id).order_by("task_id", "map_index")
            return [ti for ti in found if not wanted or ti.state in wanted]

    def get_task_instance(self, task_id: str, session: Any = None, *, map_index: int = -1) -> Any:
        with create_session() as own:
            return (
                own.query(TaskInstanceRow).filter_by(dag_run_id=self.id, task_id=task_id, map_index=map_index).first()
            )

    def refresh_from_db(self, session: Any = None) -> None:
        _refresh(self)

    def get_dag(self) -> DAG | None:
        from slipstream.runtime.dagbag import DagBag

        return DagBag(read_dags_from_db=True).get_dag(self.dag_id)

    dag = cached_property(get_dag)

    def _live(self) -> DagRun:
        return _live_run(self.dag_id, self.run_id)

    def __repr__(self) -> str:
        return DagRun.__repr__(self)  # type: ignore[arg-type]


class TaskInstanceRow(
    _Stateful,
    Row,
    stands_for=TaskInstance,
    table=tables.task_instance,
    dag_run=orm.relationship(DagRunRow, viewonly=True, lazy="selectin"),
    _try_number=orm.synonym("try_number"),
):
    @classmethod
    def key_of(cls, instance: Any) -> dict[str, Any]:
        # One that DAG code has made from a task and a date knows its run by that date alone.
        run = {"dag_run_id": instance.dag_run.id} if instance.dag_run.id else {"logical_date": instance.logical_date}
        return {"dag_id": instance.dag_id, "task_id": instance.task_id, "map_index": instance.map_index, **run}

    @classmethod
    def stored(cls, session: orm.Session, instance: Any) -> Self | None:
        named = {"dag_id": instance.dag_id, "task_id": instance.task_id, "map_index": instance.map_index}
        return session.query(cls).filter_by(**named, run_id=instance.run_id).first() or super().stored(
            session, instance
        )

    def set_state(self, state: str | None, session: Any = None) -> bool:
        with writing() as tx:
            upkeep.set_task_state(tx, (self.dag_run_id, self.task_id, self.map_index), state)
        changed: bool = state != self.state
        set_committed_value(self, "state", state and TaskState(state))
        return changed

    def refresh_from_db(self, session: Any = None, lock_for_update: bool = False) -> None:
        _refresh(self)

    def get_dagrun(self, session: Any = None) -> Any:
        return self.dag_run

    def _live(self) -> TaskInstance:
        run = _live_run(self.dag_id, self.run_id)
        with reading() as tx:
            return TaskInstance.of(run, find_task(tx, run.record, self.task_id, self.map_index))

    def __repr__(self) -> str:
        return TaskInstance.__repr__(self)  # type: ignore[arg-type]


def _refresh(row: Row) -> None:
    with create_session() as session:
        current = session.get_one(type(row), inspect(row, raiseerr=True).identity)
    for name in row.__table__.columns.keys():  # noqa: SIM118 (iterating gives the columns, not their names)
        set_committed_value(row, name, getattr(current, name))


class _XComValue(TypeDecorator[Any]):
    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Any) -> str:
        return value.decode() if isinstance(value, bytes) else xcom_codec.dumps(value)

    def process_result_value(self, value: Any, dialect: Any) -> Any:
        return None if value is None else xcom_codec.without_backend(value)


class XComRow(
    Row,
    stands_for=BaseXCom,
    table=tables.xcom_value,
    text=tables.xcom_value.c.value,
    dag_run=orm.relationship(DagRunRow, viewonly=True, lazy="selectin"),
):
    @hybrid_property
    def value(self) -> Any:
        """Decoded on request, so that rows can be listed and deleted whatever they hold."""
        return xcom_codec.without_backend(self.text)

    @value.inplace.expression
    @classmethod
    def _value_column(cls: Any) -> Any:
        return type_coerce(cls.text, _XComValue)


class VariableRow(Row, stands_for=Variable, table=tables.variable, _val=orm.synonym("val")):
    copied = ("val", "description")

    def get_val(self) -> Any:
        return self.val

    def set_val(self, value: str) -> None:
        self.val = value

    def _live(self) -> Variable:
        return Variable(self.key, self.val, self.description)


class ConnectionRow(Row, stands_for=Connection, table=tables.connection):
    copied = ConnectionRecord.__struct_fields__

    def set_password(self, value: str | None) -> None:
        self.password = value

    def set_extra(self, value: str | None) -> None:
        self.extra = value

    def values_from(self, instance: Any) -> dict[str, Any]:
        values = super().values_from(instance)
        return values | {"extra": json.dumps(values["extra"])} if isinstance(values["extra"], dict) else values

    def _live(self) -> Connection:
        return Connection(**{name: getattr(self, name) for name in self.copied})

    def __repr__(self) -> str:
        return str(self.conn_id)


class DagModelRow(
    Row, stands_for=queryable.DagModel, table=tables.dag_model, tags=orm.relationship("DagTagRow", viewonly=True)
):
    @classmethod
    def get_dagmodel(cls, dag_id: str, session: Any = None) -> Self | None:
        with create_session() as own:
            return own.get(cls, dag_id, options=[orm.selectinload(cls.tags)])  # type: ignore[attr-defined,no-any-return]

    get_current = get_dagmodel

    @classmethod
    def get_paused_dag_ids(cls, dag_ids: Iterable[str], session: Any = None) -> set[str]:
        with create_session() as own:
            return {dag.dag_id for dag in own.query(cls).filter_by(is_paused=True)}.intersection(dag_ids)

    def get_is_paused(self, session: Any = None) -> bool:
        return bool(self.is_paused)

    def get_is_active(self, session: Any = None) -> bool:
        return bool(self.is_active)

    def set_is_paused(self, is_paused: bool, including_subdags: bool = True, session: Any = None) -> None:
        with create_session() as own:
            own.query(DagModelRow).filter_by(dag_id=self.dag_id).update({"is_paused": is_paused})
        set_committed_value(self, "is_paused", is_paused)

    def get_last_dagrun(self, session: Any = None, include_externally_triggered: bool = False) -> Any:
        return queryable.orm("runs").get_last_dagrun(self.dag_id, session, include_externally_triggered)


class PoolRow(Row, stands_for=queryable.Pool, table=tables.slot_pool):
    DEFAULT_POOL_NAME = DEFAULT_POOL

    @classmethod
    def get_pools(cls, session: Any = None) -> list[Self]:
        with create_session() as own:
            return list(own.query(cls))

    @classmethod
    def get_pool(cls, pool_name: str, session: Any = None) -> Self | None:
        return next((pool for pool in cls.get_pools() if pool.pool == pool_name), None)

    @classmethod
    def get_default_pool(cls, session: Any = None) -> Self | None:
        return cls.get_pool(DEFAULT_POOL)

    @classmethod
    def create_or_update_pool(
        cls, name: str, slots: int, description: str = "", include_deferred: bool = False, session: Any = None
    ) -> Any:
        with create_session() as own:
            return own.merge(cls(pool=name, slots=slots, description=description, include_deferred=include_deferred))

    @classmethod
    def delete_pool(cls, name: str, session: Any = None) -> Any:
        with create_session() as own:
            if (pool := own.get(cls, name)) is None:
                raise PoolNotFound(f"There is no pool {name!r}.")
            own.delete(pool)
        return pool

    def running_slots(self, session: Any = None) -> int:
        return self._slots_of([TaskState.RUNNING])

    def occupied_slots(self, session: Any = None) -> int:
        return self._slots_of([TaskState.RUNNING, *[TaskState.DEFERRED] * self.include_deferred])

    def open_slots(self, session: Any = None) -> float:
        return float("inf") if self.slots == -1 else int(self.slots) - self.occupied_slots()

    def _slots_of(self, states: list[TaskState]) -> int:
        columns = tables.task_instance.c
        with create_session() as own:
            found = own.query(columns.pool_slots).filter(columns.state.in_(states), columns.pool == self.pool)
            return sum(slots for (slots,) in found)


class DagTagRow(Row, stands_for=queryable.DagTag, table=tables.dag_tag): ...


class LogRow(Row, stands_for=queryable.Log, table=tables.log): ...


class ImportErrorRow(Row, stands_for=queryable.ParseImportError, table=tables.import_error): ...


class TaskFailRow(Row, stands_for=queryable.TaskFail, table=tables.task_fail): ...


class RenderedFieldsRow(Row, stands_for=queryable.RenderedTaskInstanceFields, table=tables.rendered_fields): ...


class TaskRescheduleRow(Row, stands_for=queryable.TaskReschedule, table=tables.task_reschedule): ...


class SlaMissRow(Row, stands_for=queryable.SlaMiss, table=tables.sla_miss): ...


class JobRow(Row, stands_for=queryable.Job, table=tables.job): ...
