"""Watching what a DAG file's top level does.

This is never complete: native code can open a file or read the clock unseen. So it only lets work be done sooner or
shared for a moment; files are still parsed again at intervals.
"""

import builtins
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from slipstream.model.inputs import Input, Stamp, path_stamp
from slipstream.model.jobs import Footprint
from slipstream.runtime import libraries, parent
from slipstream.runtime.sources import INSTALLED, SourceLoader
from slipstream.sdk import parsing_context
from slipstream.sdk.dates import days_ago

_CLOCK = frozenset({"now", "utcnow", "today", "time", "time_ns", "localtime", "gmtime", "ctime", "monotonic"})
_CHANCE = frozenset(
    {"random", "getrandbits", "seed", "setstate", "urandom", "getrandom", "getpid", "generate_time_safe"}
)
_WATCHED_CALLS = _CLOCK | _CHANCE | {"strftime"}
_OUTSIDE = ("socket.", "subprocess.", "sqlite3.", "ctypes.", "shutil.", "tempfile.", "_thread.start", "os.")
_STATIC = (*INSTALLED, "/usr/share/zoneinfo", "/etc/localtime", "/etc/timezone")
_LIBRARIES_WORTH_SECONDS = 0.02
_MOST_INPUTS = 5000

ALWAYS_LOADED: set[str] = set()  # the modules of the root parent
PRELOADED: set[str] = set()  # those that a library parent was asked for


class Tracker:
    """One per process: an audit hook cannot be removed."""

    def __init__(self) -> None:
        self._active = False
        self._stamps: dict[str, Stamp] = {}
        self._sources: set[str] = set()
        self._texts: list[bytes] = []
        self._written: set[str] = set()
        self._libraries: dict[str, None] = {}
        self._library_seconds = 0.0
        self.reads_clock = self._reads_day = self._uses_chance = False
        self._reaches_out = self._changed_setup = self._third_party = False
        self._path = list(sys.path)
        self._real_import, self._real_stat = builtins.__import__, os.stat
        self._descriptors = parent.open_descriptors()
        self._numpy_state = _numpy_state()

    @contextmanager
    def watching(self) -> Iterator[None]:
        sys.addaudithook(self._audit)
        unwatched, unread = SourceLoader.around_execution, SourceLoader.on_source
        SourceLoader.on_source = self._texts.append
        builtins.__import__, os.stat, SourceLoader.around_execution = self._import, self._stat, self._run_source
        try:
            yield
        finally:
            self._set_active(False)
            builtins.__import__, os.stat, SourceLoader.around_execution = self._real_import, self._real_stat, unwatched
            SourceLoader.on_source = unread

    def footprint(self) -> Footprint:
        self._uses_chance |= _numpy_state() != self._numpy_state
        read = [path for path in self._stamps if path in self._sources or path not in self._written]
        self_contained = not (self._reaches_out or self._uses_chance or self._written or len(read) > len(self._sources))
        return Footprint(
            inputs=tuple(Input("path", path, self._stamps[path]) for path in read[:_MOST_INPUTS]),
            libraries=self._worth_preloading(),
            reads_clock=self.reads_clock,
            repeatable=self_contained and parent.is_safe_to_fork(self._descriptors),
            fully_tracked=self_contained and not (self._third_party or self.reads_clock or self._reads_day),
        )

    def _worth_preloading(self) -> tuple[str, ...]:
        names = list(self._libraries) if self._library_seconds > _LIBRARIES_WORTH_SECONDS else []
        if self._is_pristine():
            names += libraries.imported_by_tasks(self._texts)
            names += list(libraries.needed_by_providers(names))
        return tuple(dict.fromkeys(names))

    def _is_pristine(self) -> bool:
        return not self._changed_setup and sys.path == self._path

    def _set_active(self, active: bool) -> bool:
        was, self._active = self._active, active
        sys.setprofile(self._profile if active else None)
        return was

    def _run_source(self, path: str, execute: Callable[[], None]) -> None:
        self._sources.add(path)
        self._stamps.setdefault(path, path_stamp(path))
        was = self._set_active(True)
        try:
            execute()
        finally:
            self._set_active(was)

    def _import(self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
        """What a library does while it is being imported is its own affair."""
        if not self._active:
            return self._real_import(name, globals, locals, fromlist, level)
        self._set_active(False)
        began, sources = time.perf_counter(), len(self._sources)
        pristine = self._is_pristine()
        try:
            module = self._real_import(name, globals, locals, fromlist, level)
            for each in _modules_behind(name, fromlist or ()) if not level else ():
                self._note_library(each, pristine=pristine)
            if self._numpy_state is None:
                self._numpy_state = _numpy_state()
            if len(self._sources) == sources:
                self._library_seconds += time.perf_counter() - began
            return module
        finally:
            self._set_active(True)

    def _note_library(self, name: str, *, pristine: bool) -> None:
        file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or ""
        if name in PRELOADED:
            self._library_seconds += _LIBRARIES_WORTH_SECONDS * 2  # it was slow once, which is why it is here
        if file.startswith(INSTALLED) and name not in ALWAYS_LOADED:
            self._third_party |= name.partition(".")[0] not in sys.stdlib_module_names
            if pristine:  # one that comes after a change of the environment or the path may depend on that change
                self._libraries[name] = None

    def _profile(self, frame: FrameType, event: str, called: Any) -> None:
        if event == "c_call" and (name := called.__name__) in _WATCHED_CALLS:
            if name in _CHANCE:
                self._uses_chance = True
            elif frame.f_code is days_ago.__code__:  # the same all day
                self._reads_day = True
            elif name in _CLOCK or called is time.strftime:
                self.reads_clock = True

    def _stat(self, path: Any, **options: Any) -> os.stat_result:
        if self._active:
            self._touch(path)
        return self._real_stat(path, **options)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._active:
            return
        if event == "open":
            self._touch(arguments[0], writes=bool(arguments[2] & (os.O_WRONLY | os.O_RDWR)))
        elif event in ("os.listdir", "os.scandir"):
            self._touch(arguments[0] or ".")
        elif event in ("os.putenv", "os.unsetenv"):
            self._changed_setup = True
        elif event.startswith(_OUTSIDE) or event == parsing_context.READ_EVENT:
            self._reaches_out = True

    def _touch(self, path: Any, *, writes: bool = False) -> None:
        if isinstance(path, int) or (name := os.path.abspath(os.fsdecode(path))).startswith(_STATIC):  # noqa: PTH100
            return
        if name.startswith(("/proc/", "/sys/", "/dev/")) or not name.isprintable():
            self._reaches_out = True
        elif writes:
            self._written.update((name, name.rpartition("/")[0]))
        elif name not in self._stamps:
            self._stamps[name] = path_stamp(name)


def _modules_behind(name: str, items: Iterable[str]) -> Iterator[str]:
    """For `from name import items`. One of Airflow's old paths may lead to a class in a provider."""
    yield name
    for item in items:
        yield f"{name}.{item}"
        if name.startswith("airflow.") and isinstance(value := vars(sys.modules[name]).get(item), type):
            yield value.__module__


def _numpy_state() -> bytes | None:
    """NumPy draws its numbers in native code, so its use shows only in its state."""
    module = sys.modules.get("numpy.random")
    return repr(module.get_state()[2:]).encode() + module.get_state()[1].tobytes() if module else None
