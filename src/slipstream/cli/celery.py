"""`slipstream celery`."""

import asyncio
import logging
import os
import signal
import socket
from pathlib import Path

import click
import psutil

from slipstream.actions.cluster import require_shared_database
from slipstream.actions.site import Site
from slipstream.cli import options
from slipstream.cli.output import count, show
from slipstream.cli.services import log_to_console
from slipstream.model.clock import utcnow
from slipstream.model.errors import UserError
from slipstream.model.sizes import check_name
from slipstream.store import cluster
from slipstream.worker.celery import CeleryWorker

log = logging.getLogger(__name__)

_PID_FILE = click.Path(dir_okay=False, path_type=Path)


@click.group()
def celery() -> None:
    """Run tasks on this machine, for a scheduler whose [core] executor is CeleryExecutor."""


@celery.command()
@click.option("-q", "--queues", help="With commas between; [operators] default_queue unless given.")
@click.option("-c", "--concurrency", type=click.IntRange(1, 10_000), help="[celery] worker_concurrency unless given.")
@click.option("--pid", type=_PID_FILE, help="Write the process id to this file.")
@click.option("-l", "--log-file", type=_PID_FILE, help="Log to this file.")
@options.ignored("-s", "--skip-serve-logs")
@options.ignored("--without-mingle")
@options.ignored("--without-gossip")
@options.ignored("-H", "--celery-hostname", flag=False)
@options.refused("-a", "--autoscale", why="An idle slot costs nothing, so give the most as --concurrency.", flag=False)
@options.refused("-D", "--daemon", why="Run it under a service manager such as systemd.")
def worker(queues: str | None, concurrency: int | None, pid: Path | None, log_file: Path | None) -> None:
    """Take tasks from the queues, and run them. On SIGTERM it takes no more, and exits when those have ended."""
    log_to_console(file=log_file)
    site = Site.open()
    site.settings.validate()
    require_shared_database(site.db)
    names = tuple(name.strip() for name in (queues or site.settings.text("operators", "default_queue")).split(","))
    for name in names:
        check_name("name of a queue", name)
    slots = concurrency or site.settings.integer("celery", "worker_concurrency")
    if pid:
        pid.write_text(f"{os.getpid()}\n")
    log.info(
        "Serving %s with %s, from the DAG files in %s.",
        ", ".join(names),
        count(slots, "slot"),
        site.settings.dags_folder,
    )
    asyncio.run(CeleryWorker(site, names, slots).serve())
    if pid:
        pid.unlink(missing_ok=True)


@celery.command("list-workers")
@options.output
def list_workers(form: str) -> None:
    """List the workers that are alive."""
    with Site.open().db.read() as tx:
        found = cluster.celery_workers(tx, utcnow())
    fields = ("id", "host", "pid", "queues", "slots", "seen_at")
    show([{name: getattr(each, name) for name in fields} for each in found], form, empty="No worker is running.")


@celery.command()
@click.option(
    "--pid", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Only the worker in this file."
)
def stop(pid: Path | None) -> None:
    """Tell the workers on this machine to take no more tasks, and to exit when theirs have ended."""
    with Site.open().db.read() as tx:
        here = {each.pid for each in cluster.celery_workers(tx, utcnow()) if each.host == socket.gethostname()}
    wanted = [each for each in here if (pid is None or pid.read_text().strip() == str(each)) and _is_worker(each)]
    if not wanted:
        raise UserError("No such worker is running on this machine.")
    for each in wanted:
        os.kill(each, signal.SIGTERM)
    click.echo(f"Told {count(len(wanted), 'worker')} to stop.")


def _is_worker(pid: int) -> bool:
    """Its id may have gone to another process in the seconds since it was last seen."""
    try:
        return {"celery", "worker"} <= set(psutil.Process(pid).cmdline())
    except psutil.Error:
        return False
