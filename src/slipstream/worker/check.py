"""Checking a DAG folder. It needs no database, and writes nothing; if there is one, its Variables are used."""

import os
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

from msgspec import Struct

from slipstream.actions import catalog, secrets
from slipstream.actions.dry_answers import DryAnswers
from slipstream.actions.plan import owed_runs
from slipstream.actions.site import Site
from slipstream.engine.new_runs import upcoming
from slipstream.engine.waiting import why_never_due
from slipstream.model.clock import utcnow
from slipstream.model.dag import Cron, Every, Named
from slipstream.model.dag_folder import DagFolder
from slipstream.model.inspection import Awaited, Finding, Inspection
from slipstream.model.jobs import ParseResult
from slipstream.model.records import DagRecord
from slipstream.model.rules import choose_rules, era_mismatch
from slipstream.store import dags, migrate
from slipstream.store.database import StorageError
from slipstream.timetables.timetable import effective_schedule, schedule_text, timetable_for
from slipstream.worker.refresh import parse_files

SLOW_SECONDS = 2.0
_LONG_CATCHUP = 1000
_DATES_TRIED = 8


class CheckedDag(Struct):
    dag_id: str
    rules: int
    rules_source: str
    schedule: str
    tasks: int


class Need(Struct):
    name: str
    required: bool
    is_set: bool  # in the environment, the database or the given file; a secrets backend is not asked


class CheckedFile(Struct):
    file: str
    loads: bool
    error: str | None
    seconds: float
    dags: list[CheckedDag]
    providers: list[str]
    variables: list[Need]
    connections: list[Need]
    findings: list[Finding]

    @property
    def has_errors(self) -> bool:
        return not self.loads or any(each.severity == "error" for each in self.findings)


