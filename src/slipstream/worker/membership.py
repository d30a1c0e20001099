"""A worker's lease in a shared database.

A scheduler that cannot reach a worker learns of its death only from this lease, and then tries its tasks again. So
before the lease can run out, a guard process kills those tasks.
"""

import time

from sqlalchemy import Connection

from slipstream.actions.cluster import this_process
from slipstream.actions.site import Site
from slipstream.model.children import Guard
from slipstream.model.clock import utcnow
from slipstream.model.jobs import AttemptJob, Stop
from slipstream.model.leftovers import kill_all_leftovers
from slipstream.model.states import FINISHED, TaskState
from slipstream.store import cluster, tasks
from slipstream.worker.process import Process
from slipstream.worker.supervisor import Supervisor

BEAT_SECONDS = 1.0
_GUARDED_SHARE = 0.6  # of the lease; the rest covers a slow commit and the killing itself


class Membership:
    def __init__(
        self, site: Site, name: str, supervisor: Supervisor, queues: tuple[str, ...] = (), slots: int = 0
    ) -> None:
        self.name, self.queues, self._slots, self._supervisor = name, queues, slots, supervisor
        self._lease = site.settings.number("slipstream", "worker_lease")
        self._guard: Process | None = None
        self._began = self._guard_strikes_at = 0.0
        self._joined = self._written_off = False
        supervisor.permit.set_expiry(0)

    def beat(self, tx: Connection) -> None:
        """Call `renewed` once the transaction has been committed."""
        self._began = time.monotonic()
        if not cluster.beat(tx, self.name, self.name, utcnow()):
            self._written_off = self._joined
            cluster.put(tx, this_process(self.name, self.name, self.queues, self._slots))

    def renewed(self) -> bool:
        """False if this process stood still for so long that the beat may already be too old to go by."""
        self._joined = True
        if self._written_off:
            self._written_off = False
            for job_id in list(self._supervisor.attempts):
                self._supervisor.stop(Stop(job_id, "Its worker had lost its lease.", None))
        now = time.monotonic()
        if now - self._began > self._lease * (1 - _GUARDED_SHARE) / 2:
            return False
        if self._guard and not self._guard.channel.closed and now >= self._guard_strikes_at:
            # It is too late to call off, and would go on killing whatever starts. So finish its work, and end it too.
            kill_all_leftovers(self.name)
            self._guard = None
            return False
        self._guard_strikes_at = now + self._lease * _GUARDED_SHARE
        if self._guard and not self._guard.channel.closed:
            self._guard.channel.send(None)
        else:
            self._supervisor.with_root(self._post_guard)
        self._supervisor.permit.set_expiry(self._began + self._lease * _GUARDED_SHARE)
        return True

    def superseded(self, tx: Connection) -> list[Stop]:
        """For a worker that no scheduler can tell: its attempts whose tasks have been cleared or marked."""
        stops = []
        for job in (watch.job for watch in self._supervisor.attempts.values()):
            if isinstance(job, AttemptJob):
                task = tasks.get(tx, job.run.id, *job.task.key)
                if task is None or task.job_id != job.id or task.state is not TaskState.RUNNING:
                    reason = task.reason if task and task.state in FINISHED else None
                    stops.append(
                        Stop(job.id, f"Stopped. {reason or 'The task was cleared.'}", task.state if task else None)
                    )
        return stops

    def leave(self, tx: Connection) -> None:
        cluster.remove(tx, self.name, self.name)

    def _post_guard(self, root: Process) -> None:
        self._guard = root.fork()
        self._guard.channel.send(Guard(self.name, self._lease * _GUARDED_SHARE))
