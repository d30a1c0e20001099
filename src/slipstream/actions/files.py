"""The files that Variables, Connections and pools are imported from and exported to."""

import json
import re
from collections.abc import Iterable
from pathlib import Path

import msgspec

from slipstream.model.connection import ConnectionRecord, to_json, to_uri
from slipstream.model.errors import UserError
from slipstream.model.records import PoolRecord, VariableRecord
from slipstream.model.secret_files import parse_entries as parse_entries
from slipstream.model.secret_files import read_connections as read_connections
from slipstream.model.secret_files import read_entries
from slipstream.model.secret_files import read_variables as read_variables
from slipstream.model.secret_files import variables_from as variables_from


def variables_json(variables: Iterable[VariableRecord]) -> str:
    """Each value is written as the text that is stored, so that it comes back exactly."""
    entries = {
        each.key: {"value": each.value, "description": each.description} if each.description else each.value
        for each in variables
    }
    return json.dumps(entries, indent=4, ensure_ascii=False) + "\n"


def connections_text(records: Iterable[ConnectionRecord], form: str) -> str:
    """`form` is json or yaml; or, for a .env file, env-uri or env-json."""
    if form.startswith("env"):
        return "".join(_env_line(each, form) for each in records)
    entries = {
        each.conn_id: {name: value for name, value in msgspec.structs.asdict(each).items() if name != "conn_id"}
        for each in records
    }
    if form == "json":
        return json.dumps(entries, indent=2, ensure_ascii=False) + "\n"
    import yaml

    return yaml.safe_dump(entries, allow_unicode=True, sort_keys=False)


def _env_line(record: ConnectionRecord, form: str) -> str:
    if not re.fullmatch(r"[^=\s#][^=\s]*", record.conn_id):
        raise UserError(f"A .env file cannot hold the id {record.conn_id!r}. Export to JSON or YAML.")
    return f"{record.conn_id}={to_json(record) if form == 'env-json' else to_uri(record)}\n"


def read_pools(path: Path) -> list[PoolRecord]:
    pools = []
    for name, entry in read_entries(path).items():
        try:
            fields = {key: value for key, value in entry.items() if value is not None}
            pools.append(msgspec.convert({**fields, "name": name}, PoolRecord, strict=False))
        except (AttributeError, msgspec.ValidationError) as error:
            expected = 'Each pool is written like {"slots": 4, "description": "…"}'
            raise UserError(f"Pool {name!r} in {path} is not valid ({error}). {expected}.") from None
    return pools


def pools_json(pools: Iterable[PoolRecord]) -> str:
    entries = {pool.name: {k: v for k, v in msgspec.structs.asdict(pool).items() if k != "name"} for pool in pools}
    return json.dumps(entries, indent=4, ensure_ascii=False) + "\n"
