"""`slipstream connections`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from msgspec.structs import asdict, replace

from slipstream.actions import files, secrets
from slipstream.actions.site import Site
from slipstream.cli import options
from slipstream.cli.output import count, export, note, show
from slipstream.model.connection import ConnectionRecord, extra_fields, from_json, from_uri, to_uri
from slipstream.model.errors import UserError
from slipstream.model.masking import Sensitivity

if TYPE_CHECKING:
    from slipstream.sdk.connection import Connection

_FORMATS = {".json": "json", ".yaml": "yaml", ".yml": "yaml", ".env": "env"}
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
    show([_row(_as_tasks_see_it(conn_id).as_record())], form, table_columns=_TABLE)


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


@connections.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--overwrite", is_flag=True, help="Replace Connections that exist already.")
def import_connections(file: Path, overwrite: bool) -> None:
    """Add the Connections in a JSON, YAML or .env file. If one is not valid, none is stored."""
    found = files.read_connections(file)
    skipped = secrets.set_connections(Site.open(), found, "overwrite" if overwrite else "skip")
    click.echo(f"{len(found) - len(skipped)} of {count(len(found), 'Connection')} imported")
    if untyped := [each.conn_id for each in found if not each.conn_type]:
        note(f"These have no conn_type, so no operator can choose a hook for them: {', '.join(untyped)}")
    if skipped:
        note(f"Left as they were, for want of --overwrite: {', '.join(skipped)}")


@connections.command("export")
@click.argument("file")
@click.option("--file-format", "--format", "form", type=click.Choice(["json", "yaml", "env"], case_sensitive=False))
@click.option("--serialization-format", "line", type=click.Choice(["uri", "json"]), help="For .env; by default, uri.")
def export_connections(file: str, form: str | None, line: str | None) -> None:
    """Write all Connections, unencrypted, to a .json, .yaml or .env file, or to standard output if FILE is -."""
    form = form or ("json" if file == "-" else _FORMATS.get(f".{file.rpartition('.')[2].lower()}"))
    if form is None:
        raise UserError(f"The name {file!r} does not tell the format. End it in .json, .yaml or .env.")
    if line and form != "env":
        raise UserError("--serialization-format is only for a .env file.")
    found = secrets.list_connections(Site.open())
    text = files.connections_text(found, f"env-{line or 'uri'}" if form == "env" else form)
    export(text, file, count(len(found), "Connection"))


@connections.command()
@click.argument("conn_id")
def test(conn_id: str) -> None:
    """Try a Connection with its provider's hook. Exits 1 if it does not work."""
    from slipstream.sdk.log import redact

    works, message = _as_tasks_see_it(conn_id).test_connection()
    if not works:
        raise UserError(f"Connection {conn_id!r} does not work: {redact(message)}")
    click.echo(f"Connection {conn_id} works")


@connections.command("create-default-connections")
def create_defaults() -> None:
    """Add the Connections that work without being filled in. Those that exist stay as they are."""
    site = Site.open()
    records = [
        ConnectionRecord("aws_default", "aws"),
        ConnectionRecord("google_cloud_default", "google_cloud_platform"),
        ConnectionRecord("fs_default", "fs", extra='{"path": "/"}'),
        ConnectionRecord("sqlite_default", "sqlite", host=str(site.settings.home / "sqlite_default.db")),
    ]
    skipped = secrets.set_connections(site, records, "skip")
    click.echo(f"{count(len(records) - len(skipped), 'Connection')} added")


@click.command()
@options.ignored("--batch-size", flag=False)
def rotate_fernet_key() -> None:
    """Encrypt all Variables and Connections again.

    The key is the first in [core] fernet_key. If that is not set, a new key is made for this install.
    """
    site = Site.open()
    total = count(secrets.rotate_key(site), "secret")
    where = (
        "the first key in [core] fernet_key" if site.cipher.is_configured else f"a new key in {site.cipher.key_file}"
    )
    click.echo(f"{total} encrypted with {where}")


def _as_tasks_see_it(conn_id: str) -> "Connection":
    from slipstream import _facade
    from slipstream.runtime.loading import extend_import_path
    from slipstream.sdk.connection import Connection
    from slipstream.sdk.exceptions import AirflowException, AirflowNotFoundException

    site = Site.open()
    _facade.install()
    extend_import_path(site.settings)  # a secrets backend may be the site's own code
    try:
        return Connection.get(conn_id)
    except AirflowNotFoundException:
        raise secrets.not_found(site, "connection", conn_id) from None
    except (AirflowException, ImportError) as error:
        raise UserError(str(error)) from None


def _row(record: ConnectionRecord) -> dict[str, Any]:
    return asdict(record) | {"extra_dejson": extra_fields(record.extra), "get_uri": to_uri(record)}
