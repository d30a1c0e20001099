"""Running the common paths once before forking, so that no child pays for lazy imports and cold caches."""

import logging
import os
import signal
import socket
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
from slipstream.sdk import port, scope
from slipstream.sdk.dag import DAG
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
    logging.disable()
    no_answers: Any = _NoAnswers(settings)
    with port.using(no_answers):
        for _ in range(_ROUNDS):
            with DAG("warm_up", schedule="@daily", start_date=utcnow() - timedelta(days=1)) as dag:
                task = PythonOperator(
                    task_id="task",
                    python_callable=lambda text, **context: [text, context["ti"].xcom_pull("other")],
                    op_args=["{{ macros.ds_add(ds, 1) }} {{ logical_date | ts }}"],
                )
            dag.rules = choose_rules(settings, describe(dag, Proof()).spec, dag.fileloc)
            ti = TaskInstance(task)
            job = AttemptJob("", "", dag.rules, ti.dag_run.record, ti.record, 1, "", utcnow())
            worker.sendall(frame(job))
            link = Link(child, settings)
            link.assignment()
            link.send(run_job(job, LoadedFile("", {dag.dag_id: dag}), link))
            worker.recv(2**20)
    worker.close()
    child.close()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    logging.disable(logging.NOTSET)
    scope.registered.clear()
    for name in os.environ.keys() - environment:
        del os.environ[name]
