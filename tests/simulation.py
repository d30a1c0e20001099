"""The real engine, store and actions, with a fake clock and a fake worker."""

from datetime import UTC, datetime, timedelta

import msgspec
from sqlalchemy import event

from slipstream.actions import catalog, pools, trigger
from slipstream.actions.lookup import find_dag
from slipstream.actions.site import Site
from slipstream.actions.status import Status
from slipstream.model.dag import DagSpec, Named, ParsedDag, TaskSpec
from slipstream.model.jobs import AttemptJob, Outcome, ParseResult
from slipstream.model.records import PoolRecord
from slipstream.model.settings import Settings
from slipstream.model.states import TaskState
from slipstream.scheduler.coordinator import Coordinator, Events
from slipstream.store import runs, tasks


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def task(task_id, *downstream, **settings):
    return TaskSpec(task_id, downstream=downstream, **settings)


class Simulation:
    def __init__(self, folder, now="2024-06-01", **settings):
        environment = {f"AIRFLOW__{name.upper()}": str(value) for name, value in settings.items()}
        self.site = Site(Settings({"AIRFLOW_HOME": str(folder), **environment}))
        if not self.site.db.is_shared:
            event.listen(self.site.db.engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous = OFF"))
        self.site.migrate()
        self.now = utc(now)
        self.live = {}  # the jobs whose processes are alive, by id
        self.started = []
        self.stops = {}
        self.callbacks = []
        self.files = set()
        self._generation = 0
        self._owner = {}
        self._events = Events()
        self._coordinator = None

    def define(self, *specs, dag_id="d", era=2, **settings):
        settings = {"schedule": Named("never"), "paused_at_creation": False, "looks_like": era, **settings}
        version = f"{hash(msgspec.json.encode(specs)):x}"
        parsed = ParsedDag(DagSpec(dag_id, **settings), version, specs)
        self.files.add(fileloc := f"/dags/{dag_id}.py")
        with self.site.action() as tx:
            catalog.record_parse(tx, self.site.settings, ParseResult("", fileloc, (parsed,)), self.now)

    def delete_file(self, dag_id="d"):
        with self.site.action() as tx:
            catalog.forget_files(tx, [f"/dags/{dag_id}.py"])

    @property
    def dags_in_memory(self):
        return set(self._coordinator.engine.calendars)

    def pool(self, name, slots):
        pools.set_pools(self.site, [PoolRecord(name, slots)])

    def trigger(self, dag_id="d", **options):
        self.now += timedelta(microseconds=1)
        return trigger.trigger(self.site, dag_id, now=self.now, **options)

    def step(self, *, deliver=True):
        """One commit. Without `deliver`, the scheduler dies right after it."""
        self._events.files_read = list(self.files)
        with self.site.db.write() as tx:
            self._coordinator = self._coordinator or Coordinator(tx, self.site.settings)
            orders = self._coordinator.step(tx, self._events, f"worker{self._generation}", self.now)
        self._events = Events()
        if not deliver:
            self.restart()
            return orders
        for job in msgspec.msgpack.decode(
            msgspec.msgpack.encode(orders.jobs), type=type(orders).__annotations__["jobs"]
        ):
            if isinstance(job, AttemptJob):
                self.live[job.id], self._owner[job.id] = job, f"worker{self._generation}"
                self.started.append(job)
            else:
                self.callbacks.append(job.callback)
                self._events.outcomes.append(Outcome(job.id, TaskState.SUCCESS, self.now))
        self.stops |= {stop.id: stop for _, stop in orders.stops}
        return orders

    def settle(self):
        """Step until nothing more is due at this moment."""
        for _ in range(10_000):
            self.step()
            wakeup = self._coordinator.engine.next_wakeup(self.now)
            if not self._events.outcomes and (wakeup is None or wakeup > self.now):
                return
        raise AssertionError("the engine does not come to rest")

    def restart(self):
        """Workers live on, and tell the next scheduler which jobs they have."""
        known = {*self.live, *(outcome.id for outcome in self._events.outcomes)}
        self._generation += 1
        self._events.inventories = {f"worker{number}": known for number in range(self._generation)}
        self._coordinator = None

    def kill_workers(self):
        self.step()
        self.live.clear()
        self._generation += 1
        self._events.dead_workers = [f"worker{number}" for number in range(self._generation)]

    def end(self, job, state=TaskState.SUCCESS, **details):
        """`job` may be the id of a task that has one live attempt."""
        if isinstance(job, str):
            [job] = [each for each in self.live.values() if each.task.task_id == job]
        del self.live[job.id]
        self._events.outcomes.append(Outcome(job.id, TaskState(state), self.now, **details))

    def finish(self, job, state=TaskState.SUCCESS, **details):
        self.end(job, state, **details)
        self.settle()

    def drain(self, outcome_of=lambda job: TaskState.SUCCESS):
        self.settle()
        while self.live:
            job = next(iter(self.live.values()))
            self.finish(job, outcome_of(job))

    def advance(self, **span):
        self.now += timedelta(**span)
        self.settle()

    @property
    def running(self):
        return sorted(job.task.task_id for job in self.live.values())

    def runs(self, dag_id="d"):
        with self.site.db.read() as tx:
            return runs.find(tx, dag_id)[::-1]

    def run(self, run):
        with self.site.db.read() as tx:
            return runs.get(tx, run.id)

    def tasks(self, run):
        with self.site.db.read() as tx:
            return tasks.of_run(tx, run.id)

    def states(self, run):
        return {each.task_id + (f"[{each.map_index}]" * (each.map_index >= 0)): each.state for each in self.tasks(run)}

    def why(self, run=None, task_id=None, dag_id="d"):
        with self.site.db.read() as tx:
            status, dag = Status(self.site, tx, self.now), find_dag(tx, run.dag_id if run else dag_id)
            status._alive = True
            if run is None:
                return status.of_dag(dag)
            if task_id is None:
                return status.of_run(dag, runs.get(tx, run.id))
            return next(why for each, why in status.of_tasks(dag, runs.get(tx, run.id)) if each.task_id == task_id)
