"""The running runs: their tasks' way from ready, through limits, processes and waits, to the run's end."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from slipstream.engine import attempts
from slipstream.engine.attempts import LiveAttempt, claims_of
from slipstream.engine.calendar import Calendar
from slipstream.engine.decisions import Decisions
from slipstream.engine.limits import Limits, Ticket
from slipstream.engine.past import Past
from slipstream.engine.run import ActiveRun
from slipstream.engine.timers import Timers
from slipstream.engine.waits import Waits
from slipstream.model.jobs import AttemptJob, Outcome, Stop, new_job_id
from slipstream.model.records import AttemptRecord, CallbackEvent, CallbackRecord, PoolRecord, TaskKey, TaskRecord
from slipstream.model.states import FINISHED, LIVE, PARKED, CutOff, RunState, TaskState
from slipstream.model.waits import Blocker, Wakening, topic


@dataclass(slots=True)
class _Ready:
    run: "_Run"
    task: TaskRecord
    since: datetime


@dataclass(slots=True, eq=False)
class _Run:
    """A running run, with what is kept about it besides its tasks' states."""

    active: ActiveRun
    calendar: Calendar
    tickets: dict[TaskKey, Ticket[_Ready]] = field(default_factory=dict)
    on_hold: dict[TaskKey, None] = field(default_factory=dict)


