"""Running one try of a task, and callbacks."""

import json
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from typing import Any

from slipstream.model.clock import utcnow
from slipstream.model.jobs import AttemptJob, Outcome
from slipstream.model.records import RETURN_KEY
from slipstream.model.requests import WhyStopped
from slipstream.model.sizes import check_name
from slipstream.model.states import TaskState
from slipstream.runtime.callbacks import LONGEST_REASON, call_each, log
from slipstream.runtime.links import urls_of
from slipstream.runtime.loading import format_error, shorten, summary
from slipstream.runtime.waiting import record_wait, resume
from slipstream.sdk import listeners, mail, port, xcom_codec
from slipstream.sdk.baseoperator import BaseOperator, as_list
from slipstream.sdk.context import Context, context_to_airflow_vars, set_current_context
from slipstream.sdk.dag import DAG
from slipstream.sdk.dagrun import DagRun
from slipstream.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTerminated,
    AirflowTaskTimeout,
    TaskDeferred,
)
from slipstream.sdk.log import hide
from slipstream.sdk.taskinstance import TaskInstance
from slipstream.sdk.timeout import timeout

_LONGEST_LABEL = 250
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
    ti = TaskInstance.of(DagRun(dag.with_own_interval(job.run), dag), job.task)
    ti.priority_weight, ti.pool, ti.queue, ti.lengths = job.priority, job.pool, job.queue, job.lengths
    return ti


def run_attempt(ti: TaskInstance, attempt_id: str, progress: Progress) -> Outcome:
    outcome = Outcome(attempt_id, TaskState.SUCCESS, utcnow())
    context: Context | None = None
    error: BaseException | None = None
    pid = os.getpid()
    try:
        progress.executing(limit := _time_left(ti))
        context = ti.get_template_context(ignore_param_exceptions=False)
        with set_current_context(context):
            try:
                _execute(ti, context, limit, outcome, progress)
            except (TaskDeferred, AirflowRescheduleException) as request:
                record_wait(ti, outcome, request)
    except KeyboardInterrupt:
        raise
    except BaseException as raised:
        error = raised
    if os.getpid() != pid:  # the task forked, and this is the copy
        os._exit(int(error is not None and getattr(error, "code", 1) not in (0, None)))
    if error and not (isinstance(error, SystemExit) and error.code in (0, None)):
        _record_error(outcome, error)
        progress.failed(error)
    if context is None:
        context = ti.get_template_context()
    if template := ti.task.map_index_template:
        with suppress(Exception):  # it may name what the task sets only if it gets that far
            outcome.label = shorten(str(ti.task.render_template(template, context)), _LONGEST_LABEL)
    if not isinstance(error, AirflowTaskTimeout | AirflowTaskTerminated):  # those must not keep on_kill waiting
        outcome.links = urls_of(ti)
    outcome.ended_at = ti.record.ended_at = utcnow()
    outcome.skips = None if ti.skips is None else frozenset(ti.skips)
    _follow_up(ti, context, outcome, error, progress)
    return outcome


def _time_left(ti: TaskInstance) -> float | None:
    """A deferred task's execution_timeout counts from the start of its try."""
    if not ti.task.execution_timeout:
        return None
    wait, started = ti.record.wait, ti.record.started_at
    spent = (utcnow() - started).total_seconds() if wait and wait.method and started else 0
    return float(max(ti.task.execution_timeout.total_seconds() - spent, 1 if spent else 0))


def _execute(ti: TaskInstance, context: Context, limit: float | None, outcome: Outcome, progress: Progress) -> None:
    wait = ti.record.wait
    with timeout(limit, f"It passed its execution_timeout of {ti.task.execution_timeout}.") if limit else nullcontext():
        task: BaseOperator = ti.render_templates(context)
        if fields := rendered_fields(task):
            progress.rendered(fields)
        os.environ.update(context_to_airflow_vars(context, in_env_var_format=True))
        if wait and wait.method:
            result = resume(ti, wait, context, outcome)
        else:
            listeners.notify("on_task_instance_running", previous_state=TaskState.QUEUED, task_instance=ti)
            task.pre_execute(context=context)
            call_each(task.on_execute_callback, context)
            result = task.execute(context=context) if _takes_keyword(task) else task.execute(context)
    if task.do_xcom_push and result is not None:
        ti.unsaved_xcoms = outcome.xcoms = _result_xcoms(ti, result)
        outcome.length = len(result) if isinstance(result, list | tuple | set | dict) else -1
    if task.feeds_mapping and task.mapped_length is None and outcome.length in (None, -1):
        gave = "nothing" if outcome.length is None else f"a value of type {type(result).__name__}"
        raise AirflowException(
            f"Another task is mapped over this one's result, which must be a list or a dict; it gave {gave}."
        )
    task.post_execute(context=context, result=result)
    if task.outlets:
        outcome.assets = context["outlet_events"].updates()


def rendered_fields(task: BaseOperator) -> dict[str, str]:
    """The template fields that hold anything, as text. Values under a sensitive name become known secrets."""
    fields = {name: value for name in task.template_fields if not _is_empty(value := getattr(task, name))}
    if fields:
        hide(list(port.sensitivity().in_value(fields)))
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


def _result_xcoms(ti: TaskInstance, result: Any) -> dict[str, str]:
    values = {RETURN_KEY: result}
    if ti.task.multiple_outputs:
        if not isinstance(result, Mapping) or not all(isinstance(key, str) for key in result):
            raise AirflowException("With multiple_outputs, a task must return a dict whose keys are strings.")
        values = {**result, **values}
    for key in values:
        check_name("key of an XCom", key)
    return {key: xcom_codec.encode(value, key, ti) for key, value in values.items()}


def _record_error(outcome: Outcome, error: BaseException) -> None:
    if isinstance(error, AirflowSkipException):
        outcome.state, outcome.reason = TaskState.SKIPPED, shorten(str(error), LONGEST_REASON) or None
        return
    outcome.state, outcome.reason = TaskState.FAILED, shorten(summary(error), LONGEST_REASON)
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
    ti.settle(state)
    callbacks = as_list(getattr(ti.task, _CALLBACKS[state])) if state in _CALLBACKS else []
    if mail.wants_mail(ti.task, state):
        callbacks.append(lambda context: mail.mail_about(ti, context, state))
    if state in _CALLBACKS and listeners.listens_to(event := f"on_task_instance_{outcome.state}"):
        details = {"error": error} if outcome.state is TaskState.FAILED else {}
        callbacks.append(
            lambda _: listeners.notify(event, previous_state=TaskState.RUNNING, task_instance=ti, **details)
        )
    interrupted = isinstance(error, AirflowTaskTimeout | AirflowTaskTerminated)
    if not (callbacks or interrupted):
        return
    progress.decided(outcome)
    if interrupted:
        call_each(lambda _: ti.task.on_kill(), context)
    if outcome.state is TaskState.FAILED:
        context["exception"] = error
    call_each(callbacks, context)


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        try:
            stream.flush()  # type: ignore[union-attr]
        except (OSError, ValueError, AttributeError):  # the task closed or replaced it
            continue
