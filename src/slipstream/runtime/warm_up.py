"""Running the common paths once before forking, so that no child pays for lazy imports and cold caches."""

import logging
import os
from datetime import timedelta
from typing import Any

from slipstream.model.clock import utcnow
from slipstream.model.requests import PullXComs, Request
from slipstream.model.rules import choose_rules
from slipstream.model.settings import Settings
from slipstream.runtime.attempt import Progress, run_attempt
from slipstream.runtime.describe import describe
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
        return {} if isinstance(request, PullXComs) else None


def warm_up(settings: Settings) -> None:
    environment = set(os.environ)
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
            run_attempt(TaskInstance(task), "", Progress())
    logging.disable(logging.NOTSET)
    scope.registered.clear()
    for name in os.environ.keys() - environment:
        del os.environ[name]
