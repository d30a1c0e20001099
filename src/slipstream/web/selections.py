"""Clearing and marking one instance of a mapped task."""

from dataclasses import replace
from typing import Any

from slipstream.actions.rerun import Selection


def at_index(selection: Selection, map_index: int) -> Selection:
    """With -1, every instance."""
    narrowing: dict[str, Any] = {"map_indexes": [map_index]} if map_index >= 0 else {}
    return replace(selection, **narrowing)
