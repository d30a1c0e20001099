"""Answers to what DAG code asks of the installation."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions import secrets as secret_actions
from slipstream.actions.mapped_items import mapped_item
from slipstream.actions.site import Site
from slipstream.actions.trigger import write_trigger
from slipstream.model import requests as ask
from slipstream.model.clock import utcnow
from slipstream.model.errors import ConflictError
from slipstream.model.inputs import Input
from slipstream.model.jobs import AttemptJob
from slipstream.model.records import VariableRecord
from slipstream.model.states import TaskState
from slipstream.store import assets, dags, runs, secrets, tasks, xcoms
from slipstream.store.secrets import Kind, Sealed

_MOST_EVENTS = 10_000


class Answers:
    """For one process. If that runs an attempt, its writes are refused once the attempt no longer counts."""

    def __init__(self, site: Site, attempt: AttemptJob | None = None) -> None:
        self._site = site
        self._attempt = attempt
        self._read: dict[tuple[Kind, str], Input] = {}
        self._written: set[tuple[Kind, str]] = set()

    @property
    def inputs(self) -> tuple[Input, ...]:
        """What it has read. What it also wrote is left out, or a file would set off its own next parse without end."""
        return tuple(each for key, each in self._read.items() if key not in self._written)

    @property
    def has_written(self) -> bool:
        return bool(self._written)

    def __call__(self, request: ask.Request[Any]) -> Any:
        site = self._site
        match request:
            case ask.GetVariable(key):
                sealed = self._get("variable", key)
                return sealed and secret_actions.open_variable(site, sealed).value
            case ask.GetConnection(conn_id):
                sealed = self._get("connection", conn_id)
                return sealed and secret_actions.open_connection(site, sealed)
            case ask.Seal(secret):
                return site.cipher.seal_repeatably(secret)
            case ask.Unseal(token):
                return site.cipher.open(token, "A secret in an XCom")
            case ask.SetVariable(key, value, description):
                self._written.add(("variable", key))
                with self.writing() as tx:
                    secret_actions.write_variable(site, tx, VariableRecord(key, value, description))
            case ask.DeleteVariable(key):
                self._written.add(("variable", key))
                with self.writing() as tx:
                    return secret_actions.write_deletion(tx, "variable", key)
            case ask.PushXCom(run, task_id, key, value, map_index):
                with self.writing() as tx:
                    xcoms.put(tx, {(run, task_id, map_index): {key: value}}, utcnow())
            case ask.PullXComs(dag_id, run_id):
                with site.db.read() as tx:
                    job = self._attempt
                    own = job.run if job and (job.run.dag_id, job.run.run_id) == (dag_id, run_id) else None
                    source = own or runs.by_run_id(tx, dag_id, run_id)
                    return xcoms.pull(tx, source, request) if source else []
            case ask.PullItem():
                with site.db.read() as tx:
                    return mapped_item(tx, request)
            case ask.TriggerRun():
                with self.writing() as tx:
                    return write_trigger(tx, request, utcnow())
            case ask.FindRuns():
                with site.db.read() as tx:
                    return _find_runs(tx, request)
            case ask.GetAssetEvents(run, asset):
                with site.db.read() as tx:
                    return assets.events(tx, asset, limit=_MOST_EVENTS)[::-1] if run is None else assets.of_run(tx, run)
            case ask.GetLastScheduled(dag_id):
                with site.db.read() as tx:
                    dag = dags.get(tx, dag_id)
                return dag.last_scheduled if dag else None
            case ask.GetDurations(dag_id, most):
                with site.db.read() as tx:
                    return runs.latest_durations(tx, dag_id, most)
            case ask.GetTasks(run):
                with site.db.read() as tx:
                    return tasks.of_run(tx, run)
            case ask.GetPreviousRun(dag_id, before, state):
                with site.db.read() as tx:
                    return runs.previous(tx, dag_id, before, state=state)
        return None

    def _get(self, kind: Kind, name: str) -> Sealed | None:
        with self._site.db.read() as tx:
            sealed = secrets.get(tx, kind, name)
        self._read.setdefault((kind, name), Input(kind, name, sealed.stamp if sealed else None))
        return sealed

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        job = self._attempt
        actor = f"task {job.run.dag_id}.{job.task.task_id}" if job else "a DAG file"
        with audit.acting_as(actor), self._site.action() as tx:
            if job:
                task = tasks.get(tx, job.run.id, *job.task.key)
                if task is None or task.job_id != job.id or task.state is not TaskState.RUNNING:
                    raise ConflictError(
                        "This try no longer counts (its task was cleared or marked), so it may not write."
                    )
            yield tx


def _find_runs(tx: Connection, wanted: ask.FindRuns) -> ask.FoundRuns:
    dag = dags.get(tx, wanted.dag_id)
    if dag is None:
        return ask.FoundRuns(None)
    task_ids = [
        task.task_id
        for task in (dags.version_tasks(tx, dag.dag_id, dag.version) if wanted.task_ids != [] else ())
        if (wanted.task_ids is None or task.task_id in wanted.task_ids)
        and (wanted.group_id is None or wanted.group_id in task.groups)
    ]
    found = [runs.by_date(tx, dag.dag_id, date) for date in wanted.dates or ()]
    found += [runs.by_run_id(tx, dag.dag_id, run_id) for run_id in wanted.run_ids or ()]
    if wanted.dates is None and wanted.run_ids is None:
        found += runs.find(tx, dag.dag_id)
    return ask.FoundRuns(
        task_ids, [(run, tasks.named(tx, run.id, wanted.task_ids or task_ids)) for run in found if run]
    )
