"""Running the common paths once before forking, so that no child pays for lazy imports and cold caches."""

import io
import logging
import os
import signal
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from slipstream.model.clock import utcnow
from slipstream.model.jobs import AttemptJob
from slipstream.model.requests import PullXComs, Request
from slipstream.model.rules import choose_rules
from slipstream.model.settings import Settings
from slipstream.model.wire import frame
from slipstream.runtime.child import run_job
from slipstream.runtime.describe import describe
from slipstream.runtime.link import Link
from slipstream.runtime.loading import LoadedFile
from slipstream.runtime.precompile import compile_templates
from slipstream.sdk import port, scope
from slipstream.sdk.dag import DAG
from slipstream.sdk.decorators import task
from slipstream.sdk.era import Proof
from slipstream.sdk.operators.python import PythonOperator
from slipstream.sdk.taskinstance import TaskInstance

_ROUNDS = 10  # enough for the interpreter to specialise the bytecode, which is a write to shared pages


class _NoAnswers:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def ask(self, request: Request[Any]) -> Any:
        return [] if isinstance(request, PullXComs) else None


def warm_up(settings: Settings) -> None:
    environment = set(os.environ)
    worker, child = socket.socketpair()
    no_answers: Any = _NoAnswers(settings)
    with worker, child, port.using(no_answers), _logging_to_nowhere():
        for _ in range(_ROUNDS):
            dag = _sample_dag(settings)
            compile_templates([dag], seconds=1)
            for ti in map(TaskInstance, dag.tasks):
                worker.sendall(
                    frame(job := AttemptJob("", "", dag.rules, ti.dag_run.record, ti.record, 1, "", utcnow()))
                )
                link = Link(child, settings)
                link.assignment()
                link.send(run_job(job, LoadedFile("", {dag.dag_id: dag}), link))
                worker.recv(2**20)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    scope.registered.clear()
    for name in os.environ.keys() - environment:
        del os.environ[name]


def _sample_dag(settings: Settings) -> DAG:
    with DAG("warm_up", schedule="@daily", start_date=utcnow() - timedelta(days=1)) as dag:
        PythonOperator(
            task_id="classic",
            python_callable=lambda text, **context: [text, context["ti"].xcom_pull("other")],
            op_args=["{{ macros.ds_add(ds, 1) }} {{ logical_date | ts }}"],
        )
        task(lambda: 1, task_id="decorated")()
    dag.rules = choose_rules(settings, describe(dag, Proof()).spec, dag.fileloc)
    return dag


@contextmanager
def _logging_to_nowhere() -> Iterator[None]:
    handlers = [each for each in logging.getLogger().handlers if isinstance(each, logging.StreamHandler)]
    streams = [handler.setStream(io.StringIO()) for handler in handlers]
    try:
        yield
    finally:
        for handler, stream in zip(handlers, streams, strict=True):
            handler.setStream(stream)
