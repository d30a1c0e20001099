"""Task groups."""

import re
from collections.abc import Container, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Self

from slipstream.sdk import scope
from slipstream.sdk.edges import DependencyMixin
from slipstream.sdk.exceptions import AirflowException, DuplicateTaskIdFound
from slipstream.sdk.helpers import validate_key

if TYPE_CHECKING:
    from slipstream.sdk.baseoperator import BaseOperator
    from slipstream.sdk.dag import DAG
    from slipstream.sdk.expansion import Expansion


def unused_id(name: str, group: "TaskGroup", taken: Container[str]) -> str:
    """`name`, or if that is taken in the group, `name__1`, `name__2` and so on."""
    if group.child_id(name) not in taken:
        return name
    base = re.sub(r"__\d+$", "", name)
    number = group.last_suffix.get(base, 0) + 1
    while group.child_id(f"{base}__{number}") in taken:
        number += 1
    group.last_suffix[base] = number
    return f"{base}__{number}"


class TaskGroup(DependencyMixin):
    expansion: "Expansion"  # of a mapped group

    def __init__(
        self,
        group_id: str | None,
        prefix_group_id: bool = True,
        parent_group: "TaskGroup | None" = None,
        dag: "DAG | None" = None,
        default_args: Mapping[str, Any] | None = None,
        tooltip: str = "",
        ui_color: str = "CornflowerBlue",
        ui_fgcolor: str = "#000",
        add_suffix_on_collision: bool = False,
        group_display_name: str = "",
        doc_md: str | None = None,
    ) -> None:
        """The group without an id is a DAG's root."""
        owner = dag or (parent_group and parent_group.dag) or scope.current_dag() or scope.current_group(None)
        if owner is None:
            raise AirflowException(
                f"The TaskGroup {group_id!r} is in no DAG. Pass dag=, or make it in a `with DAG(...)`."
            )
        self.dag: DAG = owner.dag if isinstance(owner, TaskGroup) else owner
        self.prefix_group_id, self.tooltip, self.group_display_name = prefix_group_id, tooltip, group_display_name
        self.ui_color, self.ui_fgcolor, self.doc_md = ui_color, ui_fgcolor, doc_md
        self.children: dict[str, BaseOperator | TaskGroup] = {}
        self.last_suffix: dict[str, int] = {}
        self.upstream_task_ids: set[str] = set()
        self.downstream_task_ids: set[str] = set()
        self.parent_group = parent = None if group_id is None else parent_group or scope.current_group(self.dag)
        self.default_args: dict[str, Any] = {**(parent.default_args if parent else {}), **(default_args or {})}
        self.mapped_group: TaskGroup | None = parent.mapped_group if parent else None  # itself, or one around it
        self._group_id = self.group_id = group_id
        if group_id is not None and parent:
            validate_key(group_id, 200)
            if add_suffix_on_collision:
                self._group_id = group_id = unused_id(group_id, parent, self.dag.used_ids)
            self.group_id = parent.child_id(group_id)
            if self.group_id in self.dag.used_ids:
                raise DuplicateTaskIdFound(f"The id {self.group_id!r} is used twice in DAG {self.dag.dag_id!r}.")
            self.dag.used_ids.add(self.group_id)
            self.dag.task_group_dict[self.group_id] = parent.children[self.group_id] = self

    @classmethod
    def create_root(cls, dag: "DAG") -> Self:
        return cls(None, dag=dag)

    @property
    def is_root(self) -> bool:
        return self.group_id is None

    @property
    def node_id(self) -> str | None:
        return self.group_id

    @property
    def dag_id(self) -> str:
        return self.dag.dag_id

    @property
    def label(self) -> str | None:
        return self.group_display_name or self._group_id

    @property
    def task_group(self) -> "TaskGroup | None":
        return self.parent_group

    @property
    def roots(self) -> list["BaseOperator"]:
        members = {task.task_id: task for task in self}
        return [task for task in members.values() if task.upstream_task_ids.isdisjoint(members.keys())]

    @property
    def leaves(self) -> list["BaseOperator"]:
        """Teardowns are passed over, so that what follows the group waits for its work and not for its clearing up."""
        members = {task.task_id: task for task in self if not task.is_teardown}
        last = [task for task in members.values() if task.downstream_task_ids.isdisjoint(members.keys())]
        return [task for task in last if not task.is_setup] or last

    def iter_mapped_task_groups(self) -> Iterator["TaskGroup"]:
        """Those that are mapped, of itself and the groups around it. Innermost first."""
        group = self.mapped_group
        while group:
            yield group
            group = group.parent_group and group.parent_group.mapped_group

    def mapped_group_shared_with(self, task: "BaseOperator") -> "TaskGroup | None":
        theirs = list(task.mapped_group.iter_mapped_task_groups()) if task.mapped_group else []
        return next((group for group in self.iter_mapped_task_groups() if group in theirs), None)

    def get_roots(self) -> Iterator["BaseOperator"]:
        return iter(self.roots)

    def get_leaves(self) -> Iterator["BaseOperator"]:
        return iter(self.leaves)

    def child_id(self, label: str) -> str:
        return f"{self.group_id}.{label}" if self.prefix_group_id and self.group_id else label

    def get_child_by_label(self, label: str) -> "BaseOperator | TaskGroup":
        return self.children[self.child_id(label)]

    @property
    def used_group_ids(self) -> set[str]:
        return self.dag.used_ids

    def get_task_group_dict(self) -> dict[str | None, "TaskGroup"]:
        found: dict[str | None, TaskGroup] = {self.group_id: self}
        for child in self.children.values():
            found |= child.get_task_group_dict() if isinstance(child, TaskGroup) else {}
        return found

    def has_task(self, task: "BaseOperator") -> bool:
        return any(member is task for member in self)

    def add(self, task: Any) -> Any:
        """Move a task that is in no group yet into this one. It keeps its id."""
        operator: BaseOperator = getattr(task, "operator", task)
        if operator.task_group and operator.task_group is not self and not operator.task_group.is_root:
            raise AirflowException(
                f"Task {operator.task_id!r} is already in the group {operator.task_group.group_id!r}."
            )
        self.dag.add_task(operator)
        self.dag.task_group.children.pop(operator.task_id, None)
        self.children[operator.task_id], operator.task_group = operator, self
        return task

    def iter_tasks(self) -> Iterator["BaseOperator"]:
        return iter(self)

    def __iter__(self) -> Iterator["BaseOperator"]:
        for child in self.children.values():
            if isinstance(child, TaskGroup):
                yield from child
            else:
                yield child

    def __getitem__(self, label: str) -> "BaseOperator | TaskGroup":
        return self.get_child_by_label(label)

    def __enter__(self) -> Self:
        scope.groups.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        scope.groups.pop()

    def __repr__(self) -> str:
        return f"<TaskGroup: {self.group_id}>"

    def _note_neighbour(self, other: DependencyMixin, *, downstream: bool) -> None:
        if not isinstance(other, TaskGroup):
            ids = self.downstream_task_ids if downstream else self.upstream_task_ids
            ids.update(task.task_id for task in (other.roots if downstream else other.leaves))
