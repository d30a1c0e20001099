"""Setup and teardown tasks."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from slipstream.sdk.baseoperator import BaseOperator


class SetupScope:
    """A `with` block on setup or teardown tasks. What is made inside comes after the one and before the other."""

    def __init__(self, tasks: Iterable[Any]) -> None:
        ends: list[BaseOperator] = [getattr(task, "operator", task) for task in tasks]
        if not all(task.is_setup or task.is_teardown for task in ends):
            raise ValueError("Only setup and teardown tasks can be used in a `with` block.")
        neighbours = [other for task in ends for other in task.get_direct_relatives(upstream=task.is_teardown)]
        self._setups = [task for task in (*ends, *neighbours) if task.is_setup]
        self._teardowns = [task for task in (*ends, *neighbours) if task.is_teardown]
        self._dag = ends[0].dag
        self._known = len(self._dag.task_dict)
        self._added: list[BaseOperator] = []

    def add_task(self, task: Any) -> None:
        self._added.append(getattr(task, "operator", task))

    def __enter__(self) -> "SetupScope":
        return self

    def __exit__(self, *_: object) -> None:
        members = {task.task_id: task for task in (*self._dag.tasks[self._known :], *self._added)}
        for task in members.values():
            if task.upstream_task_ids.isdisjoint(members):
                task.set_upstream(self._setups)
            if task.downstream_task_ids.isdisjoint(members):
                task.set_downstream(self._teardowns)


def setups_in_scope(tasks: Iterable["BaseOperator"]) -> dict[str, list[str]]:
    """By task: the setups that it needs. A setup's scope reaches to its teardowns, or without any, all the way down."""
    found: dict[str, list[str]] = {}
    for setup in (task for task in tasks if task.is_setup):
        scope = setup.get_flat_relative_ids()
        if teardowns := [task for task in setup.downstream_list if task.is_teardown]:
            scope &= {name for task in teardowns for name in (task.task_id, *task.get_flat_relative_ids(upstream=True))}
        for task_id in scope:
            found.setdefault(task_id, []).append(setup.task_id)
    return found
