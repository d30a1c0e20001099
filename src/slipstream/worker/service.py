"""A worker process. A scheduler starts it; it outlives that scheduler for as long as it has tasks running."""

import asyncio
import gc
import os
import signal
import socket
from contextlib import suppress

from msgspec import msgpack

from slipstream.actions.site import Site
from slipstream.model.children import WORKER_MARK
from slipstream.model.jobs import Acknowledge, Hello, Outcome, Report, Stop, ToWorker
from slipstream.model.notices import Notice, WorkerLeft
from slipstream.model.settings import Settings
from slipstream.store import inbox
from slipstream.store.database import StorageError
from slipstream.worker import address
from slipstream.worker.channel import Channel
from slipstream.worker.supervisor import Supervisor

_DECODER = msgpack.Decoder(ToWorker)
_RETRY_SECONDS = 1.0


class Worker:
    def __init__(self, site: Site, name: str, listener: socket.socket) -> None:
        self._site, self._name, self._listener = site, name, listener
        self._loop = asyncio.get_running_loop()
        self._supervisor = Supervisor(site, self._report)
        self._scheduler: Channel | None = None
        self._unacknowledged: dict[str, Outcome] = {}
        self._done = asyncio.Event()

    async def serve(self) -> None:
        self._accept()  # the scheduler that started it has connected already
        self._loop.add_reader(self._listener, self._accept)
        # A service manager signals every process of a unit. Tasks get that signal too, and their ends are recorded.
        self._loop.add_signal_handler(signal.SIGTERM, lambda: None)
        await self._done.wait()
        self._leave()

    def _leave(self) -> None:
        self._supervisor.close()
        address.forget(self._site.run_folder, self._name)

    def _accept(self) -> None:
        if self._done.is_set():
            return
        if self._scheduler:
            self._scheduler.close()
            self._supervisor.triggers.stop_all()
        self._scheduler = Channel(self._listener.accept()[0], _DECODER, self._obey, self._lose_scheduler)
        self._scheduler.send(Hello([*self._supervisor.attempts, *self._unacknowledged]))
        for outcome in self._unacknowledged.values():
            self._scheduler.send(outcome)

    def _obey(self, message: ToWorker) -> None:
        if isinstance(message, Acknowledge):
            for job_id in message.ids:
                self._unacknowledged.pop(job_id, None)
            if message.moves:
                self._supervisor.moved(message.moves)
        elif isinstance(message, Stop):
            self._supervisor.stop(message)
        else:
            self._supervisor.start(message)

    def _report(self, report: Report) -> None:
        if isinstance(report, Outcome):
            self._unacknowledged[report.id] = report
        if self._scheduler:
            self._scheduler.send(report)
        else:
            self._leave_reports()

    def _lose_scheduler(self) -> None:
        self._scheduler = None
        self._supervisor.triggers.stop_all()  # the next scheduler starts them again
        self._leave_reports()

    def _leave_reports(self) -> None:
        """With no scheduler to tell, put outcomes in its inbox; and with nothing more to wait for, go."""
        if self._scheduler or self._done.is_set():
            return
        leaving = not self._supervisor.attempts
        notices: list[Notice] = [*self._unacknowledged.values(), *[WorkerLeft(self._name)] * leaving]
        try:
            with suppress(FileNotFoundError):  # the home folder has been deleted
                if notices and self._site.db.exists():
                    with self._site.action() as tx:
                        inbox.post(tx, *notices)
        except (StorageError, OSError):
            self._loop.call_later(_RETRY_SECONDS, self._leave_reports)
            return
        self._unacknowledged.clear()
        if leaving:
            self._done.set()


class _Triggerer(Worker):
    """It is given only triggers, and stays when its scheduler goes."""

    async def serve(self) -> None:
        self._loop.add_reader(self._listener, self._accept)
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, self._done.set)
        await self._done.wait()
        self._leave()

    def _leave_reports(self) -> None:
        pass


async def serve_scheduler(name: str, listener: int) -> None:
    os.environ[WORKER_MARK] = f"{name}:{os.getsid(0)}"
    worker = Worker(Site(Settings()), name, socket.socket(fileno=listener))
    gc.freeze()
    await worker.serve()


async def serve_as_triggerer(site: Site) -> None:
    address.forget(site.run_folder, address.TRIGGERER)
    with address.listen(site.run_folder, address.TRIGGERER) as listener:
        await _Triggerer(site, address.TRIGGERER, listener).serve()
