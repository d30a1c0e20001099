"""`slipstream import-airflow`."""

from pathlib import Path

import click
import msgspec

from slipstream.actions import audit
from slipstream.actions.site import Site
from slipstream.cli import session
from slipstream.cli.output import count, harmless, note, progress, show
from slipstream.importing import transfer, way_back
from slipstream.model.errors import UserError
from slipstream.model.import_report import ImportReport

_COUNTED = {
    "variables": "Variable",
    "connections": "Connection",
    "pools": "pool",
    "runs": "run",
    "task_instances": "task instance",
    "xcoms": "XCom",
}


@click.command("import-airflow")
@click.argument("source", required=False)
@click.option("--database", metavar="URL", help="Airflow's database, if not the one that its settings name.")
@click.option("--logs", type=click.Path(exists=True, file_okay=False, path_type=Path), help="Airflow's log folder.")
@click.option("--dag", "patterns", multiple=True, metavar="PATTERN", help="Only these DAGs, such as 'sales_*'.")
@click.option("--no-secrets", is_flag=True, help="Leave out Variables and Connections.")
@click.option("-n", "--dry-run", is_flag=True, help="Only say what would be imported.")
@click.option("--start", is_flag=True, help="Then unpause the DAGs that are unpaused in Airflow.")
@click.option("--way-back", "going_back", is_flag=True, help="Print a script that records this site's runs in Airflow.")
@click.option("--on-behalf-of", "actor", hidden=True)
@click.option("-o", "--output", "form", type=click.Choice(["table", "json"], case_sensitive=False), default="table")
def import_airflow(
    source: str | None,
    database: str | None,
    logs: Path | None,
    patterns: tuple[str, ...],
    no_secrets: bool,
    dry_run: bool,
    start: bool,
    going_back: bool,
    actor: str | None,
    form: str,
) -> None:
    """Bring over the Variables, Connections, pools and history of an Airflow 2 or 3, which is only read.

    SOURCE is Airflow's home folder (by default $AIRFLOW_HOME), its SQLite file, or its database's URL.
    DAGs stay paused unless --start is given. Repeat it to get what has changed since.
    """
    if going_back:
        with Site.open().db.read() as tx:
            click.echo("\n".join(way_back.script(tx)))
        return
    home = None
    if source and "://" in source:
        database = source
    elif source:
        if not (home := Path(source).expanduser().absolute()).exists():
            raise UserError(f"{home} does not exist.")
        if home.is_file():
            home, database = home.parent, database or (None if home.suffix == ".cfg" else f"sqlite:///{home}")
    request = transfer.Request(home, database, logs, patterns, not no_secrets, dry_run, start)
    with progress("Task instances", 0) as update, audit.acting_as(actor or audit.actor()):
        report = transfer.import_airflow(request, session.fresh_site, update)
    if form == "json":
        click.echo(msgspec.json.encode(report).decode())
    else:
        _print(report)


def _print(report: ImportReport) -> None:
    names = (name for name in _COUNTED if not (report.dry_run and name == "xcoms"))
    amounts = ", ".join(count(report.counts.get(name, 0), _COUNTED[name]) for name in names)
    verb = "Would import" if report.dry_run else "Imported"
    click.echo(harmless(f"{verb} from Airflow {report.airflow_version} at {report.source}:\n{amounts}."))
    if unchanged := report.counts.get("unchanged_runs"):
        click.echo(f"Already up to date: {count(unchanged, 'run')}.")
    click.echo()
    words = {True: "paused", False: "on"}
    rows = [
        {
            "dag_id": dag.dag_id,
            "in Airflow": words[dag.paused_in_airflow],
            "here": words[dag.paused],
            "next run": dag.next_run,
            "problem": dag.problem,
        }
        for dag in report.dags
    ]
    show(rows, "table", empty="Airflow has no DAGs.")
    for line in report.notes:
        note(line)
    if not report.dry_run and any(dag.paused and not dag.paused_in_airflow for dag in report.dags):
        note("Nothing has been started. When Airflow's scheduler has stopped, repeat this command with --start.")
