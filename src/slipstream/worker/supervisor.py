"""Jobs in, reports out."""

from collections.abc import Callable
from functools import partial

from slipstream.actions.site import Site
from slipstream.model.jobs import AttemptJob, CallbackJob, Job, Outcome, ParseJob, ParseResult, Report, Stop, TriggerJob
from slipstream.worker.attempt import AttemptWatch
from slipstream.worker.parents import Parents
from slipstream.worker.parse import ParseWatch
from slipstream.worker.permit import Permit
from slipstream.worker.process import Process
from slipstream.worker.triggers import TriggerHosts
from slipstream.worker.watch import Allowances

_LAPSED = "Its worker had stood still, or lost the database, for most of [slipstream] worker_lease."


class Supervisor:
    def __init__(self, site: Site, report: Callable[[Report], None]) -> None:
        self.attempts: dict[str, AttemptWatch] = {}  # callbacks too
        self.permit = Permit()
        self._site, self._report = site, report
        self._allowances = Allowances(site.settings)
        self._parents = Parents(site, self._allowances)
        self.triggers = TriggerHosts(site, self._allowances, self.permit, self.with_root, report)

    def start(self, job: Job) -> None:
        if isinstance(job, TriggerJob):
            self.triggers.start(job)
            return
        if isinstance(job, ParseJob):
            parse = ParseWatch(self._site, self._allowances, job, self._parsed)
            begin = partial(self._parents.for_file, job.fileloc, lambda parent, _: parse.begin(parent.fork(), job))
            parse.launch(begin, self.permit)
            return
        watch = self._watch(job)
        watch.launch(partial(self._find_parent, watch), self.permit)

    def refuse(self, job: AttemptJob, reason: str) -> None:
        self._watch(job).stop(Stop(job.id, reason, None))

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

    def _watch(self, job: AttemptJob | CallbackJob) -> AttemptWatch:
        watch = self.attempts[job.id] = AttemptWatch(self._site, self._allowances, job, self._ended)
        return watch

    def _find_parent(self, watch: AttemptWatch) -> None:
        def start(parent: Process, secrets: set[str]) -> None:
            """Asked only now, since the worker may have stood still while the parent was being prepared."""
            if self.permit.is_valid:
                watch.start(parent, secrets)
            else:
                self.permit.when_valid(partial(self._find_parent, watch))

        if isinstance(watch.job, AttemptJob):
            self._parents.for_attempt(watch.job, start)
        else:
            self._parents.for_file(watch.job.fileloc, start)

    def _parsed(self, result: ParseResult) -> None:
        self._parents.learn(result.fileloc, result.footprint)
        self._report(result)

    def _ended(self, outcome: Outcome) -> None:
        if self.attempts.pop(outcome.id).lease_has_lapsed and outcome.lost:
            outcome.reason = f"{outcome.reason} {_LAPSED}"
        self._report(outcome)
