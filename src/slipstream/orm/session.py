"""The session. It takes the objects of a task's context wherever it takes rows."""

from typing import Any

from sqlalchemy import orm, text

from slipstream.orm import rows
from slipstream.orm.connection import engine
from slipstream.sdk.queryable import Queryable


class _Adopted:
    """An object that a row stands in for. Either may be changed after the object was added."""

    def __init__(self, instance: Any, row: rows.Row) -> None:
        self.instance, self.row = instance, row
        self._copied: dict[str, Any] = {}
        self.catch_up()

    def catch_up(self) -> None:
        for name, value in self.row.values_from(self.instance).items():
            if name not in self._copied or self._copied[name] != value:
                setattr(self.row, name, value)
                self._copied[name] = value


class Session(orm.Session):
    def __init__(self, **options: Any) -> None:
        # Airflow's own choices.
        super().__init__(**{"bind": engine(), "autoflush": False, "expire_on_commit": False, **options})
        self._adopted: list[_Adopted] = []

    def execute(self, statement: Any, *args: Any, **kwargs: Any) -> Any:
        """DAGs written for SQLAlchemy 1 pass SQL as a plain string."""
        return super().execute(text(statement) if isinstance(statement, str) else statement, *args, **kwargs)

    def add(self, instance: Any, *, _warn: bool = True) -> None:
        if not isinstance(type(instance), Queryable):
            super().add(instance, _warn=_warn)
        elif not any(each.instance is instance for each in self._adopted):
            adopted = _Adopted(instance, rows.row_class(type(instance)).added(self, instance))
            self._adopted.append(adopted)
            super().add(adopted.row)

    def add_all(self, instances: Any) -> None:
        for instance in instances:
            self.add(instance)

    def merge(self, instance: Any, **options: Any) -> Any:
        if not isinstance(type(instance), Queryable):
            return super().merge(instance, **options)
        kind = rows.row_class(type(instance))
        row = _Adopted(instance, kind.stored(self, instance) or kind.added(self, instance)).row
        super().add(row)
        return row

    def delete(self, instance: Any) -> None:
        if isinstance(type(instance), Queryable):
            instance = rows.row_class(type(instance)).required(self, instance)
        super().delete(instance)

    def flush(self, objects: Any = None) -> None:
        self._catch_up()
        super().flush(objects)

    def commit(self) -> None:
        self._catch_up()
        super().commit()

    def rollback(self) -> None:
        self._adopted.clear()
        super().rollback()

    def close(self) -> None:
        self._adopted.clear()
        super().close()

    def _catch_up(self) -> None:
        for each in self._adopted:
            each.catch_up()


registry = orm.scoped_session(orm.sessionmaker(class_=Session, bind=engine(), autoflush=False, expire_on_commit=False))
