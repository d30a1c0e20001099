"""The installation, as code in a DAG file reaches it without the worker."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from sqlalchemy import Connection

from slipstream.actions.answers import Answers
from slipstream.actions.site import Site
from slipstream.model.errors import UserError
from slipstream.model.jobs import AttemptJob
from slipstream.model.settings import Settings
from slipstream.model.states import TaskState
from slipstream.sdk import port
from slipstream.sdk.context import get_current_context
from slipstream.sdk.exceptions import AirflowException


class _Open(threading.local):
    tx: Connection | None = None


class TaskSite(Site):
    """Actions begun inside another join its transaction, and a try that no longer counts may take none."""

    _open = _Open()

    @contextmanager
    def action(self) -> Iterator[Connection]:
        if self._open.tx is not None:
            yield self._open.tx
            return
        try:
            with Answers(_plain(self.settings), _running_attempt()).writing() as self._open.tx:
                yield self._open.tx
        finally:
            self._open.tx = None


def site() -> Site:
    return _task_site(port.settings())


@contextmanager
def reading() -> Iterator[Connection]:
    with _as_airflow_errors(), site().db.read() as tx:
        yield tx


@contextmanager
def writing() -> Iterator[Connection]:
    """The block must run no code of the user's: while it lasts, the scheduler cannot write."""
    with _as_airflow_errors(), site().action() as tx:
        yield tx


def running_task() -> Any:
    try:
        return get_current_context()["ti"]
    except AirflowException:
        return None


def _running_attempt() -> AttemptJob | None:
    ti = running_task()
    if ti is None or not ti.record.run or ti.record.state is not TaskState.RUNNING:  # a test, or a DAG's callback
        return None
    run = ti.dag_run
    return AttemptJob(ti.record.job_id, "", run.dag.rules, run.record, ti.record, 0, "", run.record.queued_at)


@contextmanager
def _as_airflow_errors() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise AirflowException(str(error)) from None


@cache
def _task_site(settings: Settings) -> Site:
    return TaskSite.open(settings)


@cache
def _plain(settings: Settings) -> Site:
    return Site(settings)
