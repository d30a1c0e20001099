"""The engine: every active run in memory, moved on by events.

A step is: hand in what changed (the `put_` methods), create and start the runs that it names, report the attempts that
ended, and call `advance` for the decisions.
"""

from collections.abc import Iterable
from datetime import datetime

from slipstream.engine.calendar import Calendar
from slipstream.engine.deadlines import open_deadlines
from slipstream.engine.decisions import Decisions
from slipstream.engine.flow import Flow
from slipstream.engine.graph import Graph
from slipstream.engine.past import Past
from slipstream.engine.run import ActiveRun
from slipstream.engine.timers import Timers
from slipstream.model.jobs import Outcome, new_job_id
from slipstream.model.records import (
    BackfillOptions,
    CallbackRecord,
    DagRecord,
    Interval,
    PoolRecord,
    RunRecord,
    TaskRecord,
)
from slipstream.model.states import SUCCEEDED, DagStatus, RunState

_RUNS_PER_STEP = 200  # so that a large catchup cannot keep other work waiting


class Engine:
    def __init__(
        self, *, parallelism: int, max_retry_delay: float, max_map_length: int, only_backfill: int | None = None
    ) -> None:
        """With `only_backfill`, it starts nothing but that backfill's runs."""
        self.calendars: dict[str, Calendar] = {}
        self.backfills: dict[int | None, BackfillOptions] = {}
        self.flow = Flow(parallelism, max_retry_delay, only_backfill, self._on_leave)
        self._max_map_length, self._only_backfill = max_map_length, only_backfill
        self._retired: set[str] = set()
        self._to_plan: dict[str, None] = {}
        self._to_start: dict[str, None] = {}
        self._dag_timers = Timers[tuple[str, bool]]()  # the flag: for a queued run, not for the schedule
        self._deadline_timers = Timers[tuple[str, int]]()

    # What changed

    def put_pools(self, pools: Iterable[PoolRecord]) -> None:
        self.flow.put_pools(list(pools))

    def put_dag(self, dag: DagRecord, graph: Graph) -> list[int]:
        """Returns the running runs that must be put again, because their tasks or limits have changed."""
        calendar = self.calendars.get(dag.dag_id)
        if calendar is None:
            calendar = self.calendars[dag.dag_id] = Calendar(dag, graph, self.backfills)
        old = calendar.dag
        calendar.update(dag, graph)
        (self._retired.add if dag.status is DagStatus.RETIRED else self._retired.discard)(dag.dag_id)
        self.review(dag.dag_id)
        self.flow.release_holds(calendar)
        return list(calendar.running) if _shape(old) != _shape(dag) else []

    def drop_dag(self, dag_id: str) -> None:
        self._retired.discard(dag_id)
        for for_queued in (False, True):
            self._dag_timers.cancel((dag_id, for_queued))
        if calendar := self.calendars.pop(dag_id, None):
            for run_id in list(calendar.running):
                self.flow.unload(run_id)

    def forget_retired(self) -> None:
        for dag_id in [dag_id for dag_id in self._retired if self.calendars[dag_id].is_idle]:
            self.drop_dag(dag_id)

    def set_file_unread(self, dag_id: str, unread: bool) -> None:
        if (calendar := self.calendars.get(dag_id)) and calendar.file_unread != unread:
            calendar.file_unread = unread
            self.review(dag_id)
            self.flow.release_holds(calendar)

    def put_run(self, record: RunRecord, tasks: list[TaskRecord], past: Past | None) -> None:
        """Replace what is known of a run. A queued run's tasks are needed only if it may have a live attempt."""
        calendar = self.calendars[record.dag_id]
        dag = calendar.dag
        calendar.dequeue(record.id)
        self.flow.unload(record.id)
        self.flow.stop_superseded(record.id, {task.key: task for task in tasks})
        if record.state is RunState.QUEUED:
            calendar.enqueue(record)
        elif record.state is RunState.RUNNING:
            backfill = self.backfills.get(record.backfill_id)
            self.flow.load(
                calendar, ActiveRun(record, dag, calendar.graph, tasks, past, backfill, self._max_map_length)
            )
            if record.version != dag.version:
                record.version = dag.version
                self.flow.out.runs[record.id] = record
        self._set_deadline_timer(dag, record)
        self.review(record.dag_id)

    def attempt_ended(self, outcome: Outcome, now: datetime) -> None:
        if calendar := self.flow.attempt_ended(outcome, now):
            self.set_file_unread(calendar.dag.dag_id, True)
            self.flow.out.files_to_read.add(calendar.dag.fileloc)

    def review(self, dag_id: str) -> None:
        self._to_plan[dag_id] = self._to_start[dag_id] = None

    # Runs to create and to start

    def due_runs(self, now: datetime) -> list[tuple[Calendar, list[Interval]]]:
        """Each DAG that may want a new run, with the intervals that its timetable has due."""
        for dag_id, for_queued in self._dag_timers.pop_due(now):
            (self._to_start if for_queued else self._to_plan)[dag_id] = None
        found = []
        budget = _RUNS_PER_STEP
        while self._to_plan and budget > 0:
            dag_id = next(iter(self._to_plan))
            del self._to_plan[dag_id]
            if (calendar := self.calendars.get(dag_id)) and self._only_backfill is None:
                due, ask_again = calendar.take_due(now, budget)
                # A tick whose date is taken makes no run, and so no event that would bring the DAG back here.
                self._dag_timers.set((dag_id, False), ask_again or (now if due else None))
                found.append((calendar, due))
                budget -= len(due)
                if due and calendar.list_is_used_up:
                    self.flow.out.files_to_read.add(calendar.dag.fileloc)
        return found

    def startable_runs(self, now: datetime) -> list[RunRecord]:
        """Runs that have just become running. Each is to be put again, with its tasks."""
        starting = []
        dag_ids, self._to_start = self._to_start, {}
        for calendar in filter(None, map(self.calendars.get, dag_ids)):
            runs, ask_again = calendar.take_startable(now, self._only_backfill)
            self._dag_timers.set((calendar.dag.dag_id, True), ask_again)
            starting += runs
        for record in starting:
            record.state, record.started_at, record.reason = RunState.RUNNING, now, None
            self.flow.out.runs[record.id] = record
            if self.calendars[record.dag_id].dag.spec.announces_start:
                self.flow.out.callbacks.append(CallbackRecord(new_job_id(now), record.id, record.dag_id, "running", ""))
        return starting

    def advance(self, now: datetime) -> Decisions:
        for dag_id, run_id in self._deadline_timers.pop_due(now):
            if (calendar := self.calendars.get(dag_id)) and (record := calendar.unfinished(run_id)):
                self._check_deadlines(calendar, record, now)
        return self.flow.advance(now)

    def next_wakeup(self, now: datetime) -> datetime | None:
        if self._to_plan or self._to_start:
            return now
        times = (self._dag_timers.earliest(), self._deadline_timers.earliest(), self.flow.next_wakeup(now))
        return min(filter(None, times), default=None)

    def _on_leave(self, run: ActiveRun) -> None:
        record = run.record
        if record.state is RunState.QUEUED:
            self.calendars[record.dag_id].enqueue(record)
        else:
            self._deadline_timers.cancel((record.dag_id, record.id))
        self.review(record.dag_id)

    def _set_deadline_timer(self, dag: DagRecord, record: RunRecord, after: datetime | None = None) -> None:
        times = (when for _, when in open_deadlines(dag.spec, record) if after is None or when > after)
        self._deadline_timers.set((dag.dag_id, record.id), min(times, default=None))

    def _check_deadlines(self, calendar: Calendar, record: RunRecord, now: datetime) -> None:
        run, out = calendar.running.get(record.id), self.flow.out
        late_tasks = []
        for deadline, when in list(open_deadlines(calendar.dag.spec, record)):
            node = run.nodes.get(deadline.task_id) if run and deadline.task_id else None
            if when > now or (node and all(task.state in SUCCEEDED for task in node.instances.values())):
                continue
            record.missed += (deadline.name,)
            out.runs[record.id] = record
            if deadline.task_id:
                late_tasks.append(deadline.task_id)
            else:
                out.callbacks.append(
                    CallbackRecord(new_job_id(now), record.id, record.dag_id, "deadline", deadline.name)
                )
        if late_tasks:
            out.callbacks.append(CallbackRecord(new_job_id(now), record.id, record.dag_id, "sla", " ".join(late_tasks)))
        self._set_deadline_timer(calendar.dag, record, after=now)


def _shape(dag: DagRecord) -> object:
    """What a running run's tasks, tickets and timers were made from."""
    return dag.version, dag.rules.era, dag.spec.max_active_tasks, dag.spec.run_timeout, dag.spec.deadlines
