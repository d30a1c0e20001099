"""Waiting for another DAG. Such a sensor is woken when that DAG moves, so its poke_interval is only a fallback."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from slipstream.model.clock import utcnow
from slipstream.model.requests import AwaitMove, FindRuns, FoundRuns
from slipstream.model.states import RunState, TaskState
from slipstream.model.waits import Wait, topics_of
from slipstream.sdk import port, timezone
from slipstream.sdk.baseoperator import BaseOperator, BaseOperatorLink, as_list
from slipstream.sdk.callables import make_kwargs_callable
from slipstream.sdk.exceptions import AirflowException, AirflowSensorTimeout, AirflowSkipException
from slipstream.sdk.sensors.base import BaseSensorOperator
from slipstream.sdk.taskinstance import page_url


class ExternalDagNotFoundError(AirflowException): ...


class ExternalTaskNotFoundError(AirflowException): ...


class ExternalTaskGroupNotFoundError(AirflowException): ...


class ExternalDagFailedError(AirflowException): ...


class ExternalTaskFailedError(AirflowException): ...


class ExternalTaskGroupFailedError(AirflowException): ...


class DuplicateStateError(AirflowException): ...


class ExternalDagLink(BaseOperatorLink):
    name = "External DAG"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        return page_url(operator.external_dag_id)


def await_move(topics: tuple[str, ...], seconds: float) -> None:
    """In short spells, since the task cannot be interrupted during one."""
    deadline = time.monotonic() + seconds
    while not port.ask(AwaitMove(topics, min(max(deadline - time.monotonic(), 0), 1))) and time.monotonic() < deadline:
        pass


class ExternalTaskSensor(BaseSensorOperator):
    template_fields: Sequence[str] = (
        "external_dag_id",
        "external_task_id",
        "external_task_ids",
        "external_task_group_id",
    )
    ui_color = "#4db7db"
    operator_extra_links = (ExternalDagLink(),)

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str | None = None,
        external_task_ids: Collection[str] | None = None,
        external_task_group_id: str | None = None,
        allowed_states: Iterable[str] | None = None,
        skipped_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        execution_delta: timedelta | None = None,
        execution_date_fn: Callable[..., Any] | None = None,
        check_existence: bool = False,
        poll_interval: float | None = None,
        deferrable: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if sum(map(bool, (external_task_id, external_task_ids, external_task_group_id))) > 1:
            raise ValueError("Give only one of external_task_id, external_task_ids and external_task_group_id.")
        if execution_delta is not None and execution_date_fn is not None:
            raise ValueError("Give only one of execution_delta and execution_date_fn.")
        self.external_dag_id, self.external_task_group_id = external_dag_id, external_task_group_id
        self.external_task_id = external_task_id
        self.external_task_ids = [external_task_id] if external_task_id else as_list(external_task_ids) or None
        self.allowed_states = list(allowed_states or [TaskState.SUCCESS])
        self.skipped_states, self.failed_states = list(skipped_states or ()), list(failed_states or ())
        states = [*self.allowed_states, *self.skipped_states, *self.failed_states]
        if len(set(states)) < len(states):
            raise DuplicateStateError("A state may be in only one of allowed_states, skipped_states and failed_states.")
        known = [None, *TaskState] if self.external_task_ids or external_task_group_id else list(RunState)
        if unknown := [state for state in states if state not in known]:
            raise ValueError(
                f"{unknown[0]!r} is no state that can be waited for. There are: {', '.join(map(str, known))}."
            )
        self.execution_delta, self.execution_date_fn = execution_delta, execution_date_fn
        self.check_existence, self.poll_interval = check_existence, poll_interval
        self.deferrable = (
            port.settings().boolean("operators", "default_deferrable") if deferrable is None else deferrable
        )
        self.topics: tuple[str, ...] = ()
        self.awaited = ""

    def execute(self, context: Any) -> Any:
        return self.execute_complete(context) if self.deferrable else super().execute(context)

    def execute_complete(self, context: Any, event: Any = None) -> None:
        if self._poke_once(context):
            return
        end = timezone.plain_utc(context["ti"].start_date or utcnow()) + timedelta(seconds=self.timeout)
        if utcnow() >= end:
            self._skip_or_raise(AirflowSensorTimeout(f"Sensor has timed out; its timeout is {self.timeout:g} s."))
        until = min(end, utcnow() + timedelta(seconds=max(self.poke_interval, 60)))
        self.defer(trigger=Wait(self.awaited, until=until, topics=self.topics), method_name="execute_complete")

    def poke(self, context: Any) -> bool:
        dates = [timezone.plain_utc(date) for date in self._get_dttm_filter(context)]
        group, about_tasks = self.external_task_group_id, bool(self.external_task_ids or self.external_task_group_id)
        request = FindRuns(
            self.external_dag_id, dates, task_ids=None if group else self.external_task_ids or [], group_id=group
        )
        found = port.ask(request) or FoundRuns(None)
        self._check_existence(found)
        task_ids = self.external_task_ids or found.task_ids or []
        if (topics := topics_of(self.external_dag_id, task_ids)) != self.topics:
            self.topics = topics
            await_move(topics, 0)  # begins listening; what happened before then is seen by looking once more
            found = port.ask(request) or found
        subject = ", ".join(self.external_task_ids or ()) or (f"the group {group}" if group else "the run")
        self.awaited = f"{subject} of {self.external_dag_id} for {', '.join(date.isoformat() for date in dates)}"
        states: list[Any] = [run.state for run, _ in found.runs]
        complete = len(found.runs) == len(set(dates))
        if about_tasks:
            states = [task.state for _, tasks in found.runs for task in tasks if task.state is not TaskState.REMOVED]
            complete &= bool(task_ids) and all(
                {task.task_id for task in tasks} >= set(task_ids) for _, tasks in found.runs
            )
        self._raise_for(states)
        if complete and all(state in self.allowed_states for state in states):
            return True
        self.log.info("Waiting for %s.%s", self.awaited, "" if found.runs else " There is no such run yet.")
        return False

    def _sleep(self, seconds: float) -> None:
        await_move(self.topics, seconds)

    def _get_dttm_filter(self, context: Any) -> list[datetime]:
        date = context.get("logical_date") or context["dag_run"].run_after
        if self.execution_date_fn:
            others = {
                key: value
                for key, value in context.arguments().items()
                if key not in ("logical_date", "execution_date")
            }
            return as_list(make_kwargs_callable(self.execution_date_fn)(date, **others))
        return [date - self.execution_delta if self.execution_delta else date]

    def _check_existence(self, found: FoundRuns) -> None:
        if not self.check_existence:
            return
        if found.task_ids is None:
            raise ExternalDagNotFoundError(f"The external DAG {self.external_dag_id} does not exist.")
        if missing := set(self.external_task_ids or ()) - set(found.task_ids):
            raise ExternalTaskNotFoundError(f"DAG {self.external_dag_id} has no task {min(missing)}.")
        if self.external_task_group_id and not found.task_ids:
            raise ExternalTaskGroupNotFoundError(
                f"DAG {self.external_dag_id} has no group {self.external_task_group_id}."
            )

    def _raise_for(self, states: list[Any]) -> None:
        if failed := [state for state in states if state in self.failed_states]:
            by_group = ExternalTaskGroupFailedError if self.external_task_group_id else ExternalDagFailedError
            error = (ExternalTaskFailedError if self.external_task_ids else by_group)(
                f"It is {failed[0]}: {self.awaited}."
            )
            self._skip_or_raise(error)
        if skipped := [state for state in states if state in self.skipped_states]:
            raise AirflowSkipException(f"It is {skipped[0]}: {self.awaited}.")


class ExternalTaskMarker(BaseOperator):
    """Clearing it with its downstream also clears a task of another DAG, as its last try named that task."""

    template_fields: Sequence[str] = ("external_dag_id", "external_task_id", "logical_date")
    operator_extra_links = (ExternalDagLink(),)

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str,
        execution_date: str | datetime | None = None,
        logical_date: str | datetime = "{{ dag_run.logical_date or dag_run.run_after }}",
        recursion_depth: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.external_dag_id, self.external_task_id = external_dag_id, external_task_id
        self.logical_date = self.execution_date = execution_date or logical_date
        self.recursion_depth = recursion_depth

    def execute(self, context: Any) -> None:
        pass
