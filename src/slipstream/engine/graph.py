"""A version of a DAG, indexed for walking."""

from collections.abc import Iterable

from slipstream.engine.node import sources_of
from slipstream.model.dag import DagSpec, TaskSpec
from slipstream.model.records import BackfillOptions, RunRecord


class Graph:
    def __init__(self, tasks: Iterable[TaskSpec]) -> None:
        self.tasks = {task.task_id: task for task in tasks}
        self.position = {task_id: index for index, task_id in enumerate(self.tasks)}
        self.upstream: dict[str, list[str]] = {task_id: [] for task_id in self.tasks}
        for task in self.tasks.values():
            for child in task.downstream:
                self.upstream[child].append(task.task_id)
        # Besides its parents, a task waits for its setups and for the tasks whose results it is mapped over.
        self.also_waiting_for: dict[str, list[str]] = {}
        for task in self.tasks.values():
            for other in (*task.setups, *(sources_of(task.length) if task.length else ())):
                self.also_waiting_for.setdefault(other, []).append(task.task_id)
        self.looks_at_past = any(task.depends_on_past for task in self.tasks.values())

    def by_index(self, parent: str, child: str) -> bool:
        """Whether each instance of the child follows only the parent's instance of the same index."""
        group = self.tasks[child].mapped_group
        return group is not None and group == self.tasks[parent].mapped_group

    def shared_group(self, parent: str, child: str) -> str | None:
        """The innermost mapped group that holds both."""
        own = self.tasks[child]
        if own.mapped_group is None or own.mapped_group == (other := self.tasks[parent]).mapped_group:
            return own.mapped_group
        groups = (own.mapped_group, *reversed(own.outer_groups))
        return next((each for each in groups if each == other.mapped_group or each in other.outer_groups), None)

    def with_setups_and_teardowns(self, task_ids: set[str]) -> set[str]:
        """What has to run again if these tasks do."""
        chosen = [self.tasks[task_id] for task_id in task_ids if task_id in self.tasks]
        setups = {name for task in chosen for name in (*task.setups, *[task.task_id] * task.is_setup)}
        children = (child for setup in setups for child in self.tasks[setup].downstream)
        return task_ids | setups | {child for child in children if self.tasks[child].is_teardown}

    def relatives(self, task_ids: Iterable[str], *, upstream: bool = False, downstream: bool = False) -> set[str]:
        """The tasks themselves, with their ancestors or descendants as asked."""
        given = set(task_ids)
        above = self._reach(given, upwards=True) if upstream else given
        return above | (self._reach(given, upwards=False) if downstream else given)

    def tasks_for(self, run: RunRecord, spec: DagSpec, backfill: BackfillOptions | None) -> list[TaskSpec]:
        """The tasks that a run gets. As in Airflow, one dated outside a task's own dates lacks that task."""
        if backfill:
            chosen = backfill.only_tasks
            return [task for task in self.tasks.values() if chosen is None or task.task_id in chosen]
        date = run.logical_date
        if date is None or spec.start_moves:
            return list(self.tasks.values())
        return [task for task in self.tasks.values() if spec.task_windows.get(task.task_id, spec.window).holds(date)]

    def _reach(self, start: set[str], *, upwards: bool) -> set[str]:
        reached = set(start)
        frontier = list(start & self.tasks.keys())
        while frontier:
            task_id = frontier.pop()
            for other in self.upstream[task_id] if upwards else self.tasks[task_id].downstream:
                if other not in reached:
                    reached.add(other)
                    frontier.append(other)
        return reached
