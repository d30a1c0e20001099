"""Operators that start a run of another DAG."""

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from slipstream.model.clock import utcnow
from slipstream.model.requests import FindRuns, TriggerRun
from slipstream.model.states import RUN_FINISHED, RunState
from slipstream.model.waits import Wait, topics_of
from slipstream.sdk import port, timezone
from slipstream.sdk.baseoperator import BaseOperator, BaseOperatorLink
from slipstream.sdk.dag import DAG
from slipstream.sdk.exceptions import AirflowException, AirflowSkipException, DagRunAlreadyExists
from slipstream.sdk.sensors.external_task import await_move
from slipstream.sdk.taskinstance import page_url
from slipstream.sdk.xcom import BaseXCom

XCOM_RUN_ID = "trigger_run_id"
XCOM_EXECUTION_DATE_ISO = "trigger_execution_date_iso"


class DagRunOrder:
    """What the `python_callable` of Airflow 1.10 fills in and returns."""

    def __init__(self, run_id: str | None = None, payload: Any = None) -> None:
        self.run_id, self.payload = run_id, payload


class TriggerDagRunLink(BaseOperatorLink):
    name = "Triggered DAG"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return page_url(operator.trigger_dag_id, BaseXCom.get_value(ti_key=ti_key, key=XCOM_RUN_ID))


class _AwaitsRun(BaseOperator):
    def _await_run(self, dag_id: str, run_id: str, states: Iterable[str], *, deferring: bool) -> RunState:
        topics, fallback = topics_of(dag_id), timedelta(minutes=5)
        await_move(topics, 0)
        while True:
            found = port.ask(FindRuns(dag_id, run_ids=[run_id], task_ids=[]))
            if not found.runs:
                raise AirflowException(f"Run {run_id} of {dag_id} has been deleted.")
            if (state := found.runs[0][0].state) in states:
                return state
            if deferring:
                wait = Wait(f"run {run_id} of {dag_id}", until=utcnow() + fallback, topics=topics)
                self.defer(trigger=wait, method_name="execute_complete", kwargs={"run_id": run_id})
            self.log.info("Waiting for run %s of %s, which is %s.", run_id, dag_id, state)
            await_move(topics, fallback.total_seconds() / 5)


