"""The OpenAPI document of each version, made from the same declarations that serve it."""

import re
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import msgspec
from msgspec import Struct
from starlette.responses import Response

from slipstream import __version__
from slipstream.actions.access import Right
from slipstream.web.api.base import OPERATIONS, Operation, endpoint, plural_of
from slipstream.web.api.shaping import Called, Listing, Shape, fields_of
from slipstream.web.call import Call
from slipstream.web.routing import Open, json_response

Schema = dict[str, Any]

_PARAMETER = re.compile(r"\{(\w+)(?::\w+)?\}")


@endpoint("GET", "/openapi.json", Open.TO_ALL)
def get_document(call: Call) -> Response:
    """Get this document."""
    return json_response({**document(call.version), "servers": [{"url": call.shared.prefix or "/"}]})


@cache
def document(version: int) -> Schema:
    writer, paths = _Writer(version), dict[str, Schema]()
    for operation in (each for each in OPERATIONS if each.version == version):
        paths.setdefault(_PARAMETER.sub(r"{\1}", operation.path), {})[operation.method.lower()] = writer.of(operation)
    credentials = _object({"username": {"type": "string"}, "password": {"type": "string"}})
    token = _content(_object({"access_token": {"type": "string"}}))
    paths["/auth/token"] = {
        "post": {
            "summary": "Get a bearer token, good for 24 hours.",
            "requestBody": {"required": True, **_content(credentials)},
            "responses": {"201": {"description": "The token.", **token}},
        }
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": f"Slipstream REST API v{version}", "version": __version__},
        "paths": paths,
        "components": {
            "schemas": writer.schemas,
            "securitySchemes": {scheme: {"type": "http", "scheme": scheme} for scheme in ("basic", "bearer")},
        },
    }


class _Writer:
    def __init__(self, version: int) -> None:
        self._version = version
        self.schemas: dict[str, Schema] = {}

    def of(self, operation: Operation) -> Schema:
        hints, needs = operation.hints, operation.needs
        in_path = [
            {"name": name, "in": "path", "required": True, "schema": {"type": "string"}}
            for name in _PARAMETER.findall(operation.path)
        ]
        in_query = [
            {"name": field.name, "in": "query", "required": field.info.required, "schema": self._schema(field.type)}
            for field in fields_of(hints.get("query", Struct), self._version)
        ]
        returned = {} if hints["return"] in (NoneType, Response) else _content(self._schema(hints["return"]))
        described: Schema = {
            "summary": operation.function.__doc__,
            "description": f"Needs the right to {needs.value}." if isinstance(needs, Right) else f"For {needs.value}.",
            "tags": [operation.function.__module__.rpartition(".")[2]],
            "security": [] if needs is Open.TO_ALL else [{"basic": []}, {"bearer": []}],
            "parameters": in_path + in_query,
            "responses": {
                str(operation.status): {"description": "Done.", **returned},
                "default": {"description": "An error; `detail` names its cause."},
            },
        }
        if "body" in hints:
            described["requestBody"] = {"required": True, **_content(self._schema(hints["body"]))}
        return described

    def _schema(self, hint: Any) -> Schema:
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated and all(isinstance(each, Called) for each in arguments[1:]):
            return self._schema(arguments[0])
        if origin in (Union, UnionType):
            return {"anyOf": [self._schema(each) for each in arguments if each not in (Response, msgspec.UnsetType)]}
        if origin is Listing:
            items = {"type": "array", "items": self._schema(arguments[0])}
            return _object({plural_of(hint, self._version): items, "total_entries": {"type": "integer"}})
        if origin is list:
            return {"type": "array", "items": self._schema(arguments[0])}
        if isinstance(hint, type) and issubclass(hint, Struct):
            return self._reference(hint)
        (schema,), named = msgspec.json.schema_components([hint], ref_template="#/components/schemas/{name}")
        self.schemas |= named
        return schema

    def _reference(self, struct: type[Struct]) -> Schema:
        fields = fields_of(struct, self._version)
        self.schemas[struct.__name__] = {
            **_object({field.name: self._schema(field.type) for field in fields}),
            "required": [field.name for field in fields if field.info.required or issubclass(struct, Shape)],
        }
        return {"$ref": f"#/components/schemas/{struct.__name__}"}


def _object(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _content(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}
