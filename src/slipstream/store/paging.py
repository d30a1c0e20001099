"""One page of a long list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Connection, Select, func

from slipstream.model.errors import UserError

T = TypeVar("T")


@dataclass(frozen=True)
class Paging:
    limit: int = 100
    offset: int = 0
    order_by: Sequence[str] = ()  # names, each led by a minus sign to descend

    def sort_keys(self, known: Mapping[str, T]) -> list[tuple[T, bool]]:
        """What `known` holds for each name, and whether it descends."""
        if unknown := [name for name in self.order_by if name.removeprefix("-") not in known]:
            raise UserError(f"This list cannot be ordered by {unknown[0]!r}. Use one of: {', '.join(known)}.")
        return [(known[name.removeprefix("-")], name.startswith("-")) for name in self.order_by]

    def of_list(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.offset : self.offset + self.limit]

    def of_query(
        self, query: Select[*tuple[Any, ...]], known: Mapping[str, ColumnElement[Any]], *unique: ColumnElement[Any]
    ) -> Select[*tuple[Any, ...]]:
        """`unique` settles ties, so that no row is on two pages."""
        keys = self.sort_keys(known)
        backwards = bool(keys) and keys[-1][1]
        keys += [(column, backwards) for column in unique if not any(column is key for key, _ in keys)]
        ordered = query.order_by(*(column.desc() if descends else column for column, descends in keys))
        return ordered.limit(self.limit).offset(self.offset)


def count(tx: Connection, query: Select[*tuple[Any, ...]]) -> int:
    return tx.execute(query.with_only_columns(func.count(), maintain_column_froms=True)).scalar_one()
