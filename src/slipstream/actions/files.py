"""The files that Variables, Connections and pools are imported from and exported to."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from slipstream.model.connection import ConnectionRecord, from_json, parse_connection
from slipstream.model.errors import UserError
from slipstream.model.records import PoolRecord, VariableRecord
from slipstream.model.sizes import MAX_IMPORT_FILE_BYTES, check_size


def read_variables(path: Path) -> list[VariableRecord]:
    return variables_from(_read(path))


def variables_from(entries: dict[str, Any]) -> list[VariableRecord]:
    variables = []
    for key, value in entries.items():
        description = None
        # Airflow 3 wraps a Variable that has a description. An object with any other keys is itself the value.
        if (
            isinstance(value, dict)
            and value.keys() == {"value", "description"}
            and isinstance(value["description"], str | None)
        ):
            value, description = value["value"], value["description"]
        text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False, default=str)
        variables.append(VariableRecord(key, text, description))
    return variables


def variables_json(variables: Iterable[VariableRecord]) -> str:
    """Each value is written as the text that is stored, so that it comes back exactly."""
    entries = {
        each.key: {"value": each.value, "description": each.description} if each.description else each.value
        for each in variables
    }
    return json.dumps(entries, indent=4, ensure_ascii=False) + "\n"


def read_connections(path: Path) -> list[ConnectionRecord]:
    return [
        parse_connection(conn_id, entry)
        if isinstance(entry, str)
        else from_json(conn_id, json.dumps(entry, default=str))
        for conn_id, entry in _read(path).items()
    ]


def read_pools(path: Path) -> list[PoolRecord]:
    pools = []
    for name, entry in _read(path).items():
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


def parse_entries(data: bytes, name: str) -> dict[str, Any]:
    """An object of named entries, in the format that the file's name tells: .yaml, .yml, .env, or else JSON."""
    check_size(f"The file {name}", len(data), MAX_IMPORT_FILE_BYTES)
    try:
        if name.lower().endswith((".yaml", ".yml")):
            entries = _parse_yaml(data)
        elif name.lower().endswith(".env"):
            entries = _parse_env(data.decode("utf-8-sig"))
        else:
            entries = json.loads(data, object_pairs_hook=_unique)
    except (ValueError, RecursionError) as error:
        raise UserError(f"Cannot read {name}: {error}") from None
    if not isinstance(entries, dict):
        raise UserError(f"{name} must hold one object, with a name for each entry.")
    return {str(key): value for key, value in entries.items()}


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return parse_entries(file.read(MAX_IMPORT_FILE_BYTES + 1), str(path))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if entries.setdefault(key, value) != value:
            raise ValueError(f"{key!r} appears twice, with different values")
    return entries


def _parse_env(text: str) -> dict[str, str]:
    pairs = []
    for number, line in enumerate(text.splitlines(), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            if not (match := re.fullmatch(r"\s*([^=\s]+)\s*=(.*)", line)):
                raise ValueError(f"line {number} is not NAME=value")
            pairs.append((match[1], match[2].strip()))
    return _unique(pairs)


def _parse_yaml(data: bytes) -> Any:
    import yaml

    class Loader(yaml.SafeLoader):
        """An entry's own value stays as it is written: YAML would read 007 as 7, and `no` as false."""

        def construct_document(self, node: yaml.Node) -> Any:
            if not isinstance(node, yaml.MappingNode):
                return None
            return _unique(
                (
                    str(key.value),
                    value.value if isinstance(value, yaml.ScalarNode) else self.construct_object(value, True),
                )
                for key, value in node.value
            )

    try:
        return yaml.load(data, Loader)
    except yaml.MarkedYAMLError as error:  # its own text would quote the line, which may hold a secret
        raise ValueError(f"{error.problem}, line {error.problem_mark.line + 1 if error.problem_mark else 1}") from None
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None
