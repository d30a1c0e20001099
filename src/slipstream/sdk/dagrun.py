"""A DAG run, as DAG code sees it."""

import json
from collections.abc import Collection, Iterable
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from pendulum import DateTime

from slipstream.model.records import RunRecord
from slipstream.model.requests import GetPreviousRun, GetTasks
from slipstream.model.states import RunState, RunType, TaskState
from slipstream.sdk import port
from slipstream.sdk.queryable import Queryable, orm
from slipstream.sdk.timezone import coerce_datetime

if TYPE_CHECKING:
    from slipstream.sdk.dag import DAG
    from slipstream.sdk.taskinstance import TaskInstance


def date_of(field: str) -> Any:
    """A date of `self.record`, as a pendulum one."""
    return property(lambda self: coerce_datetime(getattr(self.record, field)))


class DagRun(metaclass=Queryable):
    logical_date: DateTime | None = date_of("logical_date")
    execution_date: DateTime | None = date_of("logical_date")
    data_interval_start: DateTime | None = date_of("interval_start")
    data_interval_end: DateTime | None = date_of("interval_end")
    run_after: DateTime = date_of("run_after")
    queued_at: DateTime = date_of("queued_at")
    start_date: DateTime | None = date_of("started_at")
    end_date: DateTime | None = date_of("ended_at")

    def __init__(self, record: RunRecord, dag: "DAG | None" = None) -> None:
        self.record, self.dag = record, dag
        self.id, self.dag_id, self.run_id = record.id, record.dag_id, record.run_id
        self.run_type, self.clear_number = record.run_type, record.clear_number
        # A test run is not stored, and to Airflow 2 it is not triggered from outside either.
        is_test_under_2 = not record.id and dag is not None and dag.rules.era == 2
        self.external_trigger = record.run_type is RunType.MANUAL and not is_test_under_2
        self.is_backfill = record.run_type is RunType.BACKFILL_JOB

    @cached_property
    def conf(self) -> dict[str, Any]:
        conf: dict[str, Any] = json.loads(self.record.conf)
        return conf

    @cached_property
    def state(self) -> RunState:
        return self.record.state

    @property
    def given_state(self) -> RunState:
        """Its state, unless DAG code has assigned another: which is what `session.merge` then stores."""
        return self.record.state

    @classmethod
    def find(
        cls,
        dag_id: str | Iterable[str] | None = None,
        run_id: str | Iterable[str] | None = None,
        execution_date: datetime | Iterable[datetime] | None = None,
        state: str | None = None,
        external_trigger: bool | None = None,
        no_backfills: bool = False,
        run_type: str | None = None,
        session: Any = None,
        execution_start_date: datetime | None = None,
        execution_end_date: datetime | None = None,
        *,
        logical_date: datetime | Iterable[datetime] | None = None,
        logical_start_date: datetime | None = None,
        logical_end_date: datetime | None = None,
    ) -> list[Any]:
        """Oldest first."""
        found = orm("runs").find(
            logical_start_date or execution_start_date,
            logical_end_date or execution_end_date,
            no_backfills=no_backfills,
            dag_id=dag_id or None,
            run_id=run_id,
            logical_date=execution_date if logical_date is None else logical_date,
            state=state or None,
            external_trigger=external_trigger,
            run_type=run_type,
        )
        return list(found)

    @staticmethod
    def generate_run_id(run_type: str, execution_date: datetime | None = None, **dates: datetime) -> str:
        """Airflow 3 passes logical_date and run_after."""
        return f"{run_type}__{(execution_date or dates.get('logical_date') or dates['run_after']).isoformat()}"

    @property
    def duration(self) -> float | None:
        return (self.end_date - self.start_date).total_seconds() if self.start_date and self.end_date else None

    def set_state(self, state: str) -> None:
        """Stored at once."""
        orm("runs").set_run_state(self.id, state)
        self.refresh_from_db()

    def refresh_from_db(self, session: Any = None) -> None:
        for row in orm("runs").find(id=self.id):
            self.state = self.record.state = row.state
            self.record.started_at, self.record.ended_at = row.start_date, row.end_date

    def get_state(self) -> RunState:
        return self.state

    def get_dag(self) -> "DAG | None":
        return self.dag

    def get_task_instances(
        self, state: Collection[TaskState | None] | str | None = None, session: Any = None
    ) -> list["TaskInstance"]:
        from slipstream.sdk.taskinstance import TaskInstance

        wanted = [state] if isinstance(state, str) else state
        records = port.ask(GetTasks(self.id))
        return [TaskInstance.of(self, record) for record in records if not wanted or record.state in wanted]

    @property
    def task_instances(self) -> list["TaskInstance"]:
        return self.get_task_instances()

    def get_task_instance(self, task_id: str, session: Any = None, *, map_index: int = -1) -> "TaskInstance | None":
        return next(
            (ti for ti in self.get_task_instances() if (ti.task_id, ti.map_index) == (task_id, map_index)), None
        )

    def get_previous_dagrun(self, state: RunState | None = None, session: Any = None) -> "DagRun | None":
        record = port.ask(GetPreviousRun(self.dag_id, self.record.date, RunState(state) if state else None))
        return DagRun(record, self.dag) if record else None

    def get_previous_scheduled_dagrun(self, session: Any = None) -> "DagRun | None":
        run = self.get_previous_dagrun()
        while run and run.run_type is RunType.MANUAL:
            run = run.get_previous_dagrun()
        return run

    def __repr__(self) -> str:
        return f"<DagRun {self.dag_id} @ {self.logical_date}: {self.run_id}, state:{self.state}>"
