"""States and rule names, spelled as Airflow spells them. A task that has not begun has the state None."""

from enum import StrEnum


class TaskState(StrEnum):
    SCHEDULED = "scheduled"
    QUEUED = "queued"
    RUNNING = "running"
    SUCCESS = "success"
    FAILED = "failed"
    SKIPPED = "skipped"
    UPSTREAM_FAILED = "upstream_failed"
    UP_FOR_RETRY = "up_for_retry"
    UP_FOR_RESCHEDULE = "up_for_reschedule"
    DEFERRED = "deferred"
    RESTARTING = "restarting"
    REMOVED = "removed"


class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCESS = "success"
    FAILED = "failed"


class RunType(StrEnum):
    SCHEDULED = "scheduled"
    MANUAL = "manual"
    BACKFILL_JOB = "backfill"
    DATASET_TRIGGERED = "dataset_triggered"
    ASSET_TRIGGERED = "asset_triggered"


class DagStatus(StrEnum):
    ACTIVE = "active"
    BROKEN = "broken"  # its file has an import error
    RETIRED = "retired"  # no file defines it any more


class TriggerRule(StrEnum):
    ALL_SUCCESS = "all_success"
    ALL_FAILED = "all_failed"
    ALL_DONE = "all_done"
    ALL_DONE_MIN_ONE_SUCCESS = "all_done_min_one_success"
    ALL_DONE_SETUP_SUCCESS = "all_done_setup_success"
    ALL_SKIPPED = "all_skipped"
    ONE_SUCCESS = "one_success"
    ONE_FAILED = "one_failed"
    ONE_DONE = "one_done"
    NONE_FAILED = "none_failed"
    NONE_FAILED_MIN_ONE_SUCCESS = "none_failed_min_one_success"
    NONE_SKIPPED = "none_skipped"
    ALWAYS = "always"
    # Older names for the same rules.
    NONE_FAILED_OR_SKIPPED = NONE_FAILED_MIN_ONE_SUCCESS
    DUMMY = ALWAYS

    @classmethod
    def _missing_(cls, value: object) -> "TriggerRule | None":
        return cls.__members__.get(str(value).upper())

    @classmethod
    def all_triggers(cls) -> set["TriggerRule"]:
        return set(cls)

    @classmethod
    def is_valid(cls, trigger_rule: str) -> bool:
        return cls._missing_(trigger_rule) is not None


class WeightRule(StrEnum):
    DOWNSTREAM = "downstream"
    UPSTREAM = "upstream"
    ABSOLUTE = "absolute"

    @classmethod
    def is_valid(cls, weight_rule: object) -> bool:
        return weight_rule in tuple(cls)


SUCCEEDED = frozenset({TaskState.SUCCESS, TaskState.SKIPPED})
FAILED = frozenset({TaskState.FAILED, TaskState.UPSTREAM_FAILED})
FINISHED = SUCCEEDED | FAILED | {TaskState.REMOVED}
LIVE = frozenset({TaskState.QUEUED, TaskState.RUNNING})  # it has an attempt; a queued one awaits a Celery worker
PARKED = frozenset({TaskState.DEFERRED, TaskState.UP_FOR_RESCHEDULE})  # in the middle of a try, without a process
RUN_FINISHED = frozenset({RunState.SUCCESS, RunState.FAILED})


class CutOff(StrEnum):
    """How the reason begins of a task whose run was ended over its head. Stored reasons are known by these words."""

    MARKED = "The run was marked"
    TIMED_OUT = "The run passed its dagrun_timeout"
    FAILED_FAST = "fail_fast:"
