"""What a DAG object can tell of its stored runs, and do to them."""

import copy
import re
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any, Self

from slipstream.model.clock import utcnow
from slipstream.model.states import FAILED, RunState, RunType, TaskState
from slipstream.sdk.exceptions import UnsupportedFeature
from slipstream.sdk.queryable import DagModel, orm


class DagQueries:
    dag_id: str
    task_dict: dict[str, Any]

    def get_last_dagrun(self, session: Any = None, include_externally_triggered: bool = False) -> Any:
        return get_last_dagrun(self.dag_id, session, include_externally_triggered)

    def get_dagrun(self, execution_date: datetime | None = None, run_id: str | None = None, session: Any = None) -> Any:
        if not (execution_date or run_id):
            raise TypeError("get_dagrun needs an execution_date or a run_id.")
        return next(iter(self._runs(logical_date=execution_date, run_id=run_id)), None)

    def get_dagruns_between(self, start_date: datetime, end_date: datetime, session: Any = None) -> list[Any]:
        return self._runs(start=start_date, end=end_date)

    def get_latest_execution_date(self, session: Any = None) -> datetime | None:
        return getattr(self.get_last_dagrun(include_externally_triggered=True), "logical_date", None)

    latest_execution_date = property(get_latest_execution_date)

    def get_active_runs(self) -> list[datetime]:
        return [run.logical_date for run in self._runs(state=RunState.RUNNING)]

    def get_num_active_runs(
        self, external_trigger: bool | None = None, only_running: bool = True, session: Any = None
    ) -> int:
        states = [RunState.RUNNING] if only_running else [RunState.RUNNING, RunState.QUEUED]
        return len(self._runs(state=states, external_trigger=external_trigger))

    def get_task_instances(
        self,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        state: Any = None,
        session: Any = None,
    ) -> list[Any]:
        """As in Airflow, without a start_date those of the last 30 days."""
        start = start_date or (utcnow() - timedelta(days=30)).replace(hour=0, minute=0, second=0, microsecond=0)
        found: list[Any] = orm("runs").task_instances(start, end_date, dag_id=self.dag_id, state=state or None)
        return [ti for ti in found if ti.task_id in self.task_dict]

    def get_is_paused(self, session: Any = None) -> bool | None:
        return getattr(DagModel.get_dagmodel(self.dag_id), "is_paused", None)

    is_paused = property(get_is_paused)

    def get_is_active(self, session: Any = None) -> bool | None:
        return getattr(DagModel.get_dagmodel(self.dag_id), "is_active", None)

    def create_dagrun(
        self,
        state: str = RunState.QUEUED,
        execution_date: datetime | None = None,
        run_id: str | None = None,
        start_date: datetime | None = None,
        external_trigger: bool = True,
        conf: Mapping[str, Any] | None = None,
        run_type: str | None = None,
        session: Any = None,
        *,
        logical_date: datetime | None = None,
        data_interval: tuple[datetime, datetime] | None = None,
        triggered_by: Any = None,
    ) -> Any:
        """A manual run, which the scheduler starts."""
        if state not in (RunState.QUEUED, RunState.RUNNING) or run_type not in (None, RunType.MANUAL):
            raise UnsupportedFeature("create_dagrun makes only manual runs that are queued or running.")
        return orm("runs").trigger_dag(
            self.dag_id, run_id, conf, logical_date or execution_date, False, interval=data_interval
        )

    def clear(
        self,
        task_ids: Collection[str | tuple[str, int]] | None = None,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        only_failed: bool = False,
        only_running: bool = False,
        confirm_prompt: bool = False,
        include_subdags: bool = True,
        include_parentdag: bool = True,
        dag_run_state: str = RunState.QUEUED,
        dry_run: bool = False,
        session: Any = None,
        *,
        run_id: str | None = None,
        exclude_task_ids: Collection[str] | None = None,
    ) -> int | list[Any]:
        """How many task instances were cleared; with `dry_run`, those that would be."""
        _check_reopens(dag_run_state)
        if confirm_prompt:
            raise UnsupportedFeature("DAG.clear cannot ask for confirmation. Use dry_run to see what it would clear.")
        states = [*(FAILED if only_failed else ()), *([TaskState.RUNNING] if only_running else ())] or None
        named = self.task_dict if task_ids is None else task_ids
        wanted = [each for each in named if each not in (exclude_task_ids or ())]
        cleared: list[Any] = orm("runs").clear(
            self.dag_id, wanted, start=start_date, end=end_date, state=states, run_id=run_id, dry_run=dry_run
        )
        return cleared if dry_run else len(cleared)

    def set_task_instance_state(
        self,
        *,
        task_id: str,
        state: str,
        map_indexes: Collection[int] | None = None,
        execution_date: datetime | None = None,
        run_id: str | None = None,
        commit: bool = True,
        session: Any = None,
        **reach: bool,
    ) -> Any:
        """`reach` may be upstream, downstream, past and future."""
        run = self.get_dagrun(execution_date, run_id)
        selection = {"task_ids": [task_id], "map_indexes": map_indexes, "run_id": run.run_id if run else str(run_id)}
        return orm("runs").mark(self.dag_id, state, commit=commit, **selection, **reach)

    def partial_subset(
        self,
        task_ids_or_regex: str | re.Pattern[str] | Iterable[str] = "",
        include_downstream: bool = False,
        include_upstream: bool = True,
        *,
        task_regex: str | None = None,
        task_ids: Iterable[str] | None = None,
    ) -> Self:
        """A copy with only some of the tasks, to call `clear` or `get_task_instances` on."""
        named = task_ids or task_regex or task_ids_or_regex
        is_pattern = isinstance(named, str | re.Pattern)
        chosen = {each for each in self.task_dict if (re.search(named, each) if is_pattern else each in named)}  # type: ignore[arg-type,operator]
        kept = set(chosen)
        for upstream in [False] * include_downstream + [True] * include_upstream:
            kept.update(*(self.task_dict[each].get_flat_relative_ids(upstream) for each in chosen))
        subset = copy.copy(self)
        subset.task_dict = {task_id: task for task_id, task in self.task_dict.items() if task_id in kept}
        return subset

    sub_dag = partial_subset

    def _runs(self, **named: Any) -> list[Any]:
        return list(orm("runs").find(dag_id=self.dag_id, **named))


