"""Noticing changes on disk. It has a thread of its own, so that a slow mount cannot stall the scheduler."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import watchfiles

from slipstream.model.dag_folder import DagFolder
from slipstream.model.errors import UserError
from slipstream.model.inputs import Input, path_stamp
from slipstream.model.jobs import Footprint

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0  # for inputs outside the DAG folder
_RESCAN_SECONDS = 5.0  # for network mounts and repointed links, which send no events


@dataclass(frozen=True)
class Survey:
    files: list[str] | None  # None: the folder was not listed
    changed: dict[str, Footprint]  # by file: the footprint that no longer holds
    activity: bool = False  # something in the folder was written


class Watcher:
    def __init__(
        self, folder: DagFolder, footprints: Mapping[str, Footprint], deliver: Callable[[Survey], object]
    ) -> None:
        self._folder, self._footprints, self._deliver = folder, footprints, deliver
        self._stop = threading.Event()
        self._problem = ""
        self._thread = threading.Thread(target=self._run, name="watcher", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join(_RESCAN_SECONDS)

    def _run(self) -> None:
        listed_at = -_RESCAN_SECONDS
        for activity in self._wakeups():
            whole = activity or time.monotonic() - listed_at >= _RESCAN_SECONDS
            if whole:
                listed_at = time.monotonic()
            survey = Survey(self._list() if whole else None, self._changed(whole=whole), activity)
            if not self._stop.is_set() and (whole or survey.changed):
                self._deliver(survey)

    def _wakeups(self) -> Iterator[bool]:
        yield False
        while not self._stop.is_set():
            try:
                for changes in watchfiles.watch(
                    self._folder.root,
                    watch_filter=lambda _, path: "/__pycache__" not in path and "/.git/" not in path,
                    step=20,
                    debounce=200,
                    rust_timeout=int(_POLL_SECONDS * 1000),
                    yield_on_timeout=True,
                    stop_event=self._stop,
                    ignore_permission_denied=True,
                ):
                    yield bool(changes)
            except (OSError, RuntimeError):  # the folder is missing, or the system has no watches left
                self._stop.wait(_POLL_SECONDS)
                yield True

    def _list(self) -> list[str] | None:
        try:
            files, self._problem = self._folder.files(), ""
        except UserError as error:
            if self._problem != str(error):
                log.error("%s", error)
            files, self._problem = None, str(error)
        return files

    def _changed(self, *, whole: bool) -> dict[str, Footprint]:
        inside = f"{self._folder.root}/"
        stamps: dict[str, str | None] = {}

        def differs(each: Input) -> bool:
            if each.kind != "path" or (not whole and each.name.startswith(inside)):
                return False
            if each.name not in stamps:
                stamps[each.name] = path_stamp(each.name)
            return stamps[each.name] != each.stamp

        return {file: each for file, each in dict(self._footprints).items() if any(map(differs, each.inputs))}
