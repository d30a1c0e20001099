"""A task in one run, as DAG code sees it."""

import socket
from collections.abc import Iterable
from datetime import datetime
from typing import Any, NamedTuple, Self
from urllib.parse import quote

from pendulum import DateTime

from slipstream.model.clock import utcnow
from slipstream.model.records import RETURN_KEY, RunRecord, TaskRecord
from slipstream.model.requests import PullXComs, PushXCom
from slipstream.model.sizes import check_name
from slipstream.model.states import RunState, RunType, TaskState
from slipstream.sdk import port, timezone, xcom_codec
from slipstream.sdk.baseoperator import BaseOperator
from slipstream.sdk.context import Context, context_for
from slipstream.sdk.dag import DAG
from slipstream.sdk.ti_queries import TaskInstanceQueries
from slipstream.sdk.dagrun import DagRun, date_of


class TaskInstanceKey(NamedTuple):
    dag_id: str
    task_id: str
    run_id: str
    try_number: int = 1
    map_index: int = -1


class TaskInstance(TaskInstanceQueries):
    map_index = -1
    test_mode = False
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
        date = timezone.plain_utc(execution_date) if execution_date else utcnow()
        dag = task.get_dag() or DAG(task.dag_id, schedule=None)
        interval = dag.make_timetable().manual_interval(date)
        run_id = run_id or f"{RunType.MANUAL}__{date.isoformat()}"
        run = RunRecord(
            0, dag.dag_id, run_id, RunType.MANUAL, RunState.RUNNING, date, interval.start, interval.end, date, date, ""
        )
        self._bind(DagRun(run, dag), TaskRecord(0, task.task_id, state, max_tries=task.retries), task)

    @classmethod
    def of(cls, dag_run: DagRun, record: TaskRecord) -> Self:
        ti = cls.__new__(cls)
        ti._bind(dag_run, record, dag_run.dag.task_dict.get(record.task_id) if dag_run.dag else None)
        return ti

    def _bind(self, dag_run: DagRun, record: TaskRecord, task: Any) -> None:
        self.dag_run, self.record, self.task = dag_run, record, task
        self.dag_id, self.run_id, self.task_id = dag_run.dag_id, dag_run.run_id, record.task_id
        self.state, self.try_number, self.max_tries = record.state, record.try_number, record.max_tries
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
        base = port.settings().text("webserver", "base_url").rstrip("/")
        return f"{base}/dags/{quote(self.dag_id)}/runs/{quote(self.run_id, safe='')}/tasks/{quote(self.task_id)}"

    def is_eligible_to_retry(self) -> bool:
        return self.record.may_retry

    def current_state(self, session: Any = None) -> TaskState | None:
        current = self.dag_run.get_task_instance(self.task_id)
        return current.state if current else None

    def get_dagrun(self, session: Any = None) -> DagRun:
        return self.dag_run

    def get_previous_dagrun(self, state: RunState | None = None, session: Any = None) -> DagRun | None:
        return self.dag_run.get_previous_dagrun(state)

    def get_previous_ti(self, state: RunState | None = None, session: Any = None) -> "TaskInstance | None":
        run = self.get_previous_dagrun(state)
        return run.get_task_instance(self.task_id) if run else None

    previous_ti = property(get_previous_ti)

    def get_template_context(self, session: Any = None, ignore_param_exceptions: bool = True) -> Context:
        return context_for(self, check_params=not ignore_param_exceptions)

    def render_templates(self, context: Context | None = None) -> Any:
        self.task.prepare_template()
        self.task.render_template_fields(self.get_template_context() if context is None else context)
        return self.task

    def xcom_push(self, key: str, value: Any, execution_date: datetime | None = None, session: Any = None) -> None:
        check_name("key of an XCom", key := str(key))
        port.ask(PushXCom(self.record.run, self.task_id, key, xcom_codec.encode(value, key)))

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
    ) -> Any:
        assert self.dag_run.dag
        rules = self.dag_run.dag.rules
        if task_ids is None and rules.xcom_pull_defaults_to_own_task:
            task_ids = self.task_id
        several = not isinstance(task_ids, str | None)
        names = None if task_ids is None else [task_ids] if isinstance(task_ids, str) else list(map(str, task_ids))
        key = None if key is None else str(key)
        found = port.ask(PullXComs(dag_id or self.dag_id, run_id or self.run_id, names, key, bool(include_prior_dates)))
        own_run = (dag_id or self.dag_id, run_id or self.run_id) == (self.dag_id, self.run_id)
        if own_run and key in self.unsaved_xcoms and (names is None or self.task_id in names):
            found = {self.task_id: self.unsaved_xcoms[key], **{k: v for k, v in found.items() if k != self.task_id}}
        values = {task_id: xcom_codec.decode(text) for task_id, text in found.items()}
        if not several:
            return next(iter(values.values()), default)
        return [values.get(name, default) for name in names or () if name in values or rules.xcom_pull_keeps_gaps]

    def __repr__(self) -> str:
        return f"<TaskInstance: {self.dag_id}.{self.task_id} {self.run_id} [{self.state}]>"
