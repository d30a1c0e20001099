"""What a task or a group is mapped over, and each instance's share of it."""

from collections.abc import Mapping, Sequence
from math import lcm, prod
from typing import Any

from slipstream.model.dag import Length
from slipstream.sdk.templates import Resolvable
from slipstream.sdk.xcom_arg import Context, Output, items_of


class Expansion:
    """With `expand`, every combination of its arguments; with `expand_kwargs`, one dict of them each."""

    outer: "Expansion | None" = None  # of the mapped group around this one

    def __init__(self, given: Any, *, as_dicts: bool) -> None:
        self.given, self._as_dicts = given, as_dicts
        sources = {"": given} if as_dicts else given
        if not sources:
            raise TypeError("expand needs at least one argument to map over.")
        for name, value in sources.items():
            if not isinstance(value, Output | Sequence | Mapping) or isinstance(value, str | bytes):
                what = f"expand({name}=…)" if name else "expand_kwargs"
                raise ValueError(f"{what} takes a list, a dict or a task's output, not {type(value).__name__}.")
        self._sources = {name: each if isinstance(each, Output) else items_of(each) for name, each in sources.items()}
        parts = tuple(each.length if isinstance(each, Output) else Length(len(each)) for each in self._sources.values())
        self.length = parts[0] if len(parts) == 1 else Length(combine="product", parts=parts)

    @property
    def names(self) -> set[str]:
        """Of the mapped arguments, as far as they are known before any task has run."""
        if not self._as_dicts:
            return set(self.given)
        items = () if isinstance(self.given, Output) else self.given
        return {name for item in items if isinstance(item, Mapping) for name in item}

    def nest_in(self, outer: "Expansion") -> None:
        self.outer, self.length = outer, Length(combine="product", parts=(outer.length, self.length))

    def count(self, context: Context) -> int:
        own = prod(_count(source, context) for source in self._sources.values())
        return own * self.outer.count(context) if self.outer else own

    def arguments(self, context: Context) -> tuple[dict[str, Any], set[int]]:
        """This instance's arguments, and the identities of those from XComs, which are data and not templates."""
        position, found, pulled = context["ti"].map_index, dict[str, Any](), set[int]()
        if position < 0:
            raise ValueError("The task is mapped, so it needs a map index.")
        if self.outer:
            # As in Airflow, both groups step on together. Where pairs would begin to repeat, this one shifts by one.
            total, around = self.count(context), self.outer.count(context)
            position %= total
            position += position // lcm(around, total // around)
        for name, source in reversed(self._sources.items()):
            position, place = divmod(position, _count(source, context))
            value = source.item(context, place) if isinstance(source, Output) else source[place]
            if is_data := isinstance(source, Output) or isinstance(value, Output):
                value = value.resolve(context) if isinstance(value, Output) else value
            if self._as_dicts and not isinstance(value, Mapping):
                raise ValueError(f"expand_kwargs needs a list of dicts, and an item is a {type(value).__name__}.")
            found |= value if self._as_dicts else {name: value}
            pulled |= set(map(id, value.values() if self._as_dicts else [value])) if is_data else set()
        return found, pulled


class MappedArgument(Resolvable):
    """Within a mapped task group: this instance's value for one of the group's arguments."""

    def __init__(self, expansion: Expansion, name: str) -> None:
        self._expansion, self._name = expansion, name

    def resolve(self, context: Context) -> Any:
        arguments, pulled = self._expansion.arguments(context)
        value = arguments[self._name]
        return value if id(value) in pulled else context["task"].render_template(value, context)


def _count(source: Output | Sequence[Any], context: Context) -> int:
    return source.count(context) if isinstance(source, Output) else len(source)
