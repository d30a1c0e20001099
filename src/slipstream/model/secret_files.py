"""Reading files of named entries, such as Variables or Connections: JSON, YAML or .env."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from slipstream.model.connection import ConnectionRecord, from_json, parse_connection
from slipstream.model.errors import UserError
from slipstream.model.records import VariableRecord
from slipstream.model.sizes import MAX_IMPORT_FILE_BYTES, check_size


def read_variables(path: Path) -> list[VariableRecord]:
    return variables_from(read_entries(path))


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


def read_connections(path: Path) -> list[ConnectionRecord]:
    return [_connection(conn_id, entry) for conn_id, entry in read_entries(path, nested_text=True).items()]


def _connection(conn_id: str, entry: object) -> ConnectionRecord:
    if isinstance(entry, list) and len(entry) == 1:  # Airflow 1.10 allowed several under one id
        entry = entry[0]
    if isinstance(entry, dict):
        return from_json(conn_id, json.dumps(entry, default=str))
    if isinstance(entry, str) and ("//" in entry or entry.lstrip().startswith("{")):
        return parse_connection(conn_id, entry)
    raise UserError(f"Connection {conn_id!r} must be a URI, such as postgres://host/db, or an object of fields.")


def parse_entries(data: bytes, name: str, *, nested_text: bool = False) -> dict[str, Any]:
    """An object of named entries, in the format that the file's name tells: .yaml, .yml, .env, or else JSON."""
    check_size(f"The file {name}", len(data), MAX_IMPORT_FILE_BYTES)
    try:
        if name.lower().endswith((".yaml", ".yml")):
            entries = _parse_yaml(data, nested_text=nested_text)
        elif name.lower().endswith(".env"):
            entries = _parse_env(data.decode("utf-8-sig"))
        else:
            entries = json.loads(data, object_pairs_hook=_unique)
    except (ValueError, RecursionError) as error:
        raise UserError(f"Cannot read {name}: {error}") from None
    if not isinstance(entries, dict):
        raise UserError(f"{name} must hold one object, with a name for each entry.")
    return {str(key): value for key, value in entries.items()}


def read_entries(path: Path, *, nested_text: bool = False) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            return parse_entries(file.read(MAX_IMPORT_FILE_BYTES + 1), str(path), nested_text=nested_text)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def _unique(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if key in entries and entries[key] != value:
            raise ValueError(f"{key!r} appears twice, with different values")
        entries[key] = value
    return entries


def _parse_env(text: str) -> dict[str, str]:
    pairs = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            if not (match := re.fullmatch(r"""\s*(?:export\s+)?([^=\s]+)\s*=\s*(["']?)(.*?)\2\s*""", line)):
                raise ValueError(f"line {number} is not NAME=value")
            if not match[2] and re.search(r"\s#", match[3]) and not match[3].startswith(("{", "[")):
                raise ValueError(
                    f"the # in line {number} may start a comment. Move it to its own line, or quote the value"
                )
            pairs.append((match[1], match[3]))
    return _unique(pairs)


def _parse_yaml(data: bytes, *, nested_text: bool) -> Any:
    """An entry's own value stays as it is written, since YAML would read 007 as 7 and `no` as false.

    With `nested_text` so do its fields, such as a password, unless they are null.
    """
    import yaml

    class Loader(yaml.SafeLoader):
        def construct_document(self, node: yaml.Node) -> Any:
            if not isinstance(node, yaml.MappingNode):
                return None
            check_size("What the file's aliases expand to", _expanded_size(node, {}), MAX_IMPORT_FILE_BYTES)
            return _unique((str(key.value), self._entry(value)) for key, value in node.value)

        def _entry(self, node: yaml.Node) -> Any:
            if isinstance(node, yaml.ScalarNode):
                return node.value
            if nested_text and isinstance(node, yaml.MappingNode):
                self.flatten_mapping(node)
                for _, field in node.value:
                    if isinstance(field, yaml.ScalarNode) and not field.tag.endswith(":null"):
                        field.tag = self.DEFAULT_SCALAR_TAG
            return self.construct_object(node, True)

    try:
        return yaml.load(data, Loader)
    except yaml.MarkedYAMLError as error:  # its own text would quote the line, which may hold a secret
        raise ValueError(f"{error.problem}, line {error.problem_mark.line + 1 if error.problem_mark else 1}") from None
    except yaml.YAMLError as error:
        raise ValueError(str(error)) from None


def _expanded_size(node: Any, sizes: dict[int, int]) -> int:
    """A few lines of YAML can stand for gigabytes. `node` may also be a pair of nodes, a key and its value."""
    if id(node) not in sizes:
        inside = node if isinstance(node, tuple) else node.value
        sizes[id(node)] = 1 + (
            len(inside) if isinstance(inside, str) else sum(_expanded_size(x, sizes) for x in inside)
        )
    return sizes[id(node)]
