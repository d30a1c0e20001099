"""Deleting old history in small transactions, keeping what scheduling still needs."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime

from msgspec.structs import replace
from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions.logs import remove_log
from slipstream.actions.site import Site
from slipstream.engine.new_runs import upcoming
from slipstream.model.records import DagRecord
from slipstream.model.states import RunState, RunType
from slipstream.store import dags, expiry, runs, tasks
from slipstream.store.expiry import PARTS_OF_RUNS, Scope

LOG_FILES = "log_file"
KINDS = (*PARTS_OF_RUNS, "log", "asset_event", "backfill", "dag_version", LOG_FILES)
BATCH_SIZE = 1000

_MOST_RUNS_AT_ONCE = 200
_DAY = "[0-9]" * 8
_LOG_NAME = re.compile(r"\d{8}-\d{6}-\d{6}-[0-9a-f]{8}\.log")


class Cleaning:
    def __init__(
        self,
        site: Site,
        scope: Scope,
        now: datetime,
        kinds: Collection[str] = KINDS,
        *,
        batch_size: int = BATCH_SIZE,
        dry_run: bool = False,
    ) -> None:
        self._site, self._scope, self._now = site, scope, now
        self._kinds, self._batch_size, self._dry_run = kinds, batch_size, dry_run
        self._reach = (
            8  # how many runs to size up for the next batch, going by the last: each costs a count of its rows
        )
        self.counts = Counter[str]()

    def steps(self) -> Iterator[None]:
        """Does the work as it is iterated. Between steps nothing is locked, and stopping there is harmless."""
        parts = list(PARTS_OF_RUNS)
        while parts and parts[0] not in self._kinds:  # the first takes the others with it
            del parts[0]
        if parts:
            with self._site.db.read() as tx:
                dag_ids = list(filter(self._scope.covers, dags.ids(tx)))
            for dag_id in dag_ids:
                yield from self._clean_runs(dag_id, parts)
        for kind, old in expiry.old_rows(self._scope).items():
            if kind in self._kinds:
                yield from self._clean_rows(kind, old)
        if LOG_FILES in self._kinds and not (self._scope.only_dags or self._scope.except_dags):
            yield from self._clean_stray_logs()
        if self.counts.total() and not self._dry_run:
            with self._site.db.write() as tx:
                audit.record(tx, "clean", detail=f"before {self._scope.before.isoformat()}: {self.summary}")

    @property
    def summary(self) -> str:
        return ", ".join(f"{kind} {self.counts[kind]:,}" for kind in KINDS if self.counts[kind])

    def _clean_runs(self, dag_id: str, parts: list[str]) -> Iterator[None]:
        db = self._site.db
        with db.read() as tx:
            dag = dags.get(tx, dag_id)
            waiting = _unneeded_runs(tx, dag, self._scope.before, self._now)[::-1] if dag else []
        while waiting:
            with db.read() if self._dry_run else db.write() as tx:
                batch = self._take_batch(tx, waiting)
                counts = {part: expiry.count_parts(tx, part, batch) for part in parts}
                attempt_ids = tasks.attempt_ids(tx, batch) if "task_instance" in parts and not self._dry_run else []
                if not self._dry_run:
                    expiry.remove_parts(tx, parts[0], batch)
            self.counts.update(counts)
            for attempt_id in attempt_ids:
                remove_log(self._site, attempt_id)
            yield

    def _take_batch(self, tx: Connection, waiting: list[int]) -> list[int]:
        """From its end: whole runs, until they have a batch's worth of rows."""
        candidates, before = waiting[-self._reach :], len(waiting)
        sizes = expiry.sizes_of_old_runs(tx, candidates, self._scope.before)
        batch, rows = [], 0
        for run_id in reversed(candidates):
            waiting.pop()
            if run_id in sizes:
                batch.append(run_id)
                rows += 1 + sizes[run_id]
                if rows >= self._batch_size:
                    break
        self._reach = min(2 * (before - len(waiting)), _MOST_RUNS_AT_ONCE)
        return batch

    def _clean_rows(self, kind: str, old: expiry.Old) -> Iterator[None]:
        while True:
            with self._site.db.read() as tx:  # the search may be long, so it holds up no writer
                if self._dry_run:
                    self.counts[kind] += old.count(tx)
                    return
                keys = old.some(tx, min(self._batch_size, BATCH_SIZE))
            if not keys:
                return
            with self._site.db.write() as tx:
                self.counts[kind] += old.remove(tx, keys)
            yield

    def _clean_stray_logs(self) -> Iterator[None]:
        """Those of no stored attempt: callbacks' logs, and logs whose runs were deleted from another machine."""
        before = self._scope.before
        for folder in [*self._site.log_folder.glob(_DAY), *self._site.log_folder.glob(f"fetched/{_DAY}")]:
            if folder.name >= f"{before.astimezone(UTC):%Y%m%d}":
                continue
            with self._site.db.read() as tx:
                stored = expiry.attempts_of_day(tx, folder.name)
            for path in folder.glob("*.log"):
                with suppress(FileNotFoundError):
                    is_stray = _LOG_NAME.fullmatch(path.name) and path.stem not in stored
                    if is_stray and path.stat().st_mtime < before.timestamp():
                        if not self._dry_run:
                            path.unlink()
                        self.counts[LOG_FILES] += 1
            if not self._dry_run:
                with suppress(OSError):  # it is not empty
                    folder.rmdir()
            yield


def _unneeded_runs(tx: Connection, dag: DagRecord, before: datetime, now: datetime) -> list[int]:
    """Old runs, oldest first, except those that a run which stays, or one yet to be made, would look back at.

    depends_on_past and the prev_* dates look at the last run, the last that was not manual, and the last success.
    """
    following = next(upcoming(replace(dag, rules=replace(dag.rules, scheduled=True)), now), None)
    needed = {run.id for run in runs.newest(tx, dag.dag_id, dag.spec.max_consecutive_failures or 0, finished=True)}
    old: list[int] = []
    last: dict[tuple[str, bool], int] = {}
    for run in expiry.runs_by_date(tx, dag.dag_id, before):
        # The schedule passes over a date that has a run, from a backfill say, and would not once that was gone.
        is_ahead = following and run.logical_date and run.logical_date >= following.start
        if run.is_old and not is_ahead:
            old.append(run.id)
        else:
            needed.update(last.values())
        traits = {"any": True, "not manual": run.run_type != RunType.MANUAL, "success": run.state == RunState.SUCCESS}
        last |= {(trait, run.logical_date is None): run.id for trait, holds in traits.items() if holds}
    needed.update(last.values())
    return [run_id for run_id in old if run_id not in needed]
