"""What a task instance can tell of its stored row, and do to it."""

from datetime import datetime
from typing import Any

from slipstream.model.records import TaskRecord
from slipstream.model.states import RunState, TaskState
from slipstream.sdk.queryable import Queryable, orm
from slipstream.sdk.xcom import BaseXCom


class TaskInstanceQueries(metaclass=Queryable):
    dag_id: str
    run_id: str
    task_id: str
    record: TaskRecord
    try_number: int
    max_tries: int
    state: TaskState | None

    @property
    def given_state(self) -> TaskState | None:
        """Its state, unless DAG code has assigned another: which is what `session.merge` then stores."""
        return vars(self).get("_settled", self.record.state)

    def settle(self, state: TaskState | None) -> None:
        self.state = self._settled = state

    def set_state(self, state: str | None, session: Any = None) -> bool:
        """Stored at once. None clears the task."""
        row = orm("runs").stored_instance(self, required=True)
        changed: bool = row.set_state(state)
        self.settle(row.state)
        return changed

    def error(self, session: Any = None) -> None:
        self.set_state(TaskState.FAILED)

    def refresh_from_db(self, session: Any = None, lock_for_update: bool = False) -> None:
        if row := orm("runs").stored_instance(self):
            self.settle(row.state)
            self.run_id, self.try_number, self.max_tries = row.run_id, row.try_number, row.max_tries
            self.record.max_tries = row.max_tries
            self.record.started_at, self.record.ended_at = row.start_date, row.end_date

    def stored_state(self) -> TaskState | None:
        """For one that DAG code has made from a task and a date, to ask after another run."""
        return getattr(orm("runs").stored_instance(self), "state", None)

    def clear_xcom_data(self, session: Any = None) -> None:
        BaseXCom.clear(dag_id=self.dag_id, task_id=self.task_id, run_id=self.run_id, map_index=self.record.map_index)

    def get_previous_execution_date(self, state: RunState | None = None, session: Any = None) -> datetime | None:
        return getattr(self.get_previous_ti(state), "logical_date", None)

    def get_previous_start_date(self, state: RunState | None = None, session: Any = None) -> datetime | None:
        return getattr(self.get_previous_ti(state), "start_date", None)

    @property
    def previous_ti_success(self) -> Any:
        return self.get_previous_ti(RunState.SUCCESS)

    @property
    def previous_execution_date_success(self) -> datetime | None:
        return self.get_previous_execution_date(RunState.SUCCESS)

    @property
    def previous_start_date_success(self) -> datetime | None:
        return self.get_previous_start_date(RunState.SUCCESS)

    def get_previous_ti(self, state: RunState | None = None, session: Any = None) -> Any:
        raise NotImplementedError
