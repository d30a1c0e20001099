"""Logs on their way from a worker to whoever reads them on another machine."""

from collections.abc import Iterable

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    ForeignKey,
    Index,
    LargeBinary,
    Table,
    delete,
    insert,
    select,
)

from slipstream.store.schema import JobId, Whole, metadata

MAX_CHUNK_BYTES = 2**20

# An attempt's chunks, in the order of their ids, are its log. One without data says that it is in remote storage.
log_chunk = Table(
    "slipstream_log_chunk",
    metadata,
    Column("id", Whole, primary_key=True),
    Column("run", Whole, ForeignKey("slipstream_run.id", ondelete="CASCADE"), nullable=False),
    Column("attempt_id", JobId, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("data", LargeBinary(2 * MAX_CHUNK_BYTES)),
    Index("slipstream_log_chunk_by_attempt", "attempt_id", "id"),
    Index("slipstream_log_chunk_by_run", "run"),
)


def add(tx: Connection, chunks: Iterable[tuple[int, str, bytes]]) -> None:
    """Each is a run, an attempt's id, and data."""
    if rows := [{"run": run, "attempt_id": id, "size": len(data), "data": data} for run, id, data in chunks]:
        tx.execute(insert(log_chunk), rows)


def listing(tx: Connection, attempt_id: str) -> list[tuple[int, int, bool]]:
    """Each chunk's id, its size, and whether it is in remote storage."""
    query = select(log_chunk.c.id, log_chunk.c.size, log_chunk.c.data.is_(None)).where(
        log_chunk.c.attempt_id == attempt_id
    )
    return [(id, size, bool(remote)) for id, size, remote in tx.execute(query.order_by(log_chunk.c.id))]


def data(tx: Connection, chunk_id: int) -> bytes:
    return bytes(tx.execute(select(log_chunk.c.data).where(log_chunk.c.id == chunk_id)).scalar_one())


def mark_remote(tx: Connection, run: int, attempt_id: str, size: int) -> None:
    tx.execute(delete(log_chunk).where(log_chunk.c.attempt_id == attempt_id))
    tx.execute(insert(log_chunk), {"run": run, "attempt_id": attempt_id, "size": size, "data": None})
