"""Commands that run until they are stopped."""

import logging
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import click

from slipstream import __version__
from slipstream.actions.cluster import uses_celery
from slipstream.actions.site import Site
from slipstream.cli import options
from slipstream.cli.json_logs import JsonFormatter
from slipstream.cli.output import harmless
from slipstream.cli.session import use_dags_folder
from slipstream.model.settings import Settings
from slipstream.scheduler.service import Scheduler
from slipstream.web import server

log = logging.getLogger(__name__)

_FOLDER = click.Path(exists=True, path_type=Path)
_COLOURS = {logging.WARNING: "yellow", logging.ERROR: "red"}


class _Console(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        stamp, text = self.formatTime(record, "%Y-%m-%d %H:%M:%S"), harmless(super().format(record).strip())
        if not sys.stdout.isatty():
            return f"{stamp} {record.levelname:<7} {text}"
        return f"{click.style(stamp[11:], dim=True)} {click.style(text, fg=_COLOURS.get(record.levelno))}"


def log_to_console(level: int = logging.INFO, file: Path | None = None) -> None:
    handler = logging.FileHandler(file, encoding="utf-8") if file else logging.StreamHandler(sys.stdout)
    handler.setFormatter(JsonFormatter() if Settings().boolean("logging", "json_logs") else _Console())
    logging.getLogger("slipstream").addHandler(handler)
    logging.getLogger("slipstream").setLevel(level)


@click.command()
@click.argument("dags_folder", required=False, type=_FOLDER)
def standalone(dags_folder: Path | None) -> None:
    """Run the scheduler and the web UI, with no set-up.

    DAGS_FOLDER is $AIRFLOW_HOME/dags unless given, and AIRFLOW_HOME is ~/airflow unless set.
    """
    log_to_console()
    site = _prepare(dags_folder)
    with ExitStack() as cleanup:

        def on_start() -> None:
            cleanup.enter_context(server.alongside(site))
            _announce(site)

        Scheduler(site).run(on_start=on_start)


@click.command()
@click.option("-S", "--subdir", "dags_folder", type=_FOLDER, help="The DAG folder.")
@click.option("-l", "--log-file", type=click.Path(dir_okay=False, path_type=Path), help="Log to this file.")
@click.option("--pid", type=click.Path(dir_okay=False, path_type=Path), help="Write the process id to this file.")
@options.ignored("-s", "--skip-serve-logs")
@options.ignored("-p", "--do-pickle")
@options.refused("-D", "--daemon", why="Run it under a service manager such as systemd.")
@options.refused("-n", "--num-runs", why="The scheduler follows events, and has no loops to count.", flag=False)
def scheduler(dags_folder: Path | None, log_file: Path | None, pid: Path | None) -> None:
    """Run the scheduler, which also parses DAG files and runs tasks."""
    log_to_console(file=log_file)
    site = _prepare(dags_folder)

    def on_start() -> None:
        if pid:
            pid.write_text(f"{os.getpid()}\n")
        _announce(site)

    Scheduler(site).run(on_start=on_start)
    if pid:
        pid.unlink(missing_ok=True)


def _prepare(dags_folder: Path | None) -> Site:
    if dags_folder:
        use_dags_folder(dags_folder)
    site = Site.open()
    if site.settings.dags_folder == site.settings.home / "dags":
        site.settings.dags_folder.mkdir(exist_ok=True)
    return site


def _announce(site: Site) -> None:
    folder = site.settings.dags_folder
    log.info("Slipstream %s. Home: %s. Stop it with Ctrl-C.", __version__, site.settings.home)
    log.info("Watching %s for DAG files%s.", folder, "" if folder.exists() else " (it does not exist yet)")
    executor = site.settings.text("core", "executor")
    if uses_celery(site.settings):
        log.info("Tasks go to Celery workers. Start one with `slipstream celery worker`.")
    elif executor not in ("LocalExecutor", "SequentialExecutor"):
        log.warning("[core] executor is %s, which is not supported. Tasks run on this machine.", executor)
