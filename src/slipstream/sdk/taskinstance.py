"""A task in one run, as DAG code sees it."""

import getpass
import socket
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, NamedTuple, Self
from urllib.parse import quote
from uuid import NAMESPACE_URL, UUID, uuid5

from pendulum import DateTime

from slipstream.model.clock import utcnow
from slipstream.model.records import RETURN_KEY, RunRecord, TaskRecord
from slipstream.model.requests import FindRuns, FoundRuns, Pulled, PullXComs, PushXCom
from slipstream.model.sizes import check_name
from slipstream.model.states import RunState, RunType, TaskState
from slipstream.sdk import port, timezone, xcom_codec
from slipstream.sdk.baseoperator import BaseOperator
from slipstream.sdk.context import Context, context_for
from slipstream.sdk.dag import DAG
from slipstream.sdk.dagrun import DagRun, date_of
from slipstream.sdk.exceptions import DagRunNotFound
from slipstream.sdk.ti_queries import TaskInstanceQueries


class TaskInstanceKey(NamedTuple):
    dag_id: str
    task_id: str
    run_id: str
    try_number: int = 1
    map_index: int = -1

    @property
    def primary(self) -> tuple[str, str, str, int]:
        return self.dag_id, self.task_id, self.run_id, self.map_index


def page_url(dag_id: str, run_id: str | None = None) -> str:
    """Of a DAG or a run, in the web UI."""
    page = f"{port.settings().text('webserver', 'base_url').rstrip('/')}/dags/{quote(dag_id)}"
    return page if run_id is None else f"{page}/runs/{quote(run_id, safe='')}"


