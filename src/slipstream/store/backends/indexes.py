"""Indexes whose options differ between databases.

Naming an option imports its dialect, which would cost every command 50 ms. So it is named when the index is created.
"""

from typing import Any

from sqlalchemy import Column, ColumnElement, Connection, Index, event

from slipstream.model.sizes import MAX_ID_LENGTH


def partial_index(name: str, *columns: Column[Any], where: ColumnElement[bool], unique: bool = False) -> Index:
    """On MySQL, which has no such thing, it covers every row."""
    return _with_options(Index(name, *columns, unique=unique), sqlite={"where": where}, postgresql={"where": where})


def long_text_index(name: str, column: str) -> Index:
    """For equality, on text that may be longer than a B-tree's key on a server."""
    return _with_options(Index(name, column), mysql={"length": MAX_ID_LENGTH}, postgresql={"using": "spgist"})


def _with_options(index: Index, **by_dialect: dict[str, Any]) -> Index:
    @event.listens_for(index, "before_create")
    def name_options(_: Index, connection: Connection, **__: Any) -> None:
        if options := by_dialect.get(dialect := connection.dialect.name):
            index.dialect_options[dialect].update(options)

    return index
