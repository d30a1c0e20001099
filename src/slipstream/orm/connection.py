"""A read-only connection to the database, on which Airflow's tables appear as temporary views.

A write to a view goes to a temporary table, which the view shows over the stored rows. So the ORM, bulk statements and
plain SQL all work, a transaction sees its own writes, and it holds no lock that could keep the scheduler waiting.
At the commit the written rows become actions.
"""

import sqlite3
from collections.abc import Iterator
from functools import cache, partial
from typing import Any, cast

from sqlalchemy import BinaryExpression, ClauseElement, DateTime, Engine, NullPool, create_engine, event
from sqlalchemy.dialects import sqlite
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.sql import operators, visitors

from slipstream.orm import functions, writes
from slipstream.orm.mirror import Mirror
from slipstream.orm.site import site
from slipstream.orm.tables import VIEWS, View
from slipstream.sdk.exceptions import UnsupportedFeature
from slipstream.store.backends.sqlite import Sqlite

_REFUSAL = "Slipstream does not support"


class _Cursor(sqlite3.Cursor):
    """SQLite counts no rows for a statement on a view, but each row that it touches is one row written aside."""

    _before = _after = 0

    def execute(self, *arguments: Any) -> Any:
        return self._counting(super().execute, arguments)

    def executemany(self, *arguments: Any) -> Any:
        return self._counting(super().executemany, arguments)

    @property
    def rowcount(self) -> int:
        return self._after - self._before

    def _counting(self, run: Any, arguments: tuple[Any, ...]) -> Any:
        def execute() -> None:
            self._before = self.connection.total_changes
            run(*arguments)

        if mirror := cast(_Connection, self.connection).mirror:
            mirror.run(execute)
        else:
            execute()
        self._after = self.connection.total_changes
        return self


class _Connection(sqlite3.Connection):
    mirror: Mirror | None = None

    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)

    def commit(self) -> None:
        if self.in_transaction:
            changes = [change for view in VIEWS.values() for change in self._changes(view)]
            self.rollback()
            writes.apply(changes)

    def _changes(self, view: View) -> Iterator[writes.Change]:
        name, cursor = view.table.name, self.cursor()
        cursor.row_factory = sqlite3.Row
        for written in cursor.execute(f"SELECT * FROM written_{name}").fetchall() if _is_writable(view) else ():
            stored = cursor.execute(
                f"SELECT * FROM stored_{name} WHERE ({_list(view.key)}) = ({', '.join('?' for _ in view.key)})",
                [written[column] for column in view.key],
            ).fetchone()
            if stored or not written["gone"]:
                yield writes.Change(name, stored and dict(stored), None if written["gone"] else dict(written))


@cache
def engine() -> Engine:
    # Without a pool, no connection is left open for a forked child to inherit.
    made = create_engine("sqlite://", creator=_connect, poolclass=NullPool, hide_parameters=True)
    made.dialect.insert_returning = made.dialect.update_returning = made.dialect.delete_returning = False
    event.listen(made, "before_execute", _refuse_date_arithmetic)
    event.listen(made, "handle_error", _explain)
    return made


def _connect() -> sqlite3.Connection:
    db, connect = site().db, partial(_Connection, check_same_thread=False)
    if isinstance(db, Sqlite):
        connection = connect(f"{db.path.as_uri()}?mode=ro", uri=True, timeout=30)
    else:
        connection = connect("", cached_statements=0)  # in memory, and on disk once it is large
        connection.mirror = Mirror(connection, db)
    functions.register(connection, site())
    connection.executescript(_set_up())
    return connection


@cache
def _set_up() -> str:
    # The first keeps written secrets off the disk. The second makes LIKE what it is on PostgreSQL.
    pragmas = ["PRAGMA temp_store = MEMORY", "PRAGMA case_sensitive_like = ON"]
    return ";\n".join([*pragmas, *(statement for view in VIEWS.values() for statement in _statements(view))])


def _statements(view: View) -> Iterator[str]:
    name, names = view.table.name, view.table.columns.keys()
    query = view.query.compile(dialect=sqlite.dialect(), compile_kwargs={"literal_binds": True})
    if _is_writable(view):
        columns, key = _list(names), _list(view.key)
        yield f"CREATE TEMP VIEW stored_{name} AS {query}"
        yield f"CREATE TEMP TABLE written_{name} ({columns}, gone, PRIMARY KEY ({key}))"
        yield f"""CREATE TEMP VIEW {name} AS
            SELECT {columns} FROM stored_{name} WHERE ({key}) NOT IN (SELECT {key} FROM written_{name})
            UNION ALL SELECT {columns} FROM written_{name} WHERE NOT gone"""
    else:
        yield f"CREATE TEMP VIEW {name} AS {query}"

    def write(row: str, *, gone: bool) -> str:
        return f"REPLACE INTO written_{name} VALUES ({_list(names, row)}, {int(gone)});"

    fixed = (column for column in names if column not in view.changeable)
    update = "".join(_refuse(f"changing {name}.{each}", f'NEW."{each}" IS NOT OLD."{each}"') for each in fixed)
    keyless = " OR ".join(f'NEW."{each}" IS NULL' for each in view.key)
    taken = f"EXISTS (SELECT 1 FROM {name} WHERE ({_list(view.key)}) = ({_list(view.key, 'NEW.')}))"
    insert = _abort(f"A row of {name} needs a {view.key[0]} that no other has.", f"{keyless} OR {taken}")
    bodies = {
        "UPDATE": update + (write("NEW.", gone=False) if view.changeable else ""),
        "INSERT": insert + write("NEW.", gone=False) if view.takes_inserts else _refuse(f"adding rows to {name}"),
        "DELETE": write("OLD.", gone=True) if view.takes_deletes else _refuse(f"deleting rows of {name}"),
    }
    for verb, body in bodies.items():
        yield f"CREATE TEMP TRIGGER {verb}_{name} INSTEAD OF {verb} ON {name} BEGIN {body} END"


def _is_writable(view: View) -> bool:
    return bool(view.changeable or view.takes_inserts or view.takes_deletes)


def _list(columns: Any, row: str = "") -> str:
    return ", ".join(f'{row}"{column}"' for column in columns)


def _refuse(what: str, condition: str = "1") -> str:
    return _abort(f"{_REFUSAL} {what} through a session.", condition)


def _abort(message: str, condition: str) -> str:
    return f"SELECT RAISE(ABORT, '{message}') WHERE {condition};"


def _refuse_date_arithmetic(connection: Any, statement: Any, *_: Any) -> None:
    """SQLite would take the dates for the numbers that their texts begin with, and give a wrong answer."""
    for part in visitors.iterate(statement) if isinstance(statement, ClauseElement) else ():
        adds = isinstance(part, BinaryExpression) and part.operator in (operators.add, operators.sub)
        if adds and any(side.type._type_affinity is DateTime for side in part.get_children()):  # type: ignore[attr-defined]
            raise UnsupportedFeature(f"{_REFUSAL} arithmetic on dates in a query ({part}). Do it in Python.")


def _explain(context: ExceptionContext) -> None:
    message = str(context.original_exception)
    if message.startswith(_REFUSAL):
        raise UnsupportedFeature(message)
    if "readonly database" in message or "not authorized" in message:
        verb = " ".join((context.statement or "").split()[:3])
        raise UnsupportedFeature(f"{_REFUSAL} the statement `{verb} …` on the metadata database.")
