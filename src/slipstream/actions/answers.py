"""Answers to what DAG code asks of the installation."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Connection

from slipstream.actions import audit
from slipstream.actions import secrets as secret_actions
from slipstream.actions.site import Site
from slipstream.model import requests as ask
from slipstream.model.clock import utcnow
from slipstream.model.errors import ConflictError
from slipstream.model.inputs import Input
from slipstream.model.jobs import AttemptJob
from slipstream.model.records import VariableRecord
from slipstream.model.states import TaskState
from slipstream.store import runs, secrets, tasks, xcoms
from slipstream.store.secrets import Kind, Sealed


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
            case ask.SetVariable(key, value, description):
                self._written.add(("variable", key))
                with self._writing() as tx:
                    secret_actions.write_variable(site, tx, VariableRecord(key, value, description))
            case ask.DeleteVariable(key):
                self._written.add(("variable", key))
                with self._writing() as tx:
                    return secret_actions.write_deletion(tx, "variable", key)
            case ask.PushXCom(run, task_id, key, value):
                with self._writing() as tx:
                    xcoms.put(tx, {(run, task_id): {key: value}}, utcnow())
            case ask.PullXComs(dag_id, run_id, task_ids, key, include_prior):
                with site.db.read() as tx:
                    source = runs.by_run_id(tx, dag_id, run_id)
                    return xcoms.pull(tx, source, task_ids, key, include_prior=include_prior) if source else {}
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
    def _writing(self) -> Iterator[Connection]:
        job = self._attempt
        actor = f"task {job.run.dag_id}.{job.task.task_id}" if job else "a DAG file"
        with audit.acting_as(actor), self._site.action() as tx:
            if job:
                task = tasks.get(tx, job.run.id, job.task.task_id)
                if task is None or task.attempt_id != job.id or task.state is not TaskState.RUNNING:
                    raise ConflictError(
                        "This try no longer counts (its task was cleared or marked), so it may not write."
                    )
            yield tx
