"""Keeping the stored DAGs in line with what their files define."""

import os
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace
from sqlalchemy import Connection

from slipstream.model.assets import refs_in
from slipstream.model.dag import ParsedDag
from slipstream.model.inputs import Input, path_stamp
from slipstream.model.jobs import Footprint, ParseResult
from slipstream.model.notices import DagChanged
from slipstream.model.records import DagRecord
from slipstream.model.rules import choose_rules
from slipstream.model.settings import Settings
from slipstream.model.states import DagStatus
from slipstream.store import assets, dags, inbox, secrets
from slipstream.store.dags import FileRecord


def record_parse(tx: Connection, settings: Settings, result: ParseResult, now: datetime) -> FileRecord:
    """Store what a file defines. Nothing is written if nothing has changed."""
    before = {dag.dag_id: dag for dag in dags.in_file(tx, result.fileloc)}
    errors = [result.error] if result.error else []
    for parsed in result.dags:
        dag_id = parsed.spec.dag_id
        old = before.pop(dag_id, None) or dags.get(tx, dag_id)
        if old and old.fileloc != result.fileloc and old.status is DagStatus.ACTIVE:
            errors.append(f"{result.fileloc}, line {parsed.spec.line}: {old.fileloc} already defines DAG {dag_id!r}.")
        else:
            _store_dag(tx, settings, result.fileloc, parsed, old, now)
    for dag in before.values():
        if dag.status is not DagStatus.RETIRED:
            _set_status(tx, dag, DagStatus.BROKEN if result.error else DagStatus.RETIRED)
    record = FileRecord(result.fileloc, "\n\n".join(errors) or None, result.footprint, now)
    stored = dags.get_file(tx, result.fileloc)
    if stored is None or replace(stored, changed_at=now) != record:
        dags.put_file(tx, record)
    return record


def record_parses(tx: Connection, settings: Settings, results: list[ParseResult], now: datetime) -> list[FileRecord]:
    """A file that is refused a DAG gets a second turn, since the DAG may have moved from one later in the list."""
    records = [record_parse(tx, settings, result, now) for result in results]
    return [
        record if record.error == result.error else record_parse(tx, settings, result, now)
        for record, result in zip(records, results, strict=True)
    ]


def use_dags_folder(folder: Path) -> None:
    """For this process and all that it starts."""
    os.environ["AIRFLOW__CORE__DAGS_FOLDER"] = str(folder.absolute())


def import_root(dags_folder: Path, place: Path) -> Path:
    """The folder from which the DAG files at `place` import their helper modules."""
    if place.is_relative_to(dags_folder):
        return dags_folder
    return place if place.is_dir() else place.parent


def forget_files(tx: Connection, filelocs: Iterable[str]) -> None:
    """The files are gone. Their DAGs retire, and keep their history."""
    for fileloc in filelocs:
        dags.remove_file(tx, fileloc)
        for dag in dags.in_file(tx, fileloc):
            _set_status(tx, dag, DagStatus.RETIRED)


def paths_unchanged(inputs: Iterable[Input]) -> bool:
    return all(path_stamp(each.name) == each.stamp for each in inputs if each.kind == "path")


def secrets_unchanged(tx: Connection, inputs: Iterable[Input]) -> bool:
    return all(secrets.stamp(tx, each.kind, each.name) == each.stamp for each in inputs if each.kind != "path")


def is_current(tx: Connection, footprint: Footprint) -> bool:
    return paths_unchanged(footprint.inputs) and secrets_unchanged(tx, footprint.inputs)


def outdated_files(tx: Connection, filelocs: list[str], *, whole: bool) -> set[str]:
    """Those that are new or read something that has changed since; and if they are the `whole` folder, those gone."""
    records = dags.files(tx) if whole else filter(None, (dags.get_file(tx, fileloc) for fileloc in filelocs))
    known = {file.fileloc: file for file in records}
    differing = known.keys() ^ set(filelocs)
    return differing | {fileloc for fileloc, file in known.items() if not is_current(tx, file.footprint)}


def _store_dag(
    tx: Connection, settings: Settings, fileloc: str, parsed: ParsedDag, old: DagRecord | None, now: datetime
) -> None:
    spec = parsed.spec
    if old and [each.digest for each in old.spec.watchers] == [each.digest for each in spec.watchers]:
        spec = replace(spec, watchers=old.spec.watchers)  # encrypting the same arguments gives other text each time
    rules = choose_rules(settings, spec, fileloc, old.pinned_era if old else None)
    new = DagRecord(spec.dag_id, fileloc, spec, parsed.version, rules, paused=spec.paused_at_creation)
    if old:
        new.paused, new.last_scheduled, new.pinned_era = old.paused, old.last_scheduled, old.pinned_era and rules.era
    if new != old:
        dags.put(tx, new)
        dags.add_version(tx, parsed, now)
        if old is None or (old.version, old.spec.assets) != (new.version, spec.assets):
            produced = ((task.task_id, ref) for task in parsed.tasks for ref in task.outlets)
            assets.set_uses(tx, spec.dag_id, [*produced, *((None, ref) for ref in refs_in(spec.assets))])
        inbox.post(tx, DagChanged(spec.dag_id))


def _set_status(tx: Connection, dag: DagRecord, status: DagStatus) -> None:
    if dag.status is not status:
        dags.put(tx, replace(dag, status=status))
        inbox.post(tx, DagChanged(dag.dag_id))
