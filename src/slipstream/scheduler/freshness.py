"""Which file to parse next: one whose inputs changed at once, and every file now and then."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from slipstream.engine.timers import Timers
from slipstream.model.jobs import Footprint, ParseJob, new_job_id
from slipstream.model.settings import Settings
from slipstream.scheduler.watcher import Survey

_BACK_OFF = 10  # times the interval, for a file whose every input is tracked
_LEAST_GAP = timedelta(seconds=0.1)  # between two parses of a file
_STUCK = timedelta(seconds=0.5)  # after which a parse no longer keeps others waiting
_MOST_STUCK = 16


class Freshness:
    def __init__(self, settings: Settings) -> None:
        self.footprints: dict[str, Footprint] = {}
        self.errors: dict[str, str] = {}
        self.unread: set[str] = set()  # found, and not yet parsed once
        self._interval = timedelta(seconds=settings.number("scheduler", "min_file_process_interval"))
        self._at_once = max(1, settings.integer("scheduler", "parsing_processes"))
        self._files: set[str] = set()
        self._urgent: dict[str, None] = {}
        self._routine: dict[str, None] = {}
        self._timers = Timers[tuple[str, bool]]()  # the flag: urgent
        self._parsing: dict[str, datetime] = {}
        self._parsed_at: dict[str, datetime] = {}

    def __contains__(self, fileloc: str) -> bool:
        return fileloc in self._files

    def take_survey(self, survey: Survey, now: datetime) -> set[str]:
        """Returns the files that are gone."""
        gone: set[str] = set()
        if survey.files is not None:
            gone, new = self._files.difference(survey.files), [file for file in survey.files if file not in self._files]
            self._files = set(survey.files)
            self.unread = self.unread.union(new) - gone
            self.request(new, now)
            for fileloc in gone:
                for known in (self.footprints, self.errors, self._urgent, self._routine, self._parsed_at):
                    known.pop(fileloc, None)
        self.request([file for file, seen in survey.changed.items() if self.footprints.get(file) is seen], now)
        if survey.activity:  # perhaps the module that one of them missed
            self.request([file for file, error in self.errors.items() if "ModuleNotFoundError" in error], now)
        return gone

    def request(self, filelocs: Iterable[str], now: datetime) -> None:
        for fileloc in filter(self.__contains__, filelocs):
            last = self._parsed_at.get(fileloc)
            if last and timedelta(0) <= now - last < _LEAST_GAP:
                self._timers.set((fileloc, True), last + _LEAST_GAP)
            else:
                self._urgent[fileloc] = None

    def parsed(self, fileloc: str, footprint: Footprint, error: str | None, now: datetime) -> None:
        self._parsing.pop(fileloc, None)
        self.unread.discard(fileloc)
        self.errors.pop(fileloc, None)
        if fileloc in self._files:
            self.footprints[fileloc], self._parsed_at[fileloc] = footprint, now
            if error:
                self.errors[fileloc] = error
            interval = self._interval * (_BACK_OFF if footprint.fully_tracked and not error else 1)
            self._timers.set((fileloc, False), now + max(interval, _LEAST_GAP))

    def abandon_parses(self) -> None:
        """The worker that was doing them is gone."""
        self._urgent |= dict.fromkeys(self._parsing)
        self._parsing.clear()

    def next_jobs(self, now: datetime) -> list[ParseJob]:
        for fileloc, urgent in self._timers.pop_due(now):
            if fileloc in self._files:
                (self._urgent if urgent else self._routine)[fileloc] = None
        jobs = []
        while self._has_room(now) and (fileloc := self._first_waiting()):
            self._urgent.pop(fileloc, None)
            self._routine.pop(fileloc, None)
            self._parsing[fileloc] = now
            jobs.append(ParseJob(new_job_id(now), fileloc))
        return jobs

    def next_wakeup(self, now: datetime) -> datetime | None:
        stuck_at = [began + _STUCK for began in self._parsing.values() if self._urgent or self._routine]
        return min(filter(None, (self._timers.earliest(), *(each for each in stuck_at if each > now))), default=None)

    def _has_room(self, now: datetime) -> bool:
        brisk = sum(now - began < _STUCK for began in self._parsing.values())
        return brisk < self._at_once and len(self._parsing) < self._at_once + _MOST_STUCK

    def _first_waiting(self) -> str:
        waiting = (fileloc for queue in (self._urgent, self._routine) for fileloc in queue)
        return next((fileloc for fileloc in waiting if fileloc not in self._parsing), "")
