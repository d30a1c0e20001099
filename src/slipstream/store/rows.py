"""Between rows and records, whose fields are named like the columns."""

from collections.abc import Iterable
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.structs import asdict
from sqlalchemy import Connection, CursorResult, Executable, Table, bindparam, insert, select, update

Record = TypeVar("Record", bound=Struct)


def new_id(inserted: CursorResult[Any]) -> int:
    assert inserted.inserted_primary_key
    return int(inserted.inserted_primary_key[0])


class Rows(Generic[Record]):
    def __init__(self, table: Table, record: type[Record], key: str | None = None, fixed: Iterable[str] = ()) -> None:
        """`key` is the column that tells records apart, if that is not the primary key.

        `fixed` columns never change. An update leaves them out, and so need not check their indexes.
        """
        self._record, self._fixed = record, tuple(fixed)
        self._key = [key] if key else [column.name for column in table.primary_key]
        self.select = select(*(table.c[name] for name in record.__struct_fields__))
        self._insert = insert(table)
        self._update = update(table).where(*(table.c[name] == bindparam(f"where_{name}") for name in self._key))

    def all(self, tx: Connection, query: Executable, parameters: dict[str, Any] | None = None) -> list[Record]:
        """`query` is `self.select`, narrowed."""
        return [self._record(*row) for row in tx.execute(query, parameters)]

    def first(self, tx: Connection, query: Executable, parameters: dict[str, Any] | None = None) -> Record | None:
        row = tx.execute(query, parameters).first()
        return None if row is None else self._record(*row)

    def insert(self, tx: Connection, records: Iterable[Record]) -> None:
        if rows := [asdict(record) for record in records]:
            tx.execute(self._insert, rows)

    def insert_numbered(self, tx: Connection, record: Record) -> int:
        """Returns the id that the database chose, whatever the record's own."""
        row = asdict(record)
        del row["id"]
        return new_id(tx.execute(self._insert, row))

    def update(self, tx: Connection, records: Iterable[Record]) -> int:
        rows = [asdict(record) for record in records]
        for row in rows:
            for name in self._key:
                row[f"where_{name}"] = row.pop(name)
            for name in self._fixed:
                del row[name]
        return tx.execute(self._update, rows).rowcount if rows else 0

    def put(self, tx: Connection, record: Record) -> None:
        if not self.update(tx, [record]):
            self.insert(tx, [record])
