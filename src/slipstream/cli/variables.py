"""`slipstream variables`."""

import json
import os
from pathlib import Path

import click

from slipstream.actions import files, secrets
from slipstream.actions.secrets import OnExisting
from slipstream.actions.site import Site
from slipstream.cli import options
from slipstream.cli.output import count, export, note, show
from slipstream.model.errors import UserError
from slipstream.model.masking import Sensitivity
from slipstream.model.records import VariableRecord


@click.group()
def variables() -> None:
    """Manage Variables. They are encrypted at rest, and AIRFLOW_VAR_* in the environment takes precedence."""


@variables.command("list")
@click.option("--show-values", is_flag=True)
@click.option("--hide-sensitive", is_flag=True, help="With --show-values: hide secrets.")
@options.output
def list_variables(show_values: bool, hide_sensitive: bool, form: str) -> None:
    """List the stored Variables."""
    site = Site.open()
    if not show_values:
        show([{"key": key} for key in secrets.names(site, "variable")], form, empty="There are no Variables.")
        return
    sensitivity, rows = Sensitivity(site.settings), []
    for each in secrets.list_variables(site):
        value = sensitivity.hide_in_variable(each.key, each.value) if hide_sensitive else each.value
        rows.append({"key": each.key, "val": value, "description": each.description})
    show(rows, form, empty="There are no Variables.")


@variables.command()
@click.argument("key")
@click.option("-d", "--default", help="What to print if there is no such Variable.")
@click.option("-j", "--json", "as_json", is_flag=True, help="Read the value as JSON.")
def get(key: str, default: str | None, as_json: bool) -> None:
    """Print a Variable's value."""
    site = Site.open()
    value = os.environ.get(f"AIRFLOW_VAR_{key}".upper())
    if value is None and (stored := secrets.get_variable(site, key)):
        value = stored.value
    if value is None:
        if default is None:
            raise secrets.not_found(site, "variable", key)
        click.echo(default)
        return
    try:
        click.echo(str(json.loads(value)) if as_json else value, color=True)
    except ValueError as error:
        raise UserError(f"Variable {key!r} is not valid JSON: {error}") from None


@variables.command("set", context_settings={"ignore_unknown_options": True})  # so that the value may be -1
@click.argument("key")
@click.argument("value")
@click.option("--description")
@click.option("-j", "--json", "as_json", is_flag=True, help="Store the text as a JSON string, as Airflow does.")
def set_variable(key: str, value: str, description: str | None, as_json: bool) -> None:
    """Set a Variable. DAG files that read it are parsed again at once."""
    secrets.set_variables(Site.open(), [VariableRecord(key, json.dumps(value) if as_json else value, description)])
    click.echo(f"Variable {key} set")
    if (name := f"AIRFLOW_VAR_{key}".upper()) in os.environ:
        note(f"{name} is set in the environment, and takes precedence.")


@variables.command()
@click.argument("key")
def delete(key: str) -> None:
    """Delete a Variable."""
    secrets.delete(Site.open(), "variable", key)
    click.echo(f"Variable {key} deleted")


@variables.command("import")
@click.argument("file", type=click.Path(path_type=Path))
@click.option(
    "-a",
    "--action-on-existing-key",
    "on_existing",
    type=click.Choice(["overwrite", "fail", "skip"], case_sensitive=False),
    default="overwrite",
)
def import_variables(file: Path, on_existing: OnExisting) -> None:
    """Set the Variables in a JSON, YAML or .env file: all of them, or none."""
    found = files.read_variables(file)
    skipped = secrets.set_variables(Site.open(), found, on_existing)
    click.echo(f"{len(found) - len(skipped)} of {len(found)} variables successfully updated.")
    if skipped:
        note(f"Left as they were: {', '.join(skipped)}")


@variables.command("export")
@click.argument("file")
def export_variables(file: str) -> None:
    """Write all Variables, unencrypted, to a JSON file, or to standard output if FILE is -."""
    found = secrets.list_variables(Site.open())
    export(files.variables_json(found), file, count(len(found), "Variable"))
