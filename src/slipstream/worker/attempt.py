"""Watching an attempt, or a callback, to its outcome."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from slipstream.actions.answers import Answers
from slipstream.actions.fitting import fitting_outcome
from slipstream.actions.site import Site
from slipstream.model.children import Decided, Executing, Rendered
from slipstream.model.clock import utcnow
from slipstream.model.errors import UserError
from slipstream.model.jobs import AttemptJob, CallbackJob, Outcome, Stop, log_path
from slipstream.model.requests import AwaitMove, Request, WhyStopped
from slipstream.model.states import TaskState
from slipstream.store import tasks
from slipstream.worker.logs import Output
from slipstream.worker.process import Process
from slipstream.worker.watch import Allowances, Watch

_SHOW_RENDERED_AFTER = 1.0  # seconds


class AttemptWatch(Watch):
    def __init__(
        self, site: Site, allowances: Allowances, job: AttemptJob | CallbackJob, report: Callable[[Outcome], None]
    ) -> None:
        answers = Answers(site, job if isinstance(job, AttemptJob) else None)
        super().__init__(allowances, answers, Output(log_path(site.log_folder, job.id)), allowances.log_bytes)
        self.job = job
        self._report = report
        self._stop: Stop | None = None
        self._decided: Outcome | None = None
        self._site = site
        self._rendered: dict[str, str] | None = None
        self._topics: tuple[str, ...] = ()
        self._moved = False
        self._awaiting: asyncio.TimerHandle | None = None
        self._finished = self._executing = False

    def start(self, parent: Process, secrets: set[str]) -> None:
        """`secrets` are those that the parent came to know when it ran the file."""
        if self._finished:
            return
        job = self.job
        self.output.masker.add(secrets)
        self.begin(parent.fork(), job)
        if isinstance(job, AttemptJob):
            task = job.task
            name = task.task_id if task.map_index < 0 else f"{task.task_id}[{task.map_index}]"
            what = (
                f"{'Going on with try' if task.leg else 'Try'} {task.try_number} of {task.max_tries + 1} of task {name}"
            )
        else:
            what = f"The {job.callback.event} callback of {job.callback.task_id or 'the DAG'}"
        self.output.say(f"{what} in {job.run.dag_id}, run {job.run.run_id}")

    def stop(self, stop: Stop) -> None:
        self._stop = stop
        if self.process:
            self.terminate(stop.reason)
        else:
            self._finish(Outcome(self.job.id, TaskState.FAILED, utcnow(), stop.reason))

    def on_message(self, message: Any) -> None:
        if not isinstance(message, AwaitMove):
            super().on_message(message)
            return
        self._topics = message.topics
        self._awaiting = asyncio.get_running_loop().call_later(0 if self._moved else message.seconds, self._end_await)

    def moved(self, topics: set[str]) -> None:
        if not topics.isdisjoint(self._topics):
            self._moved = True
            self._end_await()

    def _end_await(self) -> None:
        if self._awaiting:
            self._awaiting.cancel()
            self.reply(self._moved)
            self._awaiting, self._moved = None, False

    def answer(self, request: Request[Any]) -> object:
        return self._stop if isinstance(request, WhyStopped) else super().answer(request)

    def on_progress(self, message: Any) -> None:
        allowances = self._allowances
        callback_overrun = (
            f"Its callbacks took more than {allowances.callback_time:g} s ([slipstream] callback_timeout)."
        )
        match message:
            case Executing() if isinstance(self.job, CallbackJob):
                self.allow(allowances.callback_time, callback_overrun)
            case Executing(timeout):
                self._executing = True
                overrun = f"It passed its execution_timeout of {timedelta(seconds=timeout or 0)}, and had to be killed."
                self.allow(timeout or 0, overrun, grace=allowances.cleanup_time)
            case Rendered(fields):
                self._rendered = fields
                asyncio.get_running_loop().call_later(_SHOW_RENDERED_AFTER, self._store_rendered)
            case Decided(outcome):
                self._decided = self._explained(outcome)
                self.allow(allowances.callback_time, callback_overrun)
            case Outcome():
                # Once its group is killed none of its code can run, so its slot is free before it has been reaped.
                assert self.process
                self.process.kill()
                self.process.drain_output()
                self._finish(self._explained(message))

    def on_exit(self, how: str, peak_memory: int | None) -> None:
        if self._finished or (not self._executing and self.start_afresh()):
            return
        reason = self.verdict or f"Its process {how}."
        if self._decided:
            self.output.say(f"Its callbacks did not finish. {reason}")
        outcome = self._decided or Outcome(self.job.id, TaskState.FAILED, utcnow(), reason, lost=True)
        outcome.peak_memory = peak_memory
        self._finish(outcome)

    def _hidden_rendered(self) -> dict[str, str] | None:
        return self._rendered and {name: self.output.masker.hide_text(text) for name, text in self._rendered.items()}

    def _store_rendered(self) -> None:
        """A quick task's fields travel with its outcome, and cost no commit of their own."""
        if not self._finished and (rendered := self._hidden_rendered()):
            with suppress(UserError), self._site.db.write() as tx:
                tasks.save_rendered(tx, self.job.id, rendered)

    def _explained(self, outcome: Outcome) -> Outcome:
        if self.verdict and outcome.state is TaskState.FAILED:
            outcome.reason = self.verdict
        return outcome

    def _finish(self, outcome: Outcome) -> None:
        self._finished = True
        self.cancel_deadline()
        outcome.reason = outcome.reason and self.output.masker.hide_text(outcome.reason)
        outcome.rendered = self._hidden_rendered()
        if outcome.links:
            outcome.links = {name: self.output.masker.hide_text(url) for name, url in outcome.links.items()}
        if wait := outcome.wait:
            wait.what = self.output.masker.hide_text(wait.what)
            wait.trigger = wait.trigger and replace(wait.trigger, kwargs=self._site.cipher.seal(wait.trigger.kwargs))
        self._report(outcome := fitting_outcome(self._site.db, outcome))
        ending = f"Ended: {outcome.state}. {outcome.reason or ''}".strip()
        self.output.say(f"Waits for {outcome.wait.what}." if outcome.wait else ending)
        self.output.close()
