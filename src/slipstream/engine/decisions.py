"""What the engine wants done. All of it is committed together, and only then acted on."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from slipstream.model.assets import AssetUpdate
from slipstream.model.jobs import AttemptJob, Stop, TriggerJob
from slipstream.model.records import AttemptRecord, CallbackRecord, RunRecord, TaskAddress, TaskRecord


@dataclass(slots=True)
class Decisions:
    runs: dict[int, RunRecord] = field(default_factory=dict)
    new_tasks: dict[TaskAddress, TaskRecord] = field(default_factory=dict)
    tasks: dict[TaskAddress, TaskRecord] = field(default_factory=dict)
    dropped_tasks: list[TaskRecord] = field(default_factory=list)
    started: list[tuple[AttemptRecord, AttemptJob]] = field(default_factory=list)
    ended: list[AttemptRecord] = field(default_factory=list)
    xcoms: dict[TaskAddress, dict[str, str]] = field(default_factory=dict)
    asset_updates: list[tuple[RunRecord, TaskRecord, tuple[AssetUpdate, ...]]] = field(default_factory=list)
    callbacks: list[CallbackRecord] = field(default_factory=list)
    stops: list[Stop] = field(default_factory=list)
    triggers: list[TriggerJob] = field(default_factory=list)
    stopped_triggers: list[Stop] = field(default_factory=list)
    moves: set[str] = field(default_factory=set)  # topics
    files_to_read: set[str] = field(default_factory=set)

    def note_tasks(
        self, added: Iterable[TaskRecord], changed: Iterable[TaskRecord], dropped: Iterable[TaskRecord]
    ) -> None:
        """So that each row is written once."""
        self.new_tasks.update((task.address, task) for task in added)
        self.tasks.update((task.address, task) for task in changed if task.address not in self.new_tasks)
        for task in dropped:
            self.tasks.pop(task.address, None)
            if not self.new_tasks.pop(task.address, None):
                self.dropped_tasks.append(task)