class TaskInstance(TaskInstanceQueries):
    test_mode = _made_by_user = False
    start_date: DateTime | None = date_of("started_at")
    end_date: DateTime | None = date_of("ended_at")

    def __init__(
        self,
        task: BaseOperator,
        execution_date: datetime | None = None,
        run_id: str | None = None,
        state: TaskState | None = None,
        map_index: int = -1,
    ) -> None:
        """As users' own tests make one. It belongs to a run that is not stored."""
        self._made_by_user = True
        date = timezone.plain_utc(execution_date) if execution_date else utcnow()
        dag = task.get_dag() or DAG(task.dag_id, schedule=None)
        interval = dag.make_timetable().manual_interval(date)
        run_id = run_id or f"{RunType.MANUAL}__{date.isoformat()}"
        run = RunRecord(
            0, dag.dag_id, run_id, RunType.MANUAL, RunState.RUNNING, date, interval.start, interval.end, date, date, ""
        )
        self._bind(
            DagRun(run, dag), TaskRecord(0, task.task_id, state, max_tries=task.retries, map_index=map_index), task
        )

    @classmethod
    def of(cls, dag_run: DagRun, record: TaskRecord) -> Self:
        ti = cls.__new__(cls)
        ti._bind(dag_run, record, dag_run.dag.task_dict.get(record.task_id) if dag_run.dag else None)
        return ti

    def _bind(self, dag_run: DagRun, record: TaskRecord, task: Any) -> None:
        self.dag_run, self.record, self.task = dag_run, record, task
        self.dag_id, self.run_id, self.task_id = dag_run.dag_id, dag_run.run_id, record.task_id
        self.state, self.try_number, self.max_tries = record.state, record.try_number, record.max_tries
        self.map_index = record.map_index
        self.lengths: dict[str, int] = {}  # of the results that it is mapped over
        self.skips: set[str] | None = None  # the tasks that it has chosen to skip
        self.unsaved_xcoms: dict[str, str] = {}  # its result, which is stored with its outcome
        if task:
            self.priority_weight, self.pool, self.pool_slots = task.priority_weight, task.pool, task.pool_slots
            self.queue, self.operator = task.queue, task.task_type

    @property
    def logical_date(self) -> DateTime | None:
        return self.dag_run.logical_date

    execution_date = logical_date

    @property
    def duration(self) -> float | None:
        started, ended = self.record.started_at, self.record.ended_at
        return (ended - started).total_seconds() if started and ended else None

    @property
    def key(self) -> TaskInstanceKey:
        return TaskInstanceKey(self.dag_id, self.task_id, self.run_id, self.try_number, self.map_index)

    @property
    def hostname(self) -> str:
        return socket.gethostname()

    @property
    def prev_attempted_tries(self) -> int:
        return self.try_number

    @property
    def next_try_number(self) -> int:
        return self.try_number + 1

    @property
    def log_url(self) -> str:
        page = f"{page_url(self.dag_id, self.run_id)}/tasks/{quote(self.task_id)}"
        return page if self.map_index < 0 else f"{page}?map_index={self.map_index}"

    mark_success_url = log_url  # that page has the button

    @property
    def id(self) -> UUID:
        """Of this try."""
        return uuid5(NAMESPACE_URL, repr(self.key))

    @property
    def unixname(self) -> str:
        return getpass.getuser()

    @property
    def operator_name(self) -> str:
        return str(self.task.operator_name)

    @property
    def task_display_name(self) -> str:
        return str(self.task.task_display_name) if self.task else self.task_id

    @property
    def executor_config(self) -> Any:
        return self.task.executor_config

    @property
    def run_after(self) -> DateTime:
        return self.dag_run.run_after

    @property
    def next_method(self) -> str | None:
        return self.record.wait.method if self.record.wait else None

    def refresh_from_task(self, task: BaseOperator, pool_override: str | None = None) -> None:
        self.task, self.pool = task, pool_override or task.pool

    def is_eligible_to_retry(self) -> bool:
        return self.record.may_retry

    def current_state(self, session: Any = None) -> TaskState | None:
        if self._made_by_user:
            return self.stored_state()
        current = self.dag_run.get_task_instance(self.task_id, map_index=self.map_index)
        return current.state if current else None

    def get_dagrun(self, session: Any = None) -> DagRun:
        return self.dag_run

    def get_previous_dagrun(self, state: RunState | None = None, session: Any = None) -> DagRun | None:
        return self.dag_run.get_previous_dagrun(state)

    def get_previous_ti(self, state: RunState | None = None, session: Any = None) -> "TaskInstance | None":
        run = self.get_previous_dagrun(state)
        return run.get_task_instance(self.task_id, map_index=self.map_index) if run else None

    previous_ti = property(get_previous_ti)

    def get_template_context(self, session: Any = None, ignore_param_exceptions: bool = True) -> Context:
        return context_for(self, check_params=not ignore_param_exceptions)

    def render_templates(self, context: Context | None = None) -> Any:
        """Returns the operator, which for a mapped task is made now."""
        context = self.get_template_context() if context is None else context
        if (task := self.task.unmap(context)) is not self.task:
            self.task = context["task"] = task
            context["params"] = self.get_template_context()["params"]
        task.prepare_template()
        task.render_template_fields(context)
        return task

    def expanded_count(self, context: Context) -> int | None:
        owner = (
            self.task and (self.task.mapped_group or self.task.dag.task_dict.get(self.task_id))
            if self.map_index >= 0
            else None
        )
        return owner.expansion.count(context) if owner and self.record.state is TaskState.RUNNING else None

    def xcom_push(self, key: str, value: Any, execution_date: datetime | None = None, session: Any = None) -> None:
        check_name("key of an XCom", key := str(key))
        port.ask(PushXCom(self.record.run, self.task_id, key, xcom_codec.encode(value, key, self), self.map_index))

    def xcom_pull(
        self,
        task_ids: str | Iterable[str] | None = None,
        dag_id: str | None = None,
        key: str | None = RETURN_KEY,
        include_prior_dates: bool = False,
        session: Any = None,
        *,
        map_indexes: int | Iterable[int] | None = None,
        default: Any = None,
        run_id: str | None = None,
        _gaps: bool = True,
    ) -> Any:
        rules = self.dag_run.dag.rules if self.dag_run.dag else None
        if task_ids is None and rules and rules.xcom_pull_defaults_to_own_task:
            task_ids = self.task_id
        names = None if task_ids is None else [task_ids] if isinstance(task_ids, str) else list(map(str, task_ids))
        indexes = None if map_indexes is None else [map_indexes] if isinstance(map_indexes, int) else list(map_indexes)
        source = dag_id or self.dag_id, run_id or self.run_id
        found = self._pull(PullXComs(*source, names, key and str(key), bool(include_prior_dates), indexes))
        values = [xcom_codec.decode(each.value) for each in found]
        if isinstance(task_ids, str | None) and isinstance(map_indexes, int | None):
            lone = len(found) == 1 and bool(rules and rules.xcom_pull_unwraps_single_instance)
            of_all_instances = found and found[0].map_index >= 0 and names and map_indexes is None and not lone
            return values if of_all_instances else next(iter(values), default)
        if not (_gaps and rules and rules.xcom_pull_keeps_gaps):
            return values
        by_task: dict[tuple[str, int | None], list[Any]] = {}
        for each, value in zip(found, values, strict=True):
            by_task.setdefault((each.task_id, each.map_index if indexes else None), []).append(value)
        places: Iterable[int | None] = indexes or [None]
        wanted = ((name, index) for name in names or () for index in places)
        return [value for place in wanted for value in by_task.get(place, [default])]

    def _pull(self, request: PullXComs) -> list[Pulled]:
        found = port.ask(request)
        own = (self.task_id, self.map_index)
        if (
            request.key in self.unsaved_xcoms
            and (request.dag_id, request.run_id) == (self.dag_id, self.run_id)
            and self.task_id in (request.task_ids or [self.task_id])
            and self.map_index in (request.map_indexes or [self.map_index])
        ):
            others = [each for each in found if (each.task_id, each.map_index) != own]
            return [Pulled(*own, self.unsaved_xcoms[request.key]), *others]
        return found

    @staticmethod
    def get_task_states(
        dag_id: str,
        map_index: int | None = None,
        task_ids: list[str] | None = None,
        task_group_id: str | None = None,
        logical_dates: Iterable[datetime] | None = None,
        run_ids: list[str] | None = None,
    ) -> dict[str, dict[str, TaskState | None]]:
        found = _find_runs(dag_id, logical_dates, run_ids, task_ids, task_group_id)
        return {
            run.run_id: {
                task.task_id + (f"_{task.map_index}" if task.map_index >= 0 else ""): task.state
                for task in tasks
                if map_index in (None, task.map_index)
            }
            for run, tasks in found.runs
        }

    @staticmethod
    def get_ti_count(dag_id: str, *, states: Collection[str] | None = None, **selection: Any) -> int:
        by_run = TaskInstance.get_task_states(dag_id, **selection)
        return sum(states is None or state in states for tasks in by_run.values() for state in tasks.values())

    @staticmethod
    def get_dr_count(
        dag_id: str,
        logical_dates: Iterable[datetime] | None = None,
        run_ids: list[str] | None = None,
        states: Collection[str] | None = None,
    ) -> int:
        return sum(
            states is None or run.state in states for run, _ in _find_runs(dag_id, logical_dates, run_ids, []).runs
        )

    @staticmethod
    def get_dagrun_state(dag_id: str, run_id: str) -> RunState:
        for run, _ in _find_runs(dag_id, None, [run_id], []).runs:
            return run.state
        raise DagRunNotFound(f"DAG {dag_id!r} has no run {run_id!r}.")

    def __repr__(self) -> str:
        return f"<TaskInstance: {self.dag_id}.{self.task_id} {self.run_id} [{self.state}]>"


def _find_runs(
    dag_id: str,
    dates: Iterable[datetime] | None,
    run_ids: list[str] | None,
    task_ids: list[str] | None,
    group_id: str | None = None,
) -> FoundRuns:
    plain = None if dates is None else [timezone.plain_utc(date) for date in dates]
    return port.ask(FindRuns(dag_id, plain, run_ids, task_ids, group_id)) or FoundRuns(None)
