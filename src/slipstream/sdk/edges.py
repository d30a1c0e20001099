"""Every way to say that one thing comes after another."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Self, TypeVar

from slipstream.sdk.exceptions import AirflowException

if TYPE_CHECKING:
    from slipstream.sdk.baseoperator import BaseOperator

Other = TypeVar("Other")


class DependencyMixin:
    """Anything that can stand beside `>>`: a task, a group, a task's output or a label."""

    @property
    def roots(self) -> Sequence["BaseOperator"]:
        """The tasks that an edge into this leads to."""
        raise NotImplementedError

    @property
    def leaves(self) -> Sequence["BaseOperator"]:
        """The tasks that an edge out of this starts from."""
        raise NotImplementedError

    def set_downstream(self, task_or_task_list: Any, edge_modifier: "EdgeModifier | None" = None) -> None:
        for other in _nodes(task_or_task_list):
            _connect(self, other, edge_modifier)

    def set_upstream(self, task_or_task_list: Any, edge_modifier: "EdgeModifier | None" = None) -> None:
        for other in _nodes(task_or_task_list):
            _connect(other, self, edge_modifier)

    def __rshift__(self, other: Other) -> Other:
        self.set_downstream(other)
        return other

    def __lshift__(self, other: Other) -> Other:
        self.set_upstream(other)
        return other

    def __rrshift__(self, other: Any) -> Self:
        self.set_upstream(other)
        return self

    def __rlshift__(self, other: Any) -> Self:
        self.set_downstream(other)
        return self

    def _note_neighbour(self, other: "DependencyMixin", *, downstream: bool) -> None:
        pass


class EdgeModifier(DependencyMixin):
    """A label between two sides. It joins each thing on one side to each on the other."""

    def __init__(self, label: str | None = None) -> None:
        self.label = label
        self._sides: dict[bool, list[DependencyMixin]] = {False: [], True: []}

    @property
    def roots(self) -> Sequence["BaseOperator"]:
        return []

    leaves = roots

    def _note_neighbour(self, other: DependencyMixin, *, downstream: bool) -> None:
        self._sides[downstream].append(other)
        for opposite in self._sides[not downstream]:
            _connect(*((opposite, other) if downstream else (other, opposite)), self)


def Label(label: str) -> EdgeModifier:
    return EdgeModifier(label)


def chain(*tasks: Any) -> None:
    """Each after the one before. Two lists in a row are joined item by item."""
    for before, after in pairwise(tasks):
        if isinstance(before, DependencyMixin) or isinstance(after, DependencyMixin):
            cross_downstream(_nodes(before), _nodes(after))
            continue
        firsts, seconds = _nodes(before), _nodes(after)
        if len(firsts) != len(seconds):
            raise AirflowException(
                f"chain cannot join a list of {len(firsts)} to a list of {len(seconds)}. Use chain_linear for that."
            )
        for first, second in zip(firsts, seconds, strict=True):
            first.set_downstream(second)


def chain_linear(*elements: Any) -> None:
    """Each after the one before. Two lists in a row are joined each to each."""
    for before, after in pairwise(elements):
        cross_downstream(before, after)


def cross_downstream(from_tasks: Any, to_tasks: Any) -> None:
    targets = _nodes(to_tasks)
    for task in _nodes(from_tasks):
        task.set_downstream(targets)


def _nodes(given: Any) -> list[DependencyMixin]:
    many = isinstance(given, Iterable) and not isinstance(given, DependencyMixin | str)
    nodes = list(given) if many else [given]
    for node in nodes:
        if not isinstance(node, DependencyMixin):
            raise AirflowException(f"Only tasks and task groups can depend on one another, and {node!r} is neither.")
    return nodes


def _connect(before: DependencyMixin, after: DependencyMixin, modifier: EdgeModifier | None) -> None:
    before._note_neighbour(after, downstream=True)
    after._note_neighbour(before, downstream=False)
    children = after.roots
    for parent in before.leaves:
        for child in children:
            dag = parent._dag or child._dag
            if dag is None:
                raise AirflowException(
                    f"{parent.task_id} and {child.task_id} are in no DAG. Pass dag=, or make them in a `with DAG(...)`."
                )
            dag.add_edge(parent, child, modifier.label if modifier else None)
