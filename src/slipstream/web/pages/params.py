"""A form made from a DAG's params, and the conf made from that form."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from slipstream.model.dag import ParamSpec
from slipstream.model.params import schema_violation
from slipstream.web.call import Call
from slipstream.web.pages.base import FieldError, parse_json, parse_json_object, pretty_json

Kind = Literal["choice", "boolean", "number", "date", "text", "lines", "json"]

_KINDS: dict[str, Kind] = {"boolean": "boolean", "integer": "number", "number": "number", "string": "text"}
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string"}


@dataclass(frozen=True)
class ParamField:
    name: str
    spec: ParamSpec
    value: Any

    @property
    def input_name(self) -> str:
        return f"param.{self.name}"

    @property
    def nullable(self) -> bool:
        return "null" in self._types

    @property
    def kind(self) -> Kind:
        if isinstance(self.spec.schema.get("enum"), list):
            return "choice"
        types = self._types - {"null"} or {_TYPES.get(type(self.value), "")}
        kind = _KINDS.get(types.pop(), "json") if len(types) == 1 else "json"
        form = self.spec.schema.get("format")
        if kind == "text" and (form == "multiline" or "\n" in str(self.value)):
            return "lines"
        if kind == "boolean" and self.nullable:  # a checkbox has no third state
            return "json"
        return "date" if kind == "text" and form == "date" else kind

    @property
    def text(self) -> str:
        if self.kind == "choice":
            return json.dumps(self.value)
        if self.value is None:
            return ""
        return pretty_json(self.value) if self.kind in ("json", "number", "boolean") else str(self.value)

    @property
    def choices(self) -> dict[str, str]:
        names = self.spec.schema.get("values_display")
        names = names if isinstance(names, dict) else {}
        return {json.dumps(each): str(names.get(str(each), each)) for each in self.spec.schema["enum"]}

    def read(self, text: str) -> Any:
        if self.kind == "boolean":
            return bool(text)
        if self.kind in ("text", "lines", "date"):
            return text or (None if self.nullable else "")
        return parse_json(text, self.input_name) if text.strip() else None

    @property
    def _types(self) -> set[str]:
        declared = self.spec.schema.get("type") or []
        return set(map(str, declared)) if isinstance(declared, list) else {str(declared)}


def fields_of(params: Mapping[str, ParamSpec], conf: Mapping[str, Any]) -> list[ParamField]:
    return [ParamField(name, spec, conf.get(name, spec.default)) for name, spec in params.items()]


def conf_from(call: Call, fields: list[ParamField]) -> dict[str, Any]:
    """What the field for the whole conf holds wins over the params' own fields."""
    conf, values = parse_json_object(call, "conf"), {}
    for field in (each for each in fields if each.name not in conf):
        text = call.field(field.input_name)
        if not text and field.kind != "boolean" and field.spec.default is None:
            continue  # left unset, which triggering refuses if it is required
        values[field.name] = field.read(text)
        if problem := schema_violation(values[field.name], field.spec.schema):
            raise FieldError(f"{field.name}: {problem}.", field.input_name)
    return values | conf
