"""Assets (datasets, in Airflow 2): naming them, scheduling on them, and their events."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from slipstream.model import assets as plain
from slipstream.model.requests import GetAssetEvents
from slipstream.model.sizes import MAX_CONF_BYTES, MAX_URI_LENGTH, check_size
from slipstream.sdk import port
from slipstream.sdk.timezone import coerce_datetime


class BaseAsset:
    @property
    def condition(self) -> plain.Condition:
        raise NotImplementedError

    def __and__(self, other: "BaseAsset") -> "BaseAsset":
        return AssetAll(self, other)

    def __or__(self, other: "BaseAsset") -> "BaseAsset":
        return AssetAny(self, other)

    def iter_assets(self) -> Iterator["Asset"]:
        return iter(())


class _Single(BaseAsset):
    ref_: plain.AssetRef

    @property
    def condition(self) -> plain.Condition:
        return self.ref_

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Single) and (self.ref_.kind, self.ref_.value) == (other.ref_.kind, other.ref_.value)

    def __hash__(self) -> int:
        return hash((self.ref_.kind, self.ref_.value))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.ref_.value!r})"


class Asset(_Single):
    def __init__(
        self,
        name: Any = None,
        uri: Any = None,
        *,
        group: str = "asset",
        extra: Mapping[str, Any] | None = None,
        watchers: Iterable["AssetWatcher"] = (),
    ) -> None:
        if isinstance(uri, Mapping):  # Dataset(uri, extra)
            uri, extra = None, uri
        if name is None and uri is None:
            raise TypeError("An Asset needs a name or a uri.")
        self.uri = plain.normal_uri(_checked(name if uri is None else uri))
        self.name = self.uri if name is None or (uri is None and "://" in str(name)) else _checked(name)
        self.group, self.extra, self.watchers = group, dict(extra or {}), list(watchers)
        self.ref_ = plain.AssetRef("uri", self.uri, None if self.name == self.uri else self.name)

    @staticmethod
    def ref(*, name: str | None = None, uri: str | None = None) -> "AssetRef":
        return AssetRef(
            plain.AssetRef("name", _checked(name)) if name else plain.AssetRef("uri", plain.normal_uri(_checked(uri)))
        )

    def iter_assets(self) -> Iterator["Asset"]:
        yield self

    def __fspath__(self) -> str:
        return self.uri


class AssetRef(_Single):
    def __init__(self, ref: plain.AssetRef) -> None:
        self.ref_ = ref
        self.name = self.uri = ref.value


class AssetAlias(_Single):
    def __init__(self, name: str, *, group: str = "asset") -> None:
        self.name, self.group = _checked(name), group
        self.ref_ = plain.AssetRef("alias", self.name)


class _Several(BaseAsset):
    _needs: Literal["all", "any"]

    def __init__(self, *objects: BaseAsset) -> None:
        if not objects or not all(isinstance(each, BaseAsset) for each in objects):
            raise TypeError(f"{type(self).__name__} takes one or more assets, not {objects!r}.")
        self.objects: list[BaseAsset] = [
            part for each in objects for part in (each.objects if isinstance(each, type(self)) else [each])
        ]

    @property
    def condition(self) -> plain.Condition:
        return plain.AssetGroup(self._needs, tuple(each.condition for each in self.objects))

    def iter_assets(self) -> Iterator[Asset]:
        for each in self.objects:
            yield from each.iter_assets()


class AssetAll(_Several):
    _needs = "all"


class AssetAny(_Several):
    _needs = "any"


@dataclass
class AssetWatcher:
    name: str
    trigger: Any


@dataclass
class Metadata:
    """What a task's function yields to add to the event of one of its outlets."""

    asset: Any
    extra: dict[str, Any] = field(default_factory=dict)
    alias: AssetAlias | str | None = None


class AssetEvent:
    def __init__(self, event: plain.AssetEvent) -> None:
        self.id, self.uri, self.extra = event.id, event.uri, json.loads(event.extra)
        self.asset = self.dataset = Asset(event.name, event.uri)
        self.timestamp = coerce_datetime(event.at)
        self.source_dag_id, self.source_run_id = event.source_dag_id, event.source_run_id
        self.source_task_id, self.source_map_index = event.source_task_id, event.source_map_index
        self.source_aliases = [AssetAlias(alias) for alias in event.aliases]
        self._event = event

    @property
    def source_dag_run(self) -> Any:
        from slipstream.model.requests import FindRuns
        from slipstream.sdk.dagrun import DagRun

        if not (self.source_dag_id and self.source_run_id):
            return None
        found = port.ask(FindRuns(self.source_dag_id, run_ids=[self.source_run_id], task_ids=[]))
        return next((DagRun(run) for run, _ in found.runs), None)

    def __repr__(self) -> str:
        return f"AssetEvent(uri={self.uri!r}, extra={self.extra!r}, source_task_id={self.source_task_id!r})"


