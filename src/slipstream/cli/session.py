"""Giving a command an up-to-date view of the DAGs, whether or not a scheduler is running."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

from sqlalchemy import Connection

from slipstream.actions import catalog
from slipstream.actions.catalog import use_dags_folder as use_dags_folder
from slipstream.actions.lookup import find_dag, find_run
from slipstream.actions.site import Site
from slipstream.cli import options
from slipstream.cli.output import note, progress
from slipstream.model.clock import utcnow
from slipstream.model.dag import Listed
from slipstream.model.dag_folder import DagFolder
from slipstream.model.errors import UserError
from slipstream.model.jobs import ParseResult
from slipstream.model.records import RunRecord
from slipstream.model.states import DagStatus
from slipstream.store import dags, runs

_CATCH_UP_SECONDS = 5.0


def fresh_site(dag_id: str | None = None) -> Site:
    """The installation, with this DAG (or every DAG) stored as its file now defines it."""
    site = Site.open()
    known = _fileloc(site, dag_id)
    if known and Path(known).exists():
        _refresh(site, [known], whole=False)
        if _fileloc(site, dag_id):
            return site
    _refresh(site, DagFolder(site.settings, site.dags_folder).files(), whole=True)
    return site


def site_with_history(dag_id: str) -> Site:
    """For commands that read only what has happened, and need no file unless the DAG is new."""
    site = Site.open()
    with site.db.read() as tx:
        known = dags.get(tx, dag_id)
    return site if known else fresh_site(dag_id)


@contextmanager
def view(dag_id: str | None, subdir: Path | None, *, local: bool = False) -> Iterator[tuple[Site, Connection]]:
    """With `subdir` or `local`, the DAGs are those that the files define when parsed here, and nothing is stored."""
    if not (subdir or local):
        site = fresh_site(dag_id)
        with site.db.read() as tx:
            yield site, tx
        return
    site = Site.open()
    folder = subdir.absolute() if subdir else site.dags_folder
    results = _parse(site, DagFolder(site.settings, folder).files(), folder)
    with site.db.draft() as tx:
        catalog.forget_files(tx, [file.fileloc for file in dags.files(tx)])
        for result in results:
            catalog.record_parse(tx, site.settings, result, utcnow())
        yield site, tx


def named_run(tx: Connection, dag_id: str, date_or_run_id: str) -> RunRecord:
    return find_run(tx, dag_id, date_or_run_id, options.date_if_one(date_or_run_id))


def newest_run(tx: Connection, dag_id: str) -> RunRecord:
    find_dag(tx, dag_id)
    if found := runs.newest(tx, dag_id, 1):
        return found[0]
    raise UserError(f"DAG {dag_id!r} has no runs yet.")


def listed_runs(site: Site, dag_id: str, start: datetime, end: datetime) -> Listed | None:
    """For a backfill: what a DAG's own timetable says about a span. None if it has no timetable of its own."""
    from slipstream.worker import refresh

    with site.db.read() as tx:
        dag = find_dag(tx, dag_id)
    return refresh.listed_runs(site, dag, start, end)


def _fileloc(site: Site, dag_id: str | None) -> str | None:
    with site.db.read() as tx:
        dag = dags.get(tx, dag_id) if dag_id else None
    return dag.fileloc if dag and dag.status is not DagStatus.RETIRED else None


def _refresh(site: Site, files: list[str], *, whole: bool) -> None:
    if site.scheduler_alive:  # it may have another environment than this shell, so the parsing is left to it
        _await_scheduler(site, files, whole=whole)
        return
    results = _parse(site, files, site.dags_folder)
    with site.action() as tx:
        if whole:
            catalog.forget_files(tx, {file.fileloc for file in dags.files(tx)}.difference(files))
        catalog.record_parses(tx, site.settings, results, utcnow())


def _await_scheduler(site: Site, files: list[str], *, whole: bool) -> None:
    deadline, pause = time.monotonic() + _CATCH_UP_SECONDS, 0.02
    while True:
        with site.db.read() as tx:
            behind = catalog.outdated_files(tx, files, whole=whole)
        if not behind:
            return
        if time.monotonic() > deadline:
            note(f"The scheduler has yet to read {len(behind):,} of the files, such as {min(behind)}.")
            return
        time.sleep(pause := min(pause * 1.5, 0.25))


def _parse(site: Site, files: list[str], place: Path) -> list[ParseResult]:
    from slipstream.worker.refresh import parse_files

    use_dags_folder(catalog.import_root(site.dags_folder, place))
    results: list[ParseResult] = []
    with progress("Reading DAG files", len(files)) as update:

        def collect(result: ParseResult) -> None:
            results.append(result)
            update(len(results), "")

        parse_files(site, files, collect)
    return sorted(results, key=lambda result: result.fileloc)
