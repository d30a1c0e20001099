"""Pools."""

from sqlalchemy import Connection, delete

from slipstream.model.records import PoolRecord
from slipstream.store.rows import Rows
from slipstream.store.schema import pool

_pools = Rows(pool, PoolRecord)

put = _pools.put


def every(tx: Connection) -> list[PoolRecord]:
    return _pools.all(tx, _pools.select.order_by(pool.c.name))


def remove(tx: Connection, name: str) -> None:
    tx.execute(delete(pool).where(pool.c.name == name))
