"""Variables, Connections and pools. Secrets can be written and never read."""

import json
from operator import attrgetter
from typing import Annotated, Any, ClassVar

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import asdict, replace

from slipstream.actions import pools, secrets, write_only
from slipstream.actions.access import Right
from slipstream.model.connection import ConnectionRecord
from slipstream.model.errors import UserError
from slipstream.model.records import PoolRecord, VariableRecord
from slipstream.model.sizes import MAX_VARIABLE_BYTES
from slipstream.model.states import TaskState
from slipstream.store import secrets as stored
from slipstream.web import facts
from slipstream.web.api.base import Index, Like, Masked, Paged, endpoint, pattern_of
from slipstream.web.api.shaping import V2, Called, Listing, Shape
from slipstream.web.call import Call

_VARIABLE, _CONNECTION, _POOL = "/variables/{name:path}", "/connections/{name}", "/pools/{name:path}"
VARIABLE_BODY = 2 * MAX_VARIABLE_BYTES

Text = str | None | UnsetType


class Variable(Shape, kw_only=True):
    plural: ClassVar = "variables"
    key: str
    value: str
    description: str | None
    is_encrypted: V2[bool] = True
    team_name: V2[None] = None


class Connection(Shape, kw_only=True):
    plural: ClassVar = "connections"
    conn_id: Annotated[str, Called("connection_id", "connection_id")]
    conn_type: str
    description: str | None
    host: str | None
    login: str | None
    password: V2[str | None]
    schema: str | None
    port: int | None
    extra: str | None
    team_name: V2[None] = None


class Pool(Shape, kw_only=True):
    plural: ClassVar = "pools"
    name: str
    slots: int
    description: str
    include_deferred: bool
    occupied_slots: int
    running_slots: int
    queued_slots: int
    scheduled_slots: int
    deferred_slots: int
    open_slots: int
    team_name: V2[None] = None


class VariableQuery(Paged, kw_only=True):
    variable_key_pattern: Like = None
    variable_key_prefix_pattern: Like = None


class ConnectionQuery(Paged, kw_only=True):
    connection_id_pattern: Like = None
    connection_id_prefix_pattern: Like = None


class PoolQuery(Paged, kw_only=True):
    pool_name_pattern: Like = None
    pool_name_prefix_pattern: Like = None


class VariableBody(Struct):
    key: str
    value: Any = UNSET
    description: str | None = None

    @property
    def text(self) -> str:
        if self.value is UNSET:
            raise UserError("Give the Variable a value.")
        return self.value if isinstance(self.value, str) else json.dumps(self.value, indent=2, ensure_ascii=False)


class ConnectionBody(Struct):
    connection_id: str = ""
    conn_type: Text = UNSET
    description: Text = UNSET
    host: Text = UNSET
    login: Text = UNSET
    password: Text = UNSET
    schema: Text = UNSET
    port: Annotated[int, Meta(ge=0, le=65535)] | UnsetType | None = UNSET
    extra: Text = UNSET


class NewPool(Struct):
    name: str
    slots: Index
    description: str = ""
    include_deferred: bool = False


class PoolChange(Struct):
    name: Annotated[str, Called(v2="pool")] = ""
    slots: Index | UnsetType = UNSET
    description: str | UnsetType = UNSET
    include_deferred: bool | UnsetType = UNSET


@endpoint("GET", "/variables", Right.CONFIGURE)
def list_variables(call: Call, query: VariableQuery) -> Listing[Variable]:
    """List the Variables."""
    keys = filter(pattern_of(query, "variable_key").matches, stored.names(call.tx, "variable"))
    found, total = query.page_of(keys, {"key": str, "id": str})
    return Listing([_variable(call, key) for key in found], total)


@endpoint("POST", "/variables", Right.CONFIGURE, v2_status=201, body_limit=VARIABLE_BODY)
def add_variable(call: Call, body: VariableBody) -> Variable:
    """Add a Variable. Version 1 replaces one that exists; version 2 refuses to."""
    variable = VariableRecord(body.key, body.text, body.description)
    secrets.set_variables(call.site, [variable], "overwrite" if call.version == 1 else "fail")
    return _variable(call, body.key)


@endpoint("GET", _VARIABLE, Right.CONFIGURE)
def get_variable(call: Call) -> Variable:
    """Get a Variable."""
    return _variable(call, call.path["name"])


@endpoint("PATCH", _VARIABLE, Right.CONFIGURE, body_limit=VARIABLE_BODY)
def change_variable(call: Call, query: Masked, body: VariableBody) -> Variable:
    """Change a Variable. A *** that was read from it keeps the stored secret."""
    key = _same_name(call, body.key)
    value = body.text if body.value is not UNSET and query.allows("value") else facts.shown_variable(call, key).value
    description = body.description if query.allows("description") else None
    write_only.edit_variable(call.site, VariableRecord(key, value, description))
    call.look_again()
    return _variable(call, key)


