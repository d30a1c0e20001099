"""The scheduler process: it gathers events, commits a step for them, and then acts on it."""

import asyncio
import gc
import logging
import os
import signal
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import datetime

from sqlalchemy import Connection

from slipstream.actions import catalog
from slipstream.actions.site import Site
from slipstream.model.clock import utcnow
from slipstream.model.dag_folder import DagFolder
from slipstream.model.jobs import Acknowledge, Fired, FromWorker, Hello, Outcome, ParseResult
from slipstream.model.states import DagStatus
from slipstream.scheduler.coordinator import Coordinator, Events, Orders
from slipstream.scheduler.fleet import Fleet
from slipstream.scheduler.freshness import Freshness
from slipstream.scheduler.journal import Journal
from slipstream.scheduler.triggers import Triggers
from slipstream.scheduler.watcher import Survey, Watcher
from slipstream.store import dags, facts
from slipstream.store.dags import FileRecord
from slipstream.store.database import StorageError

log = logging.getLogger(__name__)

_LONGEST_SLEEP = 2.0  # in case a wake-up is missed, or the clock is set
_RETRY_SECONDS = 1.0
_GATHER_SECONDS = 0.012
_BUSY_ATTEMPTS = 8


class Scheduler:
    def __init__(self, site: Site, *, only_backfill: int | None = None) -> None:
        self._site, self._only_backfill = site, only_backfill
        self._freshness = Freshness(site.settings)
        self._journal = Journal()
        self._coordinator: Coordinator | None = None
        self._events = Events()
        self._parses: list[ParseResult] = []
        self._gone_files: set[str] = set()
        self._owed_acknowledgements: dict[str, list[str]] = defaultdict(list)
        self._surveyed = False
        self._wake = asyncio.Event()
        self._stopping = False

    def run(
        self,
        on_start: Callable[[], None] = lambda: None,
        until: Callable[[], bool] = lambda: False,
        every: float = _LONGEST_SLEEP,
    ) -> bool:
        """Run until `until`, asked at least `every` so many seconds, is true. Returns whether a signal came first."""
        self._site.settings.validate()
        with ExitStack() as cleanup:
            cleanup.callback(os.close, self._site.claim_role("scheduler"))
            on_start()
            asyncio.run(self._serve(until, every))
        return self._stopping

    async def _serve(self, until: Callable[[], bool], every: float) -> None:
        site, loop = self._site, asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._stop)
        with ExitStack() as cleanup:
            self._fleet = Fleet(site, self._on_worker_message, self._on_worker_dead)
            self._triggers = Triggers(self._fleet)
            cleanup.callback(self._let_workers_go)
            with site.db.write() as tx:
                facts.put(tx, "dags_folder", str(site.settings.dags_folder))
            cleanup.callback(os.close, self._open_doorbell())
            watcher = Watcher(
                DagFolder(site.settings),
                self._freshness.footprints,
                lambda survey: loop.call_soon_threadsafe(self._on_survey, survey),
            )
            cleanup.callback(watcher.close)
            gc.freeze()
            while not self._stopping:
                self._wake.clear()
                began, pause = loop.time(), self._try_step()
                if until():
                    break
                timer = loop.call_later(min(pause, every), self._wake.set)
                await self._wake.wait()
                timer.cancel()
                if self._saturated and (rest := began + _GATHER_SECONDS - loop.time()) > 0:
                    await asyncio.sleep(rest)

    @property
    def _saturated(self) -> bool:
        """Tasks are ending while enough others keep the cores busy, so one commit may as well serve several."""
        return bool(self._events.outcomes and self._coordinator and len(self._coordinator.attempts) >= _BUSY_ATTEMPTS)

    def _open_doorbell(self) -> int:
        with suppress(FileExistsError):
            os.mkfifo(self._site.doorbell, 0o600)
        bell = os.open(
            self._site.doorbell, os.O_RDWR | os.O_NONBLOCK
        )  # as a writer too, so that it never reads as ended

        def answer() -> None:
            os.read(bell, 65536)
            self._wake.set()

        asyncio.get_running_loop().add_reader(bell, answer)
        return bell

    def _stop(self) -> None:
        self._stopping = True
        self._wake.set()

    def _let_workers_go(self) -> None:
        running = len(self._coordinator.attempts) if self._coordinator else 0
        if running:
            log.info("Stopping. Tasks still running: %d. They will finish, and the next start records them.", running)
        self._fleet.close(wait=not (self._coordinator and self._coordinator.busy_workers))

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
        self._freshness.abandon_parses()
        self._wake.set()

    def _on_survey(self, survey: Survey) -> None:
        self._gone_files |= self._freshness.take_survey(survey, utcnow())
        if not self._surveyed and survey.files is not None:
            self._surveyed = True
            with self._site.db.read() as tx:
                self._gone_files |= {file.fileloc for file in dags.files(tx)}.difference(survey.files)
        self._wake.set()

    def _try_step(self) -> float:
        """Returns how long nothing is due."""
        try:
            return self._step()
        except (StorageError, OSError) as error:
            log.error("%s Nothing is lost; trying again.", error)
            self._coordinator = None
            return _RETRY_SECONDS

    def _step(self) -> float:
        now, site, freshness = utcnow(), self._site, self._freshness
        with site.db.write() as tx:
            if self._coordinator is None:
                self._coordinator = Coordinator(tx, site.settings, self._only_backfill)
                freshness.request(list(freshness.footprints), now)
                self._fleet.keep_links_to(self._coordinator.busy_workers)
            coordinator = self._coordinator
            files = self._record_files(tx, now)
            self._triggers.record_watchers_events(tx, self._events.fired, now)
            orders = coordinator.step(tx, self._events, self._fleet.own, now)
            stale = self._stale_files(tx, files, orders)
        self._events, self._parses, self._gone_files = Events(), [], set()

        self._dispatch(coordinator, orders)
        for file in files:
            self._journal.import_error(file.fileloc, freshness.errors.get(file.fileloc), file.error)
            freshness.parsed(file.fileloc, file.footprint, file.error, now)
        freshness.request(stale, now)
        for job in freshness.next_jobs(now):
            self._fleet.send(self._fleet.own, job)
        self._journal.step(orders, now)
        if self._surveyed:
            known = (calendar.dag for calendar in coordinator.engine.calendars.values())
            self._journal.introduce(known, len(freshness.unread), len(freshness.errors), now)
        wakeups = filter(None, (coordinator.engine.next_wakeup(now), freshness.next_wakeup(now)))
        return min([_LONGEST_SLEEP, *((when - utcnow()).total_seconds() for when in wakeups)])

    def _record_files(self, tx: Connection, now: datetime) -> list[FileRecord]:
        catalog.forget_files(tx, (fileloc for fileloc in self._gone_files if fileloc not in self._freshness))
        files = []
        for result in self._parses:
            if result.fileloc in self._freshness:
                files.append(catalog.record_parse(tx, self._site.settings, result, now))
            else:  # deleted while it was being parsed
                self._freshness.parsed(result.fileloc, result.footprint, None, now)
        self._events.files_read = [file.fileloc for file in files]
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
        for worker, stop in orders.stops:
            fleet.send(worker, stop)
        while self._owed_acknowledgements:
            worker, ids = self._owed_acknowledgements.popitem()
            fleet.send(worker, Acknowledge(ids))
        if orders.moves and coordinator.attempts:
            fleet.tell_all(Acknowledge([], orders.moves))
        fleet.keep_links_to(coordinator.busy_workers)
        self._triggers.dispatch(coordinator.engine, orders)
        if orders.more_to_do:
            self._wake.set()
