"""Keeping triggers running: those of deferred tasks, and assets' watchers."""

from collections.abc import Iterable
from datetime import datetime

from sqlalchemy import Connection

from slipstream.actions.assets import record_updates
from slipstream.engine.engine import Engine
from slipstream.model.assets import AssetUpdate
from slipstream.model.jobs import Fired, Stop, TriggerJob
from slipstream.model.states import DagStatus
from slipstream.scheduler.coordinator import Orders
from slipstream.scheduler.fleet import Fleet

_WATCHER_PREFIX = "watcher-"


class Triggers:
    """They run in the triggerer if one has been started, and otherwise in the scheduler's own worker."""

    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._runner = ""
        self._running: dict[str, TriggerJob] = {}
        self._watched: dict[str, AssetUpdate] = {}
        self._engine: Engine | None = None

    def record_watchers_events(self, tx: Connection, fired: Iterable[Fired], now: datetime) -> None:
        for each in fired:
            if (asset := self._watched.get(each.id)) and each.how.event is not None:
                record_updates(tx, [AssetUpdate(asset.uri, asset.name, each.how.event)], now)

    def dispatch(self, engine: Engine, orders: Orders) -> None:
        runner = self._fleet.trigger_runner()
        if (runner, engine) != (self._runner, self._engine):  # start all of them over
            self._stop([Stop(job_id, "", None, by_user=False) for job_id in self._running])
            self._runner, self._engine, self._watched = runner, engine, {}
            self._start(engine.flow.waits.triggers())
            self._follow_watchers(engine)
            return
        self._start(orders.triggers)
        self._stop(orders.stopped_triggers)
        changed = (dag for pair in orders.changed_dags for dag in pair if dag)
        if any(dag.spec.watchers for dag in changed) or (orders.files_to_read and self._watched):
            self._follow_watchers(engine)

    def _follow_watchers(self, engine: Engine) -> None:
        dags = (calendar.dag for calendar in engine.calendars.values())
        wanted = {
            f"{_WATCHER_PREFIX}{watcher.digest}": watcher
            for dag in dags
            if dag.status is DagStatus.ACTIVE and not dag.paused
            for watcher in dag.spec.watchers
        }
        self._stop([Stop(job_id, "", None, by_user=False) for job_id in self._watched.keys() - wanted.keys()])
        self._start([TriggerJob(id, each.trigger) for id, each in wanted.items() if id not in self._watched])
        self._watched = {job_id: watcher.asset for job_id, watcher in wanted.items()}

    def _start(self, jobs: list[TriggerJob]) -> None:
        for job in jobs:
            self._running[job.id] = job
            self._fleet.send(self._runner, job)

    def _stop(self, stops: list[Stop]) -> None:
        for stop in stops:
            if self._running.pop(stop.id, None):
                self._fleet.send(self._runner, stop)
