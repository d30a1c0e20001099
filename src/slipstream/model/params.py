"""Checking a param's value against its JSON Schema."""

from typing import Any


def schema_violation(value: Any, schema: dict[str, Any]) -> str | None:
    if not schema:
        return None
    import jsonschema  # slow to import, and most params have no schema

    try:
        jsonschema.validate(value, schema, format_checker=jsonschema.FormatChecker())
    except (jsonschema.ValidationError, jsonschema.SchemaError) as error:
        return error.message
    return None
