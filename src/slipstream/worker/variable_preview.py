"""What a Variable's new value would do to the DAGs, found by parsing the files that read it. Nothing is stored."""

from typing import Literal

from msgspec import Struct
from sqlalchemy import Connection

from slipstream.actions import catalog
from slipstream.actions.dry_answers import DryAnswers
from slipstream.actions.site import Site
from slipstream.model.clock import utcnow
from slipstream.model.dag import TaskSpec
from slipstream.model.jobs import ParseResult
from slipstream.model.records import DagRecord
from slipstream.model.sizes import MAX_VARIABLE_BYTES, check_size
from slipstream.model.states import DagStatus
from slipstream.store import dags, overview
from slipstream.timetables.timetable import schedule_text
from slipstream.worker.refresh import parse_files

_Defined = dict[str, tuple[DagRecord, dict[str, TaskSpec]]]
_NOT_SETTINGS = ("schedule", "assets", "line", "task_windows", "task_docs", "watchers", "warnings")


class DagChange(Struct):
    dag_id: str
    change: Literal["appears", "changes", "vanishes", "breaks"]
    schedule_before: str | None
    schedule_after: str | None
    tasks_added: list[str] = []
    tasks_removed: list[str] = []
    tasks_changed: list[str] = []  # in their edges or in how they are scheduled
    settings_changed: list[str] = []
    starts_unpaused: bool = False


class Preview(Struct):
    files: list[str]  # that read the Variable while they are parsed
    dags: list[DagChange]
    errors: list[str]  # that the change would cause

    @property
    def matters(self) -> bool:
        return bool(self.dags or self.errors)


def preview_variable(site: Site, key: str, value: str | None) -> Preview:
    """A value of None stands for deleting it."""
    check_size(f"Variable {key!r}", len(value or ""), MAX_VARIABLE_BYTES)
    with site.db.read() as tx:
        files = [
            file.fileloc
            for file in overview.files_reading_variables(tx)
            if any((each.kind, each.name) == ("variable", key) for each in file.footprint.inputs)
        ]
    if not files:
        return Preview([], [], [])
    catalog.use_dags_folder(site.dags_folder)
    # Both sides are parsed now, so that a file's own recent edits are not put down to the Variable.
    present, proposed = _parse(site, files, {}), _parse(site, files, {key: value})
    with site.db.draft() as tx:
        before, old_errors = _record(site, tx, present)
        after, errors = _record(site, tx, proposed)
        broken = {
            dag.dag_id for fileloc in files for dag in dags.in_file(tx, fileloc) if dag.status is DagStatus.BROKEN
        }
    changes = (_compare(dag_id, before, after, broken) for dag_id in sorted(before.keys() | after.keys()))
    return Preview(files, list(filter(None, changes)), [error for error in errors if error not in old_errors])


def _parse(site: Site, files: list[str], variables: dict[str, str | None]) -> list[ParseResult]:
    results: list[ParseResult] = []
    parse_files(site, files, results.append, answers_for=lambda _: DryAnswers(site, variables))
    return sorted(results, key=lambda result: result.fileloc)


def _record(site: Site, tx: Connection, results: list[ParseResult]) -> tuple[_Defined, list[str]]:
    errors = [file.error for file in catalog.record_parses(tx, site.settings, results, utcnow()) if file.error]
    found = (dag for result in results for dag in dags.in_file(tx, result.fileloc) if dag.status is DagStatus.ACTIVE)
    return {
        dag.dag_id: (dag, {task.task_id: task for task in dags.version_tasks(tx, dag.dag_id, dag.version)})
        for dag in found
    }, errors


def _compare(dag_id: str, before: _Defined, after: _Defined, broken: set[str]) -> DagChange | None:
    if dag_id not in after:
        return DagChange(dag_id, "breaks" if dag_id in broken else "vanishes", _schedule(before[dag_id][0]), None)
    new, tasks = after[dag_id]
    if dag_id not in before:
        return DagChange(dag_id, "appears", None, _schedule(new), list(tasks), starts_unpaused=not new.paused)
    old, old_tasks = before[dag_id]
    ignored = (*_NOT_SETTINGS, *["window"] * new.spec.start_moves)
    settings = [
        "start_date or end_date" if name == "window" else name
        for name in new.spec.__struct_fields__
        if name not in ignored and getattr(old.spec, name) != getattr(new.spec, name)
    ]
    if (_schedule(old), old.version) == (_schedule(new), new.version) and not settings:
        return None
    return DagChange(
        dag_id,
        "changes",
        _schedule(old),
        _schedule(new),
        [task_id for task_id in tasks if task_id not in old_tasks],
        [task_id for task_id in old_tasks if task_id not in tasks],
        [task_id for task_id, task in tasks.items() if old_tasks.get(task_id, task) != task],
        settings,
    )


def _schedule(dag: DagRecord) -> str:
    return schedule_text(dag.spec.schedule, dag.rules, dag.spec.assets)
