"""One DAG's runs: when the next is due, and which of the queued ones may start."""

from bisect import insort
from collections.abc import Mapping
from datetime import datetime

from slipstream.engine.graph import Graph
from slipstream.engine.run import ActiveRun
from slipstream.model.dag import Listed
from slipstream.model.records import BackfillOptions, DagRecord, Interval, RunRecord
from slipstream.model.states import DagStatus
from slipstream.timetables.timetable import timetable_for


class Calendar:
    def __init__(self, dag: DagRecord, graph: Graph, backfills: Mapping[int | None, BackfillOptions]) -> None:
        self.running: dict[int, ActiveRun] = {}
        self.file_unread = False  # the file may have changed since it was last parsed
        self._queued: dict[int, RunRecord] = {}
        self._lanes: dict[int | None, list[RunRecord]] = {}  # by backfill, each in the order of starting
        self._backfills = backfills
        self.update(dag, graph)

    def update(self, dag: DagRecord, graph: Graph) -> None:
        self.dag, self.graph = dag, graph
        self._timetable = timetable_for(dag.spec.schedule, dag.rules)
        for run in self.running.values():
            run.dag = dag

    def holds(self, backfill: BackfillOptions | None = None) -> bool:
        """Whether nothing new may start."""
        paused = self.dag.paused and not (backfill and backfill.runs_while_paused)
        return paused or self.file_unread or self.dag.status is not DagStatus.ACTIVE

    @property
    def is_idle(self) -> bool:
        return not (self.running or self._queued)

    @property
    def room_for_new_runs(self) -> int:
        return 0 if self.holds() or not self.dag.rules.scheduled else self._room(None) - len(self._lanes.get(None, ()))

    @property
    def list_is_used_up(self) -> bool:
        """A user's own timetable must be asked for more runs."""
        schedule = self.dag.spec.schedule
        return isinstance(schedule, Listed) and schedule.custom and schedule.runs[-1:] == (self.dag.last_scheduled,)

    def unfinished(self, run_id: int) -> RunRecord | None:
        return self.running[run_id].record if run_id in self.running else self._queued.get(run_id)

    def enqueue(self, run: RunRecord) -> None:
        backfill = self._backfills.get(run.backfill_id)
        self._queued[run.id] = run
        sign = -1 if backfill and backfill.backwards else 1
        insort(self._lanes.setdefault(run.backfill_id, []), run, key=lambda each: sign * each.date.timestamp())

    def dequeue(self, run_id: int) -> None:
        if run := self._queued.pop(run_id, None):
            lane = self._lanes[run.backfill_id]
            del lane[next(index for index, each in enumerate(lane) if each is run)]
            if not lane:
                del self._lanes[run.backfill_id]

    def take_due(self, now: datetime, most: int) -> tuple[list[Interval], datetime | None]:
        """The scheduled runs to create now, and when to ask again (None: after the next change)."""
        due: list[Interval] = []
        dag, spec = self.dag, self.dag.spec
        room = self.room_for_new_runs
        while len(due) < room:
            following = self._timetable.following(
                dag.last_scheduled, spec.window, catchup=dag.rules.catchup(spec), now=now
            )
            if following is None:
                break
            if following.due > now or len(due) == most:
                return due, following.due
            due.append(following)
            dag.last_scheduled = following
        return due, None

    def take_startable(self, now: datetime, only_backfill: int | None) -> tuple[list[RunRecord], datetime | None]:
        """The queued runs that may start now, and when to ask again (None: after the next change)."""
        starting: list[RunRecord] = []
        while True:
            heads = [
                lane[0]
                for key, lane in self._lanes.items()
                if only_backfill in (None, key) and self._is_open(key) and self._room(key, starting)
            ]
            due = [run for run in heads if run.earliest_start <= now]
            if not due:
                return starting, min((run.earliest_start for run in heads), default=None)
            # The schedule goes ahead of backfills, unless it would then have to wait for them.
            run = min(due, key=lambda each: (bool(each.backfill_id) and not self.graph.looks_at_past, each.date))
            starting.append(run)
            self.dequeue(run.id)

    def blocks_own_past(self, run: ActiveRun) -> bool:
        """Whether the earlier run that `run` waits for needs the place that `run` holds under max_active_runs."""
        earlier = self._queued.get(run.past.run.id) if run.past else None
        return (
            earlier is not None
            and not self._room(earlier.backfill_id)
            and self._is_open(earlier.backfill_id)
            and self._limit_key(earlier.backfill_id) == self._limit_key(run.record.backfill_id)
        )

    def _is_open(self, backfill_id: int | None) -> bool:
        """Whether its queued runs may start. Those of a paused backfill that have started go on."""
        options = self._backfills.get(backfill_id)
        return not (self.holds(options) or (options and options.paused))

    def _limit_key(self, backfill_id: int | None) -> int | None:
        """A backfill with a max_active_runs of its own is counted apart; every other run counts towards the DAG's."""
        options = self._backfills.get(backfill_id)
        return backfill_id if options and options.max_active_runs else None

    def _room(self, backfill_id: int | None, starting: list[RunRecord] | None = None) -> int:
        key = self._limit_key(backfill_id)
        limit = self._backfills[key].max_active_runs if key else self.dag.spec.max_active_runs
        active = [*(run.record for run in self.running.values()), *(starting or ())]
        return max(0, (limit or 0) - sum(self._limit_key(run.backfill_id) == key for run in active))
