"""depends_on_past and wait_for_downstream: what a task needs of the run before its own."""

from collections.abc import Iterable
from dataclasses import dataclass

from slipstream.model.dag import DagSpec, TaskSpec
from slipstream.model.records import RunRecord, TaskRecord
from slipstream.model.rules import Rules
from slipstream.model.states import FINISHED, SUCCEEDED, TaskState


@dataclass(slots=True)
class Past:
    run: RunRecord
    states: dict[str, dict[int, TaskState | None]]  # by task id and map index

    def update(self, tasks: Iterable[TaskRecord], dropped: Iterable[TaskRecord] = ()) -> None:
        for task in tasks:
            self.states.setdefault(task.task_id, {})[task.map_index] = task.state
        for task in dropped:
            self.states.get(task.task_id, {}).pop(task.map_index, None)

    def state_of(self, task_id: str) -> TaskState | None:
        """Of the instance that is furthest from a success; REMOVED if the run has none."""
        states = set(self.states.get(task_id, {}).values()) - {TaskState.REMOVED}
        return min(states, key=lambda state: (state in SUCCEEDED, state in FINISHED), default=TaskState.REMOVED)


def past_obstacle(task: TaskSpec, past: Past | None, spec: DagSpec, rules: Rules) -> str | None:
    """Why the previous run holds this task back, or None if it does not."""
    if past is None or not task.depends_on_past:
        return None
    where = f"the previous run, {past.run.run_id}"
    if past.state_of(task.task_id) is TaskState.REMOVED:
        lenient = task.ignore_first_depends_on_past
        if lenient is None:
            lenient = rules.ignores_first_depends_on_past
        if lenient or not spec.task_windows.get(task.task_id, spec.window).holds(past.run.date):
            return None
        return f"depends_on_past: {where}, has no such task. Mark this one, or set ignore_first_depends_on_past."
    setting = "depends_on_past"
    for task_id in (task.task_id, *(task.downstream if task.wait_for_downstream else ())):
        state = past.state_of(task_id)
        if state not in SUCCEEDED and state is not TaskState.REMOVED:
            problem = f"is {state}; clear it or mark it a success" if state in FINISHED else "has not finished"
            return f"{setting}: in {where}, {task_id} {problem}."
        setting = "wait_for_downstream"
    return None
