"""Running one try of a task, and callbacks."""

import json
import logging
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from slipstream.model.clock import utcnow
from slipstream.model.jobs import AttemptJob, CallbackJob, Outcome
from slipstream.model.records import RETURN_KEY
from slipstream.model.requests import WhyStopped
from slipstream.model.sizes import check_name
from slipstream.model.states import TaskState
from slipstream.runtime.loading import format_error, shorten, summary
from slipstream.sdk import port, xcom_codec
from slipstream.sdk.baseoperator import BaseOperator, as_list
from slipstream.sdk.context import Context, context_to_airflow_vars, set_current_context
from slipstream.sdk.dag import DAG
from slipstream.sdk.dagrun import DagRun
from slipstream.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTerminated,
    AirflowTaskTimeout,
)
from slipstream.sdk.taskinstance import TaskInstance
from slipstream.sdk.timeout import timeout

log = logging.getLogger("airflow.task")

_LONGEST_REASON = 1000
_LONGEST_FIELD = 16_000
_CALLBACKS = {
    TaskState.SUCCESS: "on_success_callback",
    TaskState.FAILED: "on_failure_callback",
    TaskState.SKIPPED: "on_skipped_callback",
    TaskState.UP_FOR_RETRY: "on_retry_callback",
}


@dataclass
class Progress:
    """Where an attempt has got to, for whoever supervises it."""

    executing: Callable[[float | None], None] = lambda timeout: None
    decided: Callable[[Outcome], None] = lambda outcome: None  # only if more of the user's code is to run
    rendered: Callable[[dict[str, str]], None] = lambda fields: None
    failed: Callable[[BaseException], None] = lambda error: None


def instance_for(dag: DAG, job: AttemptJob) -> TaskInstance:
    dag.rules = job.rules
    ti = TaskInstance.of(DagRun(job.run, dag), job.task)
    ti.priority_weight, ti.pool = job.priority, job.pool
    return ti


def run_attempt(ti: TaskInstance, attempt_id: str, progress: Progress) -> Outcome:
    task: BaseOperator = ti.task
    outcome = Outcome(attempt_id, TaskState.SUCCESS, utcnow())
    context: Context | None = None
    error: BaseException | None = None
    pid = os.getpid()
    try:
        limit = task.execution_timeout.total_seconds() if task.execution_timeout else None
        progress.executing(limit)
        context = ti.get_template_context(ignore_param_exceptions=False)
        with set_current_context(context):
            _execute(ti, context, limit, outcome, progress)
    except KeyboardInterrupt:
        raise
    except BaseException as raised:
        error = raised
    if os.getpid() != pid:  # the task forked, and this is the copy
        os._exit(int(error is not None and getattr(error, "code", 1) not in (0, None)))
    if error and not (isinstance(error, SystemExit) and error.code in (0, None)):
        _record_error(outcome, error)
        progress.failed(error)
    outcome.ended_at = ti.record.ended_at = utcnow()
    outcome.skips = None if ti.skips is None else frozenset(ti.skips)
    _follow_up(ti, context or ti.get_template_context(), outcome, error, progress)
    return outcome


def run_callback(dag: DAG, job: CallbackJob) -> Outcome:
    """A DAG's callback, or that of a task whose process was lost."""
    dag.rules, callback = job.rules, job.callback
    run = DagRun(job.run, dag)
    extra: dict[str, object]
    if job.task:
        ti = TaskInstance.of(run, job.task)
        owner, extra = ti.task, {"exception": AirflowException(callback.reason)}
    else:
        # As in Airflow, the context is that of one of the run's tasks: here, the most telling.
        instances = [each for each in run.get_task_instances() if each.task] or [TaskInstance(BaseOperator("none"))]
        ti = max(
            instances, key=lambda each: (each.state is TaskState.FAILED, each.record.ended_at or job.run.queued_at)
        )
        ti.dag_run = run
        owner, extra = dag, {"reason": callback.reason}
    context = ti.get_template_context()
    context.update(extra)
    problem = _call_each(getattr(owner, f"on_{callback.event}_callback", None), context)
    return Outcome(job.id, TaskState.FAILED if problem else TaskState.SUCCESS, utcnow(), problem)


