"""What the engine wants done. All of it is committed together, and only then acted on."""

from dataclasses import dataclass, field

from slipstream.model.jobs import AttemptJob, Stop
from slipstream.model.records import AttemptRecord, CallbackRecord, RunRecord, TaskRecord

TaskKey = tuple[int, str]


@dataclass(slots=True)
class Decisions:
    runs: dict[int, RunRecord] = field(default_factory=dict)
    new_tasks: list[TaskRecord] = field(default_factory=list)
    tasks: dict[TaskKey, TaskRecord] = field(default_factory=dict)
    started: list[tuple[AttemptRecord, AttemptJob]] = field(default_factory=list)
    ended: list[AttemptRecord] = field(default_factory=list)
    xcoms: dict[TaskKey, dict[str, str]] = field(default_factory=dict)
    callbacks: list[CallbackRecord] = field(default_factory=list)
    stops: list[Stop] = field(default_factory=list)
    files_to_read: set[str] = field(default_factory=set)
