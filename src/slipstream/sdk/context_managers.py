"""The `with` blocks that are open, as Airflow's own classes show them to DAG factories."""

from slipstream.sdk import scope
from slipstream.sdk.dag import DAG
from slipstream.sdk.task_group import TaskGroup


class DagContext:
    get_current = get_current_dag = staticmethod(scope.current_dag)

    @staticmethod
    def push(dag: DAG) -> None:
        dag.__enter__()

    @staticmethod
    def pop() -> DAG:
        (dag := scope.dags[-1]).__exit__()
        return dag

    push_context_managed_dag, pop_context_managed_dag = push, pop


class TaskGroupContext:
    @staticmethod
    def get_current(dag: DAG | None = None) -> TaskGroup | None:
        return scope.current_group(dag or scope.current_dag())

    @staticmethod
    def push(task_group: TaskGroup) -> None:
        task_group.__enter__()

    @staticmethod
    def pop() -> TaskGroup:
        return scope.groups.pop()

    get_current_task_group, push_context_managed_task_group, pop_context_managed_task_group = get_current, push, pop
