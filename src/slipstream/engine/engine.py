"""The engine: every active run in memory, moved on by events.

A step is: hand in what changed (the `put_` methods), create and start the runs that it names, report the attempts that
ended, and call `advance` for the decisions.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from slipstream.engine.attempts import LiveAttempt, claims_of, conclude, job_for
from slipstream.engine.calendar import Calendar
from slipstream.engine.decisions import Decisions, TaskKey
from slipstream.engine.graph import Graph
from slipstream.engine.limits import Limits, Ticket
from slipstream.engine.past import Past
from slipstream.engine.run import ActiveRun
from slipstream.engine.timers import Timers
from slipstream.model.jobs import AttemptJob, Outcome, Stop, new_job_id
from slipstream.model.records import (
    AttemptRecord,
    BackfillOptions,
    CallbackRecord,
    DagRecord,
    Interval,
    PoolRecord,
    RunRecord,
    TaskRecord,
)
from slipstream.model.states import FINISHED, RunState, TaskState

_RUNS_PER_STEP = 200  # so that a large catchup cannot keep other work waiting


@dataclass(slots=True)
class _Ready:
    run: "_Run"
    task: TaskRecord
    since: datetime


@dataclass(slots=True, eq=False)
class _Run:
    """A running run, with what the engine keeps about it besides its tasks' states."""

    active: ActiveRun
    calendar: Calendar
    tickets: dict[str, Ticket[_Ready]] = field(default_factory=dict)
    on_hold: set[str] = field(default_factory=set)


