"""Where hooks report lineage and metrics. As in an Airflow with no reader or StatsD set up, nothing is kept."""

import time
from dataclasses import dataclass, field
from typing import Any, Self


@dataclass
class HookLineage:
    inputs: list[Any] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    extra: list[Any] = field(default_factory=list)


class NoOpCollector:
    has_collected = False
    _extra: dict[str, Any] = {}  # common.compat patches a collector that lacks this

    @property
    def collected_assets(self) -> HookLineage:
        return HookLineage()

    def _discard(self, *args: Any, **kwargs: Any) -> None:
        pass

    add_input_asset = add_output_asset = add_extra = create_asset = _discard


get_hook_lineage_collector = NoOpCollector


class Timer:
    duration: float | None = None  # in milliseconds

    def start(self) -> Self:
        self._began = time.perf_counter()
        return self

    def stop(self, send: bool = True) -> None:
        self.duration = (time.perf_counter() - self._began) * 1000

    __enter__ = start

    def __exit__(self, *error: object) -> None:
        self.stop()


class Stats:
    @staticmethod
    def _discard(*args: Any, **kwargs: Any) -> None:
        pass

    incr = decr = gauge = timing = _discard

    @staticmethod
    def timer(*args: Any, **kwargs: Any) -> Timer:
        return Timer()
