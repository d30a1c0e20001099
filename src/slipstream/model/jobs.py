"""Work that the scheduler hands to a worker, and what comes back. Ids and plain data only."""

import os
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from slipstream.model.dag import ParsedDag
from slipstream.model.inputs import Input
from slipstream.model.records import CallbackRecord, RunRecord, TaskRecord
from slipstream.model.rules import Rules
from slipstream.model.states import TaskState


def new_job_id(now: datetime) -> str:
    """Sorts by time, and is safe as a file name."""
    return f"{now:%Y%m%d-%H%M%S-%f}-{os.urandom(4).hex()}"


def log_path(log_folder: Path, job_id: str) -> Path:
    """One folder per day. No part of the path comes from a user's id."""
    return log_folder / job_id[:8] / f"{job_id}.log"


class AttemptJob(Struct, tag=True):
    id: str
    fileloc: str
    rules: Rules
    run: RunRecord
    task: TaskRecord
    priority: int
    pool: str
    ready_at: datetime


class CallbackJob(Struct, tag=True):
    id: str
    fileloc: str
    rules: Rules
    run: RunRecord
    task: TaskRecord | None
    callback: CallbackRecord


class ParseJob(Struct, tag=True):
    id: str
    fileloc: str


Job = AttemptJob | CallbackJob | ParseJob


class Outcome(Struct, tag=True, omit_defaults=True):
    """How an attempt or a callback ended. Whether a failure is retried is for the scheduler to say."""

    id: str
    state: TaskState
    ended_at: datetime
    reason: str | None = None
    retriable: bool = True
    lost: bool = False  # its process ended without a report, so its callbacks have not run
    not_in_file: bool = False  # the file failed to load or lacks the task, so none of the task's code ran
    xcoms: dict[str, str] = {}
    skips: frozenset[str] | None = None
    peak_memory: int | None = None
    rendered: dict[str, str] | None = None


class Footprint(Struct, frozen=True, omit_defaults=True):
    """What running a file's top level touched."""

    inputs: tuple[Input, ...] = ()
    libraries: tuple[str, ...] = ()  # those worth importing once, ahead of the file
    reads_clock: bool = False
    repeatable: bool = False  # no file, network, subprocess, randomness, thread or open descriptor
    fully_tracked: bool = False  # nothing but a change of its inputs can change the result


class ParseResult(Struct, tag=True):
    id: str
    fileloc: str
    dags: tuple[ParsedDag, ...] = ()
    error: str | None = None
    footprint: Footprint = Footprint()


Report = Outcome | ParseResult


class Stop(Struct, tag=True, frozen=True):
    """End an attempt that no longer counts. `state` is what its task has been set to."""

    id: str
    reason: str
    state: TaskState | None


class Acknowledge(Struct, tag=True):
    """These reports are committed; the worker may forget them."""

    ids: list[str]


class Hello(Struct, tag=True):
    """A worker's first message: every job that it runs, or has a report for."""

    jobs: list[str]


ToWorker = Job | Stop | Acknowledge
FromWorker = Hello | Report
