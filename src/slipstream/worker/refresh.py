"""Parsing files for a command or a page, apart from the scheduler."""

import asyncio
from collections.abc import Callable
from datetime import datetime

from slipstream.actions import catalog
from slipstream.actions.answers import Answers
from slipstream.actions.site import Site
from slipstream.model.clock import utcnow
from slipstream.model.dag import Listed
from slipstream.model.errors import UserError
from slipstream.model.jobs import ParseJob, ParseResult, new_job_id
from slipstream.model.records import DagRecord
from slipstream.worker.parents import Parents
from slipstream.worker.parse import ParseWatch
from slipstream.worker.watch import Allowances


def parse_files(
    site: Site,
    filelocs: list[str],
    on_result: Callable[[ParseResult], None],
    span: tuple[datetime, datetime] | None = None,
    *,
    answers_for: Callable[[str], Answers] | None = None,
    inspect: bool = False,
) -> None:
    async def parse_all() -> None:
        results: asyncio.Queue[ParseResult] = asyncio.Queue()
        allowances = Allowances(site.settings)
        parents, pending = Parents(site, allowances), filelocs[::-1]

        def start_next() -> None:
            job = ParseJob(new_job_id(utcnow()), pending.pop(), span, inspect)
            watch = ParseWatch(site, allowances, job, results.put_nowait, answers_for and answers_for(job.fileloc))
            parents.for_file(job.fileloc, lambda parent, _: watch.begin(parent.fork(), job))

        try:
            for _ in range(min(len(pending), max(1, site.settings.integer("scheduler", "parsing_processes")))):
                start_next()
            for _ in filelocs:
                result = await results.get()
                if pending:
                    start_next()
                on_result(result)
        finally:
            parents.close()

    if filelocs:
        asyncio.run(parse_all())


def listed_runs(site: Site, dag: DagRecord, start: datetime, end: datetime) -> Listed | None:
    """What a DAG's own timetable says about a span. None if it has no timetable of its own."""
    if not (isinstance(dag.spec.schedule, Listed) and dag.spec.schedule.custom):
        return None
    catalog.use_dags_folder(site.dags_folder)
    results: list[ParseResult] = []
    parse_files(site, [dag.fileloc], results.append, (start, end))
    for parsed in results[0].dags:
        if parsed.spec.dag_id == dag.dag_id and isinstance(parsed.spec.schedule, Listed):
            return parsed.spec.schedule
    raise UserError(results[0].error or f"{dag.fileloc} no longer defines DAG {dag.dag_id!r}.")
