"""`slipstream connections`."""

import os
from typing import Any

import click
from msgspec.structs import asdict, replace

from slipstream.actions import secrets
from slipstream.actions.site import Site
from slipstream.cli import options
from slipstream.cli.output import show
from slipstream.model.connection import ConnectionRecord, extra_fields, from_json, from_uri, parse_connection, to_uri
from slipstream.model.errors import UserError
from slipstream.model.masking import Sensitivity

_TABLE = ("conn_id", "conn_type", "host", "port", "schema", "login", "password", "extra_dejson")


@click.group()
def connections() -> None:
    """Manage Connections. They are encrypted at rest, and AIRFLOW_CONN_* in the environment takes precedence."""


@connections.command()
@click.argument("conn_id")
@click.option("--conn-uri", "uri", help="The whole Connection as a URI.")
@click.option("--conn-json", "as_json", help="The whole Connection as JSON.")
@click.option("--conn-type")
@click.option("--conn-description", "description")
@click.option("--conn-host", "host")
@click.option("--conn-port", "port", type=click.IntRange(0, 65535))
@click.option("--conn-login", "login")
@click.option("--conn-password", "password")
@click.option("--conn-schema", "schema")
@click.option("--conn-extra", "extra", metavar="JSON")
def add(conn_id: str, uri: str | None, as_json: str | None, **fields: Any) -> None:
    """Add a Connection."""
    given = {name: value for name, value in fields.items() if value is not None}
    if (uri and as_json) or ((uri or as_json) and given.keys() - {"description", "extra"}):
        raise UserError("Give a Connection in one way: --conn-uri, --conn-json, or --conn-type with its fields.")
    try:
        options.json_object(given.get("extra") or "{}")
    except ValueError as error:
        raise UserError(f"--conn-extra is refused: {error}") from None
    base = from_uri(conn_id, uri) if uri else from_json(conn_id, as_json) if as_json else ConnectionRecord(conn_id)
    record = replace(base, **given)
    if not record.conn_type:
        raise UserError("The Connection has no type. Give --conn-type, or a --conn-uri such as postgres://host/db.")
    secrets.set_connections(Site.open(), [record], "fail")
    click.echo(f"Connection {conn_id} added")


@connections.command()
@click.argument("conn_id")
@options.output
@options.ignored("--color", flag=False)
def get(conn_id: str, form: str) -> None:
    """Show a Connection, with its secrets."""
    site = Site.open()
    text = os.environ.get(f"AIRFLOW_CONN_{conn_id}".upper())
    record = parse_connection(conn_id, text) if text else secrets.get_connection(site, conn_id)
    if record is None:
        raise secrets.not_found(site, "connection", conn_id)
    show([_row(record)], form, table_columns=_TABLE)


@connections.command("list")
@click.option("--conn-id", help="Only this one.")
@click.option("--show-values", is_flag=True, help="Show secrets too.")
@click.option("--hide-sensitive", is_flag=True, hidden=True)
@options.output
def list_connections(conn_id: str | None, show_values: bool, hide_sensitive: bool, form: str) -> None:
    """List the stored Connections, with their secrets hidden."""
    site = Site.open()
    found = [each for each in secrets.list_connections(site) if conn_id in (None, each.conn_id)]
    if hide_sensitive or not show_values:
        found = list(map(Sensitivity(site.settings).hide_in_connection, found))
    show([_row(each) for each in found], form, table_columns=_TABLE, empty="There are no Connections.")


@connections.command()
@click.argument("conn_id")
@options.ignored("--color", flag=False)
def delete(conn_id: str) -> None:
    """Delete a Connection."""
    secrets.delete(Site.open(), "connection", conn_id)
    click.echo(f"Connection {conn_id} deleted")


def _row(record: ConnectionRecord) -> dict[str, Any]:
    return asdict(record) | {"extra_dejson": extra_fields(record.extra), "get_uri": to_uri(record)}
