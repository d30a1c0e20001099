"""Sessions of the metadata database. Naming one costs nothing; SQLAlchemy is imported when one is opened."""

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from slipstream.sdk.queryable import orm

Result = TypeVar("Result")

NEW_SESSION: Any = None


class _Registry(type):
    def __call__(cls, **options: Any) -> Any:
        return orm("session").registry(**options)

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(orm("session").registry, name)


class Session(metaclass=_Registry):
    """`settings.Session()` gives this thread's session. It is a class because DAGs also use it as an annotation."""


@contextmanager
def create_session(scoped: bool = True) -> Iterator[Any]:
    """Commits at the end of the block, unless that raises."""
    with orm("session").Session() as session:
        yield session
        session.commit()


def provide_session(func: Callable[..., Result]) -> Callable[..., Result]:
    names = list(inspect.signature(func).parameters)
    if "session" not in names:
        raise ValueError(f"provide_session needs {func.__qualname__} to have a parameter named session.")

    @functools.wraps(func)
    def with_session(*args: Any, **kwargs: Any) -> Result:
        if "session" in kwargs or len(args) > names.index("session"):
            return func(*args, **kwargs)
        with create_session() as session:
            return func(*args, session=session, **kwargs)

    return with_session


def merge_conn(conn: Any, session: Any = None) -> None:
    """Store a Connection, unless there is one of its id."""
    with create_session() as own:
        if own.get(type(conn), conn.conn_id) is None:
            own.add(conn)


def __getattr__(name: str) -> Any:
    if name != "engine":
        raise AttributeError(name)
    return orm("connection").engine()
