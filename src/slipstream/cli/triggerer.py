"""`slipstream triggerer`."""

import asyncio
import os

import click

from slipstream.actions.site import Site
from slipstream.cli import options, session
from slipstream.worker.service import serve_as_triggerer


@click.command()
@options.ignored("-s", "--skip-serve-logs")
@options.ignored("--capacity", flag=False)
@options.refused("-D", "--daemon", why="Run it under a service manager such as systemd.")
def triggerer() -> None:
    """Run the triggers of deferred tasks here. Without this command, the scheduler runs them itself."""
    site = Site.open()
    role = site.claim_role("triggerer")
    session.use_dags_folder(site.dags_folder)
    click.echo(f"Running the triggers of {site.db.name}. Stop it with Ctrl-C.")
    asyncio.run(serve_as_triggerer(site))
    os.close(role)
