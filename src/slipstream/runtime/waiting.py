"""A task giving up its process in the middle of a try, and going on afterwards."""

from datetime import datetime, timedelta
from typing import Any

from slipstream.model.clock import utcnow
from slipstream.model.dag import TriggerSpec
from slipstream.model.jobs import Outcome
from slipstream.model.states import TaskState
from slipstream.model.waits import Wait, Wakening
from slipstream.sdk import timezone, xcom_codec
from slipstream.sdk.baseoperator import BaseOperator
from slipstream.sdk.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSkipException,
    TaskDeferred,
)
from slipstream.sdk.taskinstance import TaskInstance
from slipstream.sdk.triggers.temporal import DateTimeTrigger

_LONGEST_WAIT = timedelta(days=36500)


def trigger_spec(trigger: Any) -> TriggerSpec:
    classpath, kwargs = trigger.serialize()
    if classpath.startswith(("dag_file_", "__main__")):
        raise AirflowException(
            f"The trigger {type(trigger).__name__} must be in a module that can be imported, not in a DAG file."
        )
    return TriggerSpec(classpath, xcom_codec.encode_plainly(kwargs, "The trigger's argument list"))


def record_wait(ti: TaskInstance, outcome: Outcome, request: TaskDeferred | AirflowRescheduleException) -> None:
    task: BaseOperator = ti.task
    if isinstance(request, AirflowRescheduleException):
        until = timezone.plain_utc(request.reschedule_date)
        wait = Wait(getattr(task, "awaited", "its next poke"), until=until, topics=getattr(task, "topics", ()))
        outcome.state, outcome.wait = TaskState.UP_FOR_RESCHEDULE, wait
        return
    wait = _wait_for(request.trigger)
    wait.method = request.method_name
    wait.kwargs = xcom_codec.encode_plainly(request.kwargs, "The deferral's kwargs") if request.kwargs else None
    now, started = utcnow(), ti.record.started_at
    limits: list[tuple[datetime | None, timedelta | None, str]] = [
        (now, request.timeout, "The trigger did not fire within its timeout."),
        (started, task.execution_timeout, f"It passed its execution_timeout of {task.execution_timeout}."),
    ]
    for since, span, problem in limits:
        if since and span is not None:
            end = since + timedelta(seconds=min(span, _LONGEST_WAIT).total_seconds())
            if wait.until is None or end < wait.until:
                wait.until, wait.at_time = end, Wakening(error=problem, timed_out=True)
    outcome.state, outcome.wait = TaskState.DEFERRED, wait


def resume(ti: TaskInstance, wait: Wait, context: Any, outcome: Outcome) -> Any:
    how = wait.ended or Wakening()
    assert wait.method
    outcome.xcoms = dict(how.xcoms)
    if how.ends_as is TaskState.SUCCESS:
        return None
    if how.ends_as:
        raise (AirflowSkipException if how.ends_as is TaskState.SKIPPED else AirflowFailException)(
            "Its trigger said so."
        )
    if how.error:
        return ti.task.resume_execution("__fail__", {"error": how.error, "timed_out": how.timed_out}, context)
    kwargs = xcom_codec.loads(wait.kwargs) if wait.kwargs else {}
    return ti.task.resume_execution(
        wait.method, {**kwargs, "event": how.event and xcom_codec.loads(how.event)}, context
    )


def _wait_for(trigger: Any) -> Wait:
    if isinstance(trigger, Wait):  # one that the scheduler ends by itself
        return trigger
    if isinstance(trigger, DateTimeTrigger) and type(trigger).run is DateTimeTrigger.run:
        moment = timezone.plain_utc(trigger.moment)
        arrived = Wakening(xcom_codec.dumps(trigger.moment))
        at_time = Wakening(ends_as=TaskState.SUCCESS) if trigger.end_from_trigger else arrived
        return Wait(moment.isoformat(timespec="seconds"), until=moment, at_time=at_time)
    return Wait(f"its trigger, {type(trigger).__name__}", trigger=trigger_spec(trigger))
