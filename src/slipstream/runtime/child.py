"""What a forked process does with its assignment."""

import importlib
import os
import resource
import socket
import time
import traceback
from contextlib import suppress
from typing import NoReturn

from msgspec.structs import replace

from slipstream.model.children import Decided, Executing, Guard, Preload, Prepared, Rendered, RunTriggers, Share
from slipstream.model.clock import utcnow
from slipstream.model.dag import Listed
from slipstream.model.jobs import AttemptJob, CallbackJob, Footprint, Outcome, ParseJob, ParseResult
from slipstream.model.settings import Settings
from slipstream.model.states import TaskState
from slipstream.runtime import parent, termination, tracking
from slipstream.runtime.attempt import Progress, flush_output, instance_for, run_attempt
from slipstream.runtime.callbacks import run_callback
from slipstream.runtime.describe import describe_file, with_subdags
from slipstream.runtime.guard import stand_guard
from slipstream.runtime.huge_pages import gather_heap, heap_in_one_piece
from slipstream.runtime.inspection import inspect_file
from slipstream.runtime.link import Link
from slipstream.runtime.loading import LoadedFile, load_file
from slipstream.runtime.precompile import compile_templates
from slipstream.sdk import parsing_context, port

_LEAST_SECONDS_FOR_TEMPLATES = 0.005
_SECONDS_OF_A_LARGE_FILE = 0.2


def serve_forever(peer: socket.socket, settings: Settings) -> NoReturn:
    """Each turn of the loop is one generation: a child that is made a parent comes round again."""
    loaded: LoadedFile | None = None
    try:
        while True:
            peer = parent.serve(peer)
            port.install(link := Link(peer, settings))
            match assignment := link.assignment():
                case AttemptJob() | CallbackJob():
                    _report(link, run_job(assignment, loaded or _load_for(assignment), link))
                case ParseJob():
                    _report(link, _parse(assignment))
                case Preload(libraries):
                    prepared = _preload(libraries)
                case Share(fileloc):
                    loaded, prepared = _share(fileloc)
                case RunTriggers():
                    from slipstream.runtime.triggers import serve_triggers  # asyncio, which tasks seldom need

                    serve_triggers(link)
                case Guard():
                    stand_guard(link, assignment)
            flush_output()
            link.send(prepared)
            if not prepared.usable:
                os._exit(0)
    except BaseException:
        traceback.print_exc()
        flush_output()
    os._exit(1)


def _report(link: Link, report: Outcome | ParseResult) -> NoReturn:
    flush_output()
    link.send(report)
    os._exit(0)


def _load_for(job: AttemptJob | CallbackJob) -> LoadedFile:
    with parsing_context.loading_for(job.run.dag_id, job.task.task_id if job.task else None):
        return load_file(job.fileloc)


def _preload(libraries: tuple[str, ...]) -> Prepared:
    descriptors = parent.open_descriptors()
    with heap_in_one_piece():
        for name in libraries:
            with suppress(Exception):  # whoever needs it gets the error, and the others are still worth having
                importlib.import_module(name)
    tracking.PRELOADED.update(libraries)
    gather_heap()
    return Prepared(parent.is_safe_to_fork(descriptors))


def _load_watched(fileloc: str) -> tuple[LoadedFile, Footprint, float]:
    """With the seconds that it took."""
    began, tracker = time.monotonic(), tracking.Tracker()
    with tracker.watching():
        loaded = load_file(fileloc)
    return loaded, tracker.footprint(), time.monotonic() - began


def _share(fileloc: str) -> tuple[LoadedFile, Prepared]:
    loaded, footprint, seconds = _load_watched(fileloc)
    if usable := footprint.repeatable and bool(loaded.dags):
        compile_templates(loaded.dags.values(), seconds + _LEAST_SECONDS_FOR_TEMPLATES)
        if seconds > _SECONDS_OF_A_LARGE_FILE:
            gather_heap()
    return loaded, Prepared(usable, footprint)


def _parse(job: ParseJob) -> ParseResult:
    loaded, footprint, seconds = _load_watched(job.fileloc)
    dags = describe_file(loaded, reads_clock=footprint.reads_clock, span=job.span)
    if any(isinstance(dag.spec.schedule, Listed) and dag.spec.schedule.custom for dag in dags):
        footprint = replace(footprint, fully_tracked=False)  # a timetable may read the clock
    inspection = inspect_file(loaded, footprint, seconds) if job.inspect else None
    return ParseResult(job.id, job.fileloc, tuple(dags), loaded.error, footprint, inspection)


def run_job(job: AttemptJob | CallbackJob, loaded: LoadedFile, link: Link) -> Outcome:
    dag = loaded.dags.get(job.run.dag_id) or with_subdags(loaded.dags).get(job.run.dag_id)
    if dag is None or (job.task and job.task.task_id not in dag.task_dict):
        print(problem := loaded.error or f"{job.fileloc} no longer defines it.")
        reason = f"The task could not be loaded. {problem.partition(os.linesep)[0]}"
        return Outcome(job.id, TaskState.FAILED, utcnow(), reason, not_in_file=True)
    if isinstance(job, CallbackJob):
        link.send(Executing(None))
        return run_callback(dag, job)

    def executing(timeout: float | None) -> None:
        termination.raise_on_sigterm()
        link.send(Executing(timeout))

    def decided(outcome: Outcome) -> None:
        termination.ignore_sigterm()
        flush_output()
        link.send(Decided(outcome))

    outcome = run_attempt(
        instance_for(dag, job), job.id, Progress(executing, decided, lambda fields: link.send(Rendered(fields)))
    )
    peaks = (resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    outcome.peak_memory = max(peaks) * parent.PEAK_MEMORY_UNIT
    return outcome
