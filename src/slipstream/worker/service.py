"""A worker process. A scheduler starts it; it outlives that scheduler for as long as it has tasks running."""

import asyncio
import gc
import signal
import socket

from msgspec import msgpack

from slipstream.actions.cluster import uses_celery
from slipstream.actions.site import Site
from slipstream.model.jobs import Acknowledge, Hello, Outcome, Report, Stop, ToWorker
from slipstream.model.leftovers import mark_children
from slipstream.model.notices import Inventory, Notice
from slipstream.model.settings import Settings
from slipstream.store import cluster, inbox
from slipstream.store.database import StorageError
from slipstream.worker import address
from slipstream.worker.channel import Channel
from slipstream.worker.membership import BEAT_SECONDS, Membership
from slipstream.worker.shipping import Shipper
from slipstream.worker.supervisor import Supervisor

_DECODER = msgpack.Decoder(ToWorker)


class Worker:
    _stays = False  # when it has no scheduler

    def __init__(self, site: Site, name: str, listener: socket.socket, started_by: str = "") -> None:
        """`started_by` is its scheduler's name as the holder of the lease, if there is a lease."""
        self._site, self._name, self._listener, self._started_by = site, name, listener, started_by
        self._loop = asyncio.get_running_loop()
        self._supervisor = Supervisor(site, self._report)
        self._membership = Membership(site, name, self._supervisor) if started_by else None
        settings = site.settings
        ships = site.db.is_shared and (settings.boolean("slipstream", "ship_logs") or uses_celery(settings))
        self._shipper, self._ships = Shipper(site, through_database=ships), ships
        self._scheduler: Channel | None = None
        self._unacknowledged: dict[str, Outcome] = {}
        self._owes_inventory = False
        self._done = asyncio.Event()

    async def serve(self) -> None:
        self._accept()  # the scheduler that started it has connected already
        self._loop.add_reader(self._listener, self._accept)
        # A service manager signals every process of a unit. Tasks get that signal too, and their ends are recorded.
        self._loop.add_signal_handler(signal.SIGTERM, lambda: None)
        self._tick()
        await self._done.wait()
        self._leave()

    def _leave(self) -> None:
        self._supervisor.close()
        self._shipper.close()
        address.forget(self._site.run_folder, self._name)

    def _accept(self) -> None:
        if self._done.is_set():
            return
        if self._scheduler:
            self._scheduler.close()
            self._supervisor.triggers.stop_all()
            self._started_by = ""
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
            if message.id not in self._supervisor.attempts:
                self._shipper.end(message.id, complete=False)
            self._supervisor.stop(message)
        else:
            self._shipper.follow(message)
            self._supervisor.start(message)

    def _report(self, report: Report) -> None:
        if isinstance(report, Outcome):
            self._unacknowledged[report.id] = report
            self._shipper.end(report.id, complete=report.wait is None)
        if self._scheduler:
            self._scheduler.send(report)
        else:
            self._loop.call_soon(self._keep_up)

    def _lose_scheduler(self) -> None:
        self._scheduler, self._started_by, self._owes_inventory = None, "", True
        self._supervisor.triggers.stop_all()  # the next scheduler starts them again
        self._keep_up()

    def _tick(self) -> None:
        self._keep_up()
        self._loop.call_later(BEAT_SECONDS, self._tick)

    def _keep_up(self) -> None:
        """Renew the lease and send logs on. With no scheduler to tell, use its inbox; with nothing left, go."""
        alone = self._scheduler is None and not self._stays
        leaving = alone and not self._supervisor.attempts
        notices: list[Notice] = list(self._unacknowledged.values()) if alone else []
        if alone and self._owes_inventory:
            notices.append(Inventory(self._name, tuple(self._supervisor.attempts)))
        if self._done.is_set() or not (
            notices or leaving or self._membership or self._ships or self._shipper.is_behind
        ):
            return
        try:
            if self._site.db.exists():  # or else the home folder has been deleted
                self._exchange(notices, alone=alone, leaving=leaving)
        except (StorageError, OSError):
            return  # until the next tick
        if alone:
            self._unacknowledged.clear()
            self._owes_inventory = False
        if leaving and not self._shipper.is_behind:
            self._done.set()

    def _exchange(self, notices: list[Notice], *, alone: bool, leaving: bool) -> None:
        membership, stops, leader = self._membership, [], None
        with self._site.action() if notices else self._site.db.write() as tx:
            inbox.post(tx, *notices)
            self._shipper.ship(tx)
            if membership:
                (membership.leave if leaving else membership.beat)(tx)
                stops, leader = membership.superseded(tx) if alone else [], cluster.get(tx, cluster.LEADER)
        self._shipper.shipped()
        if membership and not leaving:
            membership.renewed()
        for stop in stops:
            self._supervisor.stop(stop)
        if self._scheduler and self._started_by and leader and leader.holder != self._started_by:
            self._scheduler.close()  # it is frozen, and must not hand out jobs that its successor has given to others
            self._loop.call_soon(self._lose_scheduler)


class _Triggerer(Worker):
    """It is given only triggers, and stays when its scheduler goes."""

    _stays = True

    async def serve(self) -> None:
        self._loop.add_reader(self._listener, self._accept)
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, self._done.set)
        self._tick()
        await self._done.wait()
        self._leave()


async def serve_scheduler(name: str, scheduler: str, listener: int) -> None:
    mark_children(name)
    worker = Worker(Site(Settings()), name, socket.socket(fileno=listener), scheduler)
    gc.freeze()
    await worker.serve()


async def serve_as_triggerer(site: Site) -> None:
    address.forget(site.run_folder, address.TRIGGERER)
    with address.listen(site.run_folder, address.TRIGGERER) as listener:
        await _Triggerer(site, address.TRIGGERER, listener).serve()
