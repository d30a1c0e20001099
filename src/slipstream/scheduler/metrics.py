"""Prometheus metrics and a health route."""

import json
import logging
import socket
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, MetricsHandler, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from slipstream.actions.site import Site
from slipstream.model.errors import UserError
from slipstream.model.records import AttemptRecord, RunRecord
from slipstream.scheduler.monitor import Monitor
from slipstream.store import gauges, overview, pools
from slipstream.store.database import StorageError

log = logging.getLogger(__name__)

_STALLED_SECONDS = 30  # even an idle scheduler takes a step every few seconds
_WORK_BUCKETS = (0.1, 1, 10, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)
_STEP_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10)


class Metrics(Monitor):
    def __init__(self, site: Site) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_Stored(site))
        self._leader = Gauge("slipstream_scheduler_leader", "1 while this scheduler leads.", registry=registry)
        self._steps = Histogram(
            "slipstream_scheduler_step_seconds", "Time to decide and commit.", buckets=_STEP_BUCKETS, registry=registry
        )
        self._errors = Counter("slipstream_database_errors", "Failures to use the database.", registry=registry)
        self._tries = _Endings("slipstream_task_tries", "tries of tasks", registry)
        self._runs = _Endings("slipstream_runs", "runs", registry)
        self._status, self._heard_at = "starting", time.monotonic()

    def stepped(self, seconds: float, ended_attempts: Sequence[AttemptRecord], ended_runs: Sequence[RunRecord]) -> None:
        self._steps.observe(seconds)
        self._tries.record(ended_attempts)
        self._runs.record(ended_runs)
        self._note("leading")

    def stood_by(self) -> None:
        self._note("standing by")

    def failed(self) -> None:
        self._errors.inc()
        self._note("no database")

    @property
    def status(self) -> str:
        return "stalled" if time.monotonic() - self._heard_at > _STALLED_SECONDS else self._status

    def _note(self, status: str) -> None:
        self._status, self._heard_at = status, time.monotonic()
        self._leader.set(status == "leading")


class _Endings:
    """Durations have no label for the DAG, since a histogram is a dozen series for each value of a label."""

    def __init__(self, name: str, what: str, registry: CollectorRegistry) -> None:
        self._count = Counter(f"{name}_ended", f"The {what} that have ended.", ["dag_id", "state"], registry=registry)
        self._seconds = Histogram(f"{name}_seconds", f"How long {what} took.", buckets=_WORK_BUCKETS, registry=registry)

    def record(self, records: Sequence[AttemptRecord | RunRecord]) -> None:
        for each in records:
            self._count.labels(each.dag_id, each.state).inc()
            if each.started_at and each.ended_at:
                self._seconds.observe((each.ended_at - each.started_at).total_seconds())


class _Stored(Collector):
    """Read for each scrape, so every scheduler of a cluster gives the same numbers."""

    def __init__(self, site: Site) -> None:
        self._site = site

    def collect(self) -> list[GaugeMetricFamily]:
        try:
            found = self._read()
        except StorageError:
            found = []
        return [*found, GaugeMetricFamily("slipstream_database_up", "1 if the database can be read.", int(bool(found)))]

    def _read(self) -> list[GaugeMetricFamily]:
        with self._site.db.read() as tx:
            slots = {pool.name: pool.slots for pool in pools.every(tx)}
            used = dict.fromkeys(slots, 0) | overview.running_slots(tx)
            return [
                _by("state", "slipstream_dags", "DAGs.", gauges.dags(tx)),
                _by("state", "slipstream_runs", "Runs that have not ended.", gauges.unfinished_runs(tx)),
                _by("state", "slipstream_tasks", "Task instances that are under way.", gauges.unfinished_tasks(tx)),
                _by("pool", "slipstream_pool_slots", "The size of a pool; -1 is no limit.", slots),
                _by("pool", "slipstream_pool_slots_used", "The slots that started tries hold.", used),
                GaugeMetricFamily("slipstream_import_errors", "DAG files with errors.", gauges.import_errors(tx)),
            ]


def _by(label: str, name: str, description: str, values: Mapping[str, int]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, description, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


@contextmanager
def serving(metrics: Metrics, host: str, port: int) -> Iterator[None]:
    class Handler(MetricsHandler):
        registry, timeout = metrics.registry, 10

        def do_GET(self) -> None:
            match urlsplit(self.path).path:
                case "/metrics":
                    super().do_GET()
                case "/health":
                    healthy = (status := metrics.status) in ("leading", "standing by")
                    self.send_response(HTTPStatus.OK if healthy else HTTPStatus.SERVICE_UNAVAILABLE)
                    self.send_header("Content-Type", "application/json")
                    self.end_headers()
                    self.wfile.write(json.dumps({"status": status}).encode())
                case _:
                    self.send_error(HTTPStatus.NOT_FOUND, "There are /metrics and /health.")

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

    try:
        server = Server((host, port), Handler)
    except (OSError, OverflowError) as error:
        raise UserError(
            f"Cannot serve metrics on {host}:{port}: {error}. See [slipstream] metrics_port and metrics_host."
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        log.info("Serving /metrics and /health on %s:%d.", host, port)
        try:
            yield
        finally:
            server.shutdown()
