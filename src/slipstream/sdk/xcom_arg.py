"""A task's output, as another task's argument."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, zip_longest
from typing import TYPE_CHECKING, Any, Self

from slipstream.model.dag import Length
from slipstream.model.records import RETURN_KEY
from slipstream.model.requests import PullItem
from slipstream.sdk import port, xcom_codec
from slipstream.sdk.edges import DependencyMixin
from slipstream.sdk.exceptions import XComNotFound
from slipstream.sdk.notset import NOTSET
from slipstream.sdk.templates import Resolvable

if TYPE_CHECKING:
    from slipstream.sdk.baseoperator import BaseOperator

Context = Mapping[str, Any]


class Output(DependencyMixin, Resolvable):
    """One task's output, or several combined."""

    def iter_references(self) -> Iterator[tuple["BaseOperator", str]]:
        raise NotImplementedError

    @property
    def length(self) -> Length:
        raise NotImplementedError

    def count(self, context: Context) -> int:
        raise NotImplementedError

    def item(self, context: Context, position: int) -> Any:
        raise NotImplementedError

    @property
    def roots(self) -> Sequence["BaseOperator"]:
        return [operator for operator, _ in self.iter_references()]

    leaves = roots

    def map(self, f: Callable[[Any], Any]) -> "Output":
        if hasattr(f, "override"):
            raise ValueError("map takes a plain function, not a @task.")
        return _Transformed(self, f)

    def zip(self, *others: "Output", fillvalue: Any = NOTSET) -> "Output":
        return _Zipped([self, *others], fillvalue)

    def concat(self, *others: "Output") -> "Output":
        return _Joined([self, *others])


class XComArg(Output):
    def __init__(self, operator: "BaseOperator", key: str = RETURN_KEY) -> None:
        self.operator, self.key = operator, key

    def iter_references(self) -> Iterator[tuple["BaseOperator", str]]:
        yield self.operator, self.key

    @property
    def length(self) -> Length:
        if self.key != RETURN_KEY:
            raise ValueError(f"A task can be mapped only over a return value, not over the XCom {self.key!r}.")
        self.operator.feeds_mapping = True
        return Length(task_id=self.operator.task_id)

    def count(self, context: Context) -> int:
        count: int = context["ti"].lengths[self.operator.task_id]
        return count

    def item(self, context: Context, position: int) -> Any:
        task, ti = self.operator, context["ti"]
        revision = (ti.dag_run.record.queued_at, self.count(context))
        if not port.settings().text("core", "xcom_backend") and (
            text := port.ask(PullItem(ti.record.run, task.task_id, position, task.mapped_length is not None, revision))
        ):
            return xcom_codec.decode(text)
        return items_of(self.resolve(context))[position]

    def resolve(self, context: Context) -> Any:
        task, ti = self.operator, context["ti"]
        group, own, index = task.mapped_group, ti.task.mapped_group, -1
        if group and group is own:
            index = ti.map_index
        elif group and own and (shared := own.mapped_group_shared_with(task)):
            index = ti.map_index % (period := shared.expansion.count(context))
            if group is not shared:
                instances = (each for each in ti.dag_run.get_task_instances() if each.task_id == task.task_id)
                indexes = [each.map_index for each in instances if each.map_index % period == index]
                return ti.xcom_pull([task.task_id], key=self.key, map_indexes=indexes, _gaps=False)
        elif task.mapped_length is not None:
            return ti.xcom_pull([task.task_id], key=self.key, _gaps=False)
        value = ti.xcom_pull(task.task_id, key=self.key, default=NOTSET, map_indexes=index)
        if value is not NOTSET:
            return value
        if self.key == RETURN_KEY or task.multiple_outputs:
            return None
        raise XComNotFound(f"Task {task.task_id!r} pushed no XCom with the key {self.key!r}.")

    def as_setup(self) -> Self:
        self.operator.as_setup()
        return self

    def as_teardown(self, **options: Any) -> Self:
        self.operator.as_teardown(**options)
        return self

    @property
    def is_setup(self) -> bool:
        return self.operator.is_setup

    @property
    def is_teardown(self) -> bool:
        return self.operator.is_teardown

    def __enter__(self) -> Any:
        return self.operator.__enter__()

    def __exit__(self, *details: Any) -> None:
        self.operator.__exit__(*details)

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


class _Combined(Output):
    def __init__(self, parts: Sequence[Output]) -> None:
        if not all(isinstance(part, Output) for part in parts):
            raise TypeError("zip and concat take only the outputs of tasks.")
        self._parts = parts

    def iter_references(self) -> Iterator[tuple["BaseOperator", str]]:
        return chain.from_iterable(part.iter_references() for part in self._parts)

    def _resolved_parts(self, context: Context) -> list[Sequence[Any]]:
        return [items_of(part.resolve(context)) for part in self._parts]


class _Transformed(_Combined):
    def __init__(self, source: Output, function: Callable[[Any], Any]) -> None:
        super().__init__([source])
        self._source, self._function = source, function

    @property
    def length(self) -> Length:
        return self._source.length

    def count(self, context: Context) -> int:
        return self._source.count(context)

    def item(self, context: Context, position: int) -> Any:
        return self._function(self._source.item(context, position))

    def resolve(self, context: Context) -> list[Any]:
        return [self._function(each) for each in self._resolved_parts(context)[0]]


class _Zipped(_Combined):
    def __init__(self, parts: Sequence[Output], fill: Any) -> None:
        super().__init__(parts)
        self._fill = fill

    @property
    def length(self) -> Length:
        return Length(
            combine="min" if self._fill is NOTSET else "max", parts=tuple(part.length for part in self._parts)
        )

    def count(self, context: Context) -> int:
        return (min if self._fill is NOTSET else max)(part.count(context) for part in self._parts)

    def item(self, context: Context, position: int) -> Any:
        return tuple(
            part.item(context, position) if position < part.count(context) else self._fill for part in self._parts
        )

    def resolve(self, context: Context) -> list[Any]:
        parts = self._resolved_parts(context)
        return list(zip(*parts, strict=False) if self._fill is NOTSET else zip_longest(*parts, fillvalue=self._fill))


class _Joined(_Combined):
    @property
    def length(self) -> Length:
        return Length(combine="sum", parts=tuple(part.length for part in self._parts))

    def count(self, context: Context) -> int:
        return sum(part.count(context) for part in self._parts)

    def item(self, context: Context, position: int) -> Any:
        for part in self._parts:
            if position < part.count(context):
                return part.item(context, position)
            position -= part.count(context)
        raise IndexError(position)

    def resolve(self, context: Context) -> list[Any]:
        return list(chain.from_iterable(self._resolved_parts(context)))


def items_of(value: Any) -> Sequence[Any]:
    """What mapping over a value goes through: for a dict, its pairs."""
    return list(value.items()) if isinstance(value, Mapping) else value if isinstance(value, Sequence) else list(value)


def outputs_in(value: Any, seen: set[int]) -> Iterator[Output]:
    """The outputs anywhere within a template field."""
    if isinstance(value, Output):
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
