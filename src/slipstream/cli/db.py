"""`slipstream db`."""

import sys
import time
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path

import click

from slipstream.actions import cleaning, moving
from slipstream.actions.lookup import find_dag
from slipstream.actions.site import Site
from slipstream.cli import options
from slipstream.cli.output import confirm, count, note, progress
from slipstream.model.clock import utcnow
from slipstream.model.errors import NotFoundError, UserError
from slipstream.model.settings import Settings
from slipstream.store.database import StorageError, database_at
from slipstream.store.expiry import Scope
from slipstream.store.migrate import is_current

_OTHER_NAMES = {"dataset_event": "asset_event"}
# Airflow's tables that have no counterpart here, or whose rows go with their runs.
_NOTHING_TO_CLEAN = {
    *("_xcom_archive", "callback", "callback_request", "celery_taskmeta", "celery_tasksetmeta", "dag", "deadline"),
    *("connection_test_request", "import_error", "job", "partitioned_asset_key_log", "revoked_token", "session"),
    *("sla_miss", "task_fail", "task_instance_history", "task_reschedule", "task_state_store", "trigger"),
}


@click.group()
def db() -> None:
    """Look after the database. Every other command creates and migrates it when it has to."""


@db.command()
@options.ignored("-m", "--use-migration-files")
@options.ignored("--no-reserialize-dags")
def migrate() -> None:
    """Create the database, or bring it up to date."""
    site = Site(Settings())
    site.migrate()
    click.echo(f"{site.db.name} is up to date.")


db.add_command(migrate, "init")
db.add_command(migrate, "upgrade")


@db.command()
@click.option("--retry", type=click.IntRange(0), default=0, help="How often to try again if it cannot be reached.")
@click.option("--retry-delay", type=click.FloatRange(0, 3600), default=1, help="Seconds between tries.")
def check(retry: int, retry_delay: float) -> None:
    """Exit 0 if the database can be read and is up to date."""
    site = Site(Settings())
    for _ in range(retry):
        try:
            site.db.exists()
            break
        except StorageError as error:
            note(f"{error} Trying again.")
            time.sleep(retry_delay)
    if not is_current(site.db):
        raise UserError(f"{site.db.name} is missing or out of date. Run `slipstream db migrate`.")
    click.echo(f"{site.db.name} is up to date.")


@db.command()
@options.yes
@click.option("-s", "--skip-init", is_flag=True, help="Leave the database without tables.")
@options.ignored("-m", "--use-migration-files")
def reset(yes: bool, skip_init: bool) -> None:
    """Delete all history, Variables, Connections and pools. Log files stay."""
    site = Site(Settings())
    confirm(f"Delete all history, Variables, Connections and pools in {site.db.name}?", yes=yes)
    site.reset()
    if not skip_init:
        site.migrate()
    click.echo(f"{site.db.name} is empty.")


def _names(text: str) -> list[str]:
    if names := [name for part in text.split(",") if (name := part.strip())]:
        return names
    raise ValueError("it names nothing")  # an unset shell variable must not come to mean everything


@db.command()
@click.option(
    "--clean-before-timestamp", "before", type=options.date, required=True, help="Delete what ended before this."
)
@click.option("-t", "--tables", type=_names, metavar="NAMES", help=f"Only some of: {', '.join(cleaning.KINDS)}.")
@click.option("--dag-ids", type=_names, metavar="IDS", help="Only these DAGs, with commas between.")
@click.option("--exclude-dag-ids", type=_names, metavar="IDS", help="Not these DAGs.")
@click.option("--batch-size", type=click.IntRange(1), default=cleaning.BATCH_SIZE, help="Rows for each transaction.")
@click.option("--dry-run", is_flag=True, help="Count, and delete nothing.")
@options.yes
@options.ignored("--skip-archive")
@options.ignored("--error-on-cleanup-failure")
@options.refused("--asset-ids", why="Choose events by their DAGs, with --dag-ids.", flag=False)
def clean(
    before: datetime,
    tables: list[str] | None,
    dag_ids: list[str] | None,
    exclude_dag_ids: list[str] | None,
    batch_size: int,
    dry_run: bool,
    yes: bool,
) -> None:
    """Delete old runs, their logs and other history, for good: nothing is archived.

    What scheduling still needs stays. The scheduler may run meanwhile.
    """
    kinds = {_OTHER_NAMES.get(name, name) for name in tables or cleaning.KINDS}
    for name in sorted(kinds.difference(cleaning.KINDS)):
        if name not in _NOTHING_TO_CLEAN:
            raise NotFoundError("table", name, cleaning.KINDS)
        note(f"Slipstream has nothing to clean under the name {name}.")
    site, now = Site.open(), utcnow()
    scope = Scope(min(before, now), dag_ids or (), exclude_dag_ids or ())
    with site.db.read() as tx:
        for dag_id in (*scope.only_dags, *scope.except_dags):  # or a slip in a name would delete what was to be spared
            find_dag(tx, dag_id)
    if not dry_run:
        confirm(f"Delete the history before {scope.before.isoformat()} in {site.db.name} for good?", yes=yes)
    work = cleaning.Cleaning(site, scope, now, kinds, batch_size=batch_size, dry_run=dry_run)
    noted_at = time.monotonic()
    for _ in work.steps():
        if time.monotonic() - noted_at > 5:
            note(f"So far: {work.summary or 'nothing'}.")
            noted_at = time.monotonic()
    click.echo(f"{'Would delete' if dry_run else 'Deleted'}: {work.summary or 'nothing'}.")


@db.command()
@click.argument("url")
def copy(url: str) -> None:
    """Copy this SQLite installation to an empty PostgreSQL or MySQL database. Stop Slipstream first.

    With - for URL it is read from standard input, which keeps its password out of the list of processes.
    """
    site = Site(Settings())
    text = sys.stdin.readline().strip() if url == "-" else url
    with closing(database_at(text, site.settings.home, "The target")) as target:
        rows = moving.copy_to_server(site, target, partial(progress, "Rows copied"))
    click.echo(f"Copied {count(rows, 'row')} to {target.name}. {site.db.name} is unchanged.")
    click.echo("To use the copy, set [database] sql_alchemy_conn to its URL, and start Slipstream again.")
    if site.cipher.key_file.exists():
        click.echo(
            f"Variables and Connections are encrypted under {site.cipher.key_file}, which is not in the database. "
            "Keep that file, and copy it to the home folder of every other machine."
        )
    if site.cipher.is_configured:
        click.echo("Every machine needs the same [core] fernet_key as this one.")


@db.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--without-key", is_flag=True, help="Leave out the key to Variables and Connections.")
def backup(folder: Path, without_key: bool) -> None:
    """Copy the SQLite database and its key to a new FOLDER. Slipstream may run meanwhile."""
    site = Site(Settings())
    moving.back_up(site, folder, with_key=not without_key)
    click.echo(f"Backed up {site.db.name} to {folder}: {', '.join(sorted(path.name for path in folder.iterdir()))}.")
    if site.cipher.is_configured:
        click.echo("To restore Variables and Connections you also need [core] fernet_key, which is not in the backup.")
    if without_key and site.cipher.key_file.exists():
        click.echo(f"To restore Variables and Connections you also need {site.cipher.key_file}.")
