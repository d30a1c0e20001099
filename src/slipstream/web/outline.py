"""A DAG's tasks in reading order, within their groups, and one state for several."""

import heapq
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from slipstream.engine.graph import Graph
from slipstream.model.states import TaskState

# What most needs attention comes first.
_BY_URGENCY = (
    *("failed", "upstream_failed", "up_for_retry", "running", "restarting", "up_for_reschedule", "deferred"),
    *("queued", "scheduled", "none", "success", "skipped", "removed"),
)
STATES = (*(state for state in TaskState if state not in _BY_URGENCY), *_BY_URGENCY)
URGENCY = {str(state): rank for rank, state in enumerate(STATES)}
_MOST_TASKS_SHOWN_OPEN = 60


@dataclass(eq=False)
class Item:
    """A task, or a group if it has children."""

    id: str
    label: str
    depth: int
    task_ids: list[str] = field(default_factory=list)
    children: list["Item"] = field(default_factory=list)


def summary(states: Iterable[str | None]) -> str:
    """Empty if there are none."""
    return str(min((state or "none" for state in states), key=URGENCY.__getitem__, default=""))


@lru_cache(maxsize=16)
def outline(graph: Graph) -> Item:
    """The root, whose id is empty. Each task comes after those that it waits for, and otherwise in the file's order."""
    root = Item("", "", -1)
    groups: dict[str, Item] = {}
    for task_id in _in_order(graph):
        task, parent = graph.tasks[task_id], root
        root.task_ids.append(task_id)
        for group_id in task.groups:
            if group_id not in groups:
                groups[group_id] = _add(parent, group_id, None)
            parent = groups[group_id]
            parent.task_ids.append(task_id)
        _add(parent, task_id, task.display_name).task_ids.append(task_id)
    return root


def open_groups(root: Item, toggled: Collection[str]) -> frozenset[str]:
    """Groups start open in a small DAG and closed in a large one; those `toggled` are the other way."""
    by_default = len(root.task_ids) <= _MOST_TASKS_SHOWN_OPEN
    return frozenset(item.id for item in walk(root) if item.children and (item.id in toggled) != by_default)


def walk(parent: Item, opened: Collection[str] | None = None) -> Iterator[Item]:
    """Everything below `parent`, or only what shows while those groups are `opened`."""
    for item in parent.children:
        yield item
        if item.children and (opened is None or item.id in opened):
            yield from walk(item, opened)


def _add(parent: Item, item_id: str, label: str | None) -> Item:
    item = Item(item_id, label or item_id.removeprefix(f"{parent.id}."), parent.depth + 1)
    parent.children.append(item)
    return item


def _in_order(graph: Graph) -> Iterator[str]:
    waits = {task_id: len(parents) for task_id, parents in graph.upstream.items()}
    ready = [(graph.position[task_id], task_id) for task_id, count in waits.items() if not count]
    while ready:
        _, task_id = heapq.heappop(ready)
        yield task_id
        for child in graph.tasks[task_id].downstream:
            waits[child] -= 1
            if not waits[child]:
                heapq.heappush(ready, (graph.position[child], child))
