"""`slipstream webserver`, which Airflow 3 calls `api-server`."""

import os
from pathlib import Path

import click

from slipstream.actions.site import Site
from slipstream.cli import options
from slipstream.cli.services import log_to_console
from slipstream.web import server

_FILE = click.Path(exists=True, dir_okay=False)


@click.command()
@click.option("-p", "--port", type=click.IntRange(0, 65535), help="8080 unless set; 0 picks a free one.")
@click.option("-H", "--hostname", "--host", "host", help="The address to listen on: 127.0.0.1 unless set.")
@click.option("--ssl-cert", type=_FILE, help="Serve HTTPS with this certificate.")
@click.option("--ssl-key", type=_FILE, help="The certificate's key.")
@click.option("-l", "--log-file", type=click.Path(dir_okay=False, path_type=Path), help="Log to this file.")
@click.option("--pid", type=click.Path(dir_okay=False, path_type=Path), help="Write the process id to this file.")
@options.ignored("-w", "--workers", flag=False)
@options.ignored("-t", "--worker-timeout", flag=False)
@options.ignored("--proxy-headers")
@options.refused("-D", "--daemon", why="Run it under a service manager such as systemd.")
def webserver(
    port: int | None,
    host: str | None,
    ssl_cert: str | None,
    ssl_key: str | None,
    log_file: Path | None,
    pid: Path | None,
) -> None:
    """Serve the web UI and the REST API. Tasks run only while a scheduler is running too."""
    log_to_console(file=log_file)
    site = Site.open()
    site.settings.validate()
    with server.listen(site.settings, host, port) as listener:
        if pid:
            pid.write_text(f"{os.getpid()}\n")
        try:
            server.serve(site, listener, ssl_cert, ssl_key)
        finally:
            if pid:
                pid.unlink(missing_ok=True)
