"""Classes that also stand for tables, as in `session.query(DagRun).filter(DagRun.dag_id == "etl")`.

The tables are in `slipstream.orm`, which brings SQLAlchemy with it and so is imported only when one is really used.
"""

import importlib
from functools import cached_property
from typing import Any

_OF_INSTANCES = (property, cached_property, int, type(None))


def orm(module: str) -> Any:
    return importlib.import_module(f"slipstream.orm.{module}")


class Queryable(type):
    def __getattribute__(cls, name: str) -> Any:
        value = super().__getattribute__(name)
        if name[0] == "_" or not isinstance(value, _OF_INSTANCES):
            return value
        return getattr(orm("rows").row_class(cls), name, value)

    def __getattr__(cls, name: str) -> Any:
        if name[0] == "_" and name != "_state":
            raise AttributeError(name)
        return getattr(orm("rows").row_class(cls), name)

    def __clause_element__(cls) -> Any:
        return orm("rows").row_class(cls).__mapper__.__clause_element__()

    def __instancecheck__(cls, instance: object) -> bool:
        return issubclass(getattr(type(instance), "stands_for", type(instance)), cls)


class _OnlyTable(Queryable):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return orm("rows").row_class(cls)(*args, **kwargs)


class DagModel(metaclass=_OnlyTable): ...


class DagTag(metaclass=_OnlyTable): ...


class Pool(metaclass=_OnlyTable):
    DEFAULT_POOL_NAME = "default_pool"


class Log(metaclass=_OnlyTable): ...


class ParseImportError(metaclass=_OnlyTable): ...


class TaskFail(metaclass=_OnlyTable): ...


class RenderedTaskInstanceFields(metaclass=_OnlyTable): ...


class TaskReschedule(metaclass=_OnlyTable): ...


class SlaMiss(metaclass=_OnlyTable): ...


class Job(metaclass=_OnlyTable): ...