class Engine:
    def __init__(self, *, parallelism: int, max_retry_delay: float, only_backfill: int | None = None) -> None:
        """With `only_backfill`, it starts nothing but that backfill's runs."""
        self.calendars: dict[str, Calendar] = {}
        self.backfills: dict[int | None, BackfillOptions] = {}
        self._max_retry_delay = max_retry_delay
        self._only_backfill = only_backfill
        self._limits = Limits[_Ready](parallelism, self._explain)
        self._runs: dict[int, _Run] = {}
        self._live: dict[str, LiveAttempt] = {}
        self._sought_in_vain: set[TaskKey] = set()
        self._touched: dict[_Run, None] = {}
        self._to_plan: dict[str, None] = {}
        self._to_start: dict[str, None] = {}
        self._dag_timers = Timers[tuple[str, bool]]()  # the flag: for a queued run, not for the schedule
        self._run_timers = Timers[tuple[int, str | None]]()  # a task's retry, or the run's timeout
        self._out = Decisions()

    # What changed

    def put_pools(self, pools: Iterable[PoolRecord]) -> None:
        self._limits.set_pools(pools)

    def put_dag(self, dag: DagRecord, graph: Graph) -> list[int]:
        """Returns the running runs that must be put again, because their tasks or limits have changed."""
        calendar = self.calendars.get(dag.dag_id)
        if calendar is None:
            calendar = self.calendars[dag.dag_id] = Calendar(dag, graph, self.backfills)
        old = calendar.dag
        calendar.update(dag, graph)
        self._reconsider(calendar)
        return list(calendar.running) if _shape(old) != _shape(dag) else []

    def drop_dag(self, dag_id: str) -> None:
        if calendar := self.calendars.pop(dag_id, None):
            for run_id in list(calendar.running):
                self._unload(run_id)

    def set_file_unread(self, dag_id: str, unread: bool) -> None:
        if (calendar := self.calendars.get(dag_id)) and calendar.file_unread != unread:
            calendar.file_unread = unread
            self._reconsider(calendar)

    def put_attempt(self, attempt: AttemptRecord) -> None:
        """An attempt that was started before this engine was."""
        self._hold_claims(attempt)

    def put_run(self, record: RunRecord, tasks: list[TaskRecord], past: Past | None) -> None:
        """Replace what is known of a run. A queued run's tasks are needed only if it may have a live attempt."""
        calendar = self.calendars[record.dag_id]
        calendar.dequeue(record.id)
        self._unload(record.id)
        self._stop_superseded(record.id, {task.task_id: task for task in tasks})
        if record.state is RunState.QUEUED:
            calendar.enqueue(record)
        elif record.state is RunState.RUNNING:
            self._load(calendar, record, tasks, past)
        self._review(record.dag_id)

    def put_past(self, run_id: int, past: Past | None) -> None:
        run = self._runs[run_id]
        run.active.past = past
        run.active.look_again([*run.active.waiting_on_past, *run.tickets])
        self._touched[run] = None

    # Runs to create and to start

    def due_runs(self, now: datetime) -> list[tuple[Calendar, list[Interval]]]:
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
                self._set_dag_timer((dag_id, False), ask_again or (now if due else None))
                if due:
                    found.append((calendar, due))
                    budget -= len(due)
        return found

    def startable_runs(self, now: datetime) -> list[RunRecord]:
        """Runs that have just become running. Each is to be put again, with its tasks."""
        starting = []
        dag_ids, self._to_start = self._to_start, {}
        for calendar in filter(None, map(self.calendars.get, dag_ids)):
            runs, ask_again = calendar.take_startable(now, self._only_backfill)
            self._set_dag_timer((calendar.dag.dag_id, True), ask_again)
            starting += runs
        for record in starting:
            record.state, record.started_at, record.reason = RunState.RUNNING, now, None
            self._out.runs[record.id] = record
        return starting

    # Attempts

    def attempt_ended(self, outcome: Outcome, now: datetime) -> None:
        live = self._live.pop(outcome.id, None)
        if live is None:  # reported before
            return
        attempt = live.record
        self._limits.release(live.claims)
        attempt.ended_at, attempt.peak_memory, attempt.rendered = (
            outcome.ended_at,
            outcome.peak_memory,
            outcome.rendered,
        )
        self._out.ended.append(attempt)
        if live.stop:
            attempt.state, attempt.reason = TaskState.FAILED, live.stop.reason
            return
        attempt.state, attempt.reason = outcome.state, outcome.reason
        run, key = self._runs[attempt.run], (attempt.run, attempt.task_id)
        task = run.active.tasks[attempt.task_id]
        self._touched[run] = None
        if outcome.not_in_file and key not in self._sought_in_vain:
            # The file has changed under the run, so let a parse say what became of the task. The try is not counted.
            self._sought_in_vain.add(key)
            task.max_tries += 1
            run.active.move(task, None, now)
            run.active.look_again([task.task_id])
            self.set_file_unread(attempt.dag_id, True)
            self._out.files_to_read.add(run.calendar.dag.fileloc)
            return
        self._sought_in_vain.discard(key)
        conclude(run.active, task, outcome, now, self._max_retry_delay, self._out)

    def job_again(self, attempt_id: str, now: datetime) -> AttemptJob | None:
        """The job of an attempt that never reached its worker, unless it has ceased to count."""
        live = self._live[attempt_id]
        return None if live.stop else job_for(self._runs[live.record.run].active, live.record, now)

    def advance(self, now: datetime) -> Decisions:
        for run_id, task_id in self._run_timers.pop_due(now):
            if run := self._runs.get(run_id):
                self._touched[run] = None
                if task_id is None:
                    self._time_out(run, now)
                else:
                    run.active.look_again([task_id])
        self._settle_touched(now)
        for ticket in self._limits.admit():
            self._start(ticket.item, now)
        self._settle_touched(now)
        decisions, self._out = self._out, Decisions()
        return decisions

    def next_wakeup(self, now: datetime) -> datetime | None:
        if self._to_plan or self._to_start or self._touched:
            return now
        return min(filter(None, (self._dag_timers.earliest(), self._run_timers.earliest())), default=None)

    def _review(self, dag_id: str) -> None:
        self._to_plan[dag_id] = self._to_start[dag_id] = None

    def _reconsider(self, calendar: Calendar) -> None:
        self._review(calendar.dag.dag_id)
        for run in (self._runs[run_id] for run_id in calendar.running):
            run.active.look_again(run.on_hold)
            run.on_hold.clear()
            self._touched[run] = None

    def _set_dag_timer(self, key: tuple[str, bool], when: datetime | None) -> None:
        if when is None:
            self._dag_timers.cancel(key)
        else:
            self._dag_timers.set(key, when)

    def _load(self, calendar: Calendar, record: RunRecord, tasks: list[TaskRecord], past: Past | None) -> None:
        dag = calendar.dag
        active = ActiveRun(record, dag, calendar.graph, tasks, past, self.backfills.get(record.backfill_id))
        run = self._runs[record.id] = _Run(active, calendar)
        calendar.running[record.id] = active
        self._touched[run] = None
        if record.version != dag.version:
            record.version = dag.version
            self._out.runs[record.id] = record
        if dag.spec.run_timeout is not None and record.started_at:
            self._run_timers.set((record.id, None), record.started_at + timedelta(seconds=dag.spec.run_timeout))

    def _unload(self, run_id: int) -> None:
        if run := self._runs.pop(run_id, None):
            del run.calendar.running[run_id]
            self._touched.pop(run, None)
            self._run_timers.cancel((run_id, None))
            for ticket in run.tickets.values():
                self._limits.cancel(ticket)

    def _hold_claims(self, attempt: AttemptRecord) -> None:
        claims = claims_of(attempt.dag_id, attempt.run, attempt.task_id, attempt.pool, attempt.pool_slots)
        self._limits.take(claims)
        self._live[attempt.id] = LiveAttempt(attempt, claims)

    def _stop_superseded(self, run_id: int, tasks: dict[str, TaskRecord]) -> None:
        """Stop the run's attempts that no longer count. They keep their slots until their processes are gone."""
        for live in self._live.values():
            if live.record.run == run_id and not live.stop:
                task = tasks[live.record.task_id]
                if task.state is not TaskState.RUNNING or task.attempt_id != live.record.id:
                    reason = task.reason if task.state in FINISHED else None
                    live.stop = Stop(live.record.id, f"Stopped. {reason or 'The task was cleared.'}", task.state)
                    self._out.stops.append(live.stop)

    def _explain(self, ready: _Ready, reason: str) -> None:
        ready.run.active.explain(ready.task, reason)
        self._touched[ready.run] = None

    def _holds(self, run: _Run) -> bool:
        elsewhere = self._only_backfill not in (None, run.active.record.backfill_id)
        return elsewhere or run.calendar.holds(run.active.backfill)

    def _settle_touched(self, now: datetime) -> None:
        while self._touched:
            run = next(iter(self._touched))
            self._settle(run, now)
            self._touched.pop(run, None)

    def _settle(self, run: _Run, now: datetime) -> None:
        active = run.active
        if active.first_failure and active.dag.spec.fail_fast:
            active.abandon(now, f"fail_fast: {active.first_failure} failed.", running_become=TaskState.FAILED)
            self._stop_superseded(active.record.id, active.tasks)
        for task in active.examine(now):
            self._make_ready(run, task, now)
        self._collect(run)
        if active.is_over:
            self._finish(run, now)
        elif active.only_waits_on_past and run.calendar.blocks_own_past(active):
            active.record.state = RunState.QUEUED
            self._leave(run)
            run.calendar.enqueue(active.record)

    def _collect(self, run: _Run) -> None:
        """Pass a run's changes on: to the decisions, to the limits, and to the runs whose past it is."""
        active = run.active
        self._out.new_tasks += active.added
        changed, active.added, active.changed = active.changed, [], {}
        for task_id, task in changed.items():
            self._out.tasks[task.run, task_id] = task
            if task.state is not TaskState.SCHEDULED and task_id in run.tickets:
                self._limits.cancel(run.tickets.pop(task_id))
        for later in run.calendar.running.values() if active.graph.looks_at_past else ():
            if later.past and later.past.run.id == active.record.id:
                for task_id, task in changed.items():
                    later.past.states[task_id] = task.state
                    later.look_again(later.waiting_on_past & {task_id, *later.graph.upstream.get(task_id, ())})
                self._touched[self._runs[later.record.id]] = None

    def _make_ready(self, run: _Run, task: TaskRecord, now: datetime) -> None:
        active, task_id = run.active, task.task_id
        spec, backfill = active.graph.tasks[task_id], active.backfill
        if task.retry_at and task.retry_at > now:
            self._run_timers.set((task.run, task_id), task.retry_at)
        elif self._holds(run):
            run.on_hold.add(task_id)
            if task.state is not TaskState.UP_FOR_RETRY and (task.state or task.reason):
                active.move(task, None, now)
        elif spec.does_nothing or (backfill and backfill.mark_success):
            task.try_number, task.started_at = task.try_number + 1, now
            active.move(task, TaskState.SUCCESS, now)
        elif task_id not in run.tickets:
            active.move(task, TaskState.SCHEDULED, now)
            pool = (backfill and backfill.pool) or spec.pool
            claims = claims_of(active.dag.dag_id, task.run, task_id, pool, spec.pool_slots, active.dag, spec)
            rank = (-spec.priority, active.record.date, task.run, active.graph.position[task_id])
            run.tickets[task_id] = Ticket(rank, _Ready(run, task, now), claims)
            self._limits.enqueue(run.tickets[task_id])

    def _start(self, ready: _Ready, now: datetime) -> None:
        run, task = ready.run, ready.task
        active, dag = run.active, run.active.dag
        del run.tickets[task.task_id]
        self._touched[run] = None
        if self._holds(run):
            self._make_ready(run, task, now)
            return
        spec = active.graph.tasks[task.task_id]
        pool = (active.backfill and active.backfill.pool) or spec.pool
        task.try_number += 1
        task.attempt_id, task.started_at, task.ended_at, task.skips = new_job_id(now), now, None, None
        if active.backfill and active.backfill.no_retries:
            task.max_tries = task.try_number - 1
        active.move(task, TaskState.RUNNING, now)
        attempt = AttemptRecord(
            task.attempt_id, task.run, dag.dag_id, task.task_id, task.try_number, pool, spec.pool_slots, now
        )
        self._hold_claims(attempt)
        self._out.started.append((attempt, job_for(active, attempt, ready.since)))

    def _time_out(self, run: _Run, now: datetime) -> None:
        active = run.active
        reason = f"The run passed its dagrun_timeout of {timedelta(seconds=active.dag.spec.run_timeout or 0)}."
        active.abandon(now, reason, running_become=TaskState.SKIPPED)
        self._stop_superseded(active.record.id, active.tasks)
        self._collect(run)
        self._end(run, RunState.FAILED, now, reason, "timed_out")

    def _finish(self, run: _Run, now: datetime) -> None:
        reason: str | None
        if stranded := run.active.stranded:
            reason = f"{stranded[0]} waits for a task that this run lacks, because of that task's start or end date."
            self._end(run, RunState.FAILED, now, reason, "all_tasks_deadlocked")
        elif run.active.failed_leaves:
            failed = [task.task_id for task in run.active.tasks.values() if task.state is TaskState.FAILED]
            reason = f"Failed: {', '.join(failed[:5])}{', …' * (len(failed) > 5)}" if failed else None
            self._end(run, RunState.FAILED, now, reason, "task_failure")
        else:
            empty = None if run.active.tasks else "It had no tasks: none has dates that include its logical date."
            self._end(run, RunState.SUCCESS, now, empty, "success")

    def _end(self, run: _Run, state: RunState, now: datetime, reason: str | None, callback_reason: str) -> None:
        record, spec = run.active.record, run.active.dag.spec
        record.state, record.ended_at, record.reason = state, now, reason
        self._leave(run)
        succeeded = state is RunState.SUCCESS
        if spec.has_success_callback if succeeded else spec.has_failure_callback:
            self._out.callbacks.append(
                CallbackRecord(
                    new_job_id(now), record.id, record.dag_id, "success" if succeeded else "failure", callback_reason
                )
            )

    def _leave(self, run: _Run) -> None:
        record = run.active.record
        self._out.runs[record.id] = record
        self._unload(record.id)
        self._review(record.dag_id)


def _shape(dag: DagRecord) -> object:
    """What a running run's tasks, tickets and timers were made from."""
    return dag.version, dag.rules.era, dag.spec.max_active_tasks, dag.spec.run_timeout
