"""Pools."""

from collections.abc import Iterable

from slipstream.actions import audit
from slipstream.actions.site import Site
from slipstream.model.dag import DEFAULT_POOL
from slipstream.model.errors import NotFoundError, UserError
from slipstream.model.notices import PoolsChanged
from slipstream.model.records import PoolRecord
from slipstream.model.sizes import MAX_COUNT, check_name
from slipstream.store import inbox, pools


def list_pools(site: Site) -> list[PoolRecord]:
    with site.db.read() as tx:
        return pools.every(tx)


def get_pool(site: Site, name: str) -> PoolRecord:
    known = {pool.name: pool for pool in list_pools(site)}
    if name not in known:
        raise NotFoundError("pool", name, known)
    return known[name]


def set_pools(site: Site, records: Iterable[PoolRecord]) -> None:
    """All of them, or none."""
    with site.action() as tx:
        for pool in records:
            check_name("pool name", pool.name)
            if not -1 <= pool.slots <= MAX_COUNT:
                raise UserError(f"Pool {pool.name!r} cannot have {pool.slots} slots. Use -1 for no limit.")
            pools.put(tx, pool)
            audit.record(tx, "set pool", detail=f"{pool.name}: {pool.slots} slots")
        inbox.post(tx, PoolsChanged())


def delete_pool(site: Site, name: str) -> PoolRecord:
    if name == DEFAULT_POOL:
        raise UserError(f"{DEFAULT_POOL} cannot be deleted: tasks that name no pool run in it.")
    pool = get_pool(site, name)
    with site.action() as tx:
        pools.remove(tx, name)
        audit.record(tx, "delete pool", detail=name)
        inbox.post(tx, PoolsChanged())
    return pool
