"""Steps of the engine, each inside one transaction: read the inbox, decide, write the decisions."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions.assets import record_updates
from slipstream.actions.cluster import uses_celery
from slipstream.actions.dags import write_paused
from slipstream.actions.lookup import find_dag, graph_of, tasks_of
from slipstream.actions.trigger import add_run
from slipstream.engine.calendar import Calendar
from slipstream.engine.decisions import Decisions
from slipstream.engine.engine import Engine
from slipstream.engine.new_runs import asset_run, timetable_run
from slipstream.engine.past import Past
from slipstream.model import notices
from slipstream.model.assets import Condition, unmet
from slipstream.model.jobs import AttemptJob, CallbackJob, Fired, Outcome, Stop, TriggerJob
from slipstream.model.records import AttemptRecord, CallbackRecord, DagRecord, RunRecord
from slipstream.model.settings import Settings
from slipstream.model.states import RUN_FINISHED, DagStatus, RunState, RunType, TaskState
from slipstream.store import assets, cluster, dags, inbox, pools, runs, tasks, xcoms

_MOST_CALLBACKS_AT_ONCE = 16


@dataclass
class Events:
    """What the shell has learnt since the last step."""

    outcomes: list[Outcome] = field(default_factory=list)
    fired: list[Fired] = field(default_factory=list)
    files_read: list[str] = field(default_factory=list)
    # By worker: all the jobs that it ever received and has not been acknowledged for.
    inventories: dict[str, set[str]] = field(default_factory=dict)
    dead_workers: list[str] = field(default_factory=list)  # with all their processes confirmed gone


@dataclass
class Orders:
    """What the shell is to do once the step is committed."""

    jobs: list[AttemptJob | CallbackJob] = field(default_factory=list)
    offers: list[AttemptJob] = field(default_factory=list)  # for Celery workers
    stops: list[tuple[str, Stop]] = field(default_factory=list)  # with the worker
    triggers: list[TriggerJob] = field(default_factory=list)
    stopped_triggers: list[Stop] = field(default_factory=list)
    moves: set[str] = field(default_factory=set)
    files_to_read: set[str] = field(default_factory=set)
    secrets_changed: bool = False
    more_to_do: bool = False  # the step has left mail for the next
    ended_runs: list[RunRecord] = field(default_factory=list)
    failed_attempts: list[AttemptRecord] = field(default_factory=list)
    failed_callbacks: list[tuple[CallbackRecord, Outcome]] = field(default_factory=list)
    changed_dags: list[tuple[DagRecord | None, DagRecord]] = field(default_factory=list)  # before, after


class Coordinator:
    """If a step fails to commit, its memory is ahead of the database: throw it away and make another."""

    def __init__(self, tx: Connection, settings: Settings, only_backfill: int | None = None) -> None:
        self.engine = Engine(
            parallelism=settings.integer("core", "parallelism"),
            max_retry_delay=settings.number("core", "max_task_retry_delay"),
            max_map_length=settings.integer("core", "max_map_length"),
            only_backfill=only_backfill,
        )
        self._offers_jobs = uses_celery(settings)
        self.engine.flow.starts_as = TaskState.QUEUED if self._offers_jobs else TaskState.RUNNING
        self.attempts = {attempt.job_id: attempt for attempt in tasks.live_attempts(tx)}
        self.callbacks = {callback.id: callback for callback in tasks.owed_callbacks(tx)}
        self.engine.put_pools(pools.every(tx))
        for dag in dags.every(tx):
            if dag.status is not DagStatus.RETIRED:
                self.engine.put_dag(dag, graph_of(tx, dag))
                self.engine.set_file_unread(dag.dag_id, True)  # it may have been edited while no scheduler watched
        for attempt in self.attempts.values():
            self.engine.flow.put_attempt(attempt, attempt.started_at)
        unfinished = {run.id: run for run in runs.unfinished(tx)}
        for run_id in unfinished.keys() | {attempt.run for attempt in self.attempts.values()}:
            self._load_run(tx, unfinished.get(run_id) or runs.get(tx, run_id))

    @property
    def busy_workers(self) -> set[str]:
        return {job.worker for job in self._jobs() if job.worker}

    def step(self, tx: Connection, events: Events, worker: str, now: datetime) -> Orders:
        """New jobs go to `worker`. All reading comes first, while the database and the engine still agree."""
        orders = Orders()
        mail = inbox.take(tx)
        self._apply(tx, mail, orders, now)
        for fileloc in events.files_read:
            for dag_id in dags.ids_in_file(tx, fileloc):
                self.engine.set_file_unread(dag_id, False)
        self._create_due_runs(tx, now)
        for run in self.engine.startable_runs(now):
            self._load_run(tx, run)

        for outcome in (*events.outcomes, *(notice for notice in mail if isinstance(notice, Outcome))):
            self._conclude(tx, outcome, now, orders)
        self._withdraw_offers(tx, worker, now, orders)
        left = {notice.worker: set(notice.jobs) for notice in mail if isinstance(notice, notices.Inventory)}
        for name, inventory in (events.inventories | left).items():
            self._reassign_unreceived(tx, name, inventory, worker, now, orders)
        for name in events.dead_workers:
            self._write_off(tx, name, now, orders)

        if events.fired:
            self.engine.flow.settle(now)  # so that the waits of runs that were just loaded are known again
        for fired in events.fired:
            self.engine.flow.wake(fired.id, fired.how)
        self._write(tx, self.engine.advance(now), worker, now, orders)
        self._assign_callbacks(tx, worker, orders)
        if orders.changed_dags:
            self.engine.forget_retired()
        return orders

    def _calendar(self, tx: Connection, dag_id: str) -> Calendar:
        """A retired DAG is in memory only while it is needed, since files may define ever new ones."""
        if dag_id not in self.engine.calendars:
            dag = find_dag(tx, dag_id)
            self.engine.put_dag(dag, graph_of(tx, dag))
        return self.engine.calendars[dag_id]

    def _jobs(self) -> list[AttemptRecord | CallbackRecord]:
        return [*self.attempts.values(), *self.callbacks.values()]

    def _apply(self, tx: Connection, mail: Iterable[notices.Notice], orders: Orders, now: datetime) -> None:
        changed_dags: dict[str, None] = {}
        changed_runs: dict[int, str] = {}
        for notice in mail:
            match notice:
                case notices.DagChanged(dag_id):
                    changed_dags[dag_id] = None
                case notices.RunChanged(dag_id, run_id):
                    changed_runs[run_id] = dag_id
                case notices.BackfillChanged(dag_id, backfill_id) if backfill_id in self.engine.backfills:
                    if options := runs.find_backfill_options(tx, backfill_id):  # unless its DAG has been deleted since
                        self.engine.backfills[backfill_id] = options
                        self.engine.review(dag_id)
                case notices.AssetsUpdated(dag_id):
                    self.engine.review(dag_id)
                case notices.Claimed(job_id, name) if job_id in self.attempts:
                    self.attempts[job_id].worker = name
                    self.engine.flow.claimed(job_id)
                case notices.PoolsChanged():
                    self.engine.put_pools(pools.every(tx))
                case notices.SecretsChanged():
                    orders.secrets_changed = True
                case notices.DagDeleted(dag_id, fileloc):
                    self.engine.drop_dag(dag_id)
                    self.callbacks = {id: each for id, each in self.callbacks.items() if each.dag_id != dag_id}
                    orders.files_to_read.add(fileloc)
        for dag_id in changed_dags:
            changed_runs |= dict.fromkeys(self._load_dag(tx, dag_id, orders), dag_id)
        for run_id in changed_runs:
            self._load_run(tx, runs.get(tx, run_id))
        for dag_id in set(changed_runs.values()):
            self._reload_pasts(tx, dag_id)
            self.engine.flow.moved(dag_id, now)

    def _load_dag(self, tx: Connection, dag_id: str, orders: Orders) -> list[int]:
        dag, known = dags.get(tx, dag_id), self.engine.calendars.get(dag_id)
        if dag is None or (known is None and dag.status is DagStatus.RETIRED):
            return []
        orders.changed_dags.append((known.dag if known else None, dag))
        return self.engine.put_dag(
            dag, known.graph if known and known.dag.version == dag.version else graph_of(tx, dag)
        )

    def _load_run(self, tx: Connection, run: RunRecord | None) -> None:
        if run is None:  # deleted with its DAG
            return
        self._calendar(tx, run.dag_id)
        if run.backfill_id and run.backfill_id not in self.engine.backfills:
            self.engine.backfills[run.backfill_id] = runs.backfill_options(tx, run.backfill_id)
        running = run.state is RunState.RUNNING
        needs_tasks = running or any(attempt.run == run.id for attempt in self.attempts.values())
        self.engine.put_run(
            run, tasks.of_run(tx, run.id) if needs_tasks else [], self._past_of(tx, run) if running else None
        )

    def _past_of(self, tx: Connection, run: RunRecord) -> Past | None:
        calendar = self.engine.calendars[run.dag_id]
        if not calendar.graph.looks_at_past or run.logical_date is None:
            return None
        dag = calendar.dag
        previous = runs.previous(tx, run.dag_id, run.logical_date, without_manual=dag.rules.catchup(dag.spec))
        if previous is None:
            return None
        past = Past(previous, {})
        past.update(tasks_of(tx, previous).values())
        return past

    def _reload_pasts(self, tx: Connection, dag_id: str) -> None:
        calendar = self.engine.calendars.get(dag_id)
        if calendar and calendar.graph.looks_at_past:
            for run_id, run in calendar.running.items():
                self.engine.flow.put_past(run_id, self._past_of(tx, run.record))

    def _create_due_runs(self, tx: Connection, now: datetime) -> None:
        for calendar, intervals in self.engine.due_runs(now):
            dag = calendar.dag
            for interval in intervals:
                run = timetable_run(dag, RunType.SCHEDULED, interval, now)
                if add_run(tx, dag, run):
                    self.engine.put_run(run, [], None)
            if intervals:
                dags.save_progress(tx, dag)
                if any(run.record.date > intervals[0].start for run in calendar.running.values()):
                    self._reload_pasts(tx, dag.dag_id)
            if dag.spec.assets and calendar.room_for_new_runs > 0:
                self._answer_assets(tx, dag, dag.spec.assets, now)

    def _answer_assets(self, tx: Connection, dag: DagRecord, condition: Condition, now: datetime) -> None:
        """One run answers all the events that have come since the last."""
        events = assets.pending(tx, dag.dag_id)
        if events and unmet(condition, events) is None:
            while not add_run(tx, dag, run := asset_run(dag, events, now)):  # another run has that very date
                events[-1].at = run.date + timedelta(microseconds=1)
            assets.answer_pending(tx, dag.dag_id, run.id)
            self.engine.put_run(run, [], None)

    def _conclude(self, tx: Connection, outcome: Outcome, now: datetime, orders: Orders) -> None:
        if callback := self.callbacks.pop(outcome.id, None):
            tasks.settle_callback(tx, callback.id)
            if outcome.state is TaskState.FAILED:
                orders.failed_callbacks.append((callback, outcome))
        elif self.attempts.pop(outcome.id, None):
            self.engine.attempt_ended(outcome, now)

    def _reassign_unreceived(
        self, tx: Connection, name: str, inventory: set[str], worker: str, now: datetime, orders: Orders
    ) -> None:
        """Jobs that were committed, and whose scheduler died before it had sent them. Nothing of them has run."""
        for job in self._jobs():
            if job.worker != name or job.job_id in inventory:
                continue
            if isinstance(job, CallbackRecord):
                job.worker = ""
            elif resent := self.engine.flow.job_again(job.job_id, now):
                job.worker = worker
                tasks.save_attempts(tx, [job])
                orders.jobs.append(resent)
            else:
                self._conclude(tx, Outcome(job.job_id, TaskState.FAILED, now), now, orders)

    def _withdraw_offers(self, tx: Connection, worker: str, now: datetime, orders: Orders) -> None:
        """Of jobs that no worker has taken: those that have ceased to count, and all if Celery is no longer used."""
        flow = self.engine.flow
        offered = [job_id for job_id, attempt in self.attempts.items() if not attempt.worker]
        withdrawn = [job_id for job_id in offered if flow.is_stopped(job_id) or not self._offers_jobs]
        for job in cluster.claim(tx, [job_id for job_id in withdrawn if not flow.is_stopped(job_id)], worker):
            self.attempts[job.id].worker = worker
            flow.claimed(job.id)
            orders.jobs.append(job)
        cluster.withdraw(tx, withdrawn)
        for job_id in filter(flow.is_stopped, withdrawn):
            self._conclude(tx, Outcome(job_id, TaskState.FAILED, now), now, orders)

    def _write_off(self, tx: Connection, name: str, now: datetime, orders: Orders) -> None:
        for job in self._jobs():
            if job.worker == name and isinstance(job, CallbackRecord):
                job.worker = ""
            elif job.worker == name:
                reason = "The worker process that ran it died or lost its lease, or the machine went down."
                self._conclude(tx, Outcome(job.job_id, TaskState.FAILED, now, reason, lost=True), now, orders)

    def _write(self, tx: Connection, decided: Decisions, worker: str, now: datetime, orders: Orders) -> None:
        for attempt, job in decided.started:
            attempt.worker = "" if self._offers_jobs else worker
            self.attempts[attempt.job_id] = attempt
            (orders.offers if self._offers_jobs else orders.jobs).append(job)
        cluster.add_offers(tx, orders.offers)
        runs.save(tx, decided.runs.values())
        tasks.remove(tx, decided.dropped_tasks)
        tasks.add(tx, decided.new_tasks.values())
        tasks.save(tx, decided.tasks.values())
        tasks.save_attempts(tx, decided.ended)
        tasks.add_attempts(tx, (attempt for attempt, _ in decided.started if not attempt.leg))
        tasks.save_attempts(tx, (attempt for attempt, _ in decided.started if attempt.leg))
        tasks.add_callbacks(tx, decided.callbacks)
        xcoms.put(tx, decided.xcoms, now)
        # As in Airflow, each try starts without the XComs of the one before.
        xcoms.clear(tx, (job.task.address for each, job in decided.started if each.try_number > 1 and not each.leg))
        # What an index returned before the map shrank must not reach the tasks that gather its results.
        xcoms.clear(tx, (task.address for task in decided.tasks.values() if task.state is TaskState.REMOVED))
        for run, task, updates in decided.asset_updates:
            record_updates(tx, updates, now, (run, task))
        orders.more_to_do = bool(decided.asset_updates or (decided.stops and self._offers_jobs))
        orders.triggers, orders.stopped_triggers, orders.moves = (
            decided.triggers,
            decided.stopped_triggers,
            decided.moves,
        )
        self.callbacks |= {callback.id: callback for callback in decided.callbacks}
        orders.stops += [(self.attempts[stop.id].worker, stop) for stop in decided.stops if stop.id in self.attempts]
        orders.files_to_read |= decided.files_to_read
        orders.failed_attempts = [attempt for attempt in decided.ended if attempt.state is TaskState.FAILED]
        orders.ended_runs = [run for run in decided.runs.values() if run.state in RUN_FINISHED]
        for dag_id in {run.dag_id for run in orders.ended_runs if run.state is RunState.FAILED}:
            self._pause_if_failing(tx, dag_id)

    def _pause_if_failing(self, tx: Connection, dag_id: str) -> None:
        if limit := self.engine.calendars[dag_id].dag.spec.max_consecutive_failures:
            last = runs.newest(tx, dag_id, limit, finished=True)
            if sum(run.state is RunState.FAILED for run in last) == limit:
                with audit.acting_as("max_consecutive_failed_dag_runs"):
                    write_paused(tx, dag_id, paused=True)

    def _assign_callbacks(self, tx: Connection, worker: str, orders: Orders) -> None:
        unassigned = [callback for callback in self.callbacks.values() if not callback.worker]
        room = _MOST_CALLBACKS_AT_ONCE - (len(self.callbacks) - len(unassigned))
        for callback in unassigned[: max(room, 0)]:
            dag, run = self._calendar(tx, callback.dag_id).dag, runs.get(tx, callback.run)
            assert run
            task = tasks.get(tx, run.id, callback.task_id, callback.map_index) if callback.task_id else None
            callback.worker = worker
            tasks.save_callbacks(tx, [callback])
            orders.jobs.append(CallbackJob(callback.id, dag.fileloc, dag.rules, run, task, callback))
