"""Bringing over an Airflow. It can be repeated: what has changed there is copied, unless it has changed here too."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import Path

import sqlalchemy as sql

from slipstream.actions import audit
from slipstream.actions.dags import write_paused
from slipstream.actions.site import Site
from slipstream.engine.new_runs import upcoming
from slipstream.importing.configuration import Configuration
from slipstream.importing.history import History
from slipstream.importing.source import Home, Row, Source, moment, opened
from slipstream.model.clock import utcnow
from slipstream.model.dag import DagSpec, Interval, Named, ParsedDag
from slipstream.model.errors import ConflictError, NotFoundError
from slipstream.model.import_report import ImportedDag, ImportReport
from slipstream.model.notices import DagChanged
from slipstream.model.records import DagRecord
from slipstream.model.rules import choose_rules
from slipstream.model.settings import Settings
from slipstream.model.states import DagStatus
from slipstream.store import dags, inbox, migrate

_NO_TASKS = "0" * 32
_ERA_FLAGS = ("create_cron_data_intervals", "create_delta_data_intervals", "catchup_by_default")
_CARRIED = ("default_timezone", "dags_folder", "plugins_folder", "xcom_backend")
_REMARKS = {
    "kept_runs": "Runs left as they are here, because they were made or changed here too: {:,}.",
    "unfinished_runs": "Runs that Airflow had not finished, and that go on here once their DAGs are unpaused: {:,}.",
    "interrupted_tasks": "Tasks under way in Airflow, which would start again here: {:,}. Import again once they end.",
    "unreadable_xcoms": "XComs left out, as they are too large or hold objects that only Airflow can rebuild: {:,}.",
    "unreadable_confs": "Runs whose conf is left out, as it holds objects that only Airflow can rebuild: {:,}.",
    "runs_without_logs": "Runs whose logs cannot be found from their log_filename_template: {:,}.",
}


@dataclass(frozen=True)
class Request:
    home: Path | None = None  # Airflow's; by default the same as ours
    database_url: str | None = None  # in place of the one in its settings
    log_folder: Path | None = None  # likewise
    dag_patterns: Sequence[str] = ()
    with_secrets: bool = True
    dry_run: bool = False
    start: bool = False  # unpause the DAGs that are unpaused in Airflow


def import_airflow(
    request: Request, read_files: Callable[[], object], on_progress: Callable[[int, str, int], None]
) -> ImportReport:
    """`read_files` brings the stored DAGs up to date with their files. Progress is in task instances."""
    settings, now = Settings(), utcnow()
    home = Home(settings, request.home)
    keys = [*home.settings.words("core", "fernet_key"), *settings.words("core", "fernet_key")]
    with opened(request.database_url or home.database_url, home, keys) as source:
        transfer = _Transfer(request, home, source, now)
        transfer.refuse_double_running()
        site = Site(settings)
        if request.dry_run and not migrate.is_current(site.db):
            return transfer.onto_nothing(site, on_progress)
        transfer.carry_settings(settings)
        site = Site.open()
        with site.db.draft() if request.dry_run else site.action() as tx:
            transfer.write_configuration(site, tx)
            transfer.hold_dags(site, tx)
        if not request.dry_run:
            read_files()
        transfer.copy_history(site, on_progress, stored=True)
        return transfer.finish(site)


class _Transfer:
    """Whatever can be refused is read first, so that a refusal leaves nothing half done."""

    def __init__(self, request: Request, home: Home, source: Source, now: datetime) -> None:
        self._request, self._home, self._source, self._now = request, home, source, now
        self._report = ImportReport(source.name, source.era, request.dry_run)
        names = "dag_id fileloc is_paused is_active is_stale next_dagrun next_dagrun_create_after"
        self._dags = {row.dag_id: row for row in source.rows(source.select("dag", names).order_by("dag_id"))}
        for pattern in request.dag_patterns:
            if not any(fnmatchcase(dag_id, pattern) for dag_id in self._dags):
                raise NotFoundError("DAG in Airflow that matches", pattern, self._dags)
        patterns = request.dag_patterns or ["*"]
        self._chosen = [each for each in self._dags if any(fnmatchcase(each, pattern) for pattern in patterns)]
        self._configuration = Configuration(source, with_secrets=request.with_secrets)
        self._cursors = {dag_id: self._last_scheduled(dag_id) for dag_id in self._dags}
        self._airflow_is_running = source.scheduler_is_alive(now)

    def refuse_double_running(self) -> None:
        if self._request.start and self._airflow_is_running:
            raise ConflictError(
                "Airflow's scheduler is running, so every run would happen twice. Nothing was imported. Stop it "
                "first; or leave out --start, and move DAGs one by one by pausing each there and unpausing it here."
            )
        ti = self._source.table("task_instance").c
        query = sql.select(ti.dag_id, ti.task_id).where(ti.state == "running")
        running = self._source.rows(query) if self._request.start else ()
        if busy := [f"{dag_id}.{task_id}" for dag_id, task_id in running if dag_id in self._chosen]:
            raise ConflictError(
                f"Airflow has running tasks ({', '.join(busy[:5])}), which would start again here. Nothing was "
                "imported. Let them end; or if they are dead, leave out --start and unpause the DAGs yourself."
            )

    def onto_nothing(self, site: Site, on_progress: Callable[[int, str, int], None]) -> ImportReport:
        """A dry run where there is no database yet, which it does not create."""
        self.carry_settings(site.settings)
        self._report.counts |= self._configuration.sizes
        self.copy_history(site, on_progress, stored=False)
        self._report.dags = [self._described(self._dags[dag_id], None) for dag_id in self._chosen]
        return self._report

    def carry_settings(self, ours: Settings) -> None:
        """From another home folder, whose airflow.cfg Slipstream would not read. Our own settings are never changed."""
        usual = "True" if self._source.era == 2 else "False"
        wanted = {("scheduler", key): usual for key in _ERA_FLAGS} | {("core", key): "" for key in _CARRIED}
        lines = []
        for (section, key), default in wanted.items() if not self._home.is_ours else ():
            value, own = self._home.setting(section, key), ours.find(section, key)
            if not value or (own and own.source != "default") or value.startswith(("airflow.models.", "airflow.sdk.")):
                continue
            if value.lower() != (own.value if own else default).lower() and "\n" not in value:
                if key.endswith("_folder") and (ours.path(section, key).exists() or not Path(value).exists()):
                    continue
                lines.append(f"[{section}]\n{key} = {value.replace('%', '%%')}\n")
                self._report.notes.append(f"For slipstream.cfg: [{section}] {key} = {value}")
        if lines and not self._request.dry_run:
            ours.home.mkdir(parents=True, exist_ok=True)
            with (ours.home / "slipstream.cfg").open("a", encoding="utf-8") as file:
                file.write("\n# From the Airflow that was imported.\n" + "".join(lines))

    def write_configuration(self, site: Site, tx: sql.Connection) -> None:
        self._configuration.write(site, tx)
        self._report.counts |= self._configuration.written
        self._report.notes += self._configuration.notes

    def hold_dags(self, site: Site, tx: sql.Connection) -> None:
        """Before any file is read, and also for DAGs not chosen: none may start from its start_date all over again."""
        for dag_id, row in self._dags.items():
            if dag_id not in self._chosen and not _is_defined(row):
                continue
            dag = dags.get(tx, dag_id)
            if is_new := dag is None:
                spec = DagSpec(dag_id, Named("never"))
                fileloc = row.fileloc or ""
                rules = choose_rules(site.settings, spec, fileloc)
                dag = DagRecord(dag_id, fileloc, spec, _NO_TASKS, rules, DagStatus.RETIRED)
            assert dag
            if dag.pinned_era is None:  # it has neither run here nor been imported before
                dag.paused, dag.pinned_era = True, self._source.era
                dag.rules = choose_rules(site.settings, dag.spec, dag.fileloc, dag.pinned_era)
            cursors = filter(None, (dag.last_scheduled, self._cursors[dag_id]))
            dag.last_scheduled = max(cursors, key=lambda interval: interval.due, default=None)
            dags.put(tx, dag)
            if is_new:
                dags.add_version(tx, ParsedDag(dag.spec, _NO_TASKS, ()), self._now)
            inbox.post(tx, DagChanged(dag_id))

    def copy_history(self, site: Site, on_progress: Callable[[int, str, int], None], *, stored: bool) -> None:
        backend = self._home.setting("core", "xcom_backend") or "airflow.models."
        history = History(
            site,
            self._source,
            (self._request.log_folder or self._home.log_folder).absolute(),
            self._now,
            dry_run=self._request.dry_run,
            has_xcom_backend=not backend.startswith(("airflow.models.", "airflow.sdk.")),
        )
        done, total = 0, history.size(self._chosen)
        for dag_id in self._chosen:

            def advance(more: int, dag_id: str = dag_id) -> None:
                nonlocal done
                on_progress(done := done + more, dag_id, total)

            history.copy(dag_id, _stored(site, dag_id) if stored else None, advance)
        self._report.counts |= history.counts
        notes = self._report.notes
        notes += (text.format(history.counts[name]) for name, text in _REMARKS.items() if history.counts[name])
        for table in filter(self._source.has, ("dataset_dag_run_queue", "asset_dag_run_queue")):
            if waiting := self._source.count(table):
                notes.append(f"Asset updates that have not yet started a run, and are not imported: {waiting:,}.")
        if self._airflow_is_running:
            notes.append(
                "Airflow's scheduler is running. Import again once it has stopped, to get what it does until then."
            )

    def finish(self, site: Site) -> ImportReport:
        with site.db.read() if self._request.dry_run else site.action() as tx:
            for dag_id in self._chosen:
                row, dag = self._dags[dag_id], dags.get(tx, dag_id)
                if dag and dag.paused and self._request.start and not row.is_paused and not self._request.dry_run:
                    write_paused(tx, dag_id, paused=False)
                    dag.paused = False
                self._report.dags.append(self._described(row, dag))
            if not self._request.dry_run:
                audit.record(tx, "import Airflow", detail=f"{len(self._chosen)} DAGs from {self._source.name}")
        return self._report

    def _last_scheduled(self, dag_id: str) -> Interval | None:
        """Airflow 2 also goes on from a backfill's run."""
        source, run = self._source, self._source.table("dag_run").c
        kinds = ["scheduled", "backfill"] if source.era == 2 else ["scheduled"]
        date = source.column("dag_run", "logical_date")
        query = source.select("dag_run", "logical_date data_interval_start data_interval_end run_after")
        query = query.where(run.dag_id == dag_id, run.run_type.in_(kinds), date.is_not(None))
        for row in source.rows(query.order_by(date.desc()).limit(1)):
            logical, start, end, run_after = map(moment, row)
            assert logical
            return Interval(start or logical, end or logical, run_after if run_after != end else None)
        return None

    def _described(self, row: Row, dag: DagRecord | None) -> ImportedDag:
        described = ImportedDag(row.dag_id, bool(row.is_paused), dag.paused if dag else True)
        if dag is None or (self._request.dry_run and dag.status is not DagStatus.ACTIVE):
            return described
        if dag.status is not DagStatus.ACTIVE:
            if _is_defined(row):
                described.problem = "No file that loads here defines it. See `slipstream check`."
            return described
        following = next(upcoming(dag, self._now), None)
        described.next_run = following.due if following else None
        expected, date = moment(row.next_dagrun_create_after), moment(row.next_dagrun)
        comparable = expected and expected > self._now and dag.last_scheduled == self._cursors[dag.dag_id]
        if dag.rules.era != self._source.era:
            described.problem = (
                f"It follows Airflow {dag.rules.era} rules here ({dag.rules.source}), so `ds` may shift."
            )
        elif expected and comparable and (described.next_run, following and following.start) != (expected, date):
            described.problem = f"Airflow's next run differs: it would start at {expected.isoformat()}, for {date}."
        return described


def _is_defined(row: Row) -> bool:
    return bool(row.is_active if row.is_stale is None else not row.is_stale)


def _stored(site: Site, dag_id: str) -> DagRecord | None:
    with site.db.read() as tx:
        return dags.get(tx, dag_id)
