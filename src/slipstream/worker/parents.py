"""Choosing the process to fork a job from.

The root parent holds the authoring API. A library parent also holds the libraries that some files import. A file
parent has run one DAG file, so that attempts that come close together need not each run it again.
"""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from slipstream.actions import catalog
from slipstream.actions.site import Site
from slipstream.model.children import Preload, Share
from slipstream.model.clock import utcnow
from slipstream.model.errors import UserError
from slipstream.model.jobs import AttemptJob, Footprint
from slipstream.model.states import RunType
from slipstream.worker.parse import PreparationWatch
from slipstream.worker.process import Process
from slipstream.worker.watch import Allowances

Libraries = tuple[str, ...]
Start = Callable[[Process, set[str]], None]  # given the parent, and the secrets that it knows

_SHARE_SECONDS = 1.0
_TRACKED_SHARE_SECONDS = 10.0  # for a file whose every input is known, and is checked before each attempt
_BUSY_SECONDS = 0.25
_LIBRARY_IDLE_SECONDS = 90.0
_MOST_LIBRARY_PARENTS = 4


@dataclass
class _Parent:
    began: datetime = field(default_factory=utcnow)
    process: Process | None = None  # set once it is ready
    waiting: list[Callable[[], None]] = field(default_factory=list)
    secrets: set[str] = field(default_factory=set)
    footprint: Footprint = Footprint()  # noqa: RUF009 (it is frozen)
    used_at: float = field(default_factory=time.monotonic)


