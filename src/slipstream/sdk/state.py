"""`airflow.utils.state`."""

from slipstream.model import states
from slipstream.model.states import RunState as DagRunState
from slipstream.model.states import TaskState as TaskInstanceState

__all__ = ["DagRunState", "State", "TaskInstanceState"]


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
