"""Airflow's local API client, and its functions for marking runs."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from slipstream.model.states import RunState, TaskState
from slipstream.sdk.dag_queries import delete_dag, trigger_dag
from slipstream.sdk.exceptions import DagRunNotFound, PoolNotFound, TaskInstanceNotFound
from slipstream.sdk.queryable import Pool, orm

_RUN_FIELDS = (
    "conf", "dag_id", "data_interval_start", "data_interval_end", "end_date", "external_trigger", "logical_date",
    "run_type", "start_date", "state",
)  # fmt: skip


class Client:
    def __init__(self, api_base_url: str | None = None, auth: Any = None, session: Any = None) -> None:
        pass

    def trigger_dag(self, dag_id: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        run = trigger_dag(dag_id, *args, **kwargs)
        return {"dag_run_id": run.run_id, **{name: getattr(run, name) for name in _RUN_FIELDS}}

    def delete_dag(self, dag_id: str) -> str:
        return f"Removed {delete_dag(dag_id)} record(s)"

    def get_pools(self) -> list[tuple[str, int, str, bool]]:
        return [(pool.pool, pool.slots, pool.description, pool.include_deferred) for pool in Pool.get_pools()]

    def get_pool(self, name: str) -> tuple[str, int, str, bool]:
        for pool in self.get_pools():
            if pool[0] == name:
                return pool
        raise PoolNotFound(f"There is no pool {name!r}.")

    def create_pool(
        self, name: str, slots: int, description: str = "", include_deferred: bool = False
    ) -> tuple[str, int, str]:
        Pool.create_or_update_pool(name, int(slots), description, include_deferred)
        return self.get_pool(name)[:3]

    def delete_pool(self, name: str) -> tuple[str, int, str]:
        pool = Pool.delete_pool(name)
        return pool.pool, pool.slots, pool.description


def get_current_api_client() -> Client:
    return Client()


def set_state(
    *, tasks: Iterable[Any], state: str = TaskState.SUCCESS, commit: bool = False, **options: Any
) -> list[Any]:
    """Each of `tasks` is an operator, or an operator and a map index."""
    changed = []
    for each in tasks:
        task, indexes = (each[0], [each[1]]) if isinstance(each, tuple) else (each, None)
        changed += task.dag.set_task_instance_state(
            task_id=task.task_id, map_indexes=indexes, state=state, commit=commit, **options
        )
    return changed


def _run_marker(state: RunState) -> Any:
    def mark(
        dag: Any,
        execution_date: datetime | None = None,
        commit: bool = False,
        session: Any = None,
        *,
        run_id: str | None = None,
    ) -> list[Any]:
        if (run := dag.get_dagrun(execution_date, run_id)) is None:
            raise DagRunNotFound(f"DAG {dag.dag_id!r} has no run {run_id or execution_date}.")
        return list(orm("runs").mark_run(run, state, commit=commit))

    return mark


set_dag_run_state_to_success = _run_marker(RunState.SUCCESS)
set_dag_run_state_to_failed = _run_marker(RunState.FAILED)


# The experimental API of Airflow 1.10 and 2


def get_dag_runs(dag_id: str, state: str | None = None) -> list[dict[str, Any]]:
    return [
        {name: getattr(run, name) for name in ("id", "run_id", "state", "dag_id")}
        | {name: getattr(run, name) and getattr(run, name).isoformat() for name in ("execution_date", "start_date")}
        for run in orm("runs").find(dag_id=dag_id, state=state and state.lower())
    ]


def get_dag_run_state(dag_id: str, execution_date: datetime) -> dict[str, RunState]:
    return {"state": _run_at(dag_id, execution_date).state}


def get_task_instance(dag_id: str, task_id: str, execution_date: datetime) -> Any:
    if (ti := _run_at(dag_id, execution_date).get_task_instance(task_id)) is None:
        raise TaskInstanceNotFound(f"The run of {dag_id!r} at {execution_date} has no task {task_id!r}.")
    return ti


def _run_at(dag_id: str, date: datetime) -> Any:
    for run in orm("runs").find(dag_id=dag_id, logical_date=date):
        return run
    raise DagRunNotFound(f"DAG {dag_id!r} has no run at {date}.")
