"""Variables, Connections and pools. Airflow's value is taken unless the one here has been set or edited here."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from sqlalchemy import Connection

from slipstream.actions import secrets
from slipstream.actions.site import Site
from slipstream.importing.source import Source
from slipstream.model.dag import DEFAULT_POOL
from slipstream.model.notices import PoolsChanged
from slipstream.store import imported, inbox, pools
from slipstream.store import secrets as stored


class Configuration:
    def __init__(self, source: Source, *, with_secrets: bool) -> None:
        self._variables = source.variables() if with_secrets else []
        self._connections = source.connections() if with_secrets else []
        self._pools = source.pools()
        self.sizes = {
            "variables": len(self._variables),
            "connections": len(self._connections),
            "pools": len(self._pools),
        }
        self.written = Counter[str]()
        self.notes: list[str] = []

    def write(self, site: Site, tx: Connection) -> None:
        settle = partial(self._settle, tx, imported.item_stamps(tx))
        for variable in self._variables:
            here = stored.get(tx, "variable", variable.key)
            same = bool(here and secrets.open_variable(site, here).value == variable.value)
            settle("variable", variable.key, same, partial(secrets.write_variable, site, tx, variable))
        for connection in self._connections:
            here = stored.get(tx, "connection", connection.conn_id)
            same = bool(here and secrets.open_connection(site, here) == connection)
            settle("connection", connection.conn_id, same, partial(secrets.write_connection, site, tx, connection))
        present = pools.every(tx)
        for pool in self._pools:
            settle("pool", pool.name, pool in present, partial(pools.put, tx, pool))
        inbox.post(tx, PoolsChanged())

    def _settle(
        self,
        tx: Connection,
        left_as: dict[tuple[str, str], str],
        kind: str,
        name: str,
        same: bool,
        write: Callable[[], object],
    ) -> None:
        built_in = (kind, name) == ("pool", DEFAULT_POOL) and (kind, name) not in left_as
        if not (same or built_in or _stamp(tx, kind, name) == left_as.get((kind, name))):
            self.notes.append(f"The {kind} {name!r} was changed here, and is left as it is. Airflow's differs.")
            return
        if not same:
            write()
            self.written[f"{kind}s"] += 1
        imported.put_item(tx, kind, name, _stamp(tx, kind, name) or "")


def _stamp(tx: Connection, kind: str, name: str) -> str | None:
    if kind == "pool":
        return next((f"{pool.slots} {pool.include_deferred}" for pool in pools.every(tx) if pool.name == name), None)
    return stored.stamp(tx, "variable" if kind == "variable" else "connection", name)