class TriggerDagRunOperator(_AwaitsRun):
    template_fields: Sequence[str] = (
        *(
            "trigger_dag_id",
            "trigger_run_id",
            "logical_date",
            "conf",
            "wait_for_completion",
            "skip_when_already_exists",
        ),
    )
    template_fields_renderers = {"conf": "py"}
    ui_color = "#ffefeb"
    operator_extra_links = (TriggerDagRunLink(),)

    def __init__(
        self,
        *,
        trigger_dag_id: str,
        trigger_run_id: str | None = None,
        conf: Mapping[str, Any] | str | None = None,
        logical_date: str | datetime | None = None,
        execution_date: str | datetime | None = None,
        reset_dag_run: bool = False,
        wait_for_completion: bool = False,
        poke_interval: float = 60,
        allowed_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        skip_when_already_exists: bool = False,
        fail_when_dag_is_paused: bool = False,
        deferrable: bool | None = None,
        python_callable: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.trigger_dag_id, self.trigger_run_id, self.conf = trigger_dag_id, trigger_run_id, conf
        self.logical_date = logical_date or execution_date
        self.reset_dag_run, self.skip_when_already_exists = reset_dag_run, skip_when_already_exists
        self.wait_for_completion, self.poke_interval = wait_for_completion, poke_interval
        self.allowed_states = [RunState(state) for state in allowed_states or [RunState.SUCCESS]]
        self.failed_states = [
            RunState(state) for state in ([RunState.FAILED] if failed_states is None else failed_states)
        ]
        self.fail_when_dag_is_paused, self.python_callable = fail_when_dag_is_paused, python_callable
        self.deferrable = (
            port.settings().boolean("operators", "default_deferrable") if deferrable is None else deferrable
        )

    @property
    def execution_date(self) -> str | datetime | None:
        return self.logical_date

    def execute(self, context: Any) -> None:
        order: DagRunOrder | None = DagRunOrder(self.trigger_run_id, self.conf)
        if self.python_callable:
            order = self.python_callable(context, order)
        if not order:
            self.log.info("The python_callable returned nothing, so no run is started.")
            return
        conf = json.loads(order.payload) if isinstance(order.payload, str) else order.payload
        if not isinstance(conf, Mapping | None):
            raise AirflowException(f"The conf must be a dict, not {type(conf).__name__}.")
        date = timezone.parse(self.logical_date) if isinstance(self.logical_date, str) else self.logical_date
        request = TriggerRun(
            self.trigger_dag_id,
            order.run_id and str(order.run_id),
            timezone.plain_utc(date) if date else None,
            json.dumps(dict(conf or {})),
            clear="all" if self.reset_dag_run else None,
            unless_paused=self.fail_when_dag_is_paused,
        )
        triggered = port.ask(request)
        run = triggered.run
        if not (triggered.created or self.reset_dag_run):
            error = AirflowSkipException if _is_true(self.skip_when_already_exists) else DagRunAlreadyExists
            raise error(f"DAG {run.dag_id} already has the run {run.run_id}.")
        self.log.info(
            "Run %s of %s is queued%s.", run.run_id, run.dag_id, ", but that DAG is paused" * triggered.paused
        )
        context["ti"].xcom_push(XCOM_RUN_ID, run.run_id)
        context["ti"].xcom_push(XCOM_EXECUTION_DATE_ISO, run.date.isoformat())
        if _is_true(self.wait_for_completion):
            self.execute_complete(context, run_id=run.run_id)

    def execute_complete(self, context: Any, event: Any = None, *, run_id: str) -> None:
        ends = (*self.allowed_states, *self.failed_states)
        state = self._await_run(self.trigger_dag_id, run_id, ends, deferring=self.deferrable)
        if state in self.failed_states:
            raise AirflowException(f"Run {run_id} of {self.trigger_dag_id} ended as {state}.")


class SubDagOperator(_AwaitsRun):
    """It holds no slot while its DAG runs, so the two cannot deadlock as they can in Airflow."""

    ui_color, ui_fgcolor = "#555", "#fff"
    subdag: DAG

    def __init__(
        self,
        *,
        subdag: DAG,
        conf: Mapping[str, Any] | None = None,
        propagate_skipped_state: str | None = None,
        **kwargs: Any,
    ) -> None:
        for name in ("mode", "poke_interval", "timeout", "session"):  # it was a sensor
            kwargs.pop(name, None)
        super().__init__(**kwargs)
        if subdag.dag_id != f"{self.dag_id}.{self.task_id}":
            raise AirflowException(f"The SubDAG's id must be '{self.dag_id}.{self.task_id}', not {subdag.dag_id!r}.")
        self.subdag, self.conf, self.propagate_skipped_state = subdag, conf, propagate_skipped_state
        subdag.parent_dag = self.dag

    def execute(self, context: Any) -> None:
        parent = context["dag_run"].record
        conf = parent.conf if self.conf is None else json.dumps(self.conf)
        port.ask(TriggerRun(self.subdag.dag_id, parent.run_id, parent.date, conf, clear="failed", like=parent))
        self.execute_complete(context, run_id=parent.run_id)

    def execute_complete(self, context: Any, event: Any = None, *, run_id: str) -> None:
        dag_id = self.subdag.dag_id
        if self._await_run(dag_id, run_id, RUN_FINISHED, deferring=True) is RunState.FAILED:
            raise AirflowException(f"Run {run_id} of {dag_id} failed.")
        if self.propagate_skipped_state:
            leaves = [task.task_id for task in self.subdag.leaves]
            skipped = [
                task.state == "skipped" for task in port.ask(FindRuns(dag_id, None, [run_id], leaves)).runs[0][1]
            ]
            if (all if self.propagate_skipped_state == SkippedStatePropagationOptions.ALL_LEAVES else any)(skipped):
                context["ti"].skips = set(self.downstream_task_ids)


class SkippedStatePropagationOptions:
    ALL_LEAVES = "all_leaves"
    ANY_LEAF = "any_leaf"


def _is_true(value: object) -> bool:
    """A rendered template is text."""
    return value.strip().lower() in ("true", "1", "yes") if isinstance(value, str) else bool(value)
