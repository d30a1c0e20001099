"""`slipstream variables`."""

import json
import os
import sys
from pathlib import Path

import click
from msgspec.structs import asdict

from slipstream.actions import files, secrets, variable_history
from slipstream.actions.secrets import OnExisting
from slipstream.actions.site import Site
from slipstream.cli import options, session
from slipstream.cli.output import confirm, count, export, harmless, note, show
from slipstream.model.errors import UserError
from slipstream.model.masking import Sensitivity
from slipstream.model.records import VariableRecord

# Long forms only, since a value may begin with a dash.
_dry_run = click.option("--dry-run", is_flag=True, help="Only show what it would do to DAGs. Exits 1 if it breaks one.")
_yes = click.option("--yes", is_flag=True, help="Do not ask.")
_MOST_NAMED = 10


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
@_dry_run
@_yes
def set_variable(key: str, value: str, description: str | None, as_json: bool, dry_run: bool, yes: bool) -> None:
    """Set a Variable. At a terminal, it first shows what that would do to the DAGs whose files read it."""
    value = json.dumps(value) if as_json else value
    _review(key, value, dry_run=dry_run, yes=yes)
    secrets.set_variables(Site.open(), [VariableRecord(key, value, description)])
    click.echo(f"Variable {key} set")
    if (name := f"AIRFLOW_VAR_{key}".upper()) in os.environ:
        note(f"{name} is set in the environment, and takes precedence.")


@variables.command()
@click.argument("key")
@_dry_run
@_yes
def delete(key: str, dry_run: bool, yes: bool) -> None:
    """Delete a Variable. Its history stays, so it can be restored."""
    _review(key, None, dry_run=dry_run, yes=yes)
    secrets.delete(Site.open(), "variable", key)
    click.echo(f"Variable {key} deleted")


@variables.command()
@click.argument("key")
@click.option("--erase", is_flag=True, help="Erase every value but the present one.")
@options.yes
@options.output
def history(key: str, erase: bool, yes: bool, form: str) -> None:
    """List the values that a Variable has had, with secrets hidden."""
    if erase:
        confirm(f"Erase the earlier values of {key} for good?", yes=yes)
        click.echo(f"Erased {count(variable_history.forget(Site.open(), key), 'version')}.")
        return
    changes = variable_history.history(Site.open(), key)
    for each in changes if form == "table" else ():
        each.value = "(deleted)" if each.value is None else " ".join(each.value[:200].split())
    show([asdict(each) for each in changes], form)


@variables.command()
@click.argument("key")
@click.argument("version", type=int, required=False)
@_dry_run
@_yes
def restore(key: str, version: int | None, dry_run: bool, yes: bool) -> None:
    """Undo a Variable's last change, or go back to a VERSION from `variables history`."""
    site = Site.open()
    version, variable = variable_history.earlier(site, key, version)
    _review(key, variable.value, dry_run=dry_run, yes=yes)
    click.echo(f"Variable {key} restored to version {variable_history.restore(site, key, version)}")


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


def _review(key: str, value: str | None, *, dry_run: bool, yes: bool) -> None:
    """Returns if the change is to be made. Scripts are never asked."""
    if not dry_run and (yes or not (sys.stdin.isatty() and sys.stderr.isatty())):
        return
    from slipstream.worker.variable_preview import preview_variable

    preview = preview_variable(session.fresh_site() if dry_run else Site.open(), key, value)
    for dag in preview.dags:
        colour = {"appears": "green", "changes": "yellow"}.get(dag.change, "red")
        click.secho(harmless(f"{dag.dag_id} {dag.change}{', and starts unpaused' * dag.starts_unpaused}"), fg=colour)
        if dag.schedule_after not in (None, dag.schedule_before):
            click.echo(harmless(f"  schedule: {' -> '.join(filter(None, (dag.schedule_before, dag.schedule_after)))}"))
        for field in ("tasks_added", "tasks_removed", "tasks_changed", "settings_changed"):
            if names := getattr(dag, field):
                more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
                click.echo(harmless(f"  {field.replace('_', ' ')}: {', '.join(names[:_MOST_NAMED])}{more}"))
    for error in preview.errors:
        click.secho(harmless(f"Import error in {error}"), fg="red")
    if dry_run:
        if not preview.matters:
            click.echo(
                f"No DAG would change shape. It is read at the top level of {count(len(preview.files), 'file')}."
            )
        sys.exit(bool(preview.errors))
    if preview.matters:
        confirm("Go ahead?", yes=False)
