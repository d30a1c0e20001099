"""What a task's trigger rule makes of its parents' outcomes.

A verdict, once given, is the one that any order of the remaining outcomes would also lead to.
"""

from dataclasses import dataclass

from slipstream.model.states import FINISHED, TaskState, TriggerRule

READY = TaskState.SCHEDULED
SKIP = TaskState.SKIPPED
FAIL = TaskState.UPSTREAM_FAILED


@dataclass(slots=True)
class Tally:
    """How many of a task's parents have ended in each way."""

    pending: int
    success: int = 0
    skipped: int = 0
    failed: int = 0
    upstream_failed: int = 0

    def count(self, state: TaskState) -> bool:
        """A pending parent has ended. Returns whether any verdict could differ now."""
        self.pending -= 1
        if state is TaskState.REMOVED:
            return not self.pending
        before = getattr(self, state.value)
        setattr(self, state.value, before + 1)
        return not (before and self.pending)

    def include(self, state: TaskState | None) -> None:
        self.pending += 1
        if state is not None and state in FINISHED:
            self.count(state)


def verdict(rule: TriggerRule, tally: Tally, setups: Tally | None = None) -> TaskState | None:
    """READY, SKIP or FAIL; None while it is too early to say. `setups` are the parents that are setup tasks."""
    success, skipped, failed = tally.success, tally.skipped, tally.failed + tally.upstream_failed
    done = not tally.pending
    if rule is TriggerRule.ALWAYS or (done and not (success or skipped or failed)):
        return READY
    early: TaskState | None = None  # holds whatever the other parents do
    final = READY  # holds if all parents end without an early verdict
    match rule:
        case TriggerRule.ALL_SUCCESS:
            # Airflow skips at the first skipped parent, and so hides a failure that comes a moment later.
            early, final = FAIL if failed else None, SKIP if skipped else READY
        case TriggerRule.ALL_FAILED:
            early = SKIP if success or skipped else None
        case TriggerRule.ALL_SKIPPED:
            early = SKIP if success or failed else None
        case TriggerRule.ALL_DONE_MIN_ONE_SUCCESS:
            early, final = SKIP if skipped else None, READY if success else FAIL
        case TriggerRule.ALL_DONE_SETUP_SUCCESS if setups and not setups.success:
            final = FAIL if setups.failed or setups.upstream_failed else SKIP if setups.skipped else READY
        case TriggerRule.ONE_SUCCESS:
            early, final = READY if success else None, FAIL if failed else SKIP
        case TriggerRule.ONE_FAILED:
            early, final = READY if failed else None, SKIP
        case TriggerRule.ONE_DONE:
            early, final = READY if success or tally.failed else None, SKIP
        case TriggerRule.NONE_FAILED:
            early = FAIL if failed else None
        case TriggerRule.NONE_FAILED_MIN_ONE_SUCCESS:
            early, final = FAIL if failed else None, READY if success else SKIP
        case TriggerRule.NONE_SKIPPED:
            early = SKIP if skipped else None
    return early or (final if done else None)