class Flow:
    def __init__(
        self, parallelism: int, max_retry_delay: float, only_backfill: int | None, on_leave: Callable[[ActiveRun], None]
    ) -> None:
        """`on_leave` is told of each run that ends, or goes back into the queue."""
        self.out = Decisions()
        self.starts_as = TaskState.RUNNING  # or QUEUED, if a worker has yet to take each attempt
        self.draining = False
        self._max_retry_delay, self._only_backfill, self._on_leave = max_retry_delay, only_backfill, on_leave
        self._limits = Limits[_Ready](parallelism, self._explain)
        self.waits = Waits(self._limits)
        self._counting_pools: set[str] = set()
        self._runs: dict[int, _Run] = {}
        self._live: dict[str, LiveAttempt] = {}
        self._sought_in_vain: set[tuple[int, TaskKey]] = set()
        self._touched: dict[_Run, None] = {}
        self._timers = Timers[tuple[int, TaskKey | None]]()  # a task's retry or wait, or the run's timeout

    # What changed

    def put_pools(self, pools: list[PoolRecord]) -> None:
        self._limits.set_pools(pools)
        self._counting_pools = {pool.name for pool in pools if pool.include_deferred}

    def put_attempt(self, attempt: AttemptRecord, since: datetime) -> None:
        claims = claims_of(attempt.dag_id, attempt, attempt.pool, attempt.pool_slots)
        self._limits.take(claims)
        self._live[attempt.job_id] = LiveAttempt(attempt, claims, since)

    def load(self, calendar: Calendar, active: ActiveRun) -> None:
        record, limit = active.record, calendar.dag.spec.run_timeout
        run = self._runs[record.id] = _Run(active, calendar)
        calendar.running[record.id] = active
        self._touched[run] = None
        if limit is not None and record.started_at:
            self._timers.set((record.id, None), record.started_at + timedelta(seconds=limit))

    def unload(self, run_id: int) -> None:
        if run := self._runs.pop(run_id, None):
            del run.calendar.running[run_id]
            self._touched.pop(run, None)
            self._timers.cancel((run_id, None))
            self.waits.doubt(run_id)
            for ticket in run.tickets.values():
                self._limits.cancel(ticket)

    def put_past(self, run_id: int, past: Past | None) -> None:
        run = self._runs[run_id]
        run.active.past = past
        run.active.look_again([*sorted(run.active.waiting_on_past), *run.tickets])
        self._touched[run] = None

    def release_holds(self, calendar: Calendar) -> None:
        for run in (self._runs[run_id] for run_id in calendar.running):
            run.active.look_again(run.on_hold)
            run.on_hold.clear()
            self._touched[run] = None

    def stop_superseded(self, run_id: int, tasks: dict[TaskKey, TaskRecord]) -> None:
        """Stop the run's attempts that no longer count. They keep their slots until their processes are gone."""
        for job_id, live in self._live.items():
            if live.record.run == run_id and not live.stop:
                task = tasks[live.record.task_id, live.record.map_index]
                if task.state not in LIVE or task.job_id != job_id:
                    reason = task.reason if task.state in FINISHED else None
                    live.stop = Stop(job_id, f"Stopped. {reason or 'The task was cleared.'}", task.state)
                    self.out.stops.append(live.stop)

    def moved(self, what: str, now: datetime) -> None:
        self.out.moves.add(what)
        for job_id in self.waits.moved(what, now):
            self.wake(job_id, Wakening())

    def wake(self, job_id: str, how: Wakening) -> None:
        if found := self.waits.find(job_id):
            active, task = found
            assert task.wait
            task.wait.ended = task.wait.ended or how
            active.changed[task.key] = task
            active.look_again([task.key])
            self._touched[self._runs[task.run]] = None

    def attempt_ended(self, outcome: Outcome, now: datetime) -> Calendar | None:
        """Returns the DAG, if its file turns out to need reading again."""
        live = self._live.pop(outcome.id, None)
        if live is None:  # reported before
            return None
        attempt = live.record
        self._limits.release(live.claims)
        attempt.ended_at, attempt.peak_memory, attempt.rendered = (
            outcome.ended_at,
            outcome.peak_memory,
            outcome.rendered,
        )
        attempt.links = outcome.links
        self.out.ended.append(attempt)
        if live.stop:
            attempt.state, attempt.reason = TaskState.FAILED, live.stop.reason
            return None
        attempt.state, attempt.reason = outcome.state, outcome.reason
        run = self._runs[attempt.run]
        task = run.active.tasks[attempt.task_id, attempt.map_index]
        self._touched[run] = None
        if outcome.not_in_file and (task.run, task.key) not in self._sought_in_vain:
            # The file has changed under the run, so let a parse say what became of the task. The try is not counted.
            self._sought_in_vain.add((task.run, task.key))
            task.max_tries += task.wait is None
            run.active.move(task, None, now)
            run.active.look_again([task.key])
            return run.calendar
        self._sought_in_vain.discard((task.run, task.key))
        if outcome.wait and self.waits.moved_since(outcome.wait.topics, live.since):
            outcome.wait.ended = Wakening()
        attempts.conclude(run.active, task, outcome, now, self._max_retry_delay, self.out)
        return None

    def claimed(self, job_id: str) -> None:
        """The worker has written this already."""
        live = self._live[job_id]
        live.record.state = TaskState.RUNNING
        if not live.stop:
            self._runs[live.record.run].active.tasks[
                live.record.task_id, live.record.map_index
            ].state = TaskState.RUNNING

    def is_stopped(self, job_id: str) -> bool:
        return self._live[job_id].stop is not None

    def job_again(self, job_id: str, now: datetime) -> AttemptJob | None:
        """The job of an attempt that never reached its worker, unless it has ceased to count."""
        live = self._live[job_id]
        return None if live.stop else attempts.job_for(self._runs[live.record.run].active, live.record, now)

    # Moving on

    def settle(self, now: datetime) -> None:
        """Follow every change through, short of starting processes."""
        for run_id, key in self._timers.pop_due(now):
            if run := self._runs.get(run_id):
                self._touched[run] = None
                if key is None:
                    self._time_out(run, now)
                else:
                    run.active.look_again([key])
        while self._touched:
            run = next(iter(self._touched))
            del self._touched[run]
            self._settle(run, now)
        self.waits.resolve_doubts(self.out)

    def advance(self, now: datetime) -> Decisions:
        self.settle(now)
        for ticket in () if self.draining else self._limits.admit():
            self._start(ticket.item, now)
        self.settle(now)
        decisions, self.out = self.out, Decisions()
        return decisions

    def next_wakeup(self, now: datetime) -> datetime | None:
        return now if self._touched or (self._limits.can_admit and not self.draining) else self._timers.earliest()

    def _explain(self, ready: _Ready, blocker: Blocker) -> None:
        ready.run.active.explain(ready.task, blocker)
        self._touched[ready.run] = None

    def _holds(self, run: _Run) -> bool:
        elsewhere = self._only_backfill not in (None, run.active.record.backfill_id)
        return elsewhere or run.calendar.holds(run.active.backfill)

    def _settle(self, run: _Run, now: datetime) -> None:
        active = run.active
        if active.first_failure and active.dag.spec.fail_fast:
            reason = f"{CutOff.FAILED_FAST} {active.first_failure} failed."
            active.abandon(now, reason, running_become=TaskState.FAILED, spare_teardowns=True)
            self.stop_superseded(active.record.id, active.tasks)
        for task in active.examine(now):
            self._make_ready(run, task, now)
        self._collect(run, now)
        if active.is_over:
            self._finish(run, now)
        elif active.only_waits_on_past and run.calendar.blocks_own_past(active):
            active.record.state = RunState.QUEUED
            self._leave(run)

    def _collect(self, run: _Run, now: datetime) -> None:
        """Pass a run's changes on: to the decisions, to the limits, and to whatever waits for them."""
        active, out = run.active, self.out
        changed, added, dropped = active.changed, active.added, active.dropped
        active.changed, active.added, active.dropped = {}, {}, []
        out.note_tasks(added.values(), changed.values(), dropped)
        for key, task in changed.items():
            if task.state is not TaskState.SCHEDULED and key in run.tickets:
                self._limits.cancel(run.tickets.pop(key))
            if task.attempt_id and task.state not in PARKED:
                self.waits.unpark(task.job_id, out, by_user=True)
        for task_id in {task.task_id for task in changed.values() if task.state in FINISHED}:
            self.moved(topic(active.dag.dag_id, task_id), now)
        for later in run.calendar.running.values() if active.graph.looks_at_past else ():
            if later.past and later.past.run.id == active.record.id and (changed or added):
                later.past.update([*added.values(), *changed.values()], dropped)
                moved = {task_id for task_id, _ in changed}
                affected = moved.union(*(later.graph.upstream.get(task_id, ()) for task_id in moved))
                later.look_again(sorted(key for key in later.waiting_on_past if key[0] in affected))
                self._touched[self._runs[later.record.id]] = None

    def _make_ready(self, run: _Run, task: TaskRecord, now: datetime) -> None:
        active, key = run.active, task.key
        spec, backfill = active.graph.tasks[task.task_id], active.backfill
        if task.wait and self._goes_on_waiting(active, task, now):
            return
        if task.retry_at and task.retry_at > now:
            self._timers.set((task.run, key), task.retry_at)
        elif self._holds(run):
            run.on_hold[key] = None
            if task.state is TaskState.SCHEDULED or (task.state is None and task.reason):
                active.move(task, None, now)
        elif spec.does_nothing or (backfill and backfill.mark_success):
            task.try_number, task.started_at = task.try_number + 1, now
            active.move(task, TaskState.SUCCESS, now)
        elif key not in run.tickets:
            active.move(task, TaskState.SCHEDULED, now)
            spec = spec.on_try(task.try_number + (not task.resumes))
            claims = claims_of(
                active.dag.dag_id, task, attempts.pool_of(active, spec), spec.pool_slots, active.dag, spec
            )
            rank = (-spec.priority, active.record.date, task.run, active.graph.position[task.task_id], task.map_index)
            run.tickets[key] = Ticket(rank, _Ready(run, task, now), claims)
            self._limits.enqueue(run.tickets[key])

    def _goes_on_waiting(self, run: ActiveRun, task: TaskRecord, now: datetime) -> bool:
        wait = task.wait
        assert wait
        if wait.ended is None and wait.until and wait.until <= now:
            wait.ended = wait.at_time
            run.changed[task.key] = task
        if wait.ended:
            self.waits.unpark(task.job_id, self.out)
            self._timers.cancel((task.run, task.key))
            return False
        self.waits.park(run, task, attempts.claims_while_parked(run, task, self._counting_pools), self.out)
        if wait.until:
            self._timers.set((task.run, task.key), wait.until)
        return True

    def _start(self, ready: _Ready, now: datetime) -> None:
        run, task = ready.run, ready.task
        del run.tickets[task.key]
        self._touched[run] = None
        if self._holds(run):
            self._make_ready(run, task, now)
            return
        attempt = attempts.begin(run.active, task, now, self.starts_as)
        self.put_attempt(attempt, now)
        self.out.started.append((attempt, attempts.job_for(run.active, attempt, ready.since)))

    # The end of a run

    def _time_out(self, run: _Run, now: datetime) -> None:
        active = run.active
        reason = f"{CutOff.TIMED_OUT} of {timedelta(seconds=active.dag.spec.run_timeout or 0)}."
        active.abandon(now, reason, running_become=TaskState.SKIPPED)
        self.stop_superseded(active.record.id, active.tasks)
        self._collect(run, now)
        self._end(run, RunState.FAILED, now, reason, "timed_out")

    def _finish(self, run: _Run, now: datetime) -> None:
        reason: str | None
        if stranded := run.active.stranded:
            reason = f"{stranded[0][0]} waits for a task that this run lacks, because of that task's start or end date."
            self._end(run, RunState.FAILED, now, reason, "all_tasks_deadlocked")
        elif run.active.has_failed_leaf:
            failed = list({task.task_id: 0 for task in run.active.tasks.values() if task.state is TaskState.FAILED})
            reason = f"Failed: {', '.join(failed[:5])}{', …' * (len(failed) > 5)}" if failed else None
            self._end(run, RunState.FAILED, now, reason, "task_failure")
        else:
            empty = None if run.active.tasks else "It had no tasks: none has dates that include its logical date."
            self._end(run, RunState.SUCCESS, now, empty, "success")

    def _end(self, run: _Run, state: RunState, now: datetime, reason: str | None, callback_reason: str) -> None:
        record, spec = run.active.record, run.active.dag.spec
        record.state, record.ended_at, record.reason = state, now, reason
        self._leave(run)
        self.moved(topic(record.dag_id), now)
        succeeded = state is RunState.SUCCESS
        if spec.has_success_callback if succeeded else spec.has_failure_callback:
            event: CallbackEvent = "success" if succeeded else "failure"
            self.out.callbacks.append(CallbackRecord(new_job_id(now), record.id, record.dag_id, event, callback_reason))

    def _leave(self, run: _Run) -> None:
        record = run.active.record
        self.out.runs[record.id] = record
        self.unload(record.id)
        self._on_leave(run.active)
