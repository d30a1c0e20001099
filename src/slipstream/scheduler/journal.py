"""What the scheduler tells the person who watches it."""

import logging
import time
from collections.abc import Iterable
from datetime import datetime
from shlex import quote

from slipstream.engine.waiting import why_never_due
from slipstream.model.jobs import CallbackJob
from slipstream.model.records import DagRecord
from slipstream.model.rules import era_mismatch
from slipstream.model.states import DagStatus, RunState
from slipstream.scheduler.coordinator import Orders

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 2.0
_NAMED_AT_MOST = 12


class Journal:
    def __init__(self) -> None:
        self._introduced = False
        self._progress_at, self._unread_then = time.monotonic(), 0

    def introduce(self, dags: Iterable[DagRecord], unread: int, errors: int, now: datetime) -> None:
        """Say how the first reading of the folder goes, and sum it up once it is done."""
        if self._introduced:
            return
        if unread:
            if unread != self._unread_then and time.monotonic() - self._progress_at > _PROGRESS_SECONDS:
                self._progress_at, self._unread_then = time.monotonic(), unread
                log.info("Reading DAG files: %d to go.", unread)
            return
        self._introduced = True
        active = [dag for dag in dags if dag.status is DagStatus.ACTIVE]
        paused = sorted(dag.dag_id for dag in active if dag.paused)
        if not active:
            log.info("No DAGs yet. Put a DAG file in the folder, and it is picked up at once.")
        else:
            log.info("DAGs: %d, of which %d paused. Files with import errors: %d.", len(active), len(paused), errors)
        if paused:
            more = f" and {len(paused) - _NAMED_AT_MOST} more" if len(paused) > _NAMED_AT_MOST else ""
            log.info("Paused, as new DAGs are: %s%s.", ", ".join(paused[:_NAMED_AT_MOST]), more)
            log.info("To start one: slipstream dags unpause %s", quote(paused[0]))
        for dag in active:
            self._warn(None, dag, now)

    def import_error(self, fileloc: str, before: str | None, after: str | None) -> None:
        if after and after != before:
            log.error("Import error in %s", after)
        elif before and not after:
            log.info("%s loads again.", fileloc)

    def step(self, orders: Orders, now: datetime) -> None:
        for before, dag in orders.changed_dags if self._introduced else ():
            self._dag_changed(before, dag)
            self._warn(before, dag, now)
        for attempt in orders.failed_attempts:
            log.warning(
                "%s: try %d of %s failed. %s", attempt.dag_id, attempt.try_number, attempt.task_id, attempt.reason
            )
        for job in orders.jobs:
            if isinstance(job, CallbackJob) and job.callback.event in ("sla", "deadline"):
                kind = "the SLA of" if job.callback.event == "sla" else "the deadline"
                log.warning("%s: %s missed %s %s.", job.run.dag_id, job.run.run_id, kind, job.callback.reason)
        for callback, outcome in orders.failed_callbacks:
            log.warning("%s: a %s callback failed. %s", callback.dag_id, callback.event, outcome.reason)
        for run in orders.ended_runs:
            seconds = ((run.ended_at or now) - (run.started_at or now)).total_seconds()
            level = logging.INFO if run.state is RunState.SUCCESS else logging.WARNING
            log.log(
                level,
                "%s: %s ended as %s after %.2f s. %s",
                run.dag_id,
                run.run_id,
                run.state,
                seconds,
                run.reason or "",
            )

    def _dag_changed(self, before: DagRecord | None, dag: DagRecord) -> None:
        name = dag.dag_id
        if before is None and dag.paused:
            log.info("%s: new, and paused. To start it: slipstream dags unpause %s", name, quote(name))
        elif before is None:
            log.info("%s: new.", name)
        elif before.status is not dag.status:
            log.info("%s: %s.", name, dag.status)
        elif before.paused != dag.paused:
            log.info("%s: %s.", name, "paused" if dag.paused else "unpaused")
        elif (before.version, before.spec.schedule) != (dag.version, dag.spec.schedule):
            log.info("%s: its tasks or its schedule changed.", name)

    def _warn(self, before: DagRecord | None, dag: DagRecord, now: datetime) -> None:
        if (mismatch := era_mismatch(dag.spec, dag.rules)) and not (before and era_mismatch(before.spec, before.rules)):
            log.warning("%s: %s", dag.dag_id, mismatch)
        if dag.spec.start_moves and not (before and before.spec.start_moves) and (never := why_never_due(dag, now)):
            log.warning("%s: %s", dag.dag_id, never)
