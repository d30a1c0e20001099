"""depends_on_past and wait_for_downstream: what a task needs of the run before its own."""

from dataclasses import dataclass

from slipstream.model.dag import DagSpec, TaskSpec
from slipstream.model.records import RunRecord
from slipstream.model.rules import Rules
from slipstream.model.states import FINISHED, SUCCEEDED, TaskState


@dataclass(slots=True)
class Past:
    run: RunRecord
    states: dict[str, TaskState | None]


def past_obstacle(task: TaskSpec, past: Past | None, spec: DagSpec, rules: Rules) -> str | None:
    """Why the previous run holds this task back, or None if it does not."""
    if past is None or not task.depends_on_past:
        return None
    where = f"the previous run, {past.run.run_id}"
    if past.states.get(task.task_id, TaskState.REMOVED) is TaskState.REMOVED:
        lenient = task.ignore_first_depends_on_past
        if lenient is None:
            lenient = rules.ignores_first_depends_on_past
        if lenient or not spec.task_windows.get(task.task_id, spec.window).holds(past.run.date):
            return None
        return f"depends_on_past: {where}, has no such task. Mark this one, or set ignore_first_depends_on_past."
    setting = "depends_on_past"
    for task_id in (task.task_id, *(task.downstream if task.wait_for_downstream else ())):
        state = past.states.get(task_id, TaskState.SUCCESS)
        if state not in SUCCEEDED:
            problem = f"is {state}; clear it or mark it a success" if state in FINISHED else "has not finished"
            return f"{setting}: in {where}, {task_id} {problem}."
        setting = "wait_for_downstream"
    return None
