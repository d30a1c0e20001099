"""One task of a run with its instances: one, or as many as it is mapped over."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from math import prod

from slipstream.engine.trigger_rules import Tally
from slipstream.model.dag import Length, TaskSpec
from slipstream.model.records import UNMAPPED, TaskRecord
from slipstream.model.states import TaskState

_COMBINE: dict[str, Callable[[list[int]], int]] = {"product": prod, "sum": sum, "min": min, "max": max}


@dataclass(slots=True, eq=False)
class Node:
    task_id: str
    spec: TaskSpec | None  # None: the DAG no longer has it
    instances: dict[int, TaskRecord] = field(default_factory=dict)  # a mapped task has one at UNMAPPED until it expands
    unfinished: int = 0
    expanded: bool = True
    parents: Tally = field(default_factory=lambda: Tally(0))  # all instances of those that it does not follow by index
    setups: Tally = field(default_factory=lambda: Tally(0))  # those of its parents that are setup tasks
    obstacle: tuple[TaskState, str] | None = None  # why it could not be expanded, and what that makes of it
    group_sizes: dict[str | None, int] = field(default_factory=dict)  # of the mapped groups around it, once expanded
    _length: list[int | None] = field(default_factory=list)  # once it has been worked out

    def count_finished(self) -> None:
        self.unfinished -= 1
        self._length.clear()

    def related(self, index: int, period: int | None) -> list[TaskRecord]:
        """The instances that go with another task's at `index`: the one with that index, or else every `period`th."""
        indexes = range(index % period, len(self.instances), period) if period and index != UNMAPPED else [index]
        return [self.instances[each] for each in indexes if each in self.instances]

    def counterparts(self, index: int, period: int | None) -> list[TaskRecord]:
        """What the instance at `index` of a later task in the same mapped group follows."""
        if period and (tasks := self.related(index, period)):
            return tasks
        task = self.instances.get(index) or self.instances.get(UNMAPPED)
        return [task] if task else []

    def states_for(self, index: int, period: int | None) -> list[TaskState | None]:
        states = [task.state for task in self.counterparts(index, period)]
        return states or [TaskState.REMOVED if self.expanded else None]

    def tally(self, index: int | None, period: int | None) -> Tally:
        """Of all its instances, or of the counterparts of one."""
        tally = Tally(0)
        every = (each.state for each in self.instances.values())
        for state in every if index is None else self.states_for(index, period):
            tally.include(state)
        return tally

    def known_length(self) -> int | None:
        """How many items the result of this finished task has, or None if it cannot be mapped over."""
        if not self._length:
            self._length.append(self._result_length())
        return self._length[0]

    def _result_length(self) -> int | None:
        mapped = [task for index, task in self.instances.items() if index != UNMAPPED]
        if mapped and self.spec and self.spec.length:
            return sum(task.state is TaskState.SUCCESS and task.length is not None for task in mapped)
        task = self.instances.get(UNMAPPED)
        if task and self.spec and self.spec.length:
            return 0 if task.state is TaskState.SKIPPED else None
        return task.length if task and task.length is not None and task.length >= 0 else None


def sources_of(length: Length) -> Iterator[str]:
    if length.task_id:
        yield length.task_id
    for part in length.parts:
        yield from sources_of(part)


def evaluate(length: Length, outputs: Mapping[str, int]) -> int:
    if length.task_id:
        return outputs[length.task_id]
    if not length.combine:
        return length.count
    parts = [evaluate(part, outputs) for part in length.parts]
    return _COMBINE[length.combine](parts)