class Parents:
    def __init__(self, site: Site, allowances: Allowances) -> None:
        self._site, self._allowances = site, allowances
        self._loop = asyncio.get_running_loop()
        self._root = Process(None)
        self._footprints: dict[str, Footprint] = {}
        self._last_load: dict[str, datetime] = {}
        self._by_file: dict[str, _Parent] = {}
        self._by_libraries: dict[Libraries, _Parent] = {}
        self._unsafe: set[Libraries] = set()

    def learn(self, fileloc: str, footprint: Footprint) -> None:
        self._footprints[fileloc] = footprint

    def close(self) -> None:
        """Each parent ends what is left of its children when its channel closes."""
        for parent in (*self._by_file.values(), *self._by_libraries.values()):
            if parent.process:
                parent.process.channel.close()
        self._root.channel.close()
        self._root.wait_for_root()

    def for_attempt(self, job: AttemptJob, start: Start) -> None:
        fileloc = job.fileloc
        known = self._footprints.get(fileloc)
        fresh_after = _fresh_after(job, reads_clock=known is None or known.reads_clock)
        shared = self._by_file.get(fileloc)
        if shared and shared.began >= fresh_after:
            if shared.process is None:
                shared.waiting.append(lambda: self.for_attempt(job, start))
                return
            if shared.process.can_fork and self._still_true(shared.footprint):
                shared.used_at = time.monotonic()
                start(shared.process, shared.secrets)
                return
            self._retire_shared(fileloc, shared)
            self._last_load.pop(fileloc, None)  # so that inputs that keep changing cannot keep the attempt waiting
        # A parent pays off from its second child on. So make one only if the previous load could have served this job.
        now, previous = utcnow(), self._last_load.get(fileloc)
        self._last_load[fileloc] = now
        recent = previous is not None and previous >= fresh_after and (now - previous).total_seconds() < _SHARE_SECONDS
        self._make_room_for(known.libraries if known else ())
        if (known is None or known.repeatable) and recent:
            self._share(fileloc).waiting.append(lambda: self._after_sharing(job, start))
        else:
            self.for_file(fileloc, start)

    def for_file(self, fileloc: str, start: Start) -> None:
        """A parent whose child will run the file itself."""
        libraries = self._footprints.get(fileloc, Footprint()).libraries
        parent = self._library_parent(libraries) if libraries and libraries not in self._unsafe else None
        if parent is None:
            start(self._live_root(), set())
        elif parent.process is None:
            parent.waiting.append(lambda: self.for_file(fileloc, start))
        else:
            parent.used_at = time.monotonic()
            start(parent.process, set())

    def _live_root(self) -> Process:
        if not self._root.can_fork:
            self._root = Process(None)
        return self._root

    def _still_true(self, footprint: Footprint) -> bool:
        if not catalog.paths_unchanged(footprint.inputs):
            return False
        if all(each.kind == "path" for each in footprint.inputs):
            return True
        try:
            with self._site.db.read() as tx:
                return catalog.secrets_unchanged(tx, footprint.inputs)
        except UserError:
            return False

    def _share(self, fileloc: str) -> _Parent:
        if old := self._by_file.get(fileloc):
            self._retire_shared(fileloc, old)
        shared = self._by_file[fileloc] = _Parent()
        self._prepare_shared(fileloc, shared, in_place_of=shared)
        return shared

    def _prepare_shared(self, fileloc: str, shared: _Parent, in_place_of: _Parent) -> None:
        def prepared(usable: bool, footprint: Footprint) -> None:
            self.learn(fileloc, footprint)
            shared.process, shared.footprint, shared.secrets = watch.process, footprint, watch.output.masker.secrets
            if usable and footprint.repeatable and self._by_file.get(fileloc, in_place_of) is in_place_of:
                self._by_file[fileloc] = shared
                self._loop.call_later(_SHARE_SECONDS, self._review_shared, fileloc, shared, utcnow() - shared.began)
            else:
                self._retire_shared(fileloc, shared)
            if in_place_of is not shared:
                self._retire_shared(fileloc, in_place_of)
            _release(shared)

        watch = PreparationWatch(self._site, self._allowances, prepared)
        self.for_file(fileloc, lambda parent, _: watch.begin(parent.fork(), Share(fileloc)))

    def _review_shared(self, fileloc: str, shared: _Parent, took: timedelta) -> None:
        """One that is still busy serves on while its successor reads the file, so that no attempt waits for that."""
        age = (utcnow() - shared.began - took).total_seconds()
        if self._by_file.get(fileloc) is not shared or time.monotonic() - shared.used_at > _BUSY_SECONDS:
            self._retire_shared(fileloc, shared)
        elif shared.footprint.fully_tracked and age < _TRACKED_SHARE_SECONDS:
            self._loop.call_later(_SHARE_SECONDS, self._review_shared, fileloc, shared, took)
        else:
            self._prepare_shared(fileloc, _Parent(), in_place_of=shared)
            self._loop.call_later(_BUSY_SECONDS + 2 * took.total_seconds(), self._retire_shared, fileloc, shared)

    def _after_sharing(self, job: AttemptJob, start: Start) -> None:
        """The attempt that a parent was made for uses it, or runs the file itself: it never asks for another."""
        shared = self._by_file.get(job.fileloc)
        if shared and shared.process and shared.process.can_fork:
            start(shared.process, shared.secrets)
        else:
            self.for_file(job.fileloc, start)

    def _retire_shared(self, fileloc: str, shared: _Parent) -> None:
        if self._by_file.get(fileloc) is shared:
            del self._by_file[fileloc]
        if shared.process:
            shared.process.retire()

    def _make_room_for(self, libraries: Libraries) -> None:
        """An attempt would pay for the import anyway, so it may as well leave a parent in place of the idlest one."""
        if len(self._by_libraries) < _MOST_LIBRARY_PARENTS or libraries in self._by_libraries:
            return
        idlest, parent = min(self._by_libraries.items(), key=lambda item: item[1].used_at)
        if libraries and libraries not in self._unsafe and parent.process:
            del self._by_libraries[idlest]
            parent.process.retire()

    def _library_parent(self, libraries: Libraries) -> _Parent | None:
        parent = self._by_libraries.get(libraries)
        if parent and (parent.process is None or parent.process.can_fork):
            return parent
        if parent is None and len(self._by_libraries) >= _MOST_LIBRARY_PARENTS:
            return None
        new = self._by_libraries[libraries] = _Parent()

        def prepared(usable: bool, _: Footprint) -> None:
            new.process = watch.process
            if not usable:
                self._unsafe.add(libraries)
            self._retire_when_idle(libraries, new)
            _release(new)

        watch = PreparationWatch(self._site, self._allowances, prepared)
        watch.begin(self._live_root().fork(), Preload(libraries))
        return new

    def _retire_when_idle(self, libraries: Libraries, parent: _Parent) -> None:
        remaining = parent.used_at + _LIBRARY_IDLE_SECONDS - time.monotonic()
        if remaining > 0 and libraries not in self._unsafe:
            self._loop.call_later(remaining, self._retire_when_idle, libraries, parent)
        elif parent.process:
            parent.process.retire()
            if self._by_libraries.get(libraries) is parent:
                del self._by_libraries[libraries]


def _release(parent: _Parent) -> None:
    waiting, parent.waiting = parent.waiting, []
    for resume in waiting:
        resume()


def _fresh_after(job: AttemptJob, *, reads_clock: bool) -> datetime:
    """A load of the file that began earlier than this could have seen something that the attempt should not."""
    if reads_clock:
        return job.ready_at
    run = job.run
    return run.run_after if run.run_type is RunType.SCHEDULED and not run.clear_number else run.queued_at
