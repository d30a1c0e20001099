"""`slipstream check`."""

import os
import sys
from pathlib import Path

import click
import msgspec

from slipstream.actions import files
from slipstream.actions.site import Site
from slipstream.cli.output import count, harmless, progress
from slipstream.model.errors import UserError
from slipstream.model.settings import Settings
from slipstream.worker import check as checking
from slipstream.worker.check import CheckedFile, Need


@click.command()
@click.argument("path", required=False, type=click.Path(exists=True, path_type=Path))
@click.option("--variables", type=click.Path(path_type=Path), help="A JSON, YAML or .env file of Variables to use.")
@click.option("--strict", is_flag=True, help="Exit 1 for warnings too.")
@click.option("--slow", type=click.FloatRange(0), default=checking.SLOW_SECONDS, help="Seconds that count as slow.")
@click.option("-q", "--quiet", is_flag=True, help="Leave out the files that have nothing wrong.")
@click.option("-o", "--output", "form", type=click.Choice(["text", "json"], case_sensitive=False), default="text")
def check(path: Path | None, variables: Path | None, strict: bool, slow: float, quiet: bool, form: str) -> None:
    """Load a DAG folder or file, and report what each file needs and what is wrong with it. Exits 1 for errors.

    It runs the files' top-level code, needs no database, and stores nothing.
    """
    try:
        site = Site(Settings())
    except UserError:  # airflow.cfg names a database whose driver is not installed, and none is needed
        site = Site(Settings({**os.environ, "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN": "sqlite:///slipstream.db"}))
    place = path.absolute() if path else site.settings.dags_folder
    given = {each.key: each.value for each in files.read_variables(variables)} if variables else {}
    with progress("Checking DAG files", 0) as update:
        checked = checking.check(site, place, given, slow_seconds=slow, on_progress=lambda n, of: update(n, "", of))
    if not checked:
        raise UserError(f"There are no DAG files in {place}.")
    failed = any(each.has_errors or (strict and (each.findings or each.providers)) for each in checked)
    if form == "json":
        click.echo(msgspec.json.encode({"ok": not failed, "files": checked}).decode())
    else:
        root = place if place.is_dir() else place.parent
        for each in checked:
            if each.has_errors or each.findings or each.providers or not quiet:
                _print_file(each, root)
        _print_summary(checked)
    sys.exit(failed)


def _print_file(file: CheckedFile, root: Path) -> None:
    warned = file.findings or file.providers
    mark, colour = ("FAIL", "red") if file.has_errors else ("WARN", "yellow") if warned else ("ok  ", "green")
    click.echo(f"{click.style(mark, fg=colour, bold=True)} {harmless(str(Path(file.file).relative_to(root)))}")
    for dag in file.dags:
        rules = f"Airflow {dag.rules} rules ({dag.rules_source})"
        _say(f"{dag.dag_id}: {count(dag.tasks, 'task')}, schedule {dag.schedule}, {rules}")
    if file.error:
        _say(file.error.replace(f"{root}/", "").partition("\nTraceback")[0], "red")
    for label, needs in (("Variables", file.variables), ("Connections", file.connections)):
        if needs:
            _say(f"{label}: {', '.join(map(_need, needs))}")
    if file.providers:
        _say(f"Providers to install: {', '.join(file.providers)}", "yellow")
    for each in file.findings:
        place = ", ".join(filter(None, (each.dag_id, f"line {each.line}" if each.line else None)))
        _say(
            f"{each.severity} [{each.code}] {place}{': ' * bool(place)}{each.message}",
            "red" if each.severity == "error" else "yellow",
        )


def _print_summary(checked: list[CheckedFile]) -> None:
    warnings = sum(each.severity == "warning" for file in checked for each in file.findings)
    click.echo(
        f"\n{count(len(checked), 'file')}, {count(sum(len(file.dags) for file in checked), 'DAG')}: "
        f"{count(sum(file.has_errors for file in checked), 'file')} with errors, {count(warnings, 'warning')}."
    )
    if providers := sorted({name for file in checked for name in file.providers}):
        click.echo(harmless(f"Install the providers with: slipstream providers install {' '.join(providers)}"))
    for label in ("variables", "connections"):
        needs = (need for file in checked for need in getattr(file, label))
        if missing := sorted({need.name for need in needs if need.required and not need.is_set}):
            click.echo(harmless(f"{label.title()} that are needed and not set here: {', '.join(missing)}"))


def _need(need: Need) -> str:
    return need.name + ("" if need.is_set else " (not set)" if need.required else " (optional)")


def _say(text: str, colour: str | None = None) -> None:
    for line in harmless(text).splitlines():
        click.secho(f"     {line}", fg=colour)
