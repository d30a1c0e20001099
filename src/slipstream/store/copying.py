"""Moving rows from one database to another, a bounded amount at a time."""

from collections.abc import Generator
from typing import Any

from sqlalchemy import Connection, Table, TableClause, Text, column, func, insert, select, table

from slipstream.model.dag import DEFAULT_POOL
from slipstream.model.sizes import MIB
from slipstream.store.cluster import member
from slipstream.store.schema import Json, metadata, pool

_BATCH_ROWS = 1000
_BATCH_BYTES = 4 * MIB

Batch = list[dict[str, Any]]


def tables() -> list[Table]:
    """Each comes after those that it refers to. Which processes are alive belongs to one database alone."""
    return [each for each in metadata.sorted_tables if each is not member]


def count_rows(tx: Connection) -> int:
    return sum(tx.execute(select(func.count()).select_from(each)).scalar_one() for each in tables())


def is_untouched(tx: Connection) -> bool:
    """Whether it holds no more than a migration puts there."""
    beyond_a_migration = (
        select(1).select_from(each).where(*[pool.c.name != DEFAULT_POOL] * (each is pool)) for each in tables()
    )
    return all(tx.scalar(query.limit(1)) is None for query in beyond_a_migration)


def as_stored(source: Table) -> TableClause:
    """Its JSON stays text, which spares decoding it and encoding it again."""
    columns = (column(each.name, Text if isinstance(each.type, Json) else each.type) for each in source.columns)
    return table(source.name, *columns)


def batches(tx: Connection, source: Table) -> Generator[Batch, None, None]:
    batch: Batch = []
    size = 0
    with tx.execute(select(as_stored(source)).execution_options(stream_results=True, max_row_buffer=100)) as rows:
        for row in rows:
            batch.append(row._asdict())
            size += sum(len(value) for value in row if isinstance(value, str | bytes))
            if len(batch) == _BATCH_ROWS or size >= _BATCH_BYTES:
                yield batch
                batch, size = [], 0
    if batch:
        yield batch


def add(tx: Connection, target: Table, batch: Batch) -> None:
    tx.execute(insert(as_stored(target)), batch)