class OutletEvent:
    def __init__(self) -> None:
        self.extra: dict[str, Any] = {}
        self.attached: list[tuple[Asset, dict[str, Any]]] = []

    def add(self, asset: Asset | str, extra: dict[str, Any] | None = None) -> None:
        """For an alias: update this asset through it."""
        self.attached.append((asset if isinstance(asset, Asset) else Asset(asset), extra or {}))


class OutletEvents(Mapping[Any, OutletEvent]):
    def __init__(self, outlets: Sequence[Any]) -> None:
        self._outlets = outlets
        self._events: dict[_Single, OutletEvent] = defaultdict(OutletEvent)

    def __getitem__(self, key: Any) -> OutletEvent:
        return self._events[_among(key, self._outlets)]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._events)

    def __len__(self) -> int:
        return len(self._events)

    def take(self, metadata: Metadata) -> None:
        self[metadata.asset].extra.update(metadata.extra)
        if metadata.alias:
            self[metadata.alias].add(metadata.asset, metadata.extra)

    def updates(self) -> tuple[plain.AssetUpdate, ...]:
        """One for each asset and extra, however many aliases lead to it."""
        found: dict[tuple[str, str, str], list[str]] = {}
        for outlet in singles(self._outlets):
            event = self._events[outlet]
            if isinstance(outlet, Asset):
                found.setdefault((outlet.uri, outlet.name, as_extra(event.extra)), [])
            elif isinstance(outlet, AssetAlias):
                for asset, extra in event.attached:
                    found.setdefault((asset.uri, asset.name, as_extra(extra)), []).append(outlet.name)
        return tuple(plain.AssetUpdate(*key, tuple(aliases)) for key, aliases in found.items())


class InletEvents(Mapping[Any, list[AssetEvent]]):
    def __init__(self, inlets: Sequence[Any]) -> None:
        self._inlets = singles(inlets)

    def __getitem__(self, key: Any) -> list[AssetEvent]:
        inlet = self._inlets[key] if isinstance(key, int) else _among(key, self._inlets)
        return [AssetEvent(each) for each in port.ask(GetAssetEvents(asset=inlet.ref_)) or ()]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._inlets)

    def __len__(self) -> int:
        return len(self._inlets)


class TriggeringEvents(Mapping[Any, list[AssetEvent]]):
    """Any spelling of an asset finds its events. Airflow 2 lists them by URI, and Airflow 3 by asset."""

    def __init__(self, run: int | None, *, by_uri: bool) -> None:
        self._events = [] if run is None else [AssetEvent(each) for each in port.ask(GetAssetEvents(run)) or ()]
        self._keys = list(dict.fromkeys(each.uri if by_uri else each.asset for each in self._events))

    def __getitem__(self, key: Any) -> list[AssetEvent]:
        name = key.ref_.value if isinstance(key, _Single) else key
        return [each for each in self._events if any(value == name for _, value in each._event.refs)]

    def __contains__(self, key: object) -> bool:
        return bool(self[key])

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        return repr(dict(self))


def singles(things: Iterable[Any]) -> list[_Single]:
    """The assets and aliases among a task's inlets or outlets, which may also be lineage objects."""
    return [each for each in things if isinstance(each, _Single)]


def as_extra(extra: Mapping[str, Any]) -> str:
    text = json.dumps(extra, sort_keys=True, default=str)
    check_size("The extra of an asset's event", len(text), MAX_CONF_BYTES)
    return text


def _among(key: Any, known: Iterable[Any]) -> _Single:
    name = key.ref_.value if isinstance(key, AssetRef) else key
    if isinstance(name, _Single):
        return name
    return next((each for each in singles(known) if name in (each.ref_.value, each.ref_.name)), None) or Asset(name)


def _checked(name: Any) -> str:
    text = str(name)
    if not text.strip() or len(text) > MAX_URI_LENGTH or not text.isprintable():
        raise ValueError(
            f"An asset's name or URI must be 1 to {MAX_URI_LENGTH:,} printable characters, not {text[:60]!r}."
        )
    return text