def check(
    site: Site,
    place: Path,
    variables: Mapping[str, str] | None = None,
    *,
    slow_seconds: float = SLOW_SECONDS,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[CheckedFile]:
    stored, variables = _has_database(site), variables or {}
    files = DagFolder(site.settings, place).files()
    answers = {fileloc: DryAnswers(site, variables, stored=stored) for fileloc in files}
    results: list[ParseResult] = []

    def collect(result: ParseResult) -> None:
        results.append(result)
        on_progress(len(results), len(files))

    catalog.use_dags_folder(catalog.import_root(site.dags_folder if stored else site.settings.dags_folder, place))
    parse_files(site, files, collect, answers_for=answers.__getitem__, inspect=True)
    results.sort(key=lambda result: result.fileloc)
    folder = _Folder(site, results, stored=stored)
    folder.variables |= variables.keys()
    return [folder.report(result, answers[result.fileloc], slow_seconds) for result in results]


def _has_database(site: Site) -> bool:
    try:
        return migrate.is_current(site.db)
    except StorageError:  # airflow.cfg may name a server that a laptop or a CI job cannot reach
        return False


class _Folder:
    """What the files define between them, on top of what is stored."""

    def __init__(self, site: Site, results: list[ParseResult], *, stored: bool) -> None:
        self._now = utcnow()
        self.variables = set(secrets.names(site, "variable") if stored else ())
        self._connections = set(secrets.names(site, "connection") if stored else ())
        self._known: dict[str, DagRecord] = {}
        if stored:
            with site.db.read() as tx:
                self._known = {dag.dag_id: dag for dag in dags.every(tx)}
        self._tasks: dict[str, set[str]] = {}
        for result in results:
            for parsed in result.dags:
                if (dag_id := parsed.spec.dag_id) not in self._tasks:
                    old = self._known.get(dag_id)
                    rules = choose_rules(site.settings, parsed.spec, result.fileloc, old.pinned_era if old else None)
                    dag = self._known[dag_id] = DagRecord(dag_id, result.fileloc, parsed.spec, parsed.version, rules)
                    dag.last_scheduled = old.last_scheduled if old else None
                    self._tasks[dag_id] = {task.task_id for task in parsed.tasks}

    def report(self, result: ParseResult, answers: DryAnswers, slow_seconds: float) -> CheckedFile:
        seen = result.inspection or Inspection()
        findings, defined = list(seen.findings), []
        for parsed in result.dags:
            dag = self._known[parsed.spec.dag_id]
            if dag.fileloc != result.fileloc:
                message = f"{dag.fileloc} already defines this DAG."
                findings.append(Finding("duplicate-dag", "error", message, dag.dag_id, parsed.spec.line or None))
                continue
            schedule = schedule_text(dag.spec.schedule, dag.rules, dag.spec.assets)
            defined.append(CheckedDag(dag.dag_id, dag.rules.era, dag.rules.source, schedule, len(parsed.tasks)))
            findings += self._traps(dag, start_seen=any(each.code == "moving-start-date" for each in seen.findings))
        findings += filter(None, map(self._hopeless, seen.awaited))
        if seen.seconds > slow_seconds:
            message = (
                f"Its top level takes {seen.seconds:.1f} s, and runs at every parse and before every task. "
                "Move queries, requests and heavy imports into the tasks."
            )
            findings.append(Finding("slow-top-level", "warning", message))
        variables = dict.fromkeys(answers.asked_variables, result.error is not None) | seen.variables
        return CheckedFile(
            result.fileloc,
            result.error is None,
            result.error,
            round(seen.seconds, 3),
            defined,
            list(seen.providers),
            [_need(key, required, self.variables, "VAR") for key, required in sorted(variables.items())],
            [
                _need(each, True, self._connections, "CONN")
                for each in sorted({*seen.connections, *answers.asked_connections})
            ],
            findings,
        )

    def _traps(self, dag: DagRecord, *, start_seen: bool) -> Iterator[Finding]:
        place = dag.dag_id, dag.spec.line or None
        if never := why_never_due(dag, self._now):
            yield Finding("never-due", "error", never, *place)
        elif dag.spec.start_moves and not start_seen:
            message = "Its start_date is computed from the current time. Give it a fixed date."
            yield Finding("moving-start-date", "warning", message, *place)
        if (owed := owed_runs(dag, self._now)) >= _LONG_CATCHUP:
            cause = "catchup is on" + (f" by default under Airflow {dag.rules.era} rules" * (dag.spec.catchup is None))
            message = (
                f"Unpausing it would create about {owed:,} runs, as {cause}. Set catchup=False if that is not meant."
            )
            yield Finding("long-catchup", "warning", message, *place)
        for warning in filter(None, (era_mismatch(dag.spec, dag.rules), *dag.spec.warnings)):
            yield Finding("dag-warning", "warning", warning, *place)

    def _hopeless(self, awaited: Awaited) -> Finding | None:
        own, other = self._known[awaited.dag_id], self._known.get(awaited.other_dag_id)
        subject = f"Sensor {awaited.task_id!r} waits for DAG {awaited.other_dag_id!r}"
        if other is None:
            return Finding(
                "sensor-unknown-dag", "warning", f"{subject}, which none of these files defines.", own.dag_id
            )
        if other.dag_id in self._tasks and (absent := set(awaited.other_task_ids) - self._tasks[other.dag_id]):
            return Finding("sensor-unknown-task", "error", f"{subject}, which has no task {min(absent)!r}.", own.dag_id)
        schedule = effective_schedule(other.spec.schedule, other.rules)
        if awaited.seconds_back is None or not (isinstance(schedule, Cron | Every) or schedule == Named("never")):
            return None
        back = timedelta(seconds=awaited.seconds_back)
        timetable = timetable_for(own.spec.schedule, own.rules)
        first = next(upcoming(own, self._now), None)
        # Dates after the first, since catchup=False may leave that one to chance.
        coming = timetable.between(first.start, first.start + timedelta(days=3660)) if first else ()
        dates = [each.start - back for each in islice(coming, 1, _DATES_TRIED + 1)]
        missing = [date for date in dates if not _is_scheduled(other, date)]
        if not missing:
            return None
        certain = len(missing) == len(dates) and schedule != Named("never")  # else something may trigger such runs
        message = (
            f"{subject} to have the logical date {missing[0].isoformat()}, which its schedule "
            f"({schedule_text(other.spec.schedule, other.rules)}) never gives. Set execution_delta to the gap "
            "between the two DAGs' logical dates."
        )
        return Finding("sensor-never-scheduled", "error" if certain else "warning", message, own.dag_id)


def _is_scheduled(dag: DagRecord, date: datetime) -> bool:
    match effective_schedule(dag.spec.schedule, dag.rules):
        case Every((float() | int()) as seconds) if first := next(upcoming(dag, utcnow()), None):
            return not (date - first.start) % timedelta(seconds=seconds)
        case Cron() as cron if cron.lookback:  # its logical dates lie before its ticks
            return True
    return next(timetable_for(dag.spec.schedule, dag.rules).between(date, date), None) is not None


def _need(name: str, required: bool, stored: set[str], prefix: str) -> Need:
    return Need(name, required, name in stored or f"AIRFLOW_{prefix}_{name}".upper() in os.environ)
