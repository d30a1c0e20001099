"""Which of the schedulers on a shared database leads, and which workers have fallen silent."""

import time
from collections.abc import Hashable

from sqlalchemy import Connection

from slipstream.actions.cluster import this_process
from slipstream.actions.site import Site
from slipstream.model.clock import utcnow
from slipstream.model.jobs import new_job_id
from slipstream.store import cluster
from slipstream.store.cluster import LEADER, Member

LEASE_SECONDS = 5.0


class DeposedError(Exception):
    """Another scheduler has taken over."""


class Silence:
    """For how long each of some values has been seen unchanged."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[Hashable, float]] = {}

    def of(self, values: dict[str, Hashable]) -> dict[str, float]:
        now = time.monotonic()
        before = self._seen
        self._seen = {
            key: before[key] if key in before and before[key][0] == value else (value, now)
            for key, value in values.items()
        }
        return {key: now - since for key, (_, since) in self._seen.items()}

    def forget(self) -> None:
        """While the database could not be reached, nobody could have shown a sign of life."""
        self._seen = {}


class Lease:
    def __init__(self, site: Site) -> None:
        self.holder = new_job_id(utcnow())
        self.leader: Member | None = None
        self.silence = Silence()
        self._site = site

    def try_to_take(self) -> bool:
        with self._site.db.read() as tx:
            if not self._is_free(tx):
                return False
        with self._site.db.write() as tx:
            if free := self._is_free(tx):
                cluster.put(tx, this_process(LEADER, self.holder))
        return free

    def renew(self, tx: Connection) -> None:
        """First in each of the leader's transactions, so that none commits once another has taken over."""
        if not cluster.beat(tx, LEADER, self.holder, utcnow()):
            raise DeposedError

    def give_up(self) -> None:
        with self._site.db.write() as tx:
            cluster.remove(tx, LEADER, self.holder)

    def _is_free(self, tx: Connection) -> bool:
        self.leader = leader = cluster.get(tx, LEADER)
        if leader is None or leader.holder == self.holder:
            return True
        return self.silence.of({LEADER: (leader.holder, leader.beat)})[LEADER] > LEASE_SECONDS


class WorkerLeases:
    def __init__(self, site: Site) -> None:
        self.silence = Silence()
        self._seconds = site.settings.number("slipstream", "worker_lease")
        self._looked_at = 0.0

    def expired(self, tx: Connection, busy: set[str]) -> list[str]:
        """The workers that have been silent for a whole lease, whose guards have therefore killed their tasks."""
        if time.monotonic() - self._looked_at < 1:
            return []
        self._looked_at = time.monotonic()
        beats: dict[str, Hashable] = {each.id: each.beat for each in cluster.workers(tx)}
        silent = [
            name for name, seconds in self.silence.of(dict.fromkeys(busy) | beats).items() if seconds > self._seconds
        ]
        for name in silent:
            cluster.remove(tx, name, name)
        return silent