def _execute(ti: TaskInstance, context: Context, limit: float | None, outcome: Outcome, progress: Progress) -> None:
    task: BaseOperator = ti.task
    with timeout(limit, f"It passed its execution_timeout of {task.execution_timeout}.") if limit else nullcontext():
        ti.render_templates(context)
        if fields := rendered_fields(task):
            progress.rendered(fields)
        os.environ.update(context_to_airflow_vars(context, in_env_var_format=True))
        task.pre_execute(context=context)
        _call_each(task.on_execute_callback, context)
        result = task.execute(context=context) if _takes_keyword(task) else task.execute(context)
    if task.do_xcom_push and result is not None:
        outcome.xcoms = _result_xcoms(task, result)
        ti.unsaved_xcoms = outcome.xcoms
    task.post_execute(context=context, result=result)


def rendered_fields(task: BaseOperator) -> dict[str, str]:
    """The template fields that hold anything, as text. Values under a sensitive name become known secrets."""
    fields = {name: value for name in task.template_fields if not _is_empty(value := getattr(task, name))}
    if fields:
        port.mask(list(port.sensitivity().in_value(fields)))
    return {name: shorten(_as_text(value), _LONGEST_FIELD) for name, value in fields.items()}


def _is_empty(value: object) -> bool:
    return value is None or (isinstance(value, str | list | tuple | dict) and not value)


def _as_text(value: object) -> str:
    if isinstance(value, list | tuple | dict):
        with suppress(TypeError, ValueError):
            return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)


def _takes_keyword(task: BaseOperator) -> bool:
    """`execute(self, **kwargs)` needs the context by keyword, and `execute(self, ctx)` needs it by position."""
    code = getattr(task.execute, "__code__", None)
    return code is None or code.co_argcount < 2 or code.co_varnames[1] == "context"


def _result_xcoms(task: BaseOperator, result: Any) -> dict[str, str]:
    values = {RETURN_KEY: result}
    if task.multiple_outputs:
        if not isinstance(result, Mapping) or not all(isinstance(key, str) for key in result):
            raise AirflowException("With multiple_outputs, a task must return a dict whose keys are strings.")
        values = {**result, **values}
    for key in values:
        check_name("key of an XCom", key)
    return {key: xcom_codec.encode(value, key) for key, value in values.items()}


def _record_error(outcome: Outcome, error: BaseException) -> None:
    if isinstance(error, AirflowSkipException):
        outcome.state, outcome.reason = TaskState.SKIPPED, shorten(str(error), _LONGEST_REASON) or None
        return
    outcome.state, outcome.reason = TaskState.FAILED, shorten(summary(error), _LONGEST_REASON)
    outcome.retriable = not isinstance(error, AirflowFailException | AirflowSensorTimeout)
    log.error("The task failed.\n%s", format_error(error).rstrip())


def _follow_up(
    ti: TaskInstance, context: Context, outcome: Outcome, error: BaseException | None, progress: Progress
) -> None:
    state: TaskState | None = outcome.state
    if state is TaskState.FAILED and outcome.retriable and ti.record.may_retry:
        state = TaskState.UP_FOR_RETRY
    if isinstance(error, AirflowTaskTerminated) and (stop := port.ask(WhyStopped())):
        state = stop.state
    ti.state = state
    callbacks = getattr(ti.task, _CALLBACKS[state]) if state in _CALLBACKS else None
    interrupted = isinstance(error, AirflowTaskTimeout | AirflowTaskTerminated)
    if not (callbacks or interrupted):
        return
    progress.decided(outcome)
    if interrupted:
        _call_each(lambda _: ti.task.on_kill(), context)
    if outcome.state is TaskState.FAILED:
        context["exception"] = error
    _call_each(callbacks, context)


def _call_each(callbacks: Any, context: Context) -> str | None:
    """One that fails changes nothing, and does not keep the others from running. Returns the last failure."""
    problem = None
    for callback in as_list(callbacks):
        try:
            with set_current_context(context):
                callback(context)
        except (Exception, SystemExit) as error:
            log.error("A callback failed.\n%s", format_error(error).rstrip())
            problem = shorten(summary(error), _LONGEST_REASON)
    return problem


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        try:
            stream.flush()  # type: ignore[union-attr]
        except (OSError, ValueError, AttributeError):  # the task closed or replaced it
            continue
