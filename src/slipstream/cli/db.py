"""`slipstream db`."""

import click

from slipstream.actions.site import Site
from slipstream.cli import options
from slipstream.cli.output import confirm
from slipstream.model.errors import UserError
from slipstream.model.settings import Settings
from slipstream.store.migrate import is_current


@click.group()
def db() -> None:
    """Create, check or reset the database. Every other command creates and migrates it when it has to."""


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
@options.ignored("--retry", flag=False)
@options.ignored("--retry-delay", flag=False)
def check() -> None:
    """Exit 0 if the database can be read and is up to date."""
    site = Site(Settings())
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
