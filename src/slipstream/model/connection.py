"""A Connection as plain data, and the two texts that Airflow writes one as: a URI and JSON."""

import json
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from msgspec import Struct, ValidationError, convert
from msgspec.structs import asdict

from slipstream.model.errors import UserError

_WHOLE_EXTRA = "__extra__"  # the query key for an extra that is not a flat object of strings


class ConnectionRecord(Struct, forbid_unknown_fields=True):
    conn_id: str
    conn_type: str | None = None
    description: str | None = None
    host: str | None = None
    login: str | None = None
    password: str | None = None
    schema: str | None = None
    port: int | None = None
    extra: str | None = None


def parse_connection(conn_id: str, text: str) -> ConnectionRecord:
    return from_json(conn_id, text) if text.lstrip().startswith("{") else from_uri(conn_id, text)


def from_json(conn_id: str, text: str) -> ConnectionRecord:
    try:
        fields = {**json.loads(text), "conn_id": conn_id}
        fields.pop("team_name", None)  # Airflow 3 exports it
        if "uri" in fields:
            whole = asdict(from_uri(conn_id, str(fields.pop("uri"))))
            fields = whole | {name: value for name, value in fields.items() if value is not None}
        if "extra_dejson" in fields:
            if fields.get("extra"):
                raise ValueError("it has both extra and extra_dejson")
            fields["extra"] = fields.pop("extra_dejson")
        for name in ("login", "password", "schema"):
            if type(fields.get(name)) is int:
                fields[name] = str(fields[name])
        if not isinstance(fields.get("extra"), str | None):
            fields["extra"] = json.dumps(fields["extra"])
        fields["port"] = fields.get("port") or None
        record = convert(fields, ConnectionRecord, strict=False)
    except (ValueError, TypeError, ValidationError, RecursionError) as error:
        raise UserError(f"The JSON of connection {conn_id!r} is not valid: {error}") from None
    record.conn_type = record.conn_type and _type_name(record.conn_type)
    return record


def from_uri(conn_id: str, uri: str) -> ConnectionRecord:
    """Errors never quote the URI, which holds the password."""
    scheme, separator, rest = uri.strip().partition("://")
    if not separator:
        scheme, rest = "", uri.strip().removeprefix("//")
    protocol, separator, address = rest.partition("://")  # as in spark://https://host
    if not (separator and protocol.isalnum()):
        protocol, address = "", rest
    try:
        parts = urlsplit(f"//{address}")
        port = parts.port
    except ValueError:
        raise UserError(
            f"The URI of connection {conn_id!r} has no valid host and port. "
            "Percent-encode characters such as / # ? in its login and password."
        ) from None
    host = unquote(parts.hostname or "")
    if "/" in host:  # a path, whose letter case matters
        host = unquote(parts.netloc.rpartition("@")[2].partition(":")[0])
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    return ConnectionRecord(
        conn_id,
        conn_type=_type_name(scheme.lower()),
        host=f"{protocol}://{host}" if protocol else host,
        login=parts.username and unquote(parts.username),
        password=parts.password and unquote(parts.password),
        schema=unquote(parts.path[1:]),
        port=port,
        extra=query.get(_WHOLE_EXTRA, json.dumps(query)) if query else None,
    )


def to_uri(record: ConnectionRecord) -> str:
    scheme = f"{record.conn_type.lower().replace('_', '-')}:" if record.conn_type else ""
    protocol, separator, host = (record.host or "").rpartition("://")
    account = quote(record.login or "", safe="")
    if record.password is not None:
        account += f":{quote(record.password, safe='')}"
    address = quote(host, safe="") + (f":{record.port}" if record.port else "")
    if account or address.startswith(":"):
        address = f"{account}@{address}"
    path = f"/{quote(record.schema, safe='')}" if record.schema else ""
    if record.extra:
        extra = extra_fields(record.extra)
        flat = extra and all(isinstance(value, str) for value in extra.values())
        path = f"{path or '/'}?{urlencode(extra if flat else {_WHOLE_EXTRA: record.extra})}"
    return f"{scheme}//{protocol}{separator}{address}{path}"


def to_json(record: ConnectionRecord) -> str:
    fields = {name: value for name, value in asdict(record).items() if value and name != "conn_id"}
    extra = extra_fields(record.extra)
    return json.dumps(fields | ({"extra": extra} if extra else {}))


def extra_fields(extra: str | None) -> dict[str, Any]:
    """The extra as an object. Airflow 1.10 allowed any text there, which has no fields."""
    try:
        fields = json.loads(extra or "{}")
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) else {}


def _type_name(scheme: str) -> str:
    return "postgres" if scheme == "postgresql" else scheme.replace("-", "_")
