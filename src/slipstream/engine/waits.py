"""Tasks that have given up their process, and what wakes each."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from slipstream.engine.decisions import Decisions
from slipstream.engine.limits import Claim, Limits
from slipstream.engine.run import ActiveRun
from slipstream.model.jobs import Stop, TriggerJob
from slipstream.model.records import TaskRecord

_MOVES_REMEMBERED = timedelta(minutes=10)


@dataclass(slots=True)
class _Parked:
    run: ActiveRun
    task: TaskRecord
    claims: tuple[Claim, ...]
    topics: tuple[str, ...]
    trigger: TriggerJob | None


class Waits:
    """Each is known by the id of the job that began it."""

    def __init__(self, limits: Limits[Any]) -> None:
        self._limits = limits
        self._parked: dict[str, _Parked] = {}
        self._of_run: dict[int, set[str]] = defaultdict(set)
        self._listeners: dict[str, set[str]] = defaultdict(set)
        self._doubtful: set[str] = set()
        self._last_moves: dict[str, datetime] = {}  # oldest first

    def find(self, job_id: str) -> tuple[ActiveRun, TaskRecord] | None:
        parked = None if job_id in self._doubtful else self._parked.get(job_id)
        return (parked.run, parked.task) if parked else None

    def park(self, run: ActiveRun, task: TaskRecord, claims: tuple[Claim, ...], out: Decisions) -> None:
        job_id, wait = task.job_id, task.wait
        assert wait
        self._doubtful.discard(job_id)
        if known := self._parked.get(job_id):  # its run has been loaded again
            known.run, known.task = run, task
            return
        trigger = TriggerJob(job_id, wait.trigger, run.record, task) if wait.trigger else None
        self._parked[job_id] = _Parked(run, task, claims, wait.topics, trigger)
        self._of_run[task.run].add(job_id)
        self._limits.take(claims, process=False)
        for topic in wait.topics:
            self._listeners[topic].add(job_id)
        if trigger:
            out.triggers.append(trigger)

    def unpark(self, job_id: str, out: Decisions, *, by_user: bool = False) -> None:
        parked = self._parked.pop(job_id, None)
        if parked is None:
            return
        self._doubtful.discard(job_id)
        self._limits.release(parked.claims, process=False)
        _discard(self._of_run, parked.task.run, job_id)
        for topic in set(parked.topics):
            _discard(self._listeners, topic, job_id)
        if parked.trigger:
            out.stopped_triggers.append(Stop(job_id, "", None, by_user))

    def doubt(self, run_id: int) -> None:
        """The run is being unloaded. Its waits go on only if they are parked again before `resolve_doubts`."""
        self._doubtful |= self._of_run.get(run_id, set())

    def resolve_doubts(self, out: Decisions) -> None:
        for job_id in sorted(self._doubtful):
            self.unpark(job_id, out, by_user=True)

    def triggers(self) -> list[TriggerJob]:
        return [each.trigger for each in self._parked.values() if each.trigger]

    def moved(self, topic: str, now: datetime) -> list[str]:
        """Returns the waits that this ends."""
        self._last_moves.pop(topic, None)
        self._last_moves[topic] = now
        if len(self._last_moves) % 1024 == 0:
            self._last_moves = {key: at for key, at in self._last_moves.items() if now - at < _MOVES_REMEMBERED}
        return sorted(self._listeners.get(topic, ()))

    def moved_since(self, topics: Iterable[str], moment: datetime) -> bool:
        """For a task that looked, and found nothing, while what it waits for was happening."""
        return any(topic in self._last_moves and self._last_moves[topic] > moment for topic in topics)


def _discard(index: dict[Any, set[str]], key: object, job_id: str) -> None:
    index[key].discard(job_id)
    if not index[key]:
        del index[key]
