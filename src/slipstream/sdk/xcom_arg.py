"""A task's output, as another task's argument."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from slipstream.model.records import RETURN_KEY
from slipstream.sdk.edges import DependencyMixin
from slipstream.sdk.exceptions import XComNotFound
from slipstream.sdk.notset import NOTSET
from slipstream.sdk.templates import Resolvable

if TYPE_CHECKING:
    from slipstream.sdk.baseoperator import BaseOperator


class XComArg(DependencyMixin, Resolvable):
    def __init__(self, operator: "BaseOperator", key: str = RETURN_KEY) -> None:
        self.operator, self.key = operator, key

    @property
    def roots(self) -> Sequence["BaseOperator"]:
        return [self.operator]

    leaves = roots

    def resolve(self, context: Mapping[str, Any]) -> Any:
        task = self.operator
        value = context["ti"].xcom_pull(task.task_id, key=self.key, default=NOTSET)
        if value is not NOTSET:
            return value
        if self.key == RETURN_KEY or task.multiple_outputs:
            return None
        raise XComNotFound(f"Task {task.task_id!r} pushed no XCom with the key {self.key!r}.")

    def __getitem__(self, key: str) -> "XComArg":
        if not isinstance(key, str):
            raise ValueError(f"A task's output can be indexed only by the key of an XCom, not by {key!r}.")
        return XComArg(self.operator, key)

    def __iter__(self) -> Iterator[Any]:
        raise TypeError(f"The output of {self.operator.task_id!r} cannot be looped over: the task has not run yet.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, XComArg) and (self.operator, self.key) == (other.operator, other.key)

    def __hash__(self) -> int:
        return hash((self.operator, self.key))

    def __str__(self) -> str:
        """A template, so that it can be used in an f-string."""
        source = f"task_ids='{self.operator.task_id}', dag_id='{self.operator.dag_id}', key={self.key!r}"
        return f"{{{{ task_instance.xcom_pull({source}) }}}}"

    def __repr__(self) -> str:
        return f"XComArg({self.operator!r}, {self.key!r})"


def outputs_in(value: Any, seen: set[int]) -> Iterator[XComArg]:
    """The outputs anywhere within a template field."""
    if isinstance(value, XComArg):
        yield value
    elif not isinstance(value, str | int | float | None) and id(value) not in seen:
        seen.add(id(value))
        items: Iterable[Any]
        if isinstance(value, dict):
            items = value.values()
        elif isinstance(value, list | tuple | set):
            items = value
        elif isinstance(fields := getattr(value, "template_fields", None), list | tuple):
            items = [getattr(value, name, None) for name in fields]
        else:
            return
        for item in items:
            yield from outputs_in(item, seen)
