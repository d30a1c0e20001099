"""Jobs in, reports out."""

from collections.abc import Callable

from slipstream.actions.site import Site
from slipstream.model.jobs import AttemptJob, Job, Outcome, ParseJob, ParseResult, Report, Stop, TriggerJob
from slipstream.worker.attempt import AttemptWatch
from slipstream.worker.parents import Parents
from slipstream.worker.parse import ParseWatch
from slipstream.worker.process import Process
from slipstream.worker.triggers import TriggerHosts
from slipstream.worker.watch import Allowances


class Supervisor:
    def __init__(self, site: Site, report: Callable[[Report], None]) -> None:
        self.attempts: dict[str, AttemptWatch] = {}  # callbacks too
        self._site, self._report = site, report
        self._allowances = Allowances(site.settings)
        self._parents = Parents(site, self._allowances)
        self.triggers = TriggerHosts(site, self._allowances, self.with_root, report)

    def start(self, job: Job) -> None:
        if isinstance(job, TriggerJob):
            self.triggers.start(job)
            return
        if isinstance(job, ParseJob):
            parse = ParseWatch(self._site, self._allowances, job, self._parsed)
            self._parents.for_file(job.fileloc, lambda parent, _: parse.begin(parent.fork(), job))
            return
        watch = self.attempts[job.id] = AttemptWatch(self._site, self._allowances, job, self._ended)
        if isinstance(job, AttemptJob):
            self._parents.for_attempt(job, watch.start)
        else:
            self._parents.for_file(job.fileloc, watch.start)

    def refuse(self, job: AttemptJob, reason: str) -> None:
        watch = self.attempts[job.id] = AttemptWatch(self._site, self._allowances, job, self._ended)
        watch.stop(Stop(job.id, reason, None))

    def with_root(self, use: Callable[[Process], None]) -> None:
        self._parents.for_file("", lambda root, _: use(root))

    def stop(self, stop: Stop) -> None:
        if watch := self.attempts.get(stop.id):
            watch.stop(stop)
        else:
            self.triggers.stop(stop)

    def moved(self, topics: set[str]) -> None:
        for watch in self.attempts.values():
            watch.moved(topics)

    def close(self) -> None:
        self._parents.close()

    def _parsed(self, result: ParseResult) -> None:
        self._parents.learn(result.fileloc, result.footprint)
        self._report(result)

    def _ended(self, outcome: Outcome) -> None:
        del self.attempts[outcome.id]
        self._report(outcome)