@endpoint("DELETE", _VARIABLE, Right.CONFIGURE)
def delete_variable(call: Call) -> None:
    """Delete a Variable."""
    secrets.delete(call.site, "variable", call.path["name"])


@endpoint("GET", "/connections", Right.CONFIGURE)
def list_connections(call: Call, query: ConnectionQuery) -> Listing[Connection]:
    """List the Connections."""
    names = filter(pattern_of(query, "connection_id").matches, stored.names(call.tx, "connection"))
    found, total = query.page_of(names, {"connection_id": str, "conn_id": str, "id": str})
    return Listing([_connection(call, name) for name in found], total)


@endpoint("POST", "/connections", Right.CONFIGURE, v2_status=201)
def add_connection(call: Call, body: ConnectionBody) -> Connection:
    """Add a Connection."""
    fields = _changes(body, Masked(), "connection_id")
    write_only.check_extra(fields.get("extra"))
    secrets.set_connections(call.site, [ConnectionRecord(body.connection_id, **fields)], "fail")
    return _connection(call, body.connection_id)


@endpoint("GET", _CONNECTION, Right.CONFIGURE)
def get_connection(call: Call) -> Connection:
    """Get a Connection."""
    return _connection(call, call.path["name"])


@endpoint("PATCH", _CONNECTION, Right.CONFIGURE)
def change_connection(call: Call, query: Masked, body: ConnectionBody) -> Connection:
    """Change the given fields of a Connection. A *** that was read from it keeps the stored secret."""
    changes = _changes(body, query, "connection_id")
    write_only.check_extra(changes.get("extra"))
    write_only.edit_connection(call.site, _same_name(call, body.connection_id), changes)
    return get_connection(call)


@endpoint("DELETE", _CONNECTION, Right.CONFIGURE)
def delete_connection(call: Call) -> None:
    """Delete a Connection."""
    secrets.delete(call.site, "connection", call.path["name"])


@endpoint("GET", "/pools", Right.READ_SITE)
def list_pools(call: Call, query: PoolQuery) -> Listing[Pool]:
    """List the pools."""
    name = pattern_of(query, "pool_name")
    matching = (pool for pool in pools.list_pools(call.site) if name.matches(pool.name))
    found, total = query.page_of(matching, dict.fromkeys(("name", "pool", "id"), attrgetter("name")))
    return Listing(_pools(call, *found), total)


@endpoint("POST", "/pools", Right.CONFIGURE, v2_status=201)
def add_pool(call: Call, body: NewPool) -> Pool:
    """Add a pool."""
    facts.refuse_existing_pool(call, body.name)
    pools.set_pools(call.site, [pool := PoolRecord(**asdict(body))])
    return _pools(call, pool)[0]


@endpoint("GET", _POOL, Right.READ_SITE)
def get_pool(call: Call) -> Pool:
    """Get a pool."""
    return _pools(call, pools.get_pool(call.site, call.path["name"]))[0]


@endpoint("PATCH", _POOL, Right.CONFIGURE)
def change_pool(call: Call, query: Masked, body: PoolChange) -> Pool:
    """Change the given fields of a pool."""
    pool = replace(pools.get_pool(call.site, _same_name(call, body.name)), **_changes(body, query, "name"))
    pools.set_pools(call.site, [pool])
    return _pools(call, pool)[0]


@endpoint("DELETE", _POOL, Right.CONFIGURE)
def delete_pool(call: Call) -> None:
    """Delete a pool."""
    pools.delete_pool(call.site, call.path["name"])


def _same_name(call: Call, in_body: str) -> str:
    if in_body not in ("", call.path["name"]):
        raise UserError(f"The body names {in_body!r} and the path {call.path['name']!r}. A name cannot be changed.")
    return call.path["name"]


def _changes(body: Struct, mask: Masked, identity: str) -> dict[str, Any]:
    given = {name: value for name, value in asdict(body).items() if value is not UNSET and name != identity}
    return {name: value for name, value in given.items() if mask.allows(name)}


def _variable(call: Call, key: str) -> Variable:
    return Variable(**asdict(facts.shown_variable(call, key)))


def _connection(call: Call, name: str) -> Connection:
    record = facts.shown_connection(call, name)
    return Connection(**{**asdict(record), "conn_type": record.conn_type or ""})


def _pools(call: Call, *records: PoolRecord) -> list[Pool]:
    usage, described = facts.pool_usage(call), []
    for pool in records:
        used = usage[pool.name]
        occupied = used[TaskState.RUNNING] + used[TaskState.QUEUED] + pool.include_deferred * used[TaskState.DEFERRED]
        described.append(
            Pool(
                **asdict(pool),
                occupied_slots=occupied,
                running_slots=used[TaskState.RUNNING],
                queued_slots=used[TaskState.QUEUED],
                scheduled_slots=used[TaskState.SCHEDULED],
                deferred_slots=used[TaskState.DEFERRED],
                open_slots=-1 if pool.slots < 0 else max(0, pool.slots - occupied),
            )
        )
    return described
