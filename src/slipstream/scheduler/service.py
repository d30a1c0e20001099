"""The scheduler process: it takes the role, or on a shared database stands by for it, and leads until it is stopped."""

import asyncio
import logging
import os
import signal
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

from slipstream.actions.cluster import require_shared_database, uses_celery
from slipstream.actions.site import Site
from slipstream.scheduler.lease import DeposedError, Lease
from slipstream.scheduler.monitor import Monitor, monitoring
from slipstream.scheduler.retention import Retention
from slipstream.scheduler.term import Term
from slipstream.store.database import StorageError
from slipstream.worker.broker import Publisher

log = logging.getLogger(__name__)

_STANDBY_POLL_SECONDS = 0.5


class Scheduler:
    def __init__(self, site: Site, *, only_backfill: int | None = None) -> None:
        self.term: Term | None = None  # while it leads
        self._site, self._only_backfill = site, only_backfill
        self._signalled = asyncio.Event()
        self._publisher: Publisher | None = None
        self._monitor, self._retention = Monitor(), Retention(site)

    def run(
        self, on_start: Callable[[], None] = lambda: None, until: Callable[[], bool] = lambda: False, every: float = 1
    ) -> bool:
        """Run until `until`, asked at least `every` so many seconds, is true. Returns whether a signal came first."""
        site = self._site
        site.settings.validate()
        if uses_celery(site.settings):
            require_shared_database(site.db)
        with ExitStack() as cleanup:
            site.run_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not site.db.is_shared:
                cleanup.callback(os.close, site.claim_role("scheduler"))
            on_start()
            if uses_celery(site.settings):  # before the lease is taken, which its slow import could outlast
                self._publisher = cleanup.enter_context(closing(Publisher(site.settings)))
            if self._only_backfill is None:
                self._monitor = cleanup.enter_context(monitoring(site))
            asyncio.run(self._serve(until, every))
        return self._signalled.is_set()

    async def _serve(self, until: Callable[[], bool], every: float) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal)
        while not self._signalled.is_set():
            lease = Lease(self._site) if self._site.db.is_shared else None
            if lease and not await self._stand_by(lease, until):
                return
            self.term = Term(self._site, lease, self._only_backfill, self._monitor, self._retention)
            try:
                await self.term.lead(self._publisher, until, every)
            except DeposedError:
                log.warning("Another scheduler has taken over.")
                continue
            finally:
                self.term = None
            if lease:
                with suppress(StorageError):  # it runs out by itself
                    lease.give_up()
            return

    async def _stand_by(self, lease: Lease, until: Callable[[], bool]) -> bool:
        """True once this scheduler leads."""
        said = ""
        while not self._signalled.is_set():
            try:
                if lease.try_to_take():
                    log.info("This scheduler leads.")
                    return True
                self._monitor.stood_by()
                if until():
                    break
                status = (
                    f"Standing by: process {lease.leader.pid} on {lease.leader.host} leads." if lease.leader else said
                )
            except StorageError as error:
                lease.silence.forget()
                self._monitor.failed()
                status = str(error)
            if status != said:
                log.info("%s", said := status)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._signalled.wait(), _STANDBY_POLL_SECONDS)
        return False

    def _on_signal(self) -> None:
        if self.term:
            self.term.stop(at_once=self._signalled.is_set())
        self._signalled.set()
