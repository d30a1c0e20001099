"""A scheduler's time as the leader: it gathers events, commits a step for them, and then acts on it."""

import asyncio
import gc
import logging
import os
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from slipstream.actions import alerts, catalog
from slipstream.actions.site import Site
from slipstream.model.clock import utcnow
from slipstream.model.dag_folder import DagFolder
from slipstream.model.jobs import Acknowledge, Fired, FromWorker, Hello, Outcome, ParseResult
from slipstream.model.states import DagStatus
from slipstream.scheduler.coordinator import Coordinator, Events, Orders
from slipstream.scheduler.doorbell import doorbell
from slipstream.scheduler.fleet import Fleet
from slipstream.scheduler.freshness import Freshness
from slipstream.scheduler.journal import Journal
from slipstream.scheduler.lease import DeposedError, Lease, WorkerLeases
from slipstream.scheduler.monitor import Monitor
from slipstream.scheduler.retention import Retention
from slipstream.scheduler.triggers import Triggers
from slipstream.scheduler.watcher import Survey, Watcher
from slipstream.store import dags, facts
from slipstream.store.dags import FileRecord
from slipstream.store.database import StorageError
from slipstream.worker import courier
from slipstream.worker.broker import Publisher

log = logging.getLogger(__name__)

_LONGEST_SLEEP = 1.0  # to renew the lease, and in case a wake-up is missed or the clock is set
_RETRY_SECONDS = 1.0
_GATHER_SECONDS = 0.04
_QUICK_ATTEMPT = timedelta(seconds=0.2)
_ENOUGH_WORK = 2 + (os.cpu_count() or 1)  # attempts that keep the cores busy for as long as a step takes


