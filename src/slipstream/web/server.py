"""The web server's socket and process. The scheduler imports this module, so the rest is imported only to serve."""

import errno
import gc
import logging
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from slipstream.actions.site import Site
from slipstream.model.errors import UserError
from slipstream.model.settings import Settings
from slipstream.model.startup import loading_for_good

log = logging.getLogger(__name__)

_COLLECT_EVERY_SECONDS = 5.0
_FEW_OBJECTS = 1000


def listen(settings: Settings, host: str | None = None, port: int | None = None) -> socket.socket:
    host = host or settings.text("webserver", "web_server_host")
    port = settings.integer("webserver", "web_server_port") if port is None else port
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        taken = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        problem = "another program is using that port, perhaps Airflow or another Slipstream" if taken else error
        raise UserError(
            f"The web server cannot listen on {host}:{port}: {problem}. "
            "Choose another port, as in AIRFLOW__WEBSERVER__WEB_SERVER_PORT=8081."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a response's body waits 40 ms behind its head
    return listener


def serve(site: Site, listener: socket.socket, ssl_cert: str | None = None, ssl_key: str | None = None) -> None:
    """Until SIGTERM or SIGINT."""
    with loading_for_good():
        import uvicorn

        from slipstream.web.app import create_app

    config = uvicorn.Config(
        create_app(site),
        log_config=None,
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=3,
        ssl_certfile=ssl_cert,
        ssl_keyfile=ssl_key,
    )
    config.load()
    logging.getLogger("uvicorn").handlers = logging.getLogger("slipstream").handlers
    _announce(site, listener, "https" if ssl_cert else "http")
    gc.freeze()
    gc.set_threshold(50_000)  # a large page makes thousands of objects, most of which need no collector to go away
    threading.Thread(target=_collect_garbage, daemon=True).start()
    for number in (signal.SIGTERM, signal.SIGINT):  # uvicorn raises the signal again once it has stopped
        signal.signal(number, signal.SIG_IGN)
    uvicorn.Server(config).run([listener])


@contextmanager
def alongside(site: Site) -> Iterator[None]:
    """Serve from a child that ends when this process does, however that happens. Call it before any thread starts.

    A fork takes a millisecond, and shares the libraries that are already loaded.
    """
    with listen(site.settings) as listener:
        watched_end, lifeline = os.pipe()
        site.db.close()  # a SQLite connection must not cross a fork
        sys.stdout.flush()
        gc.freeze()
        if not (child := os.fork()):
            _serve_as_child(site, listener, watched_end)
    os.close(watched_end)
    reaper = threading.Thread(target=_report_end, args=(child,), daemon=True)
    reaper.start()
    try:
        yield
    finally:
        os.close(lifeline)
        reaper.join(5)


def _serve_as_child(site: Site, listener: socket.socket, watched_end: int) -> NoReturn:
    def end_with_parent() -> None:
        os.read(watched_end, 1)
        os._exit(0)

    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        low, high = sorted((listener.fileno(), watched_end))
        for first, end in ((3, low), (low + 1, high), (high + 1, high + 64)):  # the scheduler's lock among them
            os.closerange(first, end)
        threading.Thread(target=end_with_parent, daemon=True).start()
        serve(site, listener)
        os._exit(0)
    except UserError as error:
        log.error("%s", error)
    except BaseException:
        log.exception("The web server failed.")
    os._exit(1)


def _collect_garbage() -> NoReturn:
    """Under so high a threshold, the cycles that drawing a page leaves would pile up for hours, with all its data."""
    while True:
        time.sleep(_COLLECT_EVERY_SECONDS)
        if (counts := gc.get_count())[0] > _FEW_OBJECTS or any(counts[1:]):
            gc.collect()


def _report_end(child: int) -> None:
    with suppress(ChildProcessError):
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            log.error("The web server ended (status %d). Tasks go on; start it with `slipstream webserver`.", status)


def _announce(site: Site, listener: socket.socket, scheme: str) -> None:
    from slipstream.actions import accounts

    password, file = accounts.ensure_first_user(site), accounts.first_password_file(site)
    if password:
        log.info("Log in as %s with the password %s (also kept in %s).", accounts.FIRST_USER, password, file)
    elif file.exists():
        log.info("Log in as %s with the password in %s.", accounts.FIRST_USER, file)
    host, port = listener.getsockname()[:2]
    log.info("The web UI is at %s://%s:%d", scheme, f"[{host}]" if ":" in host else host, port)
