"""The scheduler's links to workers: its own, and those of earlier schedulers that still have tasks running.

New work goes only to its own, which has this scheduler's settings, environment and code.
"""

import asyncio
import logging
import subprocess
import sys
from collections.abc import Callable, Iterable
from functools import partial

from msgspec import msgpack

from slipstream.actions.site import Site
from slipstream.model.clock import utcnow
from slipstream.model.jobs import FromWorker, ToWorker, new_job_id
from slipstream.model.leftovers import kill_leftovers
from slipstream.worker import address
from slipstream.worker.channel import Channel

log = logging.getLogger(__name__)

_DECODER = msgpack.Decoder(FromWorker)
_RECHECK_SECONDS = 0.05
_EXIT_WAIT_SECONDS = 5.0


class Fleet:
    def __init__(
        self,
        site: Site,
        scheduler: str,
        on_message: Callable[[str, FromWorker], None],
        on_lost: Callable[[], None],
        on_dead: Callable[[str], None],
    ) -> None:
        """`on_dead` is called once a worker is gone and so is everything that it started."""
        self._site, self._scheduler = site, scheduler
        self._on_message, self._on_lost, self._on_dead = on_message, on_lost, on_dead
        self._elsewhere: set[str] = set()  # on other machines, or under Celery: known only through the database
        self._links: dict[str, Channel] = {}
        self._burying: set[str] = set()
        self._triggerer = ""
        self.log_path = site.run_folder / "worker.log"
        self.own, self._process = self._start_worker()

    def send(self, worker: str, message: ToWorker) -> None:
        if link := self._links.get(worker):
            link.send(message)

    def trigger_runner(self) -> str:
        """The triggerer, if one is listening; and otherwise the scheduler's own worker."""
        if self._triggerer not in self._links:
            self._triggerer = ""
            if peer := address.connect(self._site.run_folder, address.TRIGGERER):
                # Each link has a name of its own, since a triggerer forgets its triggers when a link ends.
                name = self._triggerer = f"{address.TRIGGERER} {new_job_id(utcnow())}"
                self._links[name] = Channel(peer, _DECODER, partial(self._on_message, name), partial(self._lose, name))
        return self._triggerer or self.own

    def tell_all(self, message: ToWorker) -> None:
        for link in self._links.values():
            link.send(message)

    def renew_own(self, *, silent: bool = False) -> bool:
        """Start another worker if the scheduler's own is gone or `silent`. Only while the lease is known to be held."""
        if self.own in self._links and not silent:
            return False
        if link := self._links.pop(self.own, None):
            link.close()
        old, process = self.own, self._process
        process.kill()
        log.error("The worker ended with status %s (see %s). Starting another.", process.wait(), self.log_path)
        self.own, self._process = self._start_worker()
        self._bury(old)
        return True

    def keep_links_to(self, workers: Iterable[str]) -> None:
        """An earlier scheduler's worker exits when it is let go with nothing left to do."""
        wanted = set(workers) - {self.own}
        for worker in self._links.keys() - wanted - {self.own, self._triggerer}:
            self._links.pop(worker).close()
        for worker in wanted - self._links.keys() - self._burying - self._elsewhere:
            self._link(worker)

    def close(self, *, wait: bool) -> None:
        for link in self._links.values():
            link.close()
        if wait:
            try:
                self._process.wait(_EXIT_WAIT_SECONDS)
            except subprocess.TimeoutExpired:
                log.warning("The worker (process %s) is still busy, and will exit by itself.", self._process.pid)

    def _start_worker(self) -> tuple[str, subprocess.Popen[bytes]]:
        name = new_job_id(utcnow())
        with address.listen(self._site.run_folder, name) as listener, self.log_path.open("ab") as output:
            self._link(name)
            # In a session of its own, neither Ctrl-C nor a signal to the scheduler's group reaches running tasks.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "slipstream.worker", name, self._scheduler, str(listener.fileno())],
                pass_fds=[listener.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        return name, process

    def _link(self, worker: str) -> None:
        folder = self._site.run_folder
        if peer := address.connect(folder, worker):
            self._links[worker] = Channel(
                peer, _DECODER, partial(self._on_message, worker), partial(self._lose, worker)
            )
        elif address.was_here(folder, worker) or not self._site.db.is_shared:
            self._bury(worker)
        else:
            self._elsewhere.add(worker)

    def _lose(self, worker: str) -> None:
        """It has died, or has been linked to by a scheduler that took over. Only a later step can tell which."""
        del self._links[worker]
        self._on_lost()

    def _bury(self, worker: str) -> None:
        self._burying.add(worker)
        if kill_leftovers(worker):
            address.forget(self._site.run_folder, worker)
            self._on_dead(worker)
        else:
            asyncio.get_running_loop().call_later(_RECHECK_SECONDS, self._bury, worker)
