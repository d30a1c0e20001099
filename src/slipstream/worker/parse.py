"""Watching a process that only loads things: a parse, or one that is preparing to be a parent."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from slipstream.actions.answers import Answers
from slipstream.actions.fitting import fitting_parse
from slipstream.actions.site import Site
from slipstream.model.children import Prepared
from slipstream.model.dag import ParsedDag
from slipstream.model.inputs import Input, path_stamp
from slipstream.model.jobs import Footprint, ParseJob, ParseResult
from slipstream.model.sizes import MAX_PARSE_OUTPUT_BYTES
from slipstream.worker.logs import Output
from slipstream.worker.watch import Allowances, Watch


class _Loading(Watch):
    def __init__(self, site: Site, allowances: Allowances, answers: Answers | None = None) -> None:
        super().__init__(allowances, answers or Answers(site), Output(), MAX_PARSE_OUTPUT_BYTES)
        self._over = False

    def terminate(self, verdict: str) -> None:
        self.kill(verdict)  # it has nothing to clean up

    def _conclude(self) -> bool:
        """True the first time."""
        self.cancel_deadline()
        first, self._over = not self._over, True
        return first

    def _with_requests(self, footprint: Footprint) -> Footprint:
        pure = not self._answers.has_written
        return replace(
            footprint,
            inputs=footprint.inputs + self._answers.inputs,
            repeatable=footprint.repeatable and pure,
            fully_tracked=footprint.fully_tracked and pure,
        )


class ParseWatch(_Loading):
    def __init__(
        self,
        site: Site,
        allowances: Allowances,
        job: ParseJob,
        report: Callable[[ParseResult], None],
        answers: Answers | None = None,
    ) -> None:
        super().__init__(site, allowances, answers)
        self._site, self._job, self._report = site, job, report
        self._file = Input("path", job.fileloc, path_stamp(job.fileloc))

    def on_progress(self, message: Any) -> None:
        if isinstance(message, ParseResult) and self.process:
            self.process.kill()
            self._finish(message)

    def on_exit(self, how: str, peak_memory: int | None) -> None:
        if not self._over and self.start_afresh():
            return
        fileloc = self._job.fileloc
        error = f"{fileloc}: {self.verdict or f'The process that was loading it {how}.'}"
        if last_words := self.output.tail[-1500:]:
            error += f"\nIts output ended with:\n{last_words}"
        self._finish(ParseResult(self._job.id, fileloc, error=error, footprint=Footprint((self._file,))))

    def _finish(self, result: ParseResult) -> None:
        if self._conclude():
            result.error = result.error and self.output.masker.hide_text(result.error)
            result.footprint = self._with_requests(result.footprint)
            if not self._job.inspect:  # a check stores nothing, and so needs no key and no database
                result.dags = tuple(self._sealed(dag) if dag.spec.watchers else dag for dag in result.dags)
                result = fitting_parse(self._site.db, result)
            self._report(result)

    def _sealed(self, dag: ParsedDag) -> ParsedDag:
        seal = self._site.cipher.seal
        watchers = (
            replace(each, trigger=replace(each.trigger, kwargs=seal(each.trigger.kwargs))) for each in dag.spec.watchers
        )
        return replace(dag, spec=replace(dag.spec, watchers=tuple(watchers)))


class PreparationWatch(_Loading):
    """`done` gets the footprint, and whether the process may serve as a parent."""

    def __init__(self, site: Site, allowances: Allowances, done: Callable[[bool, Footprint], None]) -> None:
        super().__init__(site, allowances)
        self._done = done

    def on_progress(self, message: Any) -> None:
        if isinstance(message, Prepared) and self._conclude():
            self._done(message.usable, self._with_requests(message.footprint))

    def on_exit(self, how: str, peak_memory: int | None) -> None:
        if self._conclude():
            self._done(False, Footprint())
