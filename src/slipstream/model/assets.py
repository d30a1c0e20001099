"""Assets (datasets, in Airflow 2) as plain data."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Literal
from urllib.parse import parse_qsl, urlencode, urlsplit, urlunsplit

from msgspec import Struct

RefKind = Literal["uri", "name", "alias"]


class AssetRef(Struct, frozen=True, tag="ref", omit_defaults=True):
    """One asset, or an alias that stands for whichever assets are attached to it."""

    kind: RefKind
    value: str
    name: str | None = None  # of an asset that is given by its URI


class AssetGroup(Struct, frozen=True, tag="group"):
    needs: Literal["all", "any"]
    parts: tuple["AssetRef | AssetGroup", ...]


Condition = AssetRef | AssetGroup


class AssetUpdate(Struct, frozen=True, omit_defaults=True):
    """What a task, a watcher or a person says of an asset."""

    uri: str
    name: str
    extra: str = "{}"  # JSON
    aliases: tuple[str, ...] = ()


class AssetEvent(Struct):
    id: int
    uri: str
    name: str
    extra: str
    aliases: tuple[str, ...]
    at: datetime
    source_dag_id: str | None = None
    source_run_id: str | None = None
    source_task_id: str | None = None
    source_map_index: int = -1
    interval_start: datetime | None = None  # of the run that made it
    interval_end: datetime | None = None

    @property
    def refs(self) -> set[tuple[RefKind, str]]:
        return {("uri", self.uri), ("name", self.name), *(("alias", alias) for alias in self.aliases)}


def refs_in(condition: Condition | None) -> Iterator[AssetRef]:
    if isinstance(condition, AssetGroup):
        for part in condition.parts:
            yield from refs_in(part)
    elif condition:
        yield condition


def unmet(condition: Condition, events: Iterable[AssetEvent]) -> Condition | None:
    """What is still missing after these events; None if the condition holds."""
    updated = {ref for event in events for ref in event.refs}

    def rest(part: Condition) -> Condition | None:
        if isinstance(part, AssetRef):
            return None if (part.kind, part.value) in updated else part
        missing = tuple(filter(None, map(rest, part.parts)))
        met = len(missing) < len(part.parts) if part.needs == "any" else not missing
        return None if met else AssetGroup(part.needs, missing)

    return rest(condition)


def in_words(condition: Condition) -> str:
    if isinstance(condition, AssetRef):
        return condition.name or condition.value
    parts = (
        f"({in_words(each)})" if isinstance(each, AssetGroup) and len(each.parts) > 1 else in_words(each)
        for each in condition.parts
    )
    return (" and " if condition.needs == "all" else " or ").join(parts)


def normal_uri(uri: str) -> str:
    """Without a login, a fragment or a closing slash, and with its query in order."""
    parts = urlsplit(uri)
    if not (parts.scheme and (parts.netloc or parts.path.startswith("/"))) or parts.scheme.startswith("x-"):
        return uri
    query = urlencode(sorted(parse_qsl(parts.query)))
    return urlunsplit((parts.scheme, parts.netloc.rpartition("@")[2], parts.path.rstrip("/") or "/", query, ""))
