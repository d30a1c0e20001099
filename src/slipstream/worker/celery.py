"""A worker on a machine of its own. It opens no port: jobs, outcomes and logs all go through the database."""

import asyncio
import gc
import logging
import signal
import socket
from pathlib import Path

from sqlalchemy import Connection

from slipstream.actions.site import Site
from slipstream.model.clock import utcnow
from slipstream.model.jobs import AttemptJob, Outcome, Report, Stop, new_job_id
from slipstream.model.leftovers import mark_children
from slipstream.model.notices import Claimed
from slipstream.model.states import TaskState
from slipstream.store import cluster, facts, inbox
from slipstream.store.database import StorageError
from slipstream.worker.broker import Consumer
from slipstream.worker.membership import BEAT_SECONDS, Membership
from slipstream.worker.shipping import Shipper
from slipstream.worker.supervisor import Supervisor

log = logging.getLogger(__name__)

_GATHER_SECONDS = 0.015  # while it is busy, so that one commit serves several tasks


class CeleryWorker:
    def __init__(self, site: Site, queues: tuple[str, ...], slots: int) -> None:
        self._site, self._queues, self._slots = site, queues, slots
        self._name = new_job_id(utcnow())
        self._outcomes: list[Outcome] = []
        self._hints: list[str] = []
        self._unconfirmed: list[AttemptJob] = []  # claimed in a transaction that may or may not have been committed
        self._schedulers_folder: Path | None = None
        self._wake = asyncio.Event()
        self._draining = self._failing = False

    async def serve(self) -> None:
        """Until SIGTERM or SIGINT, and then until its tasks have ended. A second signal stops them."""
        site, loop = self._site, asyncio.get_running_loop()
        mark_children(self._name)
        self._consumer = Consumer(site.settings, self._queues, lambda id: loop.call_soon_threadsafe(self._hint, id), 4)
        self._supervisor = Supervisor(site, self._report)
        self._membership = Membership(site, self._name, self._supervisor, self._queues, self._slots)
        self._shipper = Shipper(site, through_database=True)
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._drain)
        gc.freeze()
        next_round = 0.0
        while not (self._draining and self._is_idle):
            self._wake.clear()
            began = loop.time()
            if whole := began >= next_round:
                next_round = began + BEAT_SECONDS
            self._try_exchange(whole=whole)
            (self._consumer.wanted.set if self._room > len(self._hints) else self._consumer.wanted.clear)()
            timer = loop.call_at(next_round, self._wake.set)
            if not (self._draining and self._is_idle):
                await self._wake.wait()
            timer.cancel()
            pause = BEAT_SECONDS if self._failing else _GATHER_SECONDS if len(self._supervisor.attempts) > 1 else 0
            await asyncio.sleep(began + pause - loop.time())
        self._leave()

    @property
    def _room(self) -> int:
        return 0 if self._draining else self._slots - len(self._supervisor.attempts)

    @property
    def _is_idle(self) -> bool:
        return not (self._supervisor.attempts or self._outcomes or self._unconfirmed or self._shipper.is_behind)

    def _hint(self, job_id: str) -> None:
        self._hints.append(job_id)
        if self._room <= len(self._hints):
            self._consumer.wanted.clear()
        if self._room > 0:
            self._wake.set()

    def _report(self, report: Report) -> None:
        assert isinstance(report, Outcome)
        self._outcomes.append(report)
        self._shipper.end(report.id, complete=report.wait is None)
        self._wake.set()

    def _drain(self) -> None:
        for job_id in list(self._supervisor.attempts) if self._draining else ():
            self._supervisor.stop(Stop(job_id, "Its worker was told to stop at once.", TaskState.FAILED))
        self._draining = True
        self._consumer.close()
        log.info("Taking no more tasks. Still running: %d. Another signal stops them.", len(self._supervisor.attempts))
        self._wake.set()

    def _try_exchange(self, *, whole: bool) -> None:
        try:
            self._exchange(whole=whole)
            self._failing = False
        except (StorageError, OSError) as error:
            if not self._failing:
                log.error("%s Nothing is lost; trying again.", error)
            self._failing = True

    def _exchange(self, *, whole: bool) -> None:
        """One commit: report, claim, and send logs. With `whole`, also what needs doing only now and then."""
        with self._site.action() as tx:
            self._membership.beat(tx)
            jobs = self._confirmed(tx)
            room = max(self._room - len(jobs), 0)
            hinted = self._hints[:room]
            found = cluster.oldest_offers(tx, self._queues, room) if room and (whole or self._outcomes) else []
            new = cluster.claim(tx, list(dict.fromkeys([*hinted, *found]))[:room], self._name)
            self._unconfirmed = jobs = [*jobs, *new]
            inbox.post(tx, *self._outcomes, *(Claimed(job.id, self._name) for job in new))
            self._shipper.ship(tx)
            stops = self._membership.superseded(tx) if whole else []
            if whole or self._schedulers_folder is None:
                folder = facts.get(tx, "dags_folder")
                self._schedulers_folder = Path(folder) if folder else None
        self._outcomes.clear()
        del self._hints[: len(hinted)]
        self._shipper.shipped()
        for stop in stops:
            self._supervisor.stop(stop)
        if self._membership.renewed():
            self._unconfirmed = []
            for job in jobs:
                self._start(job)
        if self._unconfirmed or self._shipper.is_behind or (self._hints and self._room > 0):
            self._wake.set()

    def _confirmed(self, tx: Connection) -> list[AttemptJob]:
        return [job for job in self._unconfirmed if cluster.is_claimed_by(tx, job, self._name)]

    def _start(self, job: AttemptJob) -> None:
        theirs, here = Path(job.fileloc), self._site.settings.dags_folder
        if self._schedulers_folder and theirs.is_relative_to(self._schedulers_folder):
            job.fileloc = str(here / theirs.relative_to(self._schedulers_folder))
        self._shipper.follow(job)
        if Path(job.fileloc).exists():
            self._supervisor.start(job)
            return
        reason = f"The worker on {socket.gethostname()} has no copy of the DAG's file: {job.fileloc} is missing."
        log.error("%s", reason)
        self._supervisor.refuse(job, reason)

    def _leave(self) -> None:
        self._supervisor.close()
        self._shipper.close()
        with self._site.action() as tx:
            self._membership.leave(tx)
