"""Running triggers. All those of one class share a process, so that one class cannot crash or stall another's."""

import asyncio
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from slipstream.actions.answers import Answers
from slipstream.actions.site import Site
from slipstream.model.children import RunTriggers, TriggerLog
from slipstream.model.errors import UserError
from slipstream.model.jobs import Fired, Stop, TriggerJob, log_path
from slipstream.model.requests import FetchTriggers, Request
from slipstream.model.waits import Wakening
from slipstream.worker.logs import Output
from slipstream.worker.permit import Permit
from slipstream.worker.process import Process
from slipstream.worker.watch import Allowances, Watch

_IDLE_SECONDS = 30.0
_CRASHES_FORGIVEN = 2


class TriggerHosts:
    def __init__(
        self,
        site: Site,
        allowances: Allowances,
        permit: Permit,
        parent: Callable[[Callable[[Process], None]], None],
        report: Callable[[Fired], None],
    ) -> None:
        self.site, self.allowances, self._with_parent, self.report = site, allowances, parent, report
        self._permit = permit
        self.hosts: dict[str, _Host] = {}

    def start(self, job: TriggerJob) -> None:
        try:
            kwargs = self.site.cipher.open(job.trigger.kwargs, "The arguments of the trigger")
        except UserError as error:
            self.report(Fired(job.id, Wakening(error=str(error))))
        else:
            self.run(replace(job, trigger=replace(job.trigger, kwargs=kwargs)), crashes=0)

    def run(self, job: TriggerJob, crashes: int) -> None:
        classpath = job.trigger.classpath
        if classpath not in self.hosts:
            self.hosts[classpath] = host = _Host(self, classpath)

            def begin(parent: Process) -> None:
                if self.hosts.get(classpath) is host:  # or else it has been dismissed while it waited
                    host.begin(parent.fork(), RunTriggers())

            host.launch(lambda: self._with_parent(begin), self._permit)
        self.hosts[classpath].add(job, crashes)

    def stop(self, stop: Stop) -> None:
        for host in self.hosts.values():
            host.remove(stop)

    def stop_all(self) -> None:
        while self.hosts:
            host = self.hosts.popitem()[1]
            host.jobs.clear()
            host.kill("")


class _Host(Watch):
    """It is told with a signal when there is something to fetch, so that its link stays free for its own requests."""

    def __init__(self, owner: TriggerHosts, classpath: str) -> None:
        super().__init__(owner.allowances, Answers(owner.site), Output(), 2**62)
        self.jobs: dict[str, tuple[TriggerJob, int]] = {}  # each with the number of crashes that it has been through
        self._owner, self._classpath = owner, classpath
        self._to_start: dict[str, TriggerJob] = {}
        self._to_stop: list[Stop] = []
        self._logged: dict[str, int] = {}
        self._listening = False
        self._idle: asyncio.TimerHandle | None = None

    def add(self, job: TriggerJob, crashes: int) -> None:
        self.jobs[job.id], self._to_start[job.id] = (job, crashes), job
        self._nudge()

    def remove(self, stop: Stop) -> None:
        if self._forget(stop.id) and not self._to_start.pop(stop.id, None):
            self._to_stop.append(stop)
            self._nudge()

    def answer(self, request: Request[Any]) -> object:
        if not isinstance(request, FetchTriggers):
            return super().answer(request)
        self.cancel_deadline()
        work = list(self._to_start.values()), self._to_stop
        self._to_start, self._to_stop, self._listening = {}, [], True
        return work

    def on_progress(self, message: Any) -> None:
        if isinstance(message, TriggerLog) and message.id in self.jobs:
            self._log(self.jobs[message.id][0], message.text)
        elif isinstance(message, Fired) and message.id in self.jobs:
            error = message.how.error and self.output.masker.hide_text(message.how.error)
            if self.jobs[message.id][0].task:  # a watcher goes on after an event
                self._forget(message.id)
            self._owner.report(Fired(message.id, replace(message.how, error=error)))

    def on_exit(self, how: str, peak_memory: int | None) -> None:
        self.cancel_deadline()
        self._step_down()
        for job, crashes in self.jobs.values():
            if self.lease_has_lapsed:
                self._owner.run(job, crashes)
            elif crashes < _CRASHES_FORGIVEN:
                self._owner.run(job, crashes + 1)
            else:
                problem = f"The process that ran {self._classpath} {how}, again and again. {self.output.tail[-500:]}"
                self._owner.report(Fired(job.id, Wakening(error=problem.strip())))

    def _forget(self, job_id: str) -> bool:
        self._logged.pop(job_id, None)
        known = self.jobs.pop(job_id, None) is not None
        if known and not self.jobs:
            if self._idle:
                self._idle.cancel()
            self._idle = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._leave_if_idle)
        return known

    def _leave_if_idle(self) -> None:
        if not self.jobs:
            self._step_down()
            self.kill("")

    def _step_down(self) -> None:
        if self._owner.hosts.get(self._classpath) is self:
            del self._owner.hosts[self._classpath]

    def _nudge(self) -> None:
        if self._listening and self.process and self.process.pid:
            self._listening = False
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, signal.SIGUSR1)

    def _log(self, job: TriggerJob, text: str) -> None:
        self._logged[job.id] = self._logged.get(job.id, 0) + len(text)
        if self._logged[job.id] <= self._allowances.log_bytes:
            log = Output(log_path(self._owner.site.log_folder, job.id))
            log.write(f"{self.output.masker.hide_text(text)}\n".encode())
            log.close()
