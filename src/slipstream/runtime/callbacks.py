"""Calling users' callbacks: a task's, a DAG's, and those for missed SLAs and deadlines."""

import inspect
import logging
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from slipstream.model.clock import utcnow
from slipstream.model.jobs import CallbackJob, Outcome
from slipstream.model.states import FINISHED, TaskState
from slipstream.runtime.loading import format_error, shorten, summary
from slipstream.sdk import listeners, mail
from slipstream.sdk.baseoperator import BaseOperator, as_list
from slipstream.sdk.context import Context, set_current_context
from slipstream.sdk.dag import DAG
from slipstream.sdk.dagrun import DagRun
from slipstream.sdk.exceptions import AirflowException
from slipstream.sdk.taskinstance import TaskInstance

log = logging.getLogger("airflow.task")

LONGEST_REASON = 1000
_RUN_EVENTS = {"running": "on_dag_run_running", "success": "on_dag_run_success", "failure": "on_dag_run_failed"}


def call_each(callbacks: Any, context: Context) -> str | None:
    """One that fails changes nothing, and does not keep the others from running. Returns the last failure."""
    problem = None
    for callback in as_list(callbacks):
        try:
            with set_current_context(context):
                result = callback(context)
                if inspect.iscoroutine(result):
                    import asyncio

                    asyncio.run(result)
        except (Exception, SystemExit) as error:
            log.error("A callback failed.\n%s", format_error(error).rstrip())
            problem = shorten(summary(error), LONGEST_REASON)
    return problem


def run_callback(dag: DAG, job: CallbackJob) -> Outcome:
    """A DAG's callback, or that of a task whose process was lost."""
    dag.rules, event, reason = job.rules, job.callback.event, job.callback.reason
    run = DagRun(job.run, dag)
    ti = TaskInstance.of(run, job.task) if job.task else _most_telling_instance(run)
    context = ti.get_template_context()
    if job.task:
        context["exception"] = AirflowException(reason)
        state = TaskState.UP_FOR_RETRY if event == "retry" else TaskState.FAILED
        callbacks = as_list(getattr(ti.task, f"on_{event}_callback"))
        if mail.wants_mail(ti.task, state):
            callbacks.append(lambda context: mail.mail_about(ti, context, state))
    elif event == "deadline":
        callbacks = [alert.callback for name, alert in dag.named_deadlines.items() if name == reason]
    elif event == "sla":
        callbacks = _sla_callbacks(dag, run, reason.split())
    else:
        context["reason"] = reason
        callbacks = as_list(getattr(dag, f"on_{event}_callback", None))
    problem = call_each(callbacks, context)
    if job.task:
        listeners.notify("on_task_instance_failed", previous_state=TaskState.RUNNING, task_instance=ti, error=reason)
    elif event in _RUN_EVENTS:
        listeners.notify(_RUN_EVENTS[event], dag_run=run, msg=reason)
    return Outcome(job.id, TaskState.FAILED if problem else TaskState.SUCCESS, utcnow(), problem)


def _most_telling_instance(run: DagRun) -> TaskInstance:
    """As in Airflow, the context of a DAG's callback is that of one of the run's tasks."""
    instances = [each for each in run.get_task_instances() if each.task] or [TaskInstance(BaseOperator("none"))]
    ti = max(instances, key=lambda each: (each.state is TaskState.FAILED, each.record.ended_at or run.record.queued_at))
    ti.dag_run = run
    return ti


def _sla_callbacks(dag: DAG, run: DagRun, task_ids: list[str]) -> list[Callable[[Any], object]]:
    date = run.logical_date or run.run_after
    late = [dag.task_dict[task_id] for task_id in task_ids if task_id in dag.task_dict]
    misses = [
        SimpleNamespace(dag_id=dag.dag_id, task_id=task.task_id, execution_date=date, timestamp=utcnow())
        for task in late
    ]
    blocking = [ti for ti in run.get_task_instances() if ti.state not in FINISHED]
    late_text, blocking_text = (
        "\n".join(f"{each.task_id} on {date.isoformat()}" for each in them) for them in (late, blocking)
    )
    callbacks: list[Callable[[Any], object]] = [
        lambda _, callback=callback: callback(dag, late_text, blocking_text, misses, blocking)  # type: ignore[misc]
        for callback in as_list(dag.sla_miss_callback)
    ]
    if addresses := sorted({address for task in late for address in as_list(task.email)}):
        from html import escape

        from slipstream.sdk.smtp import send_email

        body = (
            f"These tasks missed their SLA:<pre>{escape(late_text)}</pre>Unfinished:<pre>{escape(blocking_text)}</pre>"
        )
        callbacks.append(lambda _: send_email(addresses, f"[airflow] SLA miss on DAG={dag.dag_id}", body))
    return callbacks
