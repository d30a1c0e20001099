"""`airflow.utils.state`."""

from slipstream.model import states
from slipstream.model.states import RunState as DagRunState
from slipstream.model.states import TaskState as TaskInstanceState

__all__ = ["DagRunState", "State", "TaskInstanceState"]

STATE_COLORS = {
    "deferred": "mediumpurple", "failed": "red", "queued": "gray", "removed": "lightgrey", "restarting": "violet",
    "running": "lime", "scheduled": "tan", "shutdown": "blue", "skipped": "hotpink", "success": "green",
    "up_for_reschedule": "turquoise", "up_for_retry": "gold", "upstream_failed": "orange",
}  # fmt: skip


class State:
    NONE = None
    SCHEDULED = TaskInstanceState.SCHEDULED
    QUEUED = TaskInstanceState.QUEUED
    RUNNING = TaskInstanceState.RUNNING
    SUCCESS = TaskInstanceState.SUCCESS
    FAILED = TaskInstanceState.FAILED
    SKIPPED = TaskInstanceState.SKIPPED
    UPSTREAM_FAILED = TaskInstanceState.UPSTREAM_FAILED
    UP_FOR_RETRY = TaskInstanceState.UP_FOR_RETRY
    UP_FOR_RESCHEDULE = TaskInstanceState.UP_FOR_RESCHEDULE
    DEFERRED = TaskInstanceState.DEFERRED
    RESTARTING = TaskInstanceState.RESTARTING
    REMOVED = TaskInstanceState.REMOVED
    SHUTDOWN = "shutdown"

    task_states = (None, *TaskInstanceState)
    dag_states = tuple(DagRunState)
    finished = states.FINISHED
    unfinished = frozenset(task_states) - states.FINISHED
    failed_states = states.FAILED
    success_states = states.SUCCEEDED
    finished_dr_states = states.RUN_FINISHED
    unfinished_dr_states = frozenset(DagRunState) - states.RUN_FINISHED

    state_color: dict[str | None, str] = {None: "lightblue"} | STATE_COLORS

    @classmethod
    def color(cls, state: str | None) -> str:
        return cls.state_color.get(state, "white")
