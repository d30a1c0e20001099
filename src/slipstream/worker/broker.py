"""Celery's brokers, through its messaging library. A message is the id of a job, and only says that there is work.

The database decides who runs a job, and workers also look there each second. So a message that is lost, late or
repeated, or a broker that is down, costs time and nothing else.
"""

import logging
import queue
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from slipstream.model.errors import UserError
from slipstream.model.masking import Sensitivity
from slipstream.model.settings import Settings

log = logging.getLogger(__name__)

_RETRY_SECONDS = 1.0
_TIMEOUT_SECONDS = 3.0
_LONGEST_ID = 64


class _Client:
    def __init__(self, settings: Settings, name: str) -> None:
        try:
            import kombu
        except ImportError:
            raise UserError("CeleryExecutor needs Celery's messaging library: pip install 'kombu[redis]'") from None
        self._kombu, self._url = kombu, settings.text("celery", "broker_url")
        self._shown = Sensitivity(settings).hide_in_setting("broker_url", self._url)
        try:
            self._connect().transport  # noqa: B018 (it refuses a kind of broker that it does not know)
        except (KeyError, ValueError, ImportError) as error:
            raise UserError(f"The setting [celery] broker_url, {self._shown}, cannot be used: {error}") from None
        self._stop, self._down = threading.Event(), False
        self._thread = threading.Thread(target=self._keep_going, name=name, daemon=True)

    def close(self) -> None:
        self._stop.set()

    def _work(self, connection: Any) -> None:
        raise NotImplementedError

    def _connect(self) -> Any:
        options = {
            "max_retries": 0,
            "socket_timeout": 10 * _TIMEOUT_SECONDS,
            "socket_connect_timeout": _TIMEOUT_SECONDS,
        }
        return self._kombu.Connection(self._url, connect_timeout=_TIMEOUT_SECONDS, transport_options=options)

    def _queue(self, name: str) -> Any:
        """Under a name of our own, so that an Airflow on the same broker neither gets our messages nor loses any."""
        return self._kombu.Queue(f"slipstream.{name}", routing_key=f"slipstream.{name}")

    def _keep_going(self) -> None:
        while not self._stop.is_set():
            connection = self._connect()
            try:
                connection.connect()
                if self._down:
                    log.info("The broker is back.")
                self._down = False
                self._work(connection)
            except Exception as error:  # each kind of broker has errors of its own
                if not self._down:
                    log.warning("The broker %s cannot be reached (%s). Tasks start more slowly.", self._shown, error)
                self._down = True
                self._stop.wait(_RETRY_SECONDS)
            finally:
                with suppress(Exception):
                    connection.collect()


class Publisher(_Client):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, "publisher")
        self._outgoing: queue.SimpleQueue[tuple[str, str]] = queue.SimpleQueue()
        self._thread.start()

    def publish(self, queue_name: str, job_id: str) -> None:
        if not self._down:
            self._outgoing.put((queue_name, job_id))

    def _work(self, connection: Any) -> None:
        producer = self._kombu.Producer(connection)
        while not self._stop.is_set():
            with suppress(queue.Empty):
                name, job_id = self._outgoing.get(timeout=_RETRY_SECONDS)
                target = self._queue(name)
                producer.publish(job_id, routing_key=target.name, declare=[target], delivery_mode=1)


class Consumer(_Client):
    def __init__(self, settings: Settings, queues: Iterable[str], deliver: Callable[[str], object], ahead: int) -> None:
        """It takes messages only while `wanted` is set, and at most `ahead` before then."""
        super().__init__(settings, "consumer")
        self.wanted = threading.Event()
        self._queues, self._deliver, self._ahead = list(queues), deliver, ahead
        self._thread.start()

    def _work(self, connection: Any) -> None:
        queues = [self._queue(name) for name in self._queues]
        with self._kombu.Consumer(connection, queues, on_message=self._take, prefetch_count=self._ahead):
            while not self._stop.is_set():
                if self.wanted.wait(_RETRY_SECONDS):
                    with suppress(TimeoutError):
                        connection.drain_events(timeout=_RETRY_SECONDS)

    def _take(self, message: Any) -> None:
        """The body is never deserialised, whatever it claims to be."""
        body = message.body if isinstance(message.body, str) else bytes(message.body).decode(errors="replace")
        message.ack()
        if len(body) <= _LONGEST_ID and body.isascii() and body.isprintable() and not self._stop.is_set():
            self._deliver(body)
