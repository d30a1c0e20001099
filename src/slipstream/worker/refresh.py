"""Parsing files for a command that has no scheduler to do it."""

import asyncio
from collections.abc import Callable
from datetime import datetime

from slipstream.actions.site import Site
from slipstream.model.clock import utcnow
from slipstream.model.jobs import ParseJob, ParseResult, Report, new_job_id
from slipstream.worker.supervisor import Supervisor


def parse_files(
    site: Site,
    filelocs: list[str],
    on_result: Callable[[ParseResult], None],
    span: tuple[datetime, datetime] | None = None,
) -> None:
    async def parse_all() -> None:
        reports: asyncio.Queue[Report] = asyncio.Queue()
        supervisor = Supervisor(site, reports.put_nowait)
        jobs = [ParseJob(new_job_id(utcnow()), fileloc, span) for fileloc in reversed(filelocs)]
        try:
            for _ in range(min(len(jobs), max(1, site.settings.integer("scheduler", "parsing_processes")))):
                supervisor.start(jobs.pop())
            for _ in filelocs:
                result = await reports.get()
                if jobs:
                    supervisor.start(jobs.pop())
                assert isinstance(result, ParseResult)
                on_result(result)
        finally:
            supervisor.close()

    if filelocs:
        asyncio.run(parse_all())