class OperatorQueries:
    task_id: str
    dag: Any

    def get_task_instances(
        self, start_date: datetime | None = None, end_date: datetime | None = None, session: Any = None
    ) -> list[Any]:
        return list(orm("runs").task_instances(start_date, end_date, dag_id=self.dag.dag_id, task_id=self.task_id))

    def clear(
        self,
        start_date: datetime | None = None,
        end_date: datetime | None = None,
        upstream: bool = False,
        downstream: bool = False,
        session: Any = None,
    ) -> Any:
        subset = self.dag.partial_subset([self.task_id], downstream, upstream)
        return subset.clear(start_date=start_date, end_date=end_date)


def get_last_dagrun(dag_id: str, session: Any = None, include_externally_triggered: bool = False) -> Any:
    return orm("runs").get_last_dagrun(dag_id, session, include_externally_triggered)


def trigger_dag(*args: Any, **kwargs: Any) -> Any:
    return orm("runs").trigger_dag(*args, **kwargs)


def delete_dag(dag_id: str, keep_records_in_log: bool = True, session: Any = None) -> Any:
    return orm("runs").delete_dag(dag_id)


def clear_task_instances(
    tis: Iterable[Any],
    session: Any = None,
    activate_dag_runs: bool | None = None,
    dag: Any = None,
    dag_run_state: str | bool = RunState.QUEUED,
) -> None:
    _check_reopens(dag_run_state if activate_dag_runs is not False else False)
    orm("runs").clear_instances(tis)


def _check_reopens(dag_run_state: object) -> None:
    if dag_run_state not in (RunState.QUEUED, RunState.RUNNING):
        raise UnsupportedFeature("Clearing a task always queues its run again; another dag_run_state is not supported.")
