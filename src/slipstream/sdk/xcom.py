"""`XCom`, for reaching XComs without a task instance, and the base of custom backends."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from slipstream.model.records import RETURN_KEY
from slipstream.model.requests import PullXComs
from slipstream.sdk import port, xcom_codec
from slipstream.sdk.log import LoggingMixin
from slipstream.sdk.queryable import Queryable, orm


class BaseXCom(LoggingMixin, metaclass=Queryable):
    """Where a run is named by `execution_date` and not by `run_id`, the arguments are in Airflow 2's order."""

    XCOM_RETURN_KEY = RETURN_KEY

    # What backends define

    @staticmethod
    def serialize_value(value: Any, **place: Any) -> Any:
        return json.loads(xcom_codec.dumps(value))

    @staticmethod
    def deserialize_value(result: Any) -> Any:
        value = result.value
        return xcom_codec.loads(value.decode()) if isinstance(value, bytes) else deserialize(value)

    @staticmethod
    def purge(xcom: Any, session: Any = None) -> None:
        """Called by `delete` and `clear`, to remove what the backend keeps elsewhere."""

    # Reading

    @classmethod
    def get_value(cls, *, ti_key: Any, key: str | None = None, session: Any = None) -> Any:
        place = {name: getattr(ti_key, name) for name in ("dag_id", "task_id", "run_id", "map_index")}
        return cls.get_one(key=key, **place)

    @classmethod
    def get_one(
        cls,
        execution_date: datetime | None = None,
        key: str | None = None,
        task_id: str | None = None,
        dag_id: str | None = None,
        include_prior_dates: bool = False,
        session: Any = None,
        *,
        run_id: str | None = None,
        map_index: int | None = None,
    ) -> Any:
        if dag_id and run_id:  # the worker can answer this, which spares the task SQLAlchemy
            tasks, indexes = [task_id] if task_id else None, None if map_index is None else [map_index]
            found = port.ask(PullXComs(dag_id, run_id, tasks, key, include_prior_dates, indexes))
            return xcom_codec.decode(found[0].value) if found else None
        query = cls.get_many(execution_date, key, task_id, dag_id, map_index, include_prior_dates, run_id=run_id)
        return xcom_codec.decode(row.text) if (row := query.first()) else None

    @classmethod
    def get_all(
        cls, *, key: str, dag_id: str, task_id: str, run_id: str, include_prior_dates: bool = False
    ) -> list[Any] | None:
        found = port.ask(PullXComs(dag_id, run_id, [task_id], key, include_prior_dates))
        return [xcom_codec.decode(each.value) for each in found] or None

    @classmethod
    def get_many(
        cls,
        execution_date: datetime | None = None,
        key: str | None = None,
        task_ids: str | Iterable[str] | None = None,
        dag_ids: str | Iterable[str] | None = None,
        map_indexes: int | Iterable[int] | None = None,
        include_prior_dates: bool = False,
        limit: int | None = None,
        session: Any = None,
        *,
        run_id: str | None = None,
    ) -> Any:
        """A query, newest first."""
        named = {"key": key, "task_id": task_ids, "dag_id": dag_ids, "map_index": map_indexes}
        return orm("xcoms").query(session, run_id, execution_date, named, include_prior_dates).limit(limit)

    # Writing

    @classmethod
    def set(
        cls,
        key: str,
        value: Any,
        task_id: str,
        dag_id: str,
        execution_date: datetime | None = None,
        session: Any = None,
        *,
        run_id: str | None = None,
        map_index: int = -1,
    ) -> None:
        orm("xcoms").put(dag_id, run_id, execution_date, task_id, map_index, key, value)

    @classmethod
    def clear(
        cls,
        execution_date: datetime | None = None,
        dag_id: str | None = None,
        task_id: str | None = None,
        session: Any = None,
        *,
        run_id: str | None = None,
        map_index: int | None = None,
    ) -> None:
        if dag_id is None or task_id is None:
            raise TypeError("XCom.clear needs a dag_id and a task_id.")
        cls.delete(cls.get_many(execution_date, None, task_id, dag_id, map_index, run_id=run_id).all())

    @classmethod
    def delete(cls, xcoms: Any = None, session: Any = None, **named: Any) -> None:
        """Airflow 2 passes rows. Airflow 3 passes the key, task_id, dag_id and run_id of one."""
        if xcoms is None:
            place = (named["key"], named["task_id"], named["dag_id"], named.get("map_index"))
            xcoms = cls.get_many(None, *place, run_id=named["run_id"]).all()
        orm("xcoms").delete(list(xcoms) if isinstance(xcoms, Iterable) else [xcoms], resolve_xcom_backend().purge)


class BaseXComOfAirflow2(BaseXCom):
    @staticmethod
    def serialize_value(value: Any, **place: Any) -> Any:
        return xcom_codec.dumps(value).encode()


class XComEncoder(json.JSONEncoder):
    def iterencode(self, o: Any, _one_shot: bool = False) -> Any:
        return super().iterencode(xcom_codec.to_json(o), _one_shot)


class XComDecoder(json.JSONDecoder):
    def __init__(self, **options: Any) -> None:
        super().__init__(**{"object_hook": xcom_codec.from_json_object, **options})


def deserialize(o: Any) -> Any:
    if isinstance(o, list):
        return [deserialize(item) for item in o]
    return xcom_codec.from_json_object({k: deserialize(v) for k, v in o.items()}) if isinstance(o, dict) else o


def resolve_xcom_backend() -> Any:
    return xcom_codec.custom_backend() or BaseXComOfAirflow2


def __getattr__(name: str) -> Any:
    if name != "XCom":
        raise AttributeError(name)
    return resolve_xcom_backend()