class Term:
    def __init__(
        self, site: Site, lease: Lease | None, only_backfill: int | None, monitor: Monitor, retention: Retention
    ) -> None:
        self._monitor, self._retention = monitor, retention
        self._site, self._lease, self._only_backfill = site, lease, only_backfill
        self._freshness = Freshness(site.settings)
        self._journal = Journal()
        self._worker_leases = WorkerLeases(site)
        self._coordinator: Coordinator | None = None
        self._publisher: Publisher | None = None
        self._events = Events()
        self._parses: list[ParseResult] = []
        self._gone_files: set[str] = set()
        self._stored_files: set[str] | None = None  # until the folder has first been listed
        self._sent: set[str] = set()  # to its own worker, and not yet acknowledged
        self._owed_acknowledgements: dict[str, list[str]] = defaultdict(list)
        self._surveyed = self._deposed = False
        self._wake = asyncio.Event()
        self._stop_by: float | None = None

    async def lead(self, publisher: Publisher | None, until: Callable[[], bool], every: float) -> None:
        self._publisher = publisher
        site, loop = self._site, asyncio.get_running_loop()
        with ExitStack() as cleanup:
            holder = self._lease.holder if self._lease else ""
            self._fleet = Fleet(site, holder, self._on_worker_message, self._wake.set, self._on_worker_dead)
            self._triggers = Triggers(self._fleet)
            cleanup.callback(self._let_workers_go)
            cleanup.enter_context(doorbell(site, self._wake.set, lambda: self._expects_mail))
            watcher = Watcher(
                DagFolder(site.settings),
                self._freshness.footprints,
                lambda survey: loop.call_soon_threadsafe(self._on_survey, survey),
            )
            cleanup.callback(watcher.close)
            self._alerts_due = cleanup.enter_context(courier.running(site))
            gc.freeze()
            while True:
                self._wake.clear()
                began, pause = loop.time(), self._try_step()
                if self._is_drained or until():
                    break
                timer = loop.call_later(min(pause, every), self._wake.set)
                await self._wake.wait()
                timer.cancel()
                await self._gather(until=began + _GATHER_SECONDS)

    def stop(self, *, at_once: bool) -> None:
        """Start nothing more, and give running tasks [slipstream] drain_timeout to end."""
        seconds = 0 if at_once else self._site.settings.number("slipstream", "drain_timeout")
        self._stop_by = time.monotonic() + seconds
        if seconds and not self._is_drained:
            log.info(
                "Starting nothing more, and waiting up to %g s for running tasks. Another signal ends the wait.",
                seconds,
            )
        self._wake.set()

    @property
    def _is_drained(self) -> bool:
        busy = self._coordinator is None or self._coordinator.busy_workers
        return self._stop_by is not None and (not busy or time.monotonic() >= self._stop_by)

    @property
    def _expects_mail(self) -> bool:
        return bool(self._publisher and self._coordinator and self._coordinator.attempts)

    async def _gather(self, until: float) -> None:
        """While the cores have quick attempts enough to go on with, one commit may as well serve several outcomes."""
        if not (self._events.outcomes and self._coordinator):
            return
        lately = utcnow() - _QUICK_ATTEMPT
        quick = sum(attempt.started_at > lately for attempt in self._coordinator.attempts.values())
        with suppress(TimeoutError):
            async with asyncio.timeout_at(until):
                while quick - len(self._events.outcomes) > _ENOUGH_WORK:
                    self._wake.clear()
                    await self._wake.wait()

    def _let_workers_go(self) -> None:
        running = len(self._coordinator.attempts) if self._coordinator else 0
        if running:
            log.info("Stopping. Tasks still running: %d. They will finish, and the next start records them.", running)
        self._fleet.close(wait=not (self._deposed or (self._coordinator and self._coordinator.busy_workers)))

    def _on_worker_message(self, worker: str, message: FromWorker) -> None:
        if isinstance(message, Outcome):
            self._events.outcomes.append(message)
            self._owed_acknowledgements[worker].append(message.id)
        elif isinstance(message, Fired):
            self._events.fired.append(message)
        elif isinstance(message, ParseResult):
            self._parses.append(message)
        elif isinstance(message, Hello) and worker != self._fleet.own:
            self._events.inventories[worker] = set(message.jobs)
        self._wake.set()

    def _on_worker_dead(self, worker: str) -> None:
        self._events.dead_workers.append(worker)
        self._wake.set()

    def _on_survey(self, survey: Survey) -> None:
        self._gone_files |= self._freshness.take_survey(survey, utcnow())
        self._surveyed |= survey.files is not None
        self._wake.set()

    def _try_step(self) -> float:
        """Returns how long nothing is due."""
        try:
            return self._step()
        except DeposedError:
            self._deposed = True
            raise
        except (StorageError, OSError) as error:
            log.error("%s Nothing is lost; trying again.", error)
            self._coordinator = None
            self._worker_leases.silence.forget()
            self._monitor.failed()
            return _RETRY_SECONDS

    def _step(self) -> float:
        now, site, freshness, fleet = utcnow(), self._site, self._freshness, self._fleet
        began = time.monotonic()
        with site.db.write() as tx:
            if self._lease:
                self._lease.renew(tx)
            coordinator = self._coordinator = self._coordinator or self._rebuild(tx, now)
            coordinator.engine.flow.draining = self._stop_by is not None
            silent = self._worker_leases.expired(tx, coordinator.busy_workers) if self._lease else []
            if fleet.renew_own(silent=fleet.own in silent):
                self._sent.clear()
                freshness.abandon_parses()
            events = replace(self._events, files_read=[], dead_workers=[*self._events.dead_workers, *silent])
            files = self._record_files(tx, now)
            events.files_read = [file.fileloc for file in files]
            self._triggers.record_watchers_events(tx, events.fired, now)
            were_live = list(coordinator.attempts.values())
            orders = coordinator.step(tx, events, fleet.own, now)
            stale = self._stale_files(tx, files, orders)
            alerted = alerts.raise_for_ended(tx, orders.ended_runs, now)
        if alerted:
            self._alerts_due.set()
        self._events, self._parses, self._gone_files = Events(), [], set()
        if self._surveyed:
            self._stored_files = None

        self._dispatch(coordinator, orders)
        for file in files:
            self._journal.import_error(file.fileloc, freshness.errors.get(file.fileloc), file.error)
            freshness.parsed(file.fileloc, file.footprint, file.error, now)
        freshness.request(stale, now)
        for job in freshness.next_jobs(now):
            fleet.send(fleet.own, job)
        self._journal.step(orders, now)
        ended = [attempt for attempt in were_live if attempt.ended_at]
        self._monitor.stepped(time.monotonic() - began, ended, orders.ended_runs)
        self._retention.tend()
        if self._surveyed:
            known = (calendar.dag for calendar in coordinator.engine.calendars.values())
            self._journal.introduce(known, len(freshness.unread), len(freshness.errors), now)
        wakeups = filter(None, (coordinator.engine.next_wakeup(now), freshness.next_wakeup(now)))
        return min([_LONGEST_SLEEP, *((when - utcnow()).total_seconds() for when in wakeups)])

    def _rebuild(self, tx: Connection, now: datetime) -> Coordinator:
        coordinator = Coordinator(tx, self._site.settings, self._only_backfill)
        facts.put(tx, "dags_folder", str(self._site.settings.dags_folder))
        self._stored_files = {file.fileloc for file in dags.files(tx)}
        self._freshness.request(list(self._freshness.footprints), now)
        self._fleet.keep_links_to(coordinator.busy_workers)
        # A commit that was reported as failed may have landed all the same, with jobs that were then never sent.
        self._events.inventories[self._fleet.own] = set(self._sent)
        return coordinator

    def _record_files(self, tx: Connection, now: datetime) -> list[FileRecord]:
        suspects = self._gone_files.union(self._stored_files or () if self._surveyed else ())
        catalog.forget_files(tx, (fileloc for fileloc in suspects if fileloc not in self._freshness))
        files = []
        for result in self._parses:
            if result.fileloc in self._freshness:
                files.append(catalog.record_parse(tx, self._site.settings, result, now))
            else:  # deleted while it was being parsed
                self._freshness.parsed(result.fileloc, result.footprint, None, now)
        return files

    def _stale_files(self, tx: Connection, just_parsed: list[FileRecord], orders: Orders) -> set[str]:
        suspects = dict(self._freshness.footprints) if orders.secrets_changed else {}
        suspects |= {file.fileloc: file.footprint for file in just_parsed}
        stale = {fileloc for fileloc, seen in suspects.items() if not catalog.secrets_unchanged(tx, seen.inputs)}
        if any(old and old.status is DagStatus.ACTIVE is not new.status for old, new in orders.changed_dags):
            stale |= self._freshness.errors.keys()  # one of them may have been refused the id that is now free
        return stale | orders.files_to_read

    def _dispatch(self, coordinator: Coordinator, orders: Orders) -> None:
        fleet = self._fleet
        for job in orders.jobs:
            fleet.send(fleet.own, job)
            self._sent.add(job.id)
        if self._publisher:
            for offer in orders.offers:
                self._publisher.publish(offer.queue, offer.id)
        for worker, stop in orders.stops:
            fleet.send(worker, stop)
        while self._owed_acknowledgements:
            worker, ids = self._owed_acknowledgements.popitem()
            fleet.send(worker, Acknowledge(ids))
            self._sent.difference_update(ids)
        if orders.moves and coordinator.attempts:
            fleet.tell_all(Acknowledge([], orders.moves))
        fleet.keep_links_to(coordinator.busy_workers)
        self._triggers.dispatch(coordinator.engine, orders)
        if orders.more_to_do:
            self._wake.set()
